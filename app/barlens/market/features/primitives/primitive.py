"""What every primitive states of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from barlens.tensors import Tensor


@dataclass(frozen=True)
class Primitive:
    """Each function takes the node's settings, which for `compute` follow the series."""

    compute: Callable[..., Any]
    onnx: Callable[..., Tensor]
    reach: Callable[..., int] | None = None
    """How many earlier values of its first series one value needs. None if it goes bar by bar."""
    cost: Callable[..., float] = lambda *_: 2
    """Roughly, in nanoseconds a bar."""
    reads_all: bool = False
    """It is given all the history that there is, of which `reach` is enough."""
    stride: Callable[..., int] = lambda *_: 1
    """The most bars in one value of its first series."""


def if_defined(read: Tensor, result: Tensor) -> Tensor:
    """The result, but undefined wherever what it read is."""
    return read.is_nan().choose(np.nan, result)
