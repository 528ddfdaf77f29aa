"""Counts the rows that hold every item of an itemset, on bitsets."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Flags, Int32, blocks
from barlens.compute.backend import Compute
from barlens.compute.pool import Buffer, DevicePool, Output, Program
from barlens.threads import CALL_VALUES, in_threads

Bitsets = NDArray[np.uint64]
"""(items, words): one bit a row, padded with zeros."""

ROWS_PER_WORD = 64

ITEMSETS = Program(
    "itemsets",
    {
        "avx512": {"VECTORS": 16, "RUN": 16, "LANES": 1, "CARRY_SAVE": 1},
        "simd": {"VECTORS": 16, "RUN": 16, "LANES": 1, "CARRY_SAVE": 1},
        "gpu": {"VECTORS": 2, "RUN": 1, "LANES": 32, "CARRY_SAVE": 0},
    },
)

_VECTOR_WORDS = 8
_NUMPY_WORD_SECONDS = 0.6e-9
_NUMPY_ITEMSET_SECONDS = 20e-9
_THREAD_WORDS = 1 << 23


def pack_rows(flags: Flags) -> Bitsets:
    """From (items, rows)."""
    items, rows = flags.shape
    packed = np.zeros((items, -(-rows // ROWS_PER_WORD) * 8), np.uint8)
    packed[:, : -(-rows // 8)] = np.packbits(flags, axis=1)
    return packed.view(np.uint64)


def count_bits(bitsets: Bitsets) -> Int32:
    # Several times quicker than `sum` along short rows.
    counts: Int32 = np.einsum("ij->i", np.bitwise_count(bitsets), dtype=np.int32)
    return counts


@dataclass(frozen=True)
class Itemsets:
    """Prefix p, extended in turn by each item of `extensions[begin[p] : end[p]]`."""

    prefixes: Int32
    """(prefixes, length), where the length may be 0."""

    extensions: Int32
    begin: Int32
    end: Int32

    @classmethod
    def from_pairs(cls, prefixes: Int32, parents: NDArray[np.integer], items: Int32) -> Self:
        """`prefixes[parents[i]]` extended by `items[i]`, for `parents` in ascending order."""
        numbers = np.arange(len(prefixes) + 1, dtype=parents.dtype)
        starts = np.searchsorted(parents, numbers).astype(np.int32)
        used = np.flatnonzero(np.diff(starts))
        return cls(prefixes[used], items, starts[used], starts[used + 1])

    @cached_property
    def offsets(self) -> Int32:
        """(prefixes + 1,): the number of each prefix's first itemset, then their total."""
        return np.concatenate([[0], np.cumsum(self.end - self.begin)], dtype=np.int32)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def expand(self, numbers: NDArray[np.integer]) -> tuple[Int32, Int32]:
        """The prefix number and last item of each of these itemsets, given in ascending order."""
        sizes = np.diff(np.searchsorted(numbers, self.offsets))
        parents = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        places = numbers + np.repeat(self.begin - self.offsets[:-1], sizes)
        return parents, self.extensions[places]


class ItemsetCounter:
    """Counts itemsets in one set of rows. The bitsets go to the device once."""

    def __init__(self, bitsets: Bitsets, compute: Compute) -> None:
        self._bitsets = bitsets
        self._compute = compute
        self._uploaded: Buffer | None = None

    def count(self, itemsets: Itemsets) -> Int32:
        """(len(itemsets),)"""
        words = self._bitsets.shape[1]
        if not len(itemsets) or not words:
            return np.zeros(len(itemsets), np.int32)
        seconds = len(itemsets) * (words * _NUMPY_WORD_SECONDS + _NUMPY_ITEMSET_SECONDS)
        longest = int((itemsets.end - itemsets.begin).max())
        work = words * (itemsets.prefixes.shape[1] + 1 + longest // ITEMSETS.tiles["gpu"]["LANES"])
        if pool := self._compute.device_for(seconds, self._bitsets.nbytes, work):
            return self._count_on_device(itemsets, pool, work)
        runs = blocks(len(itemsets), words, _THREAD_WORDS)
        return np.concatenate(in_threads(partial(self._count_on_host, itemsets), runs))

    def _count_on_host(self, itemsets: Itemsets, run: slice) -> Int32:
        numbers, items = itemsets.expand(np.arange(run.start, run.stop))
        used, parents = np.unique(numbers, return_inverse=True)
        bitsets, prefixes = self._bitsets, itemsets.prefixes[used]
        counts = np.empty(len(items), np.int32)
        for block in blocks(len(items), bitsets.shape[1], CALL_VALUES):
            first, last = parents[block.start], parents[block.stop - 1]
            by_prefix = np.bitwise_and.reduce(bitsets[prefixes[first : last + 1].T])
            common = by_prefix.take(parents[block] - first, axis=0)
            common &= bitsets.take(items[block], axis=0)
            counts[block] = count_bits(common)
        return counts

    def _count_on_device(self, itemsets: Itemsets, pool: DevicePool, item_work: int) -> Int32:
        tiles = pool.tiles(ITEMSETS)
        block_words = tiles["VECTORS"] * _VECTOR_WORDS
        if self._uploaded is None:
            self._uploaded = pool.upload(_in_blocks(self._bitsets, block_words))
        items, words = self._bitsets.shape
        counts = np.zeros(len(itemsets), np.int32)
        pool.launch(
            ITEMSETS,
            "count_itemsets",
            -(-len(itemsets.prefixes) // tiles["RUN"]) * tiles["LANES"],
            *(self._uploaded, -(-words // block_words), items),
            *(itemsets.prefixes, *itemsets.prefixes.shape),
            *(itemsets.extensions, itemsets.begin, itemsets.end, itemsets.offsets),
            Output(counts),
            item_work=item_work,
        )
        return counts


def _in_blocks(bitsets: Bitsets, block_words: int) -> Bitsets:
    """(blocks, items, block_words), aligned for the kernel's vectors."""
    items, words = bitsets.shape
    starts = range(0, words, block_words)
    size = len(starts) * items * block_words
    memory = np.zeros(size + _VECTOR_WORDS, np.uint64)
    skip = -(memory.ctypes.data // memory.itemsize) % _VECTOR_WORDS
    blocked = memory[skip : skip + size].reshape(len(starts), items, block_words)
    for block, start in zip(blocked, starts, strict=True):
        block[:, : words - start] = bitsets[:, start : start + block_words]
    return blocked
