"""What /probability says of a dataset's bars, as journal entries."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import orjson

from barlens.arrays import Indices
from barlens.compute.backend import Compute
from barlens.datasets import Datasets
from barlens.errors import BarlensError, UnavailableError
from barlens.live.journal import Entries, blank_entries
from barlens.market.spacing import closing_times
from barlens.market.times import iso_times
from barlens.serving.answers import CSV_FIELDS, answer, require_route
from barlens.serving.cache import ModelCache, ServedModel
from barlens.serving.history import load_part
from barlens.serving.inputs import loaded_rows
from barlens.serving.reply import Reply
from barlens.serving.request import PredictionRequest
from barlens.writers import write_csv

Answer = dict[str, Any]

_SIDES = {"buy": 1, "sell": -1, "none": 0}


class Forecaster:
    """A bar that a model cannot forecast gets no signal, and the error's code as its doubt."""

    def __init__(self, models: ModelCache, compute: Compute, datasets: Datasets, name: str) -> None:
        self._models, self._compute, self._datasets, self._name = models, compute, datasets, name

    def ask(self, model: str, version: int, **part: Any) -> Callable[[], Reply]:
        """Reads the bars now, and forecasts when called. Both raise what /probability would."""
        served = self._models.get(f"{model}@{version}")
        require_route(served, "probability")
        request, plan = (
            PredictionRequest(dataset=self._name, format="csv", **part),
            served.model.info,
        )
        loaded = load_part(request, plan.recipe, self._datasets, plan.data.pauses_seconds)

        def forecast() -> Reply:
            given = loaded_rows(request, served.model, *loaded)
            return answer("probability", served, given, request, self._compute, 0)

        return forecast

    def newest(self, model: str, version: int) -> Answer:
        try:
            answered: Answer = orjson.loads(self.ask(model, version, latest=True)().as_json())
            return answered
        except BarlensError as error:
            doubt = _as_doubt(error)
            info, bar, _ = self._datasets.tail(self._name, 2)
            return {
                "model": model,
                "version": version,
                "time": info.last_time,
                "usable_from": iso_times(closing_times(bar.times, info.spacing_seconds))[-1],
                "close": info.last_close,
                "signal": "none",
                **dict.fromkeys(("proven", "unfamiliar"), False),
                **dict.fromkeys(("buy", "sell", "stop", "target", "exit_after")),
                "doubt": doubt,
            }

    def earlier(self, model: str, version: int, times: Indices) -> Callable[[], Entries]:
        """For rising times. Like `ask`, it reads the bars now and forecasts when called."""
        start, end = times[[0, -1]].view("datetime64[us]").tolist()
        try:
            forecast = self.ask(model, version, start=start, end=end)
        except BarlensError as error:
            return partial(_late_blanks, times, version, _as_doubt(error))
        return partial(_late_entries, times, version, forecast)


def _late_entries(times: Indices, version: int, forecast: Callable[[], Reply]) -> Entries:
    entries = _late_blanks(times, version, "no_features")
    try:
        for batch in forecast().batches:
            found = np.array(batch["time"], "datetime64[us]").view(np.int64)
            places = times.searchsorted(found).clip(max=len(times) - 1)
            wanted = times[places] == found
            for name, values in _entry_columns(batch).items():
                entries[name][places[wanted]] = np.asarray(values)[wanted]
    except BarlensError as error:
        entries["doubt"] = _as_doubt(error)
    return entries


def _late_blanks(times: Indices, version: int, doubt: str) -> Entries:
    entries = blank_entries(times)
    entries["version"], entries["late"], entries["doubt"] = version, True, doubt
    return entries


def as_entry(answered: Answer, time: int) -> Entries:
    entry = blank_entries(np.array([time]))
    entry["version"] = answered["version"]
    row = {name: [value] for name, value in ({"in_sample": False} | answered).items()}
    for name, values in _entry_columns(row).items():
        entry[name] = values
    return entry


def signals_as_csv(signals: Sequence[Answer]) -> bytes:
    """The columns of /probability, then the watch with its alarms, then any filter's columns."""
    rows = [signal | {"alarms": " ".join(signal["alarms"])} for signal in signals]
    fields = (*CSV_FIELDS["probability"], "watch", "alarms")
    fields += ("keep_buy", "keep_sell") * any("keep_buy" in row for row in rows)
    return write_csv({field: [row.get(field) for row in rows] for field in fields})


def _entry_columns(batch: Answer) -> Answer:
    return {
        **{name: batch[name] for name in ("buy", "sell", "unfamiliar", "in_sample")},
        "side": [_SIDES[signal] for signal in batch["signal"]],
        "doubt": [doubt or "" for doubt in batch["doubt"]],
    }


def stored_version(models: ModelCache, name: str, version: int) -> ServedModel | None:
    """None if it is deleted or damaged."""
    try:
        return models.get(f"{name}@{version}")
    except BarlensError as error:
        if may_pass(error):
            raise
        return None


def may_pass(error: BarlensError) -> bool:
    return isinstance(error, UnavailableError) and error.code != "unreadable_model"


def _as_doubt(error: BarlensError) -> str:
    """A failure that may pass fails the append instead, since a forecast is made only once."""
    if may_pass(error):
        raise error
    return error.code
