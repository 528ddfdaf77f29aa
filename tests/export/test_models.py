"""Whole exported models against the pipelines that the service runs."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest

from barlens.compute.backend import Compute
from barlens.errors import InvalidInputError, LimitError
from barlens.export.onnx_file import onnx_file
from barlens.market.features.rows import bar_features
from barlens.market.synthetic import trending_walk
from barlens.market.table import Table
from barlens.models.stages.pipeline import Pipeline
from barlens.models.stages.sides import Sides
from tests.support.market_data import real_bars
from tests.support.markets import MOVE_LABELS, flat_stretches, with_prices
from tests.support.models import FORECASTERS, fit, matrix, planted
from tests.support.runtimes import windows

NUMPY = Compute()
RESULTS = {"probability": "probabilities", "softmax": "softmax"}
LABELS = {"buy": "buy", "sell": "sell"}
QUICK = {"kmeans": {}, "fptree": {}, "perceptron": {"epochs": 5}}
FEW_PAIRS = {"top": 12, "bootstraps": 1, "bootstrap_size": 300}
REQUESTS = {"window": {}, "market": {"label": MOVE_LABELS["barrier"]}}


def exported(model):
    return onnx_file(model, "mine@1", 10**7)


def metadata(file):
    return {entry.key: entry.value for entry in onnx.load_from_string(file).metadata_props}


def differences(found, model, rows):
    """For each row, the largest in any output."""
    routes = [route for route in RESULTS if route in model.info.serves]
    assert list(found) == routes
    served = [getattr(model.pipeline.run(route, rows, NUMPY), RESULTS[route]) for route in routes]
    return np.abs(np.hstack(list(found.values())) - np.hstack(served)).max(axis=1)


def assert_as_served(runtime, model, bars, count):
    """The service has the whole history, and the file only `bars_needed` bars."""
    file = exported(model)
    columns, needed = metadata(file)["columns"].split(","), int(metadata(file)["bars_needed"])
    found = runtime(file, windows(bars, columns, needed, range(len(bars) - count, len(bars))))
    apart = ~(differences(found, model, bar_features(bars, model.info.recipe)[-count:]) <= 1e-5)
    assert apart.mean() < (0.001 if model.info.kind == "fptree" else 1e-9)
    assert np.ptp(found["probability"], axis=0).min() > 0


def trained(bars, kind, base, **fields):
    fields = {"select": FEW_PAIRS, "params": QUICK[kind], "holdout": 0, **REQUESTS[base], **fields}
    return fit(bars, NUMPY, kind, **fields)


@cache
def on_a_walk(kind, base):
    bars = trending_walk(3000, seed=4)
    return trained(bars, kind, base), bars


@cache
def on_real_bars(folder, kind, base):
    bars = real_bars(folder, {"window": "btcusdt_h1", "market": "eurusd_h1"}[base])
    bars = bars.take(slice(-6000, None))
    return trained(bars.take(slice(5000)), kind, base), bars


@pytest.mark.parametrize("base", REQUESTS)
@pytest.mark.parametrize("kind", FORECASTERS)
def test_real_bars(runtime, market_data, kind, base):
    assert_as_served(runtime, *on_real_bars(market_data, kind, base), count=1001)


@pytest.mark.parametrize("base", REQUESTS)
@pytest.mark.parametrize("kind", FORECASTERS)
def test_bars_as_they_are_and_tiny_and_flat(runtime, kind, base):
    model, bars = on_a_walk(kind, base)
    assert_as_served(runtime, model, bars, 100)
    assert_as_served(runtime, model, with_prices(bars, lambda prices, _: prices * 1e-8), 100)
    assert_as_served(runtime, model, with_prices(bars, flat_stretches).take(slice(2760)), 100)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("kmeans", {}),
        ("kmeans", {"params": {"clusters": 1}}),
        ("kmeans", LABELS | {"scale": "none", "select": {"top": 2}}),
        ("fptree", LABELS),
        ("fptree", LABELS | {"select": {"top": 3}, "params": {"prune": False, "sections": 3}}),
        ("fptree", LABELS | {"params": {"min_support": 1}}),
        ("perceptron", LABELS | {"params": {"epochs": 3}}),
        ("perceptron", LABELS | {"params": {"epochs": 3, "inputs": "softmax"}}),
    ],
)
def test_a_table_s_rows_go_in_together(runtime, kind, fields):
    model = fit(planted(), NUMPY, kind, holdout=0, **fields)
    rows = matrix(planted(93, seed=5), model)
    assert differences(runtime(exported(model), [rows]), model, rows).max() < 1e-5
    rows[7, 0], rows[9, -1] = np.nan, 1.8e300
    for answers in runtime(exported(model), [rows]).values():
        assert np.flatnonzero(np.isnan(answers).any(axis=1)).tolist() == [7, 9]


def test_a_filter_answers_each_side_from_its_own_model(runtime):
    model = fit(planted(), NUMPY, "fptree", holdout=0, **LABELS)
    rows, rates = matrix(planted(50, seed=5), model), np.array([0.25, 0.75])
    for sides in ((model.pipeline, Pipeline()), (Pipeline(), model.pipeline)):
        nested = Pipeline((model.pipeline.stages[0], Sides(*sides, rates, rates)))
        both = replace(model, pipeline=nested)
        expected = nested.produce(("probabilities",), rows, NUMPY).probabilities
        np.testing.assert_array_equal(runtime(exported(both), [rows])["probability"], expected)


def test_the_file_is_valid_and_says_what_it_needs():
    model, _ = on_a_walk("perceptron", "market")
    file = onnx.load_from_string(exported(model))
    onnx.checker.check_model(file, full_check=True)
    assert (file.ir_version, [opset.version for opset in file.opset_import]) == (8, [17])
    shapes = {
        port.name: [axis.dim_value for axis in port.type.tensor_type.shape.dim]
        for port in (*file.graph.input, *file.graph.output)
    }
    needed, clusters = model.info.bars_needed, model.info.params["clusters"]
    assert shapes == {"bars": [needed, 5], "probability": [1, 2], "softmax": [1, clusters]}
    facts = metadata(exported(model))
    assert (facts["columns"], facts["spacing_seconds"]) == ("time,open,high,low,close", "3600")
    assert (facts["trained_until"], facts["proven"]) == (model.info.trained_until, "false")
    assert json.loads(facts["label"]) == MOVE_LABELS["barrier"]
    assert tuple(float(facts[name]) for name in model.signal_rule._fields) == model.signal_rule


def test_a_name_with_a_comma_is_quoted():
    table = Table({"bid, ask": np.arange(9.0), "größe": np.arange(9.0) % 2})
    assert metadata(exported(fit(table, NUMPY, "kmeans")))["columns"] == '"bid, ask",größe'


def test_a_ranking_and_too_large_a_file_are_refused():
    with pytest.raises(InvalidInputError, match="mine@1 is a frel model"):
        exported(fit(planted(), NUMPY, "frel", **LABELS))
    with pytest.raises(LimitError, match="BARLENS_MAX_REPLY_NUMBERS"):
        onnx_file(on_a_walk("kmeans", "window")[0], "mine@1", 1000)
