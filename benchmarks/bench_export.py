"""One bar through an exported file in onnxruntime, on one thread, for each default model."""

import time
from collections.abc import Iterator
from functools import partial

from barlens.export.onnx_file import bar_columns, onnx_file
from barlens.settings import Settings
from benchmarks.harness import Bench, Result, duration, timed
from tests.support.markets import MOVE_LABELS
from tests.support.models import FORECASTERS, fit
from tests.support.onnx_runner import session_of
from tests.support.runtimes import windows

_LIMIT_SECONDS = 1e-3
_BASES = {"window": {}, "market": {"label": MOVE_LABELS["barrier"]}}


def run(bench: Bench) -> Iterator[Result]:
    bars = bench.bars().take(slice(-15_000, None))
    for base, fields in _BASES.items():
        for kind in FORECASTERS:
            model = fit(bars, bench.compute, kind, holdout=0, **fields)
            written = timed(partial(onnx_file, model, kind, Settings().max_reply_numbers))
            session, recipe = session_of(written.value), model.info.recipe
            newest = range(len(bars) - 500, len(bars))
            seconds = []
            for window in windows(bars, bar_columns(recipe), recipe.bars_needed, newest):
                started = time.perf_counter()
                session.run(None, {"bars": window})
                seconds.append(time.perf_counter() - started)
            median = sorted(seconds)[len(seconds) // 2]
            verdict = "under" if median < _LIMIT_SECONDS else "MISSED"
            size = f"{len(written.value) / 1000:.0f} kB, written in {duration(written.seconds)}"
            yield Result(f"One bar, {kind}, {base} base", median, note=f"{verdict} 1 ms; {size}")
