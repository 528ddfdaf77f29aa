"""Trains the perceptron."""

import numpy as np
from threadpoolctl import threadpool_limits

from barlens.arrays import Flags, Rows
from barlens.models.perceptron.inputs import encode_all, fit_inputs
from barlens.models.perceptron.layers import (
    OUTCOMES,
    backpropagate,
    cross_entropy,
    forward,
    outcome_shares,
    parameter_count,
    unpack,
)
from barlens.models.perceptron.network import Network
from barlens.models.perceptron.params import PerceptronParams
from barlens.models.progress import Progress
from barlens.models.splits import spread_split


def fit_network(
    scaled: Rows,
    softmax: Rows,
    labels: Flags,
    gap: int,
    params: PerceptronParams,
    rng: np.random.Generator,
    progress: Progress,
) -> Network:
    with threadpool_limits(1):
        inputs = fit_inputs(scaled, softmax, params, rng)
        matrix = encode_all(inputs, scaled, softmax)
        outcomes = labels[:, 0] + 2 * labels[:, 1].astype(np.int64)
        fitting, held = spread_split(len(matrix), 0.15, gap)
        sizes = (inputs.count, *params.hidden, OUTCOMES)
        weights, gradient, first, second = np.zeros((4, parameter_count(sizes)), np.float32)
        layers, gradients = unpack(weights, sizes), unpack(gradient, sizes)
        for matrix_, _ in layers[:-1]:
            matrix_[:] = rng.normal(size=matrix_.shape) / np.sqrt(max(1, len(matrix_)))
        layers[-1][1][:] = np.log(np.bincount(outcomes, minlength=OUTCOMES) + 0.01)
        average, best, curve, step = weights.copy(), weights.copy(), [], 0
        for epoch in range(params.epochs):
            losses = []
            for batch in np.array_split(rng.permutation(fitting), max(8, len(fitting) // 256)):
                if not len(batch):
                    continue
                step += 1
                losses.append(backpropagate(layers, matrix[batch], outcomes[batch], gradients))
                first += 0.1 * (gradient - first)
                second += 0.01 * (gradient * gradient - second)
                weights *= 1 - 3e-4
                weights -= 3e-3 * first / (np.sqrt(second) + 1e-8)
                average += (weights - average) * min(1, 4 / step)
            shares = outcome_shares(forward(unpack(average, sizes), matrix[held])[-1])
            curve.append((np.mean(losses), cross_entropy(shares, outcomes[held])))
            lowest = int(np.argmin([point[1] for point in curve]))
            progress((epoch + 1) / params.epochs)
            if lowest == epoch:
                best = average.copy()
            if epoch - lowest >= 4:
                break
    return Network(
        **vars(inputs), hidden=np.array(params.hidden), parameters=best, loss_curve=np.array(curve)
    )
