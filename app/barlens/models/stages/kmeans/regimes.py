"""Clusters as regimes: what the next bar did in each, how long each lasts, and what follows it."""

from dataclasses import dataclass

import numpy as np

from barlens.arrays import Float64, Indices, require_array
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.pipeline import Flow, Stage, Widths


@dataclass(frozen=True)
class Regimes(Stage):
    """It describes the training bars, and takes no part in an answer."""

    next_return_bps: Float64
    next_range_bps: Float64
    steps: Indices
    """(pairs, 3): a cluster, that of the next bar, and how often. Most pairs never occur."""

    name = "regimes"
    reads = ("cluster",)
    gives = ()
    fitter = f"{__name__}:fit_regimes"
    effort = 0

    def apply(self, flow: Flow) -> None:
        pass

    def check(self, widths: Widths) -> None:
        require_array(self.next_return_bps, np.float64, widths.clusters)
        require_array(self.next_range_bps, np.float64, widths.clusters)
        require_array(self.steps, np.int64, self.steps.size // 3, 3)
        if (self.steps < 0).any() or (self.steps[:, :2] >= widths.clusters).any():
            raise ValueError("a transition names no such cluster")

    def transitions(self, page: slice) -> Float64:
        """(clusters of the page, all clusters): the share of each one's bars that each follows."""
        clusters = np.arange(len(self.next_range_bps))
        counts = np.zeros((len(clusters[page]), len(clusters)))
        source, following, times = self.steps[np.isin(self.steps[:, 0], clusters[page])].T
        counts[clusters[page].searchsorted(source), following] = times
        shares: Float64 = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        return shares

    def mean_runs(self, sizes: Indices) -> Float64:
        """In bars. Every bar of a cluster that does not follow another begins a run."""
        source, following, times = self.steps.T
        stays = np.bincount(source, times * (source == following), len(sizes))
        runs: Float64 = sizes / (sizes - stays).clip(min=1)
        return runs


def fit_regimes(fitting: Fitting, progress: Progress) -> Regimes:
    cluster, after = fitting.assignment, fitting.next_bars()
    clusters = fitting.params["clusters"]

    def mean_by_cluster(values: Float64) -> Float64:
        known = np.isfinite(values)
        sums = np.bincount(cluster[known], values[known], clusters)
        means: Float64 = sums / np.bincount(cluster[known], minlength=clusters).clip(min=1)
        return means

    goes_on = after.successor >= 0
    pairs = cluster[goes_on] * clusters + cluster[after.successor[goes_on]]
    pairs, times = np.unique(pairs, return_counts=True)
    steps = np.column_stack([*np.divmod(pairs, clusters), times])
    return Regimes(mean_by_cluster(after.return_bps), mean_by_cluster(after.range_bps), steps)
