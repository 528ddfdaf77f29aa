"""What a cluster looks like on a chart, where its centre holds too few features to tell."""

import numpy as np

from barlens.compute.backend import Compute
from barlens.datasets import Datasets
from barlens.errors import NotFoundError
from barlens.market.features.rows import series_of
from barlens.market.table import PRICE_COLUMNS
from barlens.models.inputs import history_rows
from barlens.models.model import Model
from barlens.models.stages.kmeans.stage import Clusters
from barlens.schema import Schema
from barlens.serving.history import judge_window, judged_features
from barlens.serving.learned import lacks

_NEWEST_BARS = 20_000


class AverageBars(Schema):
    """Oldest first, in ATRs from the last close. Empty if the cluster has no members."""

    members: int
    """How many of the dataset's newest 20,000 bars fall in the cluster."""
    open: list[float]
    high: list[float]
    low: list[float]
    close: list[float]


def average_bars(
    model: Model, cluster: int, datasets: Datasets, dataset: str, compute: Compute
) -> AverageBars:
    """The mean of the windows that end on the cluster's bars."""
    pipeline, info = model.pipeline, model.info
    clusters = pipeline.find(Clusters) or lacks(model, "clusters")
    recipe = info.recipe or lacks(model, "features that are built from bars")
    if cluster >= clusters.width:
        raise NotFoundError("cluster_not_found", f"The clusters are 0 to {clusters.width - 1}.")
    stored, bars, _ = datasets.tail(dataset, _NEWEST_BARS + history_rows(recipe))
    info.data.require_symbol(stored.symbol)
    model.require_spacing(bars)
    judged = judge_window(bars, recipe, stored.spacing_seconds)
    wanted = range(max(0, len(bars) - _NEWEST_BARS), len(bars))
    numbers, rows = judged_features(judged, info.features, recipe, wanted)
    is_member = np.zeros(len(numbers), np.bool_)
    for batch in pipeline.batches(rows):
        is_member[batch] = pipeline.run("softmax", rows[batch], compute).cluster == cluster
    atr = series_of(bars, f"atr({info.atr_period})")
    ends = numbers[is_member & (numbers >= recipe.window - 1) & (atr[numbers] > 0)]
    lags = range(recipe.window - 1, -1, -1) if len(ends) else ()
    closes = bars.columns["close"][ends]
    means = {
        price: [np.mean((bars.columns[price][ends - lag] - closes) / atr[ends]) for lag in lags]
        for price in PRICE_COLUMNS
    }
    return AverageBars(members=len(ends), **means)
