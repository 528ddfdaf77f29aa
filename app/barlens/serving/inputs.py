"""Each of a prediction's inputs, as feature rows in the model's order."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from barlens.arrays import Float64, Indices, Rows
from barlens.datasets import Datasets, Part
from barlens.errors import InvalidInputError
from barlens.market.column_names import list_names
from barlens.market.features.rows import bar_features
from barlens.market.files import Reading
from barlens.market.quality import Doubts, Judgement
from barlens.market.sent_bars import bars_from_json, symbol_of
from barlens.market.series import Source, naming
from barlens.market.table import Table
from barlens.market.times import iso_times
from barlens.models.inputs import (
    column_matrix,
    require_usable,
    rows_as_matrix,
)
from barlens.models.model import Model
from barlens.serving.history import judge_window, judged_features, load_part
from barlens.serving.request import PredictionRequest


class Input(NamedTuple):
    rows: Rows
    is_single: bool
    """Whether the reply is one flat object."""
    about: Mapping[str, Any] = MappingProxyType({})
    """Reply fields that tell the rows apart, each with a value a row."""
    reach: Float64 | None = None
    """For bars, how far a signal's stop and target lie from the close. NaN if it has none."""
    doubts: Doubts | None = None
    """For each row, the code of a fault in its bars that keeps its signal back."""


def read_input(
    request: PredictionRequest, model: Model, datasets: Datasets, sent_file: Reading | None
) -> Input | None:
    _require_one_input(request, sent_file)
    if request.features is not None:
        return Input(_vector(request.features, model.info.features), is_single=True)
    if request.bars is not None:
        extra = model.info.recipe.extra_columns if model.info.recipe else ()
        bars = bars_from_json(request.bars, request.symbol, extra, request.columns)
        model.info.data.require_symbol(request.symbol or symbol_of(request.bars, request.columns))
        return _newest_bar(bars, model)
    if request.rows is not None:
        names = request.columns or model.info.features
        matrix = rows_as_matrix(request.rows, len(names))
        if request.columns:
            return _named_rows(Table(dict(zip(names, matrix.T, strict=True))), model)
        return Input(matrix, is_single=False)
    if request.dataset is not None:
        return _dataset_rows(request, model, datasets)
    if request.datasets is not None:
        return _newest_of_each(request, request.datasets, model, datasets)
    return _file_rows(sent_file, model) if sent_file else None


def _require_one_input(request: PredictionRequest, sent_file: Reading | None) -> None:
    inputs = (
        request.features,
        request.bars,
        request.rows,
        request.dataset,
        request.datasets,
        sent_file,
    )
    if len(inputs) - inputs.count(None) > 1:
        raise InvalidInputError(
            "conflicting_fields", "Send only one of `features`, `bars`, `rows` and `dataset`."
        )
    if request.datasets and not request.latest:
        raise InvalidInputError("conflicting_fields", "`datasets` gives newest rows: add `latest`.")
    is_stored = request.dataset or request.datasets
    if not is_stored and (request.latest or request.start or request.end):
        raise InvalidInputError("conflicting_fields", "`from`, `to` and `latest` need `dataset`.")
    if request.max_age is not None and not request.latest:
        raise InvalidInputError("conflicting_fields", "`max_age` needs `dataset` and `latest`.")
    if request.columns and request.rows is None and request.bars is None:
        raise InvalidInputError("conflicting_fields", "`columns` goes with `rows` or `bars`.")


def _vector(sent: list[float] | dict[str, float], names: list[str]) -> Float64:
    if isinstance(sent, dict):
        _require_names(sent, names)
        sent = [sent[name] for name in names]
    elif len(sent) != len(names):
        raise InvalidInputError(
            "wrong_width",
            f"`features` has {len(sent)} values, and the model takes {len(names)}: all of its "
            "`features`, even where it selects a few.",
        )
    vector = np.fromiter(sent, np.float64, len(names))
    require_usable(vector, lambda position: f"features[{position}] ({names[position]!r})")
    return vector[None]


def _require_names(sent: dict[str, float], names: list[str]) -> None:
    known = set(names)
    if sent.keys() == known:
        return
    wrong = {
        "lacks": [name for name in names if name not in sent],
        "has the unknown": [name for name in sent if name not in known],
    }
    faults = " and ".join(f"{fault} {list_names(found)}" for fault, found in wrong.items() if found)
    raise InvalidInputError("wrong_features", f"`features` {faults}. Send the model's `features`.")


def _newest_bar(bars: Table, model: Model) -> Input:
    plan = model.info
    if plan.recipe is None:
        raise InvalidInputError(
            "needs_features",
            "This model was trained on a table's own columns, so it cannot build its features "
            "from `bars`. Send `features`.",
        )
    judged = judge_window(bars, plan.recipe, plan.data.spacing_seconds, plan.data.pauses_seconds)
    rows = bar_features(judged.sound, plan.recipe)
    model.require_spacing(bars)
    newest = np.array([len(bars) - 1])
    about = _describe_rows(bars, plan.data, newest)
    return Input(rows.require_defined(-1), True, about, *_trading(model, bars, judged, newest))


def _dataset_rows(request: PredictionRequest, model: Model, datasets: Datasets) -> Input:
    plan = model.info
    loaded, wanted, judged = load_part(request, plan.recipe, datasets, plan.data.pauses_seconds)
    if request.max_age is not None:
        datasets.require_fresh(loaded.info.name, request.max_age)
    return loaded_rows(request, model, loaded, wanted, judged)


def loaded_rows(
    request: PredictionRequest, model: Model, loaded: Part, wanted: range, judged: Judgement
) -> Input:
    """From what `load_part` gave, with no further use of the database."""
    plan, (info, table, first_row) = model.info, loaded
    plan.data.require_symbol(info.symbol)
    info.source.require_symbol(request.symbol)
    model.require_spacing(table)
    numbers, rows = judged_features(judged, plan.features, plan.recipe, wanted)
    if not len(numbers):
        which = "The newest row" if request.latest else "Every row"
        raise InvalidInputError("empty_cell", f"{which} of {info.name!r} has an empty feature.")
    about = _describe_rows(table, info.source, numbers)
    if plan.recipe is None:
        about["row"] = first_row + numbers
    about["in_sample"] = model.footprint.covers(table, plan, first_row)[numbers]
    return Input(rows, request.latest, about, *_trading(model, table, judged, numbers))


def _newest_of_each(
    request: PredictionRequest, names: list[str], model: Model, datasets: Datasets
) -> Input:
    each = []
    for name in names:
        with naming(name, names):
            each.append(
                _dataset_rows(request.model_copy(update={"dataset": name}), model, datasets)
            )
    shared = [field for field in each[0].about if all(field in one.about for one in each)]
    about = {field: np.concatenate([one.about[field] for one in each]) for field in shared}
    about |= {
        field: values.tolist() for field, values in about.items() if values.dtype.kind in "UO"
    }
    reaches = [one.reach for one in each if one.reach is not None]
    reach = np.concatenate(reaches) if len(reaches) == len(each) else None
    doubts = np.array([None if one.doubts is None else one.doubts[0] for one in each], object)
    rows = np.vstack([one.rows[:] for one in each])
    return Input(rows, False, about | {"dataset": names}, reach, doubts)


def _file_rows(sent: Reading, model: Model) -> Input:
    table, names = sent.table, model.info.features
    model.info.data.require_symbol(sent.symbol)
    if table.kind == "bars" and model.info.recipe:
        return _newest_bar(table, model)
    assert sent.file_rows is not None
    if sent.skipped_rows:
        raise InvalidInputError(
            "skipped_rows",
            f"The answers would not line up with the CSV's rows. {' '.join(sent.warnings)}",
        )
    table = table.take(np.argsort(sent.file_rows))
    if not sent.named:
        if len(table.columns) != len(names):
            raise InvalidInputError(
                "wrong_width",
                f"The CSV has {len(table.columns)} values a row, and the model takes {len(names)}.",
            )
        table = Table(dict(zip(names, table.columns.values(), strict=True)), table.time)
    return _named_rows(table, model)


def _named_rows(table: Table, model: Model) -> Input:
    names = model.info.features
    rows = column_matrix(table, names)
    if len(empty := np.argwhere(np.isnan(rows))):
        row, column = empty[0]
        raise InvalidInputError("empty_cell", f"Row {row + 1} has no {names[column]!r}.")
    return Input(rows, False, {} if table.time is None else {"time": iso_times(table.time)})


def _trading(
    model: Model, table: Table, judged: Judgement, numbers: Indices
) -> tuple[Float64 | None, Doubts | None]:
    """These rows' `reach` and `doubts`."""
    if table.kind != "bars":
        return None, None
    doubts = judged.doubts(numbers, model.info.bars_needed or 1) if judged.faults else None
    places = judged.places(numbers)
    first = max(0, places[0] - model.info.atr_period)
    reach = model.info.reach(judged.sound.take(slice(first, None)))
    if reach is None:
        return np.full(len(numbers), np.nan), doubts
    reach = reach[places - first]
    if judged.splits:
        reach *= table.columns["close"][numbers] / judged.sound.columns["close"][places]
    return reach, doubts


def _describe_rows(table: Table, source: Source, numbers: Indices) -> dict[str, Any]:
    times = {"time": table.time, "usable_from": source.usable_from(table)}
    about = {
        name: [None] * len(numbers) if time is None else iso_times(time[numbers])
        for name, time in times.items()
    }
    return about | {"close": table.columns["close"][numbers]} if table.kind == "bars" else about
