"""From probabilities to a call."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float64

DEFAULT_THRESHOLD = 0.5

Signal = Literal["buy", "sell", "none"]

_NAMES = np.array(["none", "buy", "sell"], object)


def signals(probabilities: Float64, threshold: float) -> NDArray[np.int8]:
    """(n,) from (n, 2): 1 or -1 where buy or sell is the larger and reaches `threshold`, else 0."""
    buy, sell = probabilities[:, 0], probabilities[:, 1]
    calls: NDArray[np.int8] = np.sign(buy - sell).astype(np.int8)
    calls[np.maximum(buy, sell) < threshold] = 0
    return calls


def signal_names(probabilities: Float64, threshold: float) -> list[Signal]:
    names: list[Signal] = _NAMES[signals(probabilities, threshold)].tolist()
    return names
