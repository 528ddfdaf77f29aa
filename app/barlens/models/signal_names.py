"""Signals in words."""

import numpy as np

from barlens.arrays import Float64
from barlens.models.scoring.signals import signals

DEFAULT_THRESHOLD = 0.5

_NAMES = np.array(["none", "buy", "sell"], object)


def signal_names(probabilities: Float64, threshold: float) -> list[str]:
    names: list[str] = _NAMES[signals(probabilities, threshold)].tolist()
    return names
