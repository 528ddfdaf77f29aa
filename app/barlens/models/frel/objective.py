"""FREL's loss on one subsample, and its minimum."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from barlens.arrays import Float64
from barlens.compute.backend import Compute
from barlens.compute.neighbours import NO_NEIGHBOUR, NeighbourSearch, Points

LOWEST_LOG_WEIGHT = -3.0
HIGHEST_LOG_WEIGHT = 4.0


class Objective:
    def __init__(self, points: Points, regularization: float, compute: Compute) -> None:
        self.rows = points.rows
        self.regularization = regularization
        self.search = NeighbourSearch(points, compute)

    def __call__(self, log_weights: Float64) -> tuple[float, Float64]:
        weights = np.exp(log_weights)
        found = self.search.nearest(weights)
        scored = (found != NO_NEIGHBOUR).all(axis=0)
        hit, miss = np.abs(self.rows[found[:, scored]] - self.rows[scored])
        terms = hit - miss
        margins = terms @ weights
        loss = np.logaddexp(0, margins).mean() + self.regularization * weights @ weights
        slope = expit(margins) @ terms / len(margins) + 2 * self.regularization * weights
        return loss, slope * weights

    def minimise(self) -> tuple[float, Float64]:
        start = np.zeros(self.rows.shape[1])
        bounds = [(LOWEST_LOG_WEIGHT, HIGHEST_LOG_WEIGHT)] * len(start)
        options = {"maxfun": 40, "ftol": 1e-4}
        best = minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return best.fun, best.x
