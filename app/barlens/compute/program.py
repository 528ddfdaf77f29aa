"""A kernel file, and the tile sizes that it is built with on each family of device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from barlens.resources import resource_folder

Family = Literal["avx512", "simd", "gpu"]
"""CPUs with 32 registers of 16 floats; other CPUs (AVX2, NEON); and everything else."""


@dataclass(frozen=True, eq=False)
class Program:
    """`kernels/{name}.cl`. Make one as a module constant, and list it in `warm_up`.

    `tiles` become defines. Sizes of the data are kernel arguments, so that one build serves
    every shape. `headers` are other files in `kernels/`, put in front of this one.
    """

    name: str
    tiles: Mapping[Family, Mapping[str, int]] = field(default_factory=dict)
    headers: tuple[str, ...] = ()

    def source(self, family: Family) -> str:
        folder = resource_folder("kernels")
        defines = [f"#define {name} {size}" for name, size in self.tiles.get(family, {}).items()]
        files = [(folder / f"{name}.cl").read_text("utf-8") for name in (*self.headers, self.name)]
        return "\n".join(defines + files)
