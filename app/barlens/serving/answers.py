"""What /softmax, /weights and /probability say about a model's input."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from barlens.compute.backend import Compute
from barlens.errors import InvalidInputError
from barlens.models.model import Model
from barlens.models.report.signals import SignalRule, exits, signal_names
from barlens.models.stages.frel.stage import Selection
from barlens.models.stages.kmeans.stage import Clusters
from barlens.models.stages.pipeline import Flow, Route
from barlens.serving.cache import ServedModel
from barlens.serving.inputs import Input
from barlens.serving.reply import Columns, Reply, require_reply_size
from barlens.serving.request import PredictionOptions
from barlens.threads import THREAD_COUNT, mapped_ahead, one_blas_thread

_ROW_FIELDS = ("model", "version", "row", "time", "usable_from", "close", "in_sample")
CSV_FIELDS: dict[Route, tuple[str, ...]] = {
    "softmax": (*_ROW_FIELDS, "cluster", "distance", "unfamiliar", "softmax"),
    "weights": (*_ROW_FIELDS, "weighted"),
    "probability": (
        *_ROW_FIELDS,
        *("buy", "sell", "signal", "unfamiliar", "buy_confidence", "sell_confidence"),
        *("proven", "stop", "target", "exit_after", "doubt"),
    ),
}
_FLOW_FIELDS = {
    "softmax": ("cluster", "distance", "softmax", "unfamiliar"),
    "weights": ("weighted",),
}
_RANKING_CSV_FIELDS = ("model", "version", "name", "index", "weight", "spread", "p_value")
_NUMBERS_IN_A_PROBABILITY, _NUMBERS_IN_AN_EXPLANATION = 4, 30
# A batch takes some tens of megabytes.
_AT_ONCE = min(THREAD_COUNT, 4)


def require_route(served: ServedModel, route: Route) -> None:
    info = served.model.info
    if route not in info.serves:
        hints = {"weights": " Train it with `select`.", "probability": " It needs labels."}
        raise InvalidInputError(
            "not_served",
            f"{served.name}@{served.version} is a {info.kind} model that answers "
            f"/{' and /'.join(info.serves)}, not /{route}."
            + (hints.get(route, "") if info.serves != ["weights"] and not info.trades else ""),
        )


def answer(
    route: Route,
    served: ServedModel,
    given: Input | None,
    options: PredictionOptions,
    compute: Compute,
    max_numbers: int,
) -> Reply:
    model = served.model
    fixed: dict[str, Any] = {"model": served.name, "version": served.version}
    if options.explain and options.format == "csv":
        raise InvalidInputError("conflicting_fields", "`explain` needs a JSON reply, not CSV.")
    if given is None:
        if route != "weights":
            raise InvalidInputError("no_input", "Send `features`, `bars`, `rows` or `dataset`.")
        return _ranking_alone(fixed, _ranking(model), options)
    if route == "weights":
        fixed |= _ranking(model)
    elif route == "probability":
        fixed["proven"] = model.is_proven(options.threshold)
    batches = _batches(route, model, given, options, compute)
    if options.format == "csv":
        last: tuple[str, ...] = ("keep_buy", "keep_sell") if model.info.trades else ()
        last += ("dataset",) if options.datasets else ()
        names = _listed_names(route, model)
        return Reply(fixed, batches, given.is_single, CSV_FIELDS[route], names, last)
    if not given.is_single:
        per_row = len(_listed_names(route, model)) or _NUMBERS_IN_A_PROBABILITY
        per_row += options.explain * _NUMBERS_IN_AN_EXPLANATION
        require_reply_size(given.rows.shape[0] * per_row, max_numbers)
    return Reply(fixed, batches, given.is_single)


def _listed_names(route: Route, model: Model) -> list[str]:
    """Of the values in the list that ends each row of the route's answer."""
    if route == "softmax":
        return [f"softmax_{cluster}" for cluster in range(model.pipeline.get(Clusters).width)]
    return model.info.features if route == "weights" else []


def _batches(
    route: Route, model: Model, given: Input, options: PredictionOptions, compute: Compute
) -> Iterator[Columns]:
    work = partial(_columns, route, model, given, options, compute)
    first, *rest = (slice(1),) if given.is_single else model.pipeline.batches(given.rows)
    # The first goes alone, since it also computes the series that all batches share.
    yield work(first)
    if rest:
        with one_blas_thread(), mapped_ahead(work, rest, _AT_ONCE, _AT_ONCE) as answered:
            yield from answered


def _columns(
    route: Route,
    model: Model,
    given: Input,
    options: PredictionOptions,
    compute: Compute,
    batch: slice,
) -> Columns:
    flow = model.pipeline.run(route, given.rows[batch], compute)
    columns = {name: values[batch] for name, values in given.about.items()}
    if route == "probability":
        columns |= _probability(model, flow, options, given, batch)
    else:
        columns |= {name: getattr(flow, name) for name in _FLOW_FIELDS[route]}
    if options.explain and route != "weights":
        columns["explanation"] = model.pipeline.explain(flow, model.info.features)
    return columns


def _probability(
    model: Model, flow: Flow, options: PredictionOptions, given: Input, batch: slice
) -> Columns:
    rule = model.signal_rule if options.threshold is None else SignalRule.at(options.threshold)
    sides = rule.sides(flow.probabilities)
    doubts = nothing = [None] * len(sides)
    if given.doubts is not None:
        sides[given.doubts[batch].astype(bool)] = 0
        doubts = given.doubts[batch].tolist()
    columns = {
        "buy": flow.probabilities[:, 0],
        "sell": flow.probabilities[:, 1],
        "signal": signal_names(sides),
        "unfamiliar": flow.unfamiliar,
        **dict.fromkeys(("stop", "target", "exit_after"), nothing),
        "doubt": doubts,
    }
    if flow.confidences is not None:
        columns["buy_confidence"], columns["sell_confidence"] = flow.confidences.T
    if model.info.trades:
        columns["keep_buy"], columns["keep_sell"] = rule.passes(flow.probabilities).T
    elif given.reach is not None:
        close = given.about["close"][batch]
        columns |= exits(sides, close, given.reach[batch], model.info.horizon)
    return columns


def _ranking(model: Model) -> Columns:
    frel = model.pipeline.get(Selection).frel
    order = frel.heaviest_first()
    ranking = {
        "names": [model.info.features[feature] for feature in order.tolist()],
        "index": order,
        "weights": frel.weights[order],
        "spread": frel.spread[order],
    }
    return ranking | {"p_values": frel.p_values[order]} if frel.p_values.size else ranking


def _ranking_alone(fixed: dict[str, Any], ranking: Columns, options: PredictionOptions) -> Reply:
    if options.format == "csv":
        ranking = {name.removesuffix("s"): column for name, column in ranking.items()}
    return Reply(fixed, [ranking], False, _RANKING_CSV_FIELDS)
