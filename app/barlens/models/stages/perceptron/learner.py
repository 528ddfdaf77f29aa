"""scikit-learn's Adam, run a few batches at a time, with a lasso and weight averaging between.

Most features of a window say nothing. The lasso keeps their weights at zero, and the average
removes the jitter of single batches; each gains more than a second network would.
"""

import numpy as np
from sklearn.neural_network import MLPClassifier

from barlens.arrays import Float64, Indices
from barlens.models.stages.perceptron.inputs import Encoded
from barlens.models.stages.perceptron.stage import OUTCOME_SIDES, Layer

_BATCHES_PER_ROUND = 16
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 256
_LEARNING_RATE = 0.004
# Adam moves every weight by about the rate, so a layer with more units than this needs less.
_USUAL_UNITS = 64
# Input weights start this much smaller, or the lasso would spend epochs erasing them.
_INPUT_START = 0.1
# The average spans about the last 1/6 of the rounds so far.
_AVERAGE_RECENCY = 6


class Learner:
    """Learns from the rows numbered `rows`, starting from the forecast `prior_logits`."""

    def __init__(
        self,
        encoded: Encoded,
        outcomes: Indices,
        rows: Indices,
        prior_logits: Float64,
        hidden: tuple[int, ...],
        rng: np.random.Generator,
    ) -> None:
        self._encoded, self._outcomes, self._rows, self._rng = encoded, outcomes, rows, rng
        batch = np.clip(len(rows) // _BATCHES_PER_ROUND, _SMALLEST_BATCH, _LARGEST_BATCH)
        self._batch = min(int(batch), len(rows))
        rate = _learning_rate(self._batch, max(hidden))
        # A useless input's mean gradient is about √(batch ÷ rows) of one batch's, so that is how
        # far Adam pushes it each step, in rates. Pulling back as far cancels it at any data size.
        self._lasso_per_row = rate / (self._batch * len(rows)) ** 0.5
        self._classifier = MLPClassifier(
            hidden,
            alpha=0,
            batch_size=self._batch,
            learning_rate_init=rate,
            beta_2=0.99,
            shuffle=False,
            random_state=np.random.RandomState(rng.integers(1 << 32)),
        )
        # The library makes its arrays at the first call, and updates them in place from then on.
        self._descend(rows[: self._batch], classes=np.arange(len(OUTCOME_SIDES)))
        self._layers = list(map(Layer, self._classifier.coefs_, self._classifier.intercepts_))
        self._layers[0].weights[:] *= _INPUT_START
        self._layers[-1].weights[:], self._layers[-1].biases[:] = 0, prior_logits
        self._average = [layer.copy_as(np.float32) for layer in self._layers]
        self._rounds = 0

    def averaged_layers(self) -> list[Layer]:
        return [layer.copy_as(np.float32) for layer in self._average]

    def run_epoch(self) -> float:
        """One shuffled pass, in whole batches. Returns the mean cross-entropy that they met."""
        order = self._rng.permutation(self._rows)[len(self._rows) % self._batch :]
        step, total_loss = self._batch * _BATCHES_PER_ROUND, 0.0
        for start in range(0, len(order), step):
            rows = order[start : start + step]
            total_loss += self._descend(rows) * len(rows)
            input_weights, pull = self._layers[0].weights, self._lasso_per_row * len(rows)
            input_weights -= input_weights.clip(-pull, pull)
            self._update_average()
        return total_loss / len(order)

    def _descend(self, rows: Indices, classes: Indices | None = None) -> float:
        inputs = self._encoded[rows].astype(np.float32)
        return float(
            self._classifier.partial_fit(inputs, self._outcomes[rows], classes=classes).loss_
        )

    def _update_average(self) -> None:
        share = _AVERAGE_RECENCY / (_AVERAGE_RECENCY + self._rounds)
        self._rounds += 1
        for average, layer in zip(self._average, self._layers, strict=True):
            average.weights[:] += share * (layer.weights - average.weights)
            average.biases[:] += share * (layer.biases - average.biases)


def _learning_rate(batch: int, units: int) -> float:
    # Small batches come with small tables, whose few steps must each go further.
    boost: float = (_LARGEST_BATCH / batch) ** 0.25
    return _LEARNING_RATE * boost * min(1, _USUAL_UNITS / units)
