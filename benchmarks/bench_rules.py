"""FP-tree rules against rusket's Eclat, then other shapes, the back ends and serving."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from barlens.arrays import Flags, Float64
from barlens.compute.backend import Compute
from barlens.market.labels import FractalLabel, label_bars
from barlens.models.stages.rules.fit import fit_rules
from barlens.models.stages.rules.mining import is_confident
from barlens.models.stages.rules.ruleset import RuleSet
from barlens.models.stages.rules.sections import fit_sections
from barlens.models.stages.rules.stage import RuleParams
from benchmarks.harness import Bench, Result, timed

_EVERY_RULE = RuleParams(prune=False, max_rules=1_000_000)
_FOR_BARS = RuleParams(sections=5, binning="quantile", min_support=0.002)
_GAP = 21
_CALLS = 1000

Confidences = dict[tuple[int, tuple[int, ...]], float]
"""By side and sorted items."""


def run(bench: Bench) -> Iterator[Result]:
    values, labels = _examples(bench)
    yield from _against_rusket(values, labels, bench.compute)
    yield from _against_rusket(*_examples(bench, "xauusd_h1", rows=40_000), bench.compute)
    wide, wide_labels = _examples(bench, rows=20_000, window=125)
    for shape, known, params in [
        (values, labels, RuleParams()),
        (values[:, :8], labels, _FOR_BARS),
        (wide, wide_labels, RuleParams(max_length=2)),
        (values[:1000, :12], labels[:1000], RuleParams()),
    ]:
        yield from _back_ends(np.ascontiguousarray(shape), known, params, bench)
    yield from _serving(values[:, :8].copy(), labels, _FOR_BARS, bench.compute)
    yield from _serving(values, labels, _EVERY_RULE, bench.compute)


def _examples(bench: Bench, market: str = "eurusd_h1", **shape: int) -> tuple[Float64, Flags]:
    values = bench.standardised(market, **shape).astype(np.float64)
    labels = label_bars(bench.bars(market), FractalLabel(), 14)
    return values, labels[-len(values) :] == 1


def _fit(values: Float64, labels: Flags, params: RuleParams, compute: Compute) -> RuleSet:
    return fit_rules(values, labels, _GAP, params, compute, lambda _: None)[0]


def _against_rusket(values: Float64, labels: Flags, compute: Compute) -> Iterator[Result]:
    """barlens's time includes sectioning, ranking and calibration. rusket's is its mining alone."""
    # Its Rust entry point returns arrays. The public one adds the cost of a data frame.
    from rusket._rusket import eclat_from_dense

    params = _EVERY_RULE
    sections, codes = fit_sections(values, params.sections, params.binning)
    one_hot = sections.holds(codes, np.arange(len(sections.feature))).T
    tables = [
        np.ascontiguousarray(rows, np.uint8)
        for rows in (one_hot, *(one_hot[label] for label in labels.T))
    ]
    least = math.ceil(params.min_support * len(values))
    peer = timed(lambda: [eclat_from_dense(table, least, params.max_length) for table in tables], 3)
    own = timed(lambda: _fit(values, labels, params, compute))
    if _confidences(own.value) != _eclat_confidences(peer.value, len(values), params):
        raise AssertionError("barlens and rusket found different rules")
    job = f"Rules with confidences, both sides, {_shape(values)}"
    note = f"the same {len(own.value.confidence):,} rules"
    yield Result(job, own.seconds, "rusket Eclat", peer.seconds, 12, note)


def _confidences(rules: RuleSet) -> Confidences:
    return {
        (int(rules.trees.side[node]), tuple(sorted(rules.trees.path(node)))): confidence
        for node, confidence in zip(rules.rule_node, rules.confidence, strict=True)
    }


def _eclat_confidences(mined: list[tuple], rows: int, params: RuleParams) -> Confidences:
    """Joins each label's itemsets to those of all the rows."""
    (every, matches), *sides = (_keyed(*arrays, params.max_length) for arrays in mined)
    order = np.argsort(every)
    confidences = {}
    for side, (keys, hits) in enumerate(sides):
        totals = matches[order[np.searchsorted(every, keys, sorter=order)]]
        for place in np.flatnonzero(is_confident(hits, totals, rows, params.min_confidence)):
            items = tuple(int(item) - 1 for item in keys[[place]].view(np.uint16) if item)
            confidences[side, items] = hits[place] / totals[place]
    return confidences


def _keyed(counts: np.ndarray, offsets: np.ndarray, items: np.ndarray, length: int) -> tuple:
    """Each itemset's sorted items as one number, and its count."""
    padded = np.zeros((len(counts), 4), np.uint16)
    for place in range(length):
        has = np.diff(offsets) > place
        padded[has, place] = items[offsets[:-1][has] + place] + 1
    return np.sort(padded, axis=1).view(np.uint64).ravel(), counts


def _back_ends(
    values: Float64, labels: Flags, params: RuleParams, bench: Bench
) -> Iterator[Result]:
    job = f"Rules, pruned, length {params.max_length}, {_shape(values)}"
    own = timed(partial(_fit, values, labels, params, bench.compute))
    for backend in ("numpy", "opencl") if bench.compute.pool else ():
        compute = bench.open(backend)
        other = timed(partial(_fit, values, labels, params, compute), budget=2)
        compute.close()
        yield Result(job, own.seconds, f"barlens on {backend}", other.seconds)


def _serving(
    values: Float64, labels: Flags, params: RuleParams, compute: Compute
) -> Iterator[Result]:
    rules = _fit(values, labels, params, compute)
    note = f"{len(rules.confidence):,} rules"
    singly = timed(lambda: [rules.predict(values[row : row + 1]) for row in range(_CALLS)])
    yield Result(f"Rules, predict {_shape(values[:1])}", singly.seconds / _CALLS, note=note)
    yield Result(
        f"Rules, predict {_shape(values)}", timed(lambda: rules.predict(values)).seconds, note=note
    )


def _shape(values: Float64) -> str:
    return "{:,} × {:,}".format(*values.shape)
