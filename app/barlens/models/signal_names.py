"""Signals in words."""

from typing import Literal

import numpy as np

from barlens.arrays import Float64
from barlens.models.scoring.signals import signals

DEFAULT_THRESHOLD = 0.5

Signal = Literal["buy", "sell", "none"]

_NAMES = np.array(["none", "buy", "sell"], object)


def signal_names(probabilities: Float64, threshold: float) -> list[Signal]:
    names: list[Signal] = _NAMES[signals(probabilities, threshold)].tolist()
    return names
