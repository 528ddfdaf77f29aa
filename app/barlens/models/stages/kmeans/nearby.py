"""Chooses the few centres that a cluster's rows are compared with in a cheap iteration."""

import numpy as np

from barlens.arrays import Float32, Indices, Int32, blocks
from barlens.compute.clusters import LISTED
from barlens.compute.distances import Points

_BLOCK_VALUES = 1 << 22
# From this step on, half of a list takes turns among this many times as many centres. In many
# dimensions, rows would otherwise stay unaware of a better centre just outside the list.
_FIRST_ROTATING_STEP = 4
_TURNS = 3


def neighbour_lists(points: Points, centers: Float32, step: int) -> Int32:
    """(k, LISTED): each centre, then the nearest other, then more near ones, then -1s."""
    count = len(centers)
    ranks = _listed_ranks(count, step)
    lists = np.full((count, LISTED), -1, np.int32)
    numbers = np.arange(count, dtype=np.int32)
    number_bits = (1 << count.bit_length()) - 1
    for block in blocks(count, count, _BLOCK_VALUES):
        # Positive floats sort as their bits do. With the centre's number in the lowest bits, a
        # plain partition does the work of a far slower argpartition.
        keys = points.between(centers[block], centers).view(np.int32)
        keys &= ~number_bits
        keys |= numbers
        np.fill_diagonal(keys[:, block], -1)
        keys.partition(ranks[-1], axis=1)
        lists[block, : len(ranks)] = np.sort(keys[:, : ranks[-1] + 1])[:, ranks] & number_bits
    lists[:, 0] = numbers
    return lists


def _listed_ranks(count: int, step: int) -> Indices:
    half = LISTED // 2
    turns = min(_TURNS, count // half - 1)
    if step < _FIRST_ROTATING_STEP or turns < 2:
        return np.arange(min(count, LISTED))
    return np.concatenate((np.arange(half), half + np.arange(half) * turns + step % turns))
