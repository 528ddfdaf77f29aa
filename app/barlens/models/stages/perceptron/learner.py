"""How the network starts, and the pace at which it learns.

Most features of a window say nothing. The lasso keeps their weights at zero, and the average
removes the jitter of single batches; each gains more than a second network would.
"""

from itertools import pairwise

import numpy as np

from barlens.arrays import Float32, Float64, Indices
from barlens.compute.backend import Compute
from barlens.compute.network import ROUND_STEPS, Codes, Lesson, start_training
from barlens.models.stages.perceptron.stage import Layer

_SMALLEST_BATCH, _LARGEST_BATCH = 16, 256
_LEARNING_RATE = 0.004
# Adam moves every weight by about the rate, so a layer with more units than this needs less.
_USUAL_UNITS = 64
# Input weights start this much smaller, or the lasso would spend epochs erasing them.
_INPUT_START = 0.1
# From here on, two copies share the rows. It never depends on the cores, or the model would.
_ROWS_FOR_TWO_COPIES = 16_000


class Learner:
    """Learns from the rows numbered `rows`, starting from the forecast `prior_logits`."""

    def __init__(
        self,
        codes: Codes,
        outcomes: Indices,
        rows: Indices,
        prior_logits: Float64,
        hidden: tuple[int, ...],
        rng: np.random.Generator,
        compute: Compute,
    ) -> None:
        self._rows, self._rng = rows, rng
        batch = min(max(len(rows) // ROUND_STEPS, _SMALLEST_BATCH), _LARGEST_BATCH, len(rows))
        copies = 2 if len(rows) >= _ROWS_FOR_TWO_COPIES else 1
        self._left_out = len(rows) % (batch * copies)
        # Each copy takes fewer steps, and their mean is steadier than one alone.
        rate = _learning_rate(batch, max(hidden)) * copies**0.5
        # A useless input's mean gradient is about √(batch ÷ rows) of one batch's, so that is how
        # far Adam pushes it each step, in rates. Pulling back as far cancels it at any data size.
        pull = rate * (batch / len(rows)) ** 0.5
        layers = _first_layers(codes.shape[1], hidden, prior_logits, rng)
        lesson = Lesson(codes, outcomes, batch, copies, rate, pull)
        self._trainer = start_training(layers, lesson, compute)

    def averaged_layers(self) -> list[Layer]:
        return [Layer(layer[1:], layer[0]) for layer in self._trainer.averaged_layers()]

    def run_epoch(self) -> float:
        """One shuffled pass, in whole batches. Returns the mean cross-entropy that they met."""
        return self._trainer.learn(self._rng.permutation(self._rows)[self._left_out :])


def _first_layers(
    inputs: int, hidden: tuple[int, ...], prior_logits: Float64, rng: np.random.Generator
) -> list[Float32]:
    """The hidden layers are drawn as in Glorot and Bengio (2010)."""
    layers = [
        rng.uniform(-1, 1, (1 + below, units)) * (6 / (below + units)) ** 0.5
        for below, units in pairwise((inputs, *hidden))
    ]
    layers[0][1:] *= _INPUT_START
    layers.append(np.vstack((prior_logits, np.zeros((hidden[-1], len(prior_logits))))))
    return [layer.astype(np.float32) for layer in layers]


def _learning_rate(batch: int, units: int) -> float:
    # Small batches come with small tables, whose few steps must each go further.
    boost: float = (_LARGEST_BATCH / batch) ** 0.25
    return _LEARNING_RATE * boost * min(1, _USUAL_UNITS / units)
