"""Fits that run at once, on rows that they share."""

import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from barlens.market.synthetic import random_walk
from barlens.models.checks import checked_plan
from barlens.models.file import dump_model
from barlens.models.memo import Memo
from barlens.models.request import Training
from barlens.models.training import examples, side_by_side
from barlens.models.training.gathering import gather
from barlens.models.training.train import train
from barlens.research.evaluations import walk_forward
from barlens.research.request import EvaluationRequest, plan_walk_forward
from tests.support.models import FORECASTERS, no_progress
from tests.support.searches import as_series

PANEL = [as_series(f"symbol-{seed}", random_walk(330 + 30 * seed, seed)) for seed in range(3)]
FIELDS = {
    "label": {"type": "barrier", "horizon": 2},
    "recipe": {"window": 2},
    "select": {"top": 3, "bootstrap_size": 100, "bootstraps": 2},
}
PATIENCE = 30


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.setattr(side_by_side, "_FEWEST_VALUES", 0)
    return lambda count: monkeypatch.setattr(side_by_side, "usable_cores", lambda: count)


@pytest.fixture(scope="module")
def material():
    request = Training(kind="kmeans", **FIELDS)
    return gather(checked_plan(request, PANEL, 10**9), PANEL, request, request)


def walked(kind, compute, memo=None, **fields):
    request = EvaluationRequest(train={"kind": kind, **FIELDS}, folds=3, **fields)
    plan = plan_walk_forward(request, PANEL, 10**9)
    return walk_forward(request, plan, PANEL, compute, no_progress, memo or Memo(0))


def trained(kind, compute):
    request = Training(kind=kind, **FIELDS)
    model = train(request, checked_plan(request, PANEL, 10**9), PANEL, compute, no_progress)
    facts = model.info.training.model_copy(update={"seconds": 0})
    return dump_model(replace(model, info=model.info.model_copy(update={"training": facts})))


@pytest.mark.parametrize("kind", FORECASTERS)
def test_no_result_depends_on_the_cores_or_on_holding_the_rows(kind, compute, cores, monkeypatch):
    cores(16)
    with threadpool_limits(4):
        on_many = walked(kind, compute), trained(kind, compute)
    cores(1)
    monkeypatch.setattr(examples, "_MOST_BUILT_VALUES", 0)
    with threadpool_limits(1):
        assert (walked(kind, compute), trained(kind, compute)) == on_many


def test_a_walk_at_another_cost_reuses_the_last_and_gives_what_a_fresh_one_does(
    numpy_compute, monkeypatch
):
    memo, fresh = Memo(1 << 26), walked("kmeans", numpy_compute, cost_bps=2)
    walked("kmeans", numpy_compute, memo)
    monkeypatch.delattr("barlens.models.stages.frel.fit.fit_frel")
    assert walked("kmeans", numpy_compute, memo, cost_bps=2) == fresh


def test_pooled_rows_are_each_series_own_however_they_are_read(material, monkeypatch):
    monkeypatch.setattr(examples, "_READ_AHEAD_ROWS", 20)
    some = material.examples.take(np.arange(len(material.examples)) % 7 > 0)
    each = zip(some.series, some.numbers[:, None], strict=True)
    expected = np.vstack([material.features[series].at(number)[:] for series, number in each])
    rng = np.random.default_rng(0)
    for rows in (material.rows_of(some), material.with_rows_built().rows_of(some)):
        for start in [*range(0, len(some), 25), *rng.integers(len(some), size=20)]:
            for part in (slice(start, start + 25), rng.integers(len(some), size=5)):
                np.testing.assert_allclose(rows[part], expected[part], rtol=1e-9)


def test_as_many_run_at_once_as_there_are_cores(material, cores):
    cores(3)
    together, reports = threading.Barrier(3, timeout=PATIENCE), []

    def fit(_, progress):
        progress("first", 0)
        together.wait()
        progress("last", 1)
        return threading.get_ident()

    fits = {f"{number}: ": fit for number in range(6)}
    threads = side_by_side.side_by_side(material, fits, lambda *report: reports.append(report))
    assert len(set(threads)) == 3
    for told in zip(*((stage[0], share) for stage, share in reports), strict=True):
        assert list(told) == sorted(told)
    assert (reports[0], reports[-1][1]) == (("0: first", 0), 1)


def test_fits_too_large_to_share_the_memory_run_one_at_a_time(material, cores, monkeypatch):
    cores(16)
    monkeypatch.setattr(side_by_side, "_MOST_BYTES", material.values)
    fits = dict.fromkeys("abcd", lambda *_: (threading.Event().wait(0.01), threading.get_ident()))
    assert len(set(side_by_side.side_by_side(material, fits, no_progress))) == 1


def test_the_first_fits_error_is_raised_and_the_others_are_stopped(material, cores):
    cores(3)
    running, failed, stopped = threading.Event(), threading.Event(), []

    def fails_late(*_):
        assert running.wait(PATIENCE)
        assert failed.wait(PATIENCE)
        raise ValueError("first")

    def fails_early(*_):
        failed.set()
        raise ValueError("second")

    def endless(_, progress):
        running.set()
        with pytest.raises(CancelledError):  # noqa: PT012
            for _ in range(100 * PATIENCE):
                progress("endless", 0)
                threading.Event().wait(0.01)
        stopped.append(True)

    fits = {"a": fails_late, "b": fails_early, "c": endless}
    with pytest.raises(ValueError, match="first"):
        side_by_side.side_by_side(material, fits, no_progress)
    assert stopped
