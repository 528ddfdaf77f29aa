"""Trains the perceptron, and stops once rows held back from it stop improving."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Rows, blocks
from barlens.compute.backend import Compute
from barlens.compute.network import CODE_STEP, Codes
from barlens.models.stages.fitting import Fitting, Progress, Validated
from barlens.models.stages.perceptron.inputs import encode_all, fit_inputs
from barlens.models.stages.perceptron.learner import Learner
from barlens.models.stages.perceptron.stage import (
    OUTCOME_SIDES,
    Layer,
    Network,
    Perceptron,
    PerceptronParams,
    logits,
)
from barlens.models.statistics import spread_split
from barlens.threads import one_blas_thread

_HELD_SHARE = 0.15
_PATIENCE = 5
_LEAST_PROGRESS = 1e-4
# An outcome that never came counts as this many rows, so that its logit is finite.
_UNSEEN_ROWS = 0.01

_BLOCK_VALUES = 1 << 16
_MOST_STRETCHES = 20


def fit_perceptron(fitting: Fitting, progress: Progress) -> Perceptron:
    scaled, softmax = fitting.view("standardised"), fitting.view("softmax")
    params = PerceptronParams(**fitting.params)
    labels, gap, rng, compute = fitting.labels, fitting.gap, fitting.rng, fitting.compute
    stage = Perceptron(fit_network(scaled, softmax, labels, gap, params, rng, compute, progress))

    def validate() -> Validated:
        _, held = _split(len(labels), gap)
        forecasts, parts = fitting.view("probabilities"), blocks(len(held), 16)
        return held, np.vstack([forecasts[held[part]] for part in parts])

    fitting.validate = validate
    return stage


def fit_network(
    scaled: Rows,
    softmax: Rows,
    labels: Flags,
    gap: int,
    params: PerceptronParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> Network:
    """From standardised features (n, width), softmax (n, clusters) and labels (n, 2)."""
    outcomes = labels[:, 0] + 2 * labels[:, 1].astype(np.int64)
    counts = np.bincount(outcomes, minlength=len(OUTCOME_SIDES)).clip(min=_UNSEEN_ROWS)
    prior_logits = np.log(counts / counts.sum())
    learning_rows, held_rows = _split(len(labels), gap)
    # BLAS sums in an order that depends on its thread count, and training magnifies the rounding.
    with one_blas_thread():
        inputs = fit_inputs(scaled, softmax, params, rng)
        codes = encode_all(inputs, scaled, softmax)
        learner = Learner(codes, outcomes, learning_rows, prior_logits, params.hidden, rng, compute)
        validation = Validation(codes, outcomes, held_rows, prior_logits)
        layers, loss_curve = _best_epoch(learner, validation, params.epochs, progress)
        first, second, third, output = validation.tempered(layers)
    return Network(inputs, first, second, third, output, loss_curve)


@dataclass(frozen=True)
class Validation:
    codes: Codes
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
            inputs = self.codes.take(rows, axis=0).astype(np.float32)
            inputs *= CODE_STEP
            # NumPy is slow along short rows.
            scores = np.ascontiguousarray(logits(layers, inputs).T)
            scores -= scores.max(axis=0)
            right = scores[self.outcomes[rows], np.arange(len(rows))]
            losses[block] = np.log(np.exp(scores).sum(axis=0)) - right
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


def _split(rows: int, gap: int) -> tuple[Indices, Indices]:
    learning_rows, held_rows = spread_split(rows, _HELD_SHARE, gap)
    # A handful of rows leave none to learn from. One held row never earns trust, so the network
    # then gives the base rates.
    return (learning_rows, held_rows) if len(learning_rows) else (held_rows, held_rows[:1])


def _best_epoch(
    learner: Learner, validation: Validation, epochs: int, progress: Progress
) -> tuple[list[Layer], Float64]:
    """The layers with the lowest validation loss, and the loss curve (epochs run, 2)."""
    # A gain of under one nat over all the held rows is not worth more epochs.
    least_progress = max(_LEAST_PROGRESS, 1 / len(validation.rows))
    best, curve = learner.averaged_layers(), []
    lowest = to_beat = np.inf
    stale_epochs = 0
    for epoch in range(1, epochs + 1):
        training_loss, layers = learner.run_epoch(), learner.averaged_layers()
        loss = float(validation.losses(layers).mean())
        curve.append((training_loss, loss))
        progress(epoch / epochs)
        if loss < lowest:
            best, lowest = layers, loss
        if loss < to_beat:
            to_beat, stale_epochs = loss - least_progress, 0
        elif (stale_epochs := stale_epochs + 1) == _PATIENCE:
            break
    progress(1.0)
    return best, np.array(curve)
