"""Judges a network on rows that it does not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from barlens.arrays import Float64, Indices, blocks
from barlens.models.stages.perceptron.inputs import Encoded
from barlens.models.stages.perceptron.network import Layer, logits

_BLOCK_VALUES = 1 << 18
_MOST_STRETCHES = 20


@dataclass(frozen=True)
class Validation:
    encoded: Encoded
    outcomes: Indices
    rows: Indices
    """The numbers of the held-back rows, in time order."""
    prior_logits: Float64
    """(outcomes,): the log of each outcome's share."""

    def losses(self, layers: Sequence[Layer]) -> Float64:
        """Each held-back row's cross-entropy."""
        losses = np.empty(len(self.rows))
        widest = max(len(layer.weights) for layer in layers)
        for block in blocks(len(self.rows), widest, _BLOCK_VALUES):
            rows = self.rows[block]
            scores = log_softmax(logits(layers, self.encoded[rows].astype(np.float32)), axis=1)
            losses[block] = -scores[np.arange(len(rows)), self.outcomes[rows]]
        return losses

    def tempered(self, layers: Sequence[Layer]) -> list[Layer]:
        """The network, drawn toward the base rates as far as its gain on them could be chance."""
        *hidden, output = layers
        trust = self._trust(-self.prior_logits[self.outcomes[self.rows]] - self.losses(layers))
        biases = trust * output.biases + (1 - trust) * self.prior_logits
        return [*hidden, Layer(trust * output.weights, biases).copy_as(np.float32)]

    @staticmethod
    def _trust(gains: Float64) -> float:
        """A James-Stein factor from 0 to 1. Neighbouring rows are alike, so it counts stretches."""
        stretches = np.array_split(gains, min(_MOST_STRETCHES, len(gains)))
        means = np.array([stretch.mean() for stretch in stretches])
        if len(means) < 2 or means.mean() <= 0:
            return 0.0
        variance = means.var(ddof=1) / len(means)
        return max(0.0, 1 - float(variance / means.mean() ** 2))
