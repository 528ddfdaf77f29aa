"""Cuts each feature into sections. An item is one section of one feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Flags, Float64, Indices, Rows, blocks
from barlens.compute.itemsets import ROWS_PER_WORD, Bitsets, pack_rows
from barlens.models.statistics import even_steps

MAX_SECTIONS = 255

Binning = Literal["uniform", "quantile"]
Codes = NDArray[np.uint8]
"""(features, rows): the section that each value is in."""

# Quantiles need whole columns. This many values of them are held at once, or more if the rows
# would otherwise have to be built too many times.
_HELD_VALUES = 1 << 24
_MOST_PASSES = 4


@dataclass(frozen=True)
class Sections:
    """Items are numbered by feature, then by section. One holds where low <= value < high."""

    cuts: Float64
    """Each feature's inner bounds in ascending order, one feature after another."""

    cut_counts: Indices
    """(features,). A constant feature has none."""

    @cached_property
    def feature(self) -> Indices:
        """(items,)"""
        return np.repeat(np.arange(len(self.cut_counts)), self.cut_counts + 1)

    @cached_property
    def section(self) -> Indices:
        """(items,), from 0 in each feature."""
        return np.arange(len(self.feature)) - np.searchsorted(self.feature, self.feature)

    @cached_property
    def low(self) -> Float64:
        """(items,). A feature's first section has no lower bound: -inf."""
        return np.insert(self.cuts, np.cumsum(self.cut_counts) - self.cut_counts, -np.inf)

    @cached_property
    def high(self) -> Float64:
        """(items,). A feature's last section has no upper bound: inf."""
        return np.insert(self.cuts, np.cumsum(self.cut_counts), np.inf)

    def holds(self, codes: Codes, items: NDArray[np.integer]) -> Flags:
        """(items, rows): which rows hold each of these items."""
        holds: Flags = codes[self.feature[items]] == self.section[items, None].astype(np.uint8)
        return holds

    def bitsets(self, codes: Codes, items: NDArray[np.integer]) -> Bitsets:
        """The same as `holds`, packed."""
        rows = codes.shape[1]
        bitsets = np.empty((len(items), -(-rows // ROWS_PER_WORD)), np.uint64)
        for block in blocks(len(items), rows // 8):
            bitsets[block] = pack_rows(self.holds(codes, items[block]))
        return bitsets


def fit_sections(values: Rows, sections: int, binning: Binning) -> tuple[Sections, Codes]:
    if binning == "uniform":
        cuts = [_equal_widths(lowest, highest, sections) for lowest, highest in _ranges(values)]
    else:
        cuts = [_equal_counts(column, sections) for column in _columns(values)]
    counts = np.array([len(each) for each in cuts], np.int64)
    return Sections(np.concatenate(cuts), counts), _codes(values, cuts)


def _codes(values: Rows, cuts: list[Float64]) -> Codes:
    """Counts the cuts that each value reaches: several times quicker than a binary search."""
    rows, width = values.shape
    table = np.full((max(map(len, cuts)), width), np.inf)
    for feature, own in enumerate(cuts):
        table[: len(own), feature] = own
    codes = np.empty((width, rows), np.uint8)
    for block in blocks(rows, width):
        columns = np.ascontiguousarray(values[block].T)
        reached = (columns >= table[:, :, None]).view(np.uint8)
        codes[:, block] = reached.sum(axis=0, dtype=np.uint8)
    return codes


def _ranges(values: Rows) -> Iterator[tuple[float, float]]:
    rows, width = values.shape
    lowest, highest = np.full(width, np.inf), np.full(width, -np.inf)
    for block in blocks(rows, width):
        some = values[block]
        lowest, highest = (
            np.minimum(lowest, some.min(axis=0)),
            np.maximum(highest, some.max(axis=0)),
        )
    return zip(lowest.tolist(), highest.tolist(), strict=True)


def _columns(values: Rows) -> Iterator[Float64]:
    """Each is overwritten once the next has been asked for."""
    rows, width = values.shape
    groups = list(blocks(width, rows, max(_HELD_VALUES, rows * -(-width // _MOST_PASSES))))
    held = np.empty((groups[0].stop, rows))
    for group in groups:
        columns = held[: group.stop - group.start]
        for block in blocks(rows, width):
            columns[:, block] = values[block][:, group].T
        yield from columns


def _equal_widths(lowest: float, highest: float, sections: int) -> Float64:
    if lowest == highest:
        return np.empty(0)
    steps = np.arange(1, sections)
    if np.isfinite((highest - lowest) * sections):
        # Multiplying first keeps the cuts between whole numbers exact.
        cuts = lowest + (highest - lowest) * steps / sections
    else:
        cuts = lowest * (1 - steps / sections) + highest * (steps / sections)
    return np.unique(np.clip(cuts, np.nextafter(lowest, highest), highest))


def _equal_counts(column: Float64, sections: int) -> Float64:
    """Cuts lie midway between neighbouring values. Few enough values get a section each."""
    ordered = np.sort(column)
    steps = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(steps) >= sections:
        steps = even_steps(steps, len(column), sections)
    below, above = ordered[steps - 1], ordered[steps]
    cuts: Float64 = np.clip(below / 2 + above / 2, np.nextafter(below, above), above)
    return cuts
