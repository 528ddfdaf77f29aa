"""What a model has learned and why it answers as it does, in the features' names and units."""

from typing import Any, NoReturn, cast

import numpy as np

from barlens.errors import InvalidInputError
from barlens.models.model import HoldoutSample, Model
from barlens.models.stages.frel.stage import Selection
from barlens.models.stages.kmeans.stage import ClusterRates, Clusters
from barlens.models.stages.perceptron.stage import Perceptron
from barlens.models.stages.pipeline import Pipeline
from barlens.models.stages.rules.ruleset import Rule
from barlens.models.stages.rules.stage import Rules
from barlens.models.stages.scale import Scale
from barlens.models.stages.sides import Sides
from barlens.schema import Schema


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


class RuleTable(Schema):
    rules: list[Rule]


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
    return (model.pipeline.find(Clusters) or _lacks(model, "clusters")).centers[page].size


def cluster_table(model: Model, page: slice = slice(None)) -> ClusterTable:
    """Its `centers` are an array: as lists, they would take four times the memory."""
    pipeline = model.pipeline
    clusters = pipeline.find(Clusters) or _lacks(model, "clusters")
    scale, selection = pipeline.get(Scale), pipeline.find(Selection)
    kept = selection.kept if selection else slice(None)
    centers = clusters.centers[page]
    scaled = np.zeros((len(centers), len(model.info.features)))
    scaled[:, kept] = (centers + clusters.origin) / (selection.kept_weights if selection else 1)
    rates = pipeline.find(ClusterRates)
    return ClusterTable.model_construct(
        features=_selected_names(model, pipeline),
        mean=scale.mean[kept].tolist(),
        deviation=scale.deviation[kept].tolist(),
        centers=cast(Any, scale.undo(scaled)[:, kept]),
        sizes=clusters.sizes[page].tolist(),
        buy_rates=rates.rates[page, 0].tolist() if rates else None,
        sell_rates=rates.rates[page, 1].tolist() if rates else None,
    )


def rule_table(model: Model) -> RuleTable:
    sides = model.pipeline.find(Sides)
    pipelines = (sides.buy, sides.sell) if sides else (model.pipeline,)
    found = [(each, rules) for each in pipelines if (rules := each.find(Rules))]
    return RuleTable(
        rules=[
            rule
            for pipeline, rules in found or _lacks(model, "rules")
            for rule in rules.ruleset.describe(_selected_names(model, pipeline))
        ]
    )


def loss_curve(model: Model) -> LossCurve:
    perceptron = model.pipeline.find(Perceptron) or _lacks(model, "network")
    training, validation = perceptron.network.loss_curve.T.tolist()
    return LossCurve(training=training, validation=validation)


def holdout_sample(model: Model) -> HoldoutSample:
    return model.holdout or _lacks(model, "scored holdout")


def holdout_trades(model: Model) -> bytes:
    if model.trades is None:
        _lacks(model, "trades, which need a scored holdout with prices or `returns`")
    return model.trades.as_csv(model.info.symbols)


def _selected_names(model: Model, pipeline: Pipeline) -> list[str]:
    selection, names = pipeline.find(Selection), model.info.features
    return [names[feature] for feature in selection.kept] if selection else names


def _lacks(model: Model, part: str) -> NoReturn:
    raise InvalidInputError("not_served", f"This {model.info.kind} model has no {part}.")
