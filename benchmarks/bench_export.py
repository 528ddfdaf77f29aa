"""Exports through their route, and one bar through the file in onnxruntime, on one thread."""

from collections.abc import Iterator
from functools import partial

from barlens.market.table import PRICE_COLUMNS, Table
from benchmarks.harness import Bench, Result, duration, timed
from benchmarks.served import served
from tests.support.markets import MOVE_LABELS
from tests.support.models import FORECASTERS
from tests.support.onnx_runner import session_of
from tests.support.runtimes import windows
from tests.support.service import Service

_BARS, _TIMED_BARS = 22_000, 100
_BASES = {"window": {}, "market": {"label": MOVE_LABELS["barrier"]}}
# At or near the limits of each kind's parameters, and barely trained.
_LARGEST = {
    "kmeans, 20,000 clusters": {"kind": "kmeans", "params": {"clusters": 20_000, "max_iter": 1}},
    "perceptron, 3 × 1,024 units and 2,000 clusters": {
        "kind": "perceptron",
        "select": None,
        "params": {"clusters": 2000, "hidden": [1024] * 3, "epochs": 1},
    },
    "fptree, about 800,000 rules": {
        "kind": "fptree",
        "select": {"top": 40},
        "params": {"prune": False, "max_rules": 1_000_000, "min_confidence": 0.2},
    },
}


def run(bench: Bench) -> Iterator[Result]:
    bars = bench.bars().take(slice(-_BARS, None))
    defaults = {
        f"{kind}, {base} base": {"kind": kind, **fields}
        for base, fields in _BASES.items()
        for kind in FORECASTERS
    }
    with served() as service:
        service.upload("bars", bars)
        for title, request in (defaults | _LARGEST).items():
            model = service.train("model", dataset="bars", holdout=0, **request)
            yield _exported(service, title, bars, model["bars_needed"])


def _exported(service: Service, title: str, bars: Table, bars_needed: int) -> Result:
    onnx, mql5 = (timed(partial(_download, service, form), 3) for form in ("onnx", "mql5"))
    session, newest = session_of(onnx.value), range(len(bars) - _TIMED_BARS, len(bars))
    inputs = iter(windows(bars, ["time", *PRICE_COLUMNS], bars_needed, newest))
    one_bar = timed(lambda: session.run(None, {"bars": next(inputs)}), _TIMED_BARS)
    note = (
        f"{len(onnx.value) / 1000:,.0f} kB, exported in {duration(onnx.seconds)}, "
        f"or {duration(mql5.seconds)} as mql5"
    )
    return Result(f"One bar, {title}", one_bar.seconds, note=note)


def _download(service: Service, form: str) -> bytes:
    return service.http.get(f"/models/model/export?format={form}").raise_for_status().content
