"""What a model has learned and why it answers as it does, in the features' names and units."""

from typing import Any, NoReturn, cast

import numpy as np

from barlens.errors import InvalidInputError
from barlens.models.model import HoldoutSample, Model
from barlens.models.stages.frel.stage import Selection
from barlens.models.stages.kmeans.regimes import Regimes
from barlens.models.stages.kmeans.stage import ClusterRates, Clusters
from barlens.models.stages.perceptron.stage import Perceptron
from barlens.models.stages.pipeline import Pipeline
from barlens.models.stages.rules.ruleset import Rule
from barlens.models.stages.scale import Scale
from barlens.schema import Schema

_MOST_TRANSITIONS = 1_000_000


class ClusterTable(Schema):
    """Each list but `features` and the scaling has an entry a cluster."""

    features: list[str]
    """Those that the centres have: all of the model's, or the selected ones."""
    mean: list[float]
    deviation: list[float]
    centers: list[list[float]]
    sizes: list[int]
    buy_rates: list[float] | None
    sell_rates: list[float] | None
    next_return_bps: list[float] | None
    """For a k-means of bars: the next bar's mean move from its open to its close."""
    next_range_bps: list[float] | None
    mean_run: list[float] | None
    """How many bars in a row the cluster lasts."""
    transitions: list[list[float]] | None
    """For each cluster, the share of its bars that each cluster follows. Null past a million."""


class LossCurve(Schema):
    """Cross-entropy after each epoch."""

    training: list[float]
    validation: list[float]


class Explanation(Schema):
    """The rules that decided, or else the nearest cluster."""

    rules: list[Rule] | None = None
    cluster: int | None = None
    size: int | None = None
    distance: float | None = None


def numbers_in_centers(model: Model, page: slice) -> int:
    return (model.pipeline.find(Clusters) or lacks(model, "clusters")).centers[page].size


def cluster_table(model: Model, page: slice = slice(None)) -> ClusterTable:
    """Its `centers` are an array: as lists, they would take four times the memory."""
    pipeline = model.pipeline
    clusters = pipeline.find(Clusters) or lacks(model, "clusters")
    scale, selection = pipeline.get(Scale), pipeline.find(Selection)
    kept = selection.kept if selection else slice(None)
    centers = clusters.centers[page]
    scaled = np.zeros((len(centers), len(model.info.features)))
    scaled[:, kept] = (centers + clusters.origin) / (selection.kept_weights if selection else 1)
    rates, regimes = pipeline.find(ClusterRates), pipeline.find(Regimes)
    has_room = len(centers) * clusters.width <= _MOST_TRANSITIONS
    return ClusterTable.model_construct(
        features=selected_names(model, pipeline),
        mean=scale.mean[kept].tolist(),
        deviation=scale.deviation[kept].tolist(),
        centers=cast(Any, scale.undo(scaled)[:, kept]),
        sizes=clusters.sizes[page].tolist(),
        buy_rates=rates.rates[page, 0].tolist() if rates else None,
        sell_rates=rates.rates[page, 1].tolist() if rates else None,
        next_return_bps=regimes.next_return_bps[page].tolist() if regimes else None,
        next_range_bps=regimes.next_range_bps[page].tolist() if regimes else None,
        mean_run=regimes.mean_runs(clusters.sizes)[page].tolist() if regimes else None,
        transitions=cast(Any, regimes.transitions(page)) if regimes and has_room else None,
    )


def loss_curve(model: Model) -> LossCurve:
    perceptron = model.pipeline.find(Perceptron) or lacks(model, "network")
    training, validation = perceptron.network.loss_curve.T.tolist()
    return LossCurve(training=training, validation=validation)


def holdout_sample(model: Model) -> HoldoutSample:
    return model.holdout or lacks(model, "scored holdout")


def holdout_trades(model: Model) -> bytes:
    if model.trades is None:
        lacks(model, "trades, which need a scored holdout with prices or `returns`")
    return model.trades.as_csv(model.info.symbols)


def selected_names(model: Model, pipeline: Pipeline) -> list[str]:
    selection, names = pipeline.find(Selection), model.info.features
    return [names[feature] for feature in selection.kept] if selection else names


def lacks(model: Model, part: str) -> NoReturn:
    raise InvalidInputError("not_served", f"This {model.info.kind} model has no {part}.")
