"""What every stage is, and what passes from one to the next."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from barlens.arrays import Flags, Float32, Float64, Indices
from barlens.compute.backend import Compute

Route = Literal["softmax", "weights", "probability"]


class Flow:
    """A batch of rows on its way through the stages, each of which sets its own results."""

    standardised: Float64
    scaled: Float64
    kept: Indices | slice = slice(None)
    """The features that selection kept."""
    selected: Float64
    """Those features, scaled and weighted: the space of the clusters."""
    cluster: Indices
    distance: Float64 | None = None
    softmax: Float32
    probabilities: Float64
    deciding_rules: Indices | None = None
    unfamiliar: Flags

    def __init__(self, raw: Float64, compute: Compute, needs_softmax: bool) -> None:
        self.raw = raw
        self.compute = compute
        self.needs_softmax = needs_softmax


@dataclass
class Widths:
    """The sizes that earlier stages give to later ones."""

    features: int
    selected: int
    clusters: int = 0


class Stage(Protocol):
    """A frozen dataclass of arrays, or of other such dataclasses."""

    serves: ClassVar[Route | None]
    """The route that this stage makes possible."""
    runs_for: ClassVar[tuple[Route, ...]]

    def apply(self, flow: Flow) -> None: ...

    def check(self, widths: Widths) -> None:
        """Raises ValueError unless the arrays fit `widths`, and sets the widths that it gives."""
