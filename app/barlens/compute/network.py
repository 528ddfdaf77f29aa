"""Trains a ReLU network with a softmax output by Adam (Kingma and Ba, 2015).

Steps come in rounds. In a round, each copy of the network learns from its own batches, so the
copies can run on separate cores. Then they are averaged, a lasso pulls the input weights toward
zero, and a running average of the weights takes in the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float32, Floats, Indices, Int32
from barlens.compute.backend import Compute
from barlens.compute.pool import GPU_GROUP, MOST_ITEM_WORK, DevicePool, Launch, Program

Codes = NDArray[np.int16]
"""(n, inputs): values within ±8, as multiples of CODE_STEP. It is half the memory of float32."""

CODE_STEP = 2.0**-12
ROUND_STEPS = 16

# Every family's vectors and tiles divide this, and it is the most classes.
_PADDING = 16
# A class this far behind the first has no chance, and one further would give subnormal numbers.
_LOWEST_LOGIT = -30
_LIMITS = {"MOST_CLASSES": _PADDING, "LOWEST_LOGIT": _LOWEST_LOGIT}
NETWORK = Program(
    "network",
    {
        "avx512": {"LANES": 16, "VECTORS": 2, "ROWS": 8, "TEAM": 0, "RUN": 1024, **_LIMITS},
        "simd": {"LANES": 8, "VECTORS": 2, "ROWS": 4, "TEAM": 0, "RUN": 2048, **_LIMITS},
        "gpu": {"LANES": 4, "VECTORS": 4, "ROWS": 4, "TEAM": 1, "RUN": 1, **_LIMITS},
    },
    headers=("vectors",),
)

_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99
_EPSILON = 1e-7
# A dead unit's moments would decay to subnormal numbers, on which CPUs are slow.
_FAINTEST_MOMENT = 1e-30
# The average spans about the last 1/6 of the rounds so far.
_AVERAGE_RECENCY = 6


@dataclass(frozen=True)
class Lesson:
    """The rows to learn from, and the pace."""

    codes: Codes
    outcomes: Indices
    """(n,): each row's class."""
    batch: int
    copies: int
    rate: float
    pull: float
    """How far the lasso moves an input weight for each step."""


@dataclass(frozen=True)
class _Round:
    start: int
    stop: int
    pull: float
    share: float
    """The round's part in the running average."""


class Trainer(ABC):
    """For one thread at a time. A layer is (1 + inputs, units), with its biases in row 0."""

    def __init__(self, layers: Sequence[Float32], lesson: Lesson) -> None:
        self._shapes = [layer.shape for layer in layers]
        self._lesson = lesson
        self._steps = self._rounds = 0

    def learn(self, order: Indices) -> float:
        """Steps through these rows, a batch for each copy at a time. Returns their mean loss."""
        lesson = self._lesson
        batches = order.astype(np.int32).reshape(-1, lesson.copies, lesson.batch)
        steps = self._steps + 1 + np.arange(len(batches))
        self._steps += len(batches)
        # The moments are kept as decayed sums, and these factors make them unbiased means.
        first = (1 - _FIRST_DECAY) / (1 - _FIRST_DECAY**steps)
        second = (1 - _SECOND_DECAY) / (1 - _SECOND_DECAY**steps)
        rates = (lesson.rate * first / np.sqrt(second)).astype(np.float32)
        rounds = []
        for start in range(0, len(batches), ROUND_STEPS):
            stop = min(start + ROUND_STEPS, len(batches))
            share = _AVERAGE_RECENCY / (_AVERAGE_RECENCY + self._rounds)
            rounds.append(_Round(start, stop, float(lesson.pull) * (stop - start), share))
            self._rounds += 1
        return self._run(batches, rates, rounds) / len(order)

    @abstractmethod
    def averaged_layers(self) -> list[Float32]: ...

    @abstractmethod
    def _run(self, batches: Int32, rates: Float32, rounds: list[_Round]) -> float:
        """Returns the summed loss."""


def start_training(layers: Sequence[Float32], lesson: Lesson, compute: Compute) -> Trainer:
    work = _step_work(sum(layer.size for layer in layers), lesson.batch)
    pool = compute.device_for(np.inf, lesson.codes.nbytes, work)
    # A work-group for each copy leaves nearly all of a GPU idle.
    if pool is None or (pool.family == "gpu" and compute.backend == "auto"):
        return _HostTrainer(layers, lesson)
    return _DeviceTrainer(layers, lesson, pool)


def to_codes(values: Floats, out: Codes) -> None:
    """Overwrites `values`."""
    values *= 1 / CODE_STEP
    out[...] = np.rint(values, out=values)


def _split(values: Float32, shapes: Sequence[tuple[int, ...]]) -> list[Float32]:
    """Views of the layers that follow one another in `values`."""
    stops = np.cumsum([rows * units for rows, units in shapes])
    parts = np.split(values, stops[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class _HostTrainer(Trainer):
    """Signals are (1 + units, batch), under a row of ones that brings in the biases."""

    def __init__(self, layers: Sequence[Float32], lesson: Lesson) -> None:
        super().__init__(layers, lesson)
        self._average = np.concatenate([layer.ravel() for layer in layers])
        self._values = np.tile(self._average, (lesson.copies, 1))
        self._layers = [_split(values, self._shapes) for values in self._values]
        self._moments = np.zeros((lesson.copies, 2, len(self._average)), np.float32)
        self._gradient, self._spare = np.empty((2, len(self._average)), np.float32)
        self._gradients = _split(self._gradient, self._shapes)
        self._inputs = np.ones((lesson.batch, len(layers[0])), np.float32)
        self._signals = [np.ones((len(layer), lesson.batch), np.float32) for layer in layers[1:]]
        self._slopes = [np.empty((layer.shape[1], lesson.batch), np.float32) for layer in layers]
        # NumPy's maximum is several times quicker with an array than with a scalar.
        self._zeros = [np.zeros_like(slopes) for slopes in self._slopes]

    def averaged_layers(self) -> list[Float32]:
        return _split(self._average.copy(), self._shapes)

    def _run(self, batches: Int32, rates: Float32, rounds: list[_Round]) -> float:
        batch, loss = self._lesson.batch, 0.0
        for round_ in rounds:
            for copy, layers in enumerate(self._layers):
                numbers = batches[round_.start : round_.stop, copy]
                truths = self._lesson.outcomes[numbers] * batch + np.arange(batch)
                chances = np.empty(numbers.shape, np.float32)
                for step, rate in enumerate(rates[round_.start : round_.stop]):
                    odds = self._forward(layers, numbers[step]).reshape(-1)
                    chances[step] = odds[truths[step]]
                    odds[truths[step]] = chances[step] - 1
                    self._backward(layers)
                    self._adam(copy, rate)
                loss -= float(np.log(chances).sum())
            self._end_round(round_)
        return loss

    def _forward(self, layers: list[Float32], numbers: Int32) -> Float32:
        """Each class's probability, (classes, batch), in the place of the last slopes."""
        self._inputs[:, 1:] = self._lesson.codes.take(numbers, axis=0)
        self._inputs *= CODE_STEP
        self._inputs[:, 0] = 1
        below = self._inputs.T
        for layer, signals, zeros in zip(layers, self._signals, self._zeros, strict=False):
            units = signals[1:]
            np.maximum(np.dot(layer.T, below, units), zeros, out=units)
            below = signals
        scores = np.dot(layers[-1].T, below, self._slopes[-1])
        scores -= scores.max(axis=0)
        np.exp(np.maximum(scores, _LOWEST_LOGIT, out=scores), scores)
        scores /= scores.sum(axis=0)
        return scores

    def _backward(self, layers: list[Float32]) -> None:
        slopes = self._slopes[-1]
        slopes *= 1 / self._lesson.batch
        for depth in range(len(layers) - 1, 0, -1):
            signals = self._signals[depth - 1]
            np.dot(signals, slopes.T, self._gradients[depth])
            slopes = np.dot(layers[depth][1:], slopes, self._slopes[depth - 1])
            slopes *= signals[1:] > 0
        np.dot(self._inputs.T, slopes.T, self._gradients[0])

    def _adam(self, copy: int, rate: np.float32) -> None:
        (first, second), spare = self._moments[copy], self._spare
        first *= _FIRST_DECAY
        first += self._gradient
        second *= _SECOND_DECAY
        second += np.square(self._gradient, spare)
        np.sqrt(second, spare)
        spare += _EPSILON
        np.divide(first, spare, spare)
        spare *= rate
        self._values[copy] -= spare

    def _end_round(self, round_: _Round) -> None:
        mean = self._values.mean(axis=0)
        rows, units = self._shapes[0]
        input_weights = mean[units : rows * units]
        input_weights -= input_weights.clip(-round_.pull, round_.pull)
        self._values[:] = mean
        self._average += round_.share * (mean - self._average)
        self._moments *= np.abs(self._moments) >= _FAINTEST_MOMENT


class _DeviceTrainer(Trainer):
    """`kernels/network.cl` gives the layouts."""

    def __init__(self, layers: Sequence[Float32], lesson: Lesson, pool: DevicePool) -> None:
        super().__init__(layers, lesson)
        self._pool = pool
        width, classes = lesson.codes.shape[1], layers[-1].shape[1]
        widths = [_padded(count) for count in (width, *(units for _, units in self._shapes))]
        self._padded_shapes = [(1 + inputs, units) for inputs, units in pairwise(widths)]
        self._size = size = sum(rows * units for rows, units in self._padded_shapes)
        states = np.zeros((lesson.copies, 4, size), np.float32)
        for place, layer in zip(self._unpadded(states[0, 0]), layers, strict=True):
            place[:] = layer
        states[1:] = states[0]
        self._average, on_device = pool.copy(states[0, 0]), pool.copy(states)

        padded_batch = _padded(lesson.batch)
        scratch = np.zeros((lesson.copies, size + padded_batch * sum(widths)), np.float32)
        self._training = (
            *(pool.upload(lesson.codes), pool.upload(lesson.outcomes.astype(np.int32))),
            *(width, classes, CODE_STEP, pool.upload(np.array(widths, np.int32)), len(layers)),
            *(size, scratch.shape[1], _FIRST_DECAY, _SECOND_DECAY, _EPSILON),
            *(lesson.batch, padded_batch, lesson.copies, on_device, pool.copy(scratch)),
        )
        lasso = widths[1], (1 + width) * widths[1]
        self._ending = on_device, lesson.copies, size, *lasso, _FAINTEST_MOMENT, self._average

    def averaged_layers(self) -> list[Float32]:
        values = self._pool.read(self._average, np.empty(self._size, np.float32))
        return [layer.copy() for layer in self._unpadded(values)]

    def _unpadded(self, values: Float32) -> list[Float32]:
        layers = zip(_split(values, self._padded_shapes), self._shapes, strict=True)
        return [layer[:rows, :units] for layer, (rows, units) in layers]

    def _run(self, batches: Int32, rates: Float32, rounds: list[_Round]) -> float:
        pool, lesson, tiles = self._pool, self._lesson, self._pool.tiles(NETWORK)
        losses = np.zeros((lesson.copies, _padded(lesson.batch)), np.float32)
        summed = pool.copy(losses)
        training = *self._training, pool.upload(batches), pool.upload(rates), summed
        work = _step_work(self._size, lesson.batch)
        most_steps = max(1, MOST_ITEM_WORK // work)
        runs = -(-self._size // (tiles["LANES"] * tiles["RUN"]))

        def launches() -> Iterator[Launch]:
            for round_ in rounds:
                for start in range(round_.start, round_.stop, most_steps):
                    steps = start, min(start + most_steps, round_.stop)
                    items = lesson.copies * pool.group
                    yield Launch("train_batches", items, most_steps * work, (*training, *steps))
                ending = *self._ending, round_.pull, round_.share
                yield Launch("end_round", runs, tiles["LANES"] * tiles["RUN"], ending)

        pool.launch_each(NETWORK, launches())
        return float(pool.read(summed, losses).sum(dtype=np.float64))


def _step_work(weights: int, batch: int) -> int:
    """For each item of a GPU's work-group."""
    return 3 * weights * batch // GPU_GROUP + 1


def _padded(count: int) -> int:
    return count + -count % _PADDING
