"""Distances from rows to fixed centres, and the softmax of those distances."""

import numpy as np

from barlens.arrays import Float32, Float64, Indices
from barlens.compute.backend import Compute


class Centers:
    def __init__(self, centers: Float32) -> None:
        self._centers = centers.astype(np.float64)

    def _distances(self, rows: Float64) -> Float64:
        squares = (rows**2).sum(1)[:, None] + (self._centers**2).sum(1)
        return np.maximum(squares - 2 * rows @ self._centers.T, 0)

    def nearest(self, rows: Float64, compute: Compute) -> tuple[Indices, Float64]:
        cluster = self._distances(rows).argmin(1)
        return cluster, ((rows - self._centers[cluster]) ** 2).sum(1)

    def softmax(self, rows: Float64, compute: Compute) -> tuple[Indices, Float64, Float32]:
        distances = self._distances(rows)
        largest = distances.max(1, keepdims=True)
        weights = np.exp(-distances / np.where(largest > 0, largest, 1))
        softmax = weights / weights.sum(1, keepdims=True)
        return *self.nearest(rows, compute), softmax.astype(np.float32)
