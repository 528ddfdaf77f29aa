"""Passes over rows that are grouped by cluster: means, nearby rival centres, and splits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from barlens.arrays import Flags, Float32, Float64, Floats, Indices, Int32, blocks
from barlens.compute.distances import (
    MOST_ROW_VISITS,
    TILES,
    DotProducts,
    Points,
    pack_panels,
    squared_norms,
)
from barlens.compute.pool import Argument, DevicePool, Output, Program

_ON_A_CPU = {"COLUMN_ITEMS": 1, "PIECE_ROWS": 320}
CLUSTERS = Program(
    "clusters",
    {
        "avx512": {**TILES["avx512"], **_ON_A_CPU},
        "simd": {**TILES["simd"], **_ON_A_CPU},
        "gpu": {**TILES["gpu"], "COLUMN_ITEMS": 32, "PIECE_ROWS": 4},
    },
    headers=("vectors", "tiles"),
)

LISTED = 32
"""The centres in a cluster's list. It is a whole number of panels on every device."""

# A float32 sum of this many offsets is still accurate, and so many rows stay in cache.
_SUMMED_ROWS = 1024
_PACKED_VALUES = 1 << 22
_FEW_VALUES = 1 << 20
_SPLIT_ROUNDS = 3
# One work-item splits a whole cluster, and reads each row up to twice in a round.
_SPLIT_ROWS = MOST_ROW_VISITS // (2 * _SPLIT_ROUNDS)
_FIRST_CUT = 0.1
_VISITS_TO_A_ROW = {"sum_offsets": 1, "nearest_rivals": LISTED, "split_clusters": 2 * _SPLIT_ROUNDS}


class Rivals(NamedTuple):
    """Each row's distance to its own centre, and its nearest other listed centre.

    They are in the order of a partition's `members`, since scattered writes would be slow.
    """

    own_distance: Float32
    cluster: Int32
    distance: Float32


class Partition:
    """An assignment (n,) of the points to `clusters` clusters, some of which may be empty."""

    def __init__(
        self, points: Points, assignment: Indices, clusters: int, rows: Indices | None = None
    ) -> None:
        """`rows` are the points that `assignment` is about, if not all."""
        self.points = points
        self.assignment = assignment
        self.sizes: Indices = np.bincount(assignment, minlength=clusters)
        self._stops = self.sizes.cumsum()
        self._starts = self._stops - self.sizes
        # NumPy sorts keys of up to 16 bits by radix.
        keys = assignment.astype(np.min_scalar_type(clusters))
        order = keys.argsort(kind="stable")
        self.members: Int32 = (order if rows is None else rows[order]).astype(np.int32)
        """The rows' numbers, cluster by cluster."""

    def by_cluster(self, fold: np.ufunc, values: Floats) -> Float64:
        """(k,) from a value for each of `members`, such as their sums. An empty cluster has 0."""
        folded, filled = np.zeros(len(self.sizes)), self.sizes > 0
        folded[filled] = fold.reduceat(values, self._starts[filled])
        return folded

    def members_of(self, cluster: int) -> Int32:
        return self.members[self._starts[cluster] : self._stops[cluster]]

    def means(self, centers: Float32) -> Float32:
        """Summed as offsets from the nearby `centers` (k, d). An empty cluster keeps its centre."""
        return self._moved_by(self._offset_sums(centers), centers)

    def updated_means(self, earlier: "Partition", earlier_means: Float32) -> Float32:
        """As `means`, but reads only the rows that have moved, where they are few."""
        moved = np.flatnonzero(self.assignment != earlier.assignment)
        # Each is read twice, and on little data another launch costs more than it saves.
        if 3 * len(moved) > self.points.count or self.points.rows.size < _FEW_VALUES:
            return self.means(earlier_means)
        # One pass sums the arrivals under clusters 0 to k - 1, and the departures under k onward.
        clusters = len(self.sizes)
        labels = np.concatenate((self.assignment[moved], earlier.assignment[moved] + clusters))
        moves = Partition(self.points, labels, 2 * clusters, np.tile(moved, 2))
        arrivals, departures = np.split(moves._offset_sums(np.tile(earlier_means, (2, 1))), 2)
        return self._moved_by(arrivals - departures, earlier_means)

    def rivals(self, centers: Float32, lists: Int32) -> Rivals:
        """`lists` (k, LISTED) names each cluster, then one or more others, then -1s."""
        count = self.points.count
        rivals = Rivals(
            np.empty(count, np.float32), np.empty(count, np.int32), np.empty(count, np.float32)
        )
        if self.points.pool:
            self._rivals_on_device(self.points.pool, centers, lists, rivals)
        else:
            self._rivals_on_host(centers, lists[:, 1 : len(centers)], rivals)
        return rivals

    def splits(self, means: Float32, clusters: Indices, seeds: Indices) -> tuple[Flags, Float64]:
        """Cuts each of `clusters` in two, by a few rounds of 2-means from one of its rows.

        Returns the rows that would leave (n,), and each cut's fall in summed squared distance.
        A large cluster is judged by an even sample of its rows, and only those can leave.
        """
        leaves, gains = self._thinned(_SPLIT_ROWS)._mean_split_gains(means, clusters, seeds)
        return leaves, gains.astype(np.float64) * self.sizes[clusters]

    def _thinned(self, most_rows: int) -> "Partition":
        if self.sizes.max() <= most_rows:
            return self
        strides = 1 + self.sizes // most_rows
        kept = np.concatenate([self.members_of(c)[::step] for c, step in enumerate(strides)])
        return Partition(self.points, self.assignment[kept], len(strides), kept.astype(np.int64))

    def _mean_split_gains(
        self, means: Float32, clusters: Indices, seeds: Indices
    ) -> tuple[Flags, Float32]:
        pieces = np.column_stack((clusters, self._starts[clusters], self._stops[clusters]))
        leaves = np.zeros(self.points.count, np.bool_)
        gains = np.empty(len(clusters), np.float32)
        if pool := self.points.pool:
            scratch = pool.allocate(8 * len(clusters) * self.points.width)
            inputs = means, seeds.astype(np.int32), _SPLIT_ROUNDS, _FIRST_CUT, scratch
            outputs = Output(leaves), Output(gains)
            self._launch(pool, "split_clusters", len(clusters), pieces, *inputs, *outputs)
        else:
            for number, (cluster, places, offsets) in enumerate(self._offsets(pieces, means)):
                seed = self.points.rows[seeds[number]] - means[cluster]
                leaves[self.members[places]], gains[number] = _split(offsets, seed)
        return leaves, gains

    def _offset_sums(self, centers: Float32) -> Float32:
        pieces = self._pieces(_SUMMED_ROWS)
        sums = np.zeros((len(pieces), self.points.width), np.float32)
        if pool := self.points.pool:
            items = len(pieces) * pool.tiles(CLUSTERS)["COLUMN_ITEMS"]
            self._launch(pool, "sum_offsets", items, pieces, centers, Output(sums))
        else:
            ones = np.ones(_SUMMED_ROWS, np.float32)
            for total, (_, _, offsets) in zip(sums, self._offsets(pieces, centers), strict=True):
                ones[: len(offsets)].dot(offsets, total)
        totals = np.zeros_like(centers)
        is_first = pieces[:, 1] == self._starts[pieces[:, 0]]
        totals[pieces[is_first, 0]] = sums[is_first]
        for piece in np.flatnonzero(~is_first).tolist():
            totals[pieces[piece, 0]] += sums[piece]
        return totals

    def _moved_by(self, offset_sums: Float32, centers: Float32) -> Float32:
        sizes = np.where(self.sizes, self.sizes, np.inf).astype(np.float32)
        return centers + offset_sums / sizes[:, None]

    def _pieces(self, most_rows: int) -> Indices:
        """(pieces, 3): a cluster, and the start and stop of a run of its members."""
        counts = -(-self.sizes // most_rows)
        cluster = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(len(cluster)) - (counts.cumsum() - counts)[cluster]
        start = self._starts[cluster] + within * most_rows
        return np.column_stack(
            (cluster, start, np.minimum(start + most_rows, self._stops[cluster]))
        )

    def _offsets(self, pieces: Indices, centers: Float32) -> Iterator[tuple[int, slice, Float32]]:
        """Each piece's cluster, its places in `members`, and its rows less their centre."""
        for cluster, start, stop in pieces.tolist():
            offsets = self.points.rows.take(self.members[start:stop], axis=0)
            offsets -= centers[cluster]
            yield cluster, slice(start, stop), offsets

    def _rivals_on_host(self, centers: Float32, others: Int32, rivals: Rivals) -> None:
        for cluster, places, offsets in self._offsets(self._pieces(_SUMMED_ROWS), centers):
            # About the cluster's own centre, the dot-product shortcut has little to cancel.
            scores = DotProducts(centers[others[cluster]] - centers[cluster]).scores(offsets)
            best = scores.argmin(axis=1)
            rivals.own_distance[places] = own = squared_norms(offsets)
            rivals.cluster[places] = others[cluster][best]
            rivals.distance[places] = own + scores[np.arange(len(best)), best]

    def _rivals_on_device(
        self, pool: DevicePool, centers: Float32, lists: Int32, rivals: Rivals
    ) -> None:
        pieces = self._pieces(pool.tiles(CLUSTERS)["PIECE_ROWS"])
        width = self.points.width
        batches = list(blocks(len(centers), LISTED * width, _PACKED_VALUES))
        panels = pool.allocate(4 * batches[0].stop * LISTED * width)
        for batch in batches:
            pack_panels(pool, centers, width, lists[batch], panels)
            first, stop = np.searchsorted(pieces[:, 0], (batch.start, batch.stop)).tolist()
            arguments = batch.start, lists[batch], LISTED, panels, *map(Output, rivals)
            self._launch(pool, "nearest_rivals", stop - first, pieces[first:stop], *arguments)

    def _launch(
        self, pool: DevicePool, kernel: str, items: int, pieces: Indices, *arguments: Argument
    ) -> None:
        grouped = self.points.buffer, self.points.width, self.members
        arguments = *grouped, pieces.astype(np.int32), len(pieces), *arguments
        longest = int((pieces[:, 2] - pieces[:, 1]).max(initial=0))
        work = longest * _VISITS_TO_A_ROW[kernel] * self.points.width
        pool.launch(CLUSTERS, kernel, items, *arguments, item_work=work)


def _split(offsets: Float32, offset: Float32) -> tuple[Flags, float]:
    """The NumPy form of `split_clusters`, for one cluster's offsets from its mean."""
    cut = _FIRST_CUT * float(offset @ offset)
    for _ in range(_SPLIT_ROUNDS):
        leaves = offsets @ offset > cut
        leaving = int(np.count_nonzero(leaves))
        if leaving in (0, len(offsets)):
            return leaves, 0.0
        offset = leaves.astype(np.float32) @ offsets / np.float32(leaving)
        square, odds = float(offset @ offset), leaving / (len(offsets) - leaving)
        cut = square * (1 - odds) / 2
    return leaves, square * odds
