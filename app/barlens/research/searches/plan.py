"""Checks every trial of a search, finds the dates that they share, and groups them into fits."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import orjson

from barlens.arrays import Times
from barlens.errors import InvalidInputError
from barlens.market.period import Period
from barlens.market.series import Series
from barlens.market.times import iso_times
from barlens.models.checks import plan_and_rows, require_fit
from barlens.models.plan import Plan
from barlens.models.request import Training
from barlens.research.request import require_forecasts
from barlens.research.searches.request import SearchRequest, Trial
from barlens.schema import Schema

_LOCKED_PARTS = 5
_SMALL_FIT_VALUES = 3_000_000
_MOMENT = np.timedelta64(1, "us")


class Fit(Schema):
    """One walk-forward, which serves all the trials that differ only in their threshold."""

    trials: list[Trial]
    thresholds: list[float | None]
    """One for each trial."""
    plan: Plan
    places: list[int]
    """Which of the job's series it reads."""
    edges: list[datetime]
    """Where each fold starts, and lastly where the locked rows do."""
    is_small: bool = False
    """Whether a worker has the memory to run several of its search's fits at once."""

    @property
    def times(self) -> Times:
        return np.array(self.edges, "datetime64[us]")


class _Draft(NamedTuple):
    trials: list[Trial]
    thresholds: list[float | None]
    training: Training
    names: tuple[str, ...]


def plan_search(
    request: SearchRequest, load: Callable[[str], Series], max_values: int
) -> list[Fit]:
    """`load` is called once for each dataset, in the order that the fits' `places` count."""
    drafts = _drafts(request)
    period = drafts[0].training
    series: dict[str, Series] = {}
    times: dict[str, Times] = {}
    for draft in drafts:
        with draft.trials[0].blamed():
            for name in (name for name in draft.names if name not in series):
                series[name] = load(name)
                times[name] = _times_of(series[name], period)
    shared = _shared_times(times, {draft.names for draft in drafts})
    lock = shared[len(shared) * (_LOCKED_PARTS - 1) // _LOCKED_PARTS]

    plans, ready, most_values = [], shared[0], 0
    for draft in drafts:
        with draft.trials[0].blamed():
            data = [series[name] for name in draft.names]
            plans.append(_plan(draft.training, data, lock, max_values))
            ready = max(ready, _first_example(plans[-1], data, period))
            # Every row is loaded, and those of the period get features.
            values = sum(len(table) * len(table.columns) for table, _ in data)
            values += sum(len(times[name]) for name in draft.names) * len(plans[-1].features)
            most_values = max(most_values, values)
    edges = _edges(shared[(shared >= ready) & (shared < lock)], lock, request.folds)

    fits, names = [], list(series)
    for draft, plan in zip(drafts, plans, strict=True):
        with draft.trials[0].blamed():
            _require_rows(plan, [series[name] for name in draft.names], period, edges)
        fits.append(
            Fit(
                trials=draft.trials,
                thresholds=draft.thresholds,
                plan=plan,
                places=[names.index(name) for name in draft.names],
                edges=edges.tolist(),
                is_small=most_values <= _SMALL_FIT_VALUES,
            )
        )
    return fits


def before(training: Training, time: np.datetime64) -> Training:
    """The same request on a period that ends just before `time`."""
    return training.model_copy(update={"end": (time - _MOMENT).item()})


def _drafts(request: SearchRequest) -> list[_Draft]:
    drafts: dict[bytes, _Draft] = {}
    for trial in request.trials():
        with trial.blamed():
            training = request.training_with(trial.values)
            if not (names := tuple(training.dataset_names)):
                raise InvalidInputError("no_data", "Give the data as `dataset` or `datasets`.")
        key = orjson.dumps(trial.values | {"threshold": None})
        draft = drafts.setdefault(key, _Draft([], [], training, names))
        draft.trials.append(trial)
        draft.thresholds.append(training.threshold)
    return list(drafts.values())


def _times_of(series: Series, period: Period) -> Times:
    if series.table.time is None:
        raise InvalidInputError(
            "no_time_column",
            f"A search shares dates among its trials, and {series.source.dataset!r} has no times. "
            "Upload it with a time column.",
        )
    rows = period.rows_of(series.table)
    return series.table.time[rows.start : rows.stop]


def _shared_times(times: dict[str, Times], groups: set[tuple[str, ...]]) -> Times:
    """Every row's time, once, for as long as each trial has some data."""
    starts = {names: min(times[name][0] for name in names) for names in sorted(groups)}
    ends = {names: max(times[name][-1] for name in names) for names in sorted(groups)}
    latest, earliest = max(starts, key=starts.__getitem__), min(ends, key=ends.__getitem__)
    if starts[latest] > ends[earliest]:
        end, start = iso_times(np.array([ends[earliest], starts[latest]]))
        raise InvalidInputError(
            "no_shared_period",
            f"All trials are scored on the same dates, but {', '.join(earliest)} ends at {end}, "
            f"and {', '.join(latest)} starts at {start}. Search them apart.",
        )
    merged = np.sort(np.concatenate(list(times.values())), kind="stable")
    merged = merged[np.append(True, merged[1:] != merged[:-1])]
    shared: Times = merged[(merged >= starts[latest]) & (merged <= ends[earliest])]
    return shared


def _plan(training: Training, data: Sequence[Series], lock: np.datetime64, max_values: int) -> Plan:
    """Nothing in it depends on the locked rows."""
    for table, source in data:
        if table.times[training.rows_of(table).start] >= lock:
            raise InvalidInputError(
                "too_few_rows",
                f"{source.dataset!r} has no rows before the lock, which starts at "
                f"{iso_times(np.array([lock]))[0]}.",
            )
    plan, _ = plan_and_rows(before(training, lock), data, max_values)
    require_forecasts(plan)
    if training.returns is None and any(table.kind != "bars" for table, _ in data):
        raise InvalidInputError(
            "no_returns",
            "A search ranks its trials by what their trades make. For a table, name the column "
            "that holds each row's return in `returns`.",
        )
    return plan


def _first_example(plan: Plan, data: Sequence[Series], period: Period) -> np.datetime64:
    warm_up = max((plan.bars_needed or 1) - 1, plan.atr_period if plan.label else 0)
    rows = ((table, max(period.rows_of(table).start, warm_up)) for table, _ in data)
    first: np.datetime64 = min(table.times[min(row, len(table) - 1)] for table, row in rows)
    return first


def _edges(times: Times, lock: np.datetime64, folds: int) -> Times:
    if len(times) <= folds:
        raise InvalidInputError(
            "too_few_rows", f"{len(times)} usable rows before the lock are too few for the `folds`."
        )
    return np.append(times[np.arange(1, folds + 1) * len(times) // (folds + 1)], lock)


def _require_rows(plan: Plan, data: Sequence[Series], period: Training, edges: Times) -> None:
    def rows_before(time: np.datetime64) -> int:
        begun = [each for each in data if each.table.times[period.rows_of(each.table).start] < time]
        return plan.count_rows(begun, before(period, time))

    overlap = (plan.gap - plan.horizon) * len(data)
    require_fit(plan, rows_before(edges[0]) - overlap, "rows before the first fold")
    unlocked = rows_before(edges[-1])
    require_fit(plan, unlocked - overlap, "rows before the lock", fits=len(edges) - 1)
    if plan.count_rows(data, period) - unlocked <= (plan.horizon if plan.label else 0):
        raise InvalidInputError(
            "too_few_rows",
            f"No locked row has the {plan.horizon} later bars that its label needs. Use a shorter "
            "horizon, or more bars.",
        )
