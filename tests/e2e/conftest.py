import numpy as np
import pytest

from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table


@pytest.fixture(scope="session")
def waves(shared_service):
    """Bars that ride a plain wave, and the proven model `waves`, trained on the first 1,400."""
    service = shared_service
    service.lasting.add("waves")
    walk = random_walk(1500, seed=2)
    wave = 0.01 * np.sin(np.arange(len(walk) + 1) / 5)
    opened, closed = wave[:-1], wave[1:]
    lifts = opened, np.maximum(opened, closed), np.minimum(opened, closed), closed
    pairs = zip(PRICE_COLUMNS, lifts, strict=True)
    bars = Table({name: (walk.columns[name] + lift).round(5) for name, lift in pairs}, walk.time)
    service.upload("waves", bars.take(slice(1400)), symbol="WALK")
    label = {"type": "barrier", "horizon": 4, "atr_multiple": 1}
    service.train("waves", "perceptron", dataset="waves", label=label, cost_bps=1, holdout=0.4)
    return bars
