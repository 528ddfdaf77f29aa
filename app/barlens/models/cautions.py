"""The warnings that go with a trained model."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from barlens.arrays import ChosenRows, Flags, Rows, spread_sample
from barlens.market.column_names import list_names
from barlens.market.table import PRICE_COLUMNS
from barlens.models.examples import Examples, Material, emptiest_columns
from barlens.models.fitting.context import Fitting
from barlens.models.plan import outcome_and_target_columns
from barlens.models.request import Training
from barlens.models.stages.scale import Scale

_LEAK_SAMPLE_VALUES = 200_000
_SAMPLE_ROWS = 2000
_LEAK_CLASS_ROWS = 10
_LEAK_AUC = 0.98
_LEAST_DIFFERENCE = 1e-3


def cautions(
    request: Training, material: Material, held: Examples | None, fitting: Fitting
) -> Iterator[str]:
    plan, names = material.plan, np.array(material.plan.features)
    scale = fitting.pipeline.get(Scale)
    if material.incomplete_rows:
        yield (
            f"Left out {material.incomplete_rows} rows with an empty feature or label. "
            f"The emptiest columns are {emptiest_columns(material.table)}."
        )
    given = (request.buy, request.sell, request.side, request.target, request.returns)
    if request.dataset and material.table.time is not None and list in map(type, given):
        yield (
            "The lists were matched to the dataset's rows oldest first, as it is stored. That is "
            "not the file's order if the upload sorted it."
        )
    if not scale.varies.all():
        constant = list_names(names[~scale.varies].tolist())
        yield f"These features are constant and count for nothing: {constant}."
    known = {*PRICE_COLUMNS, *request.exclude, *outcome_and_target_columns(request)}
    if plan.recipe and (unused := [name for name in material.table.columns if name not in known]):
        yield (
            f"Features were built from the prices, so these columns are unused: "
            f"{list_names(unused)}. To train on columns instead, name them in `columns`."
        )
    built_in = plan.recipe and plan.label and request.target is None
    if (
        not built_in
        and (leaks := names[_gives_answer_away(fitting.examples, fitting.features)]).size
    ):
        yield (
            f"These features nearly give the label away: {list_names(leaks.tolist())}. If one is "
            "not known at the time of its row, `exclude` it, or the report is too good."
        )
    if plan.forecasts and _is_constant(fitting):
        yield "It found no pattern that it could trust, so it gives every row the same forecast."
    if plan.forecasts and held is None:
        yield "No rows were held out, so nothing shows whether its forecasts are worth anything."
    if held is not None and held.labels is not None and np.all(held.labels == held.labels[0]):
        yield "Every holdout row has the same label, so the report says little. Are rows sorted?"


def _is_constant(fitting: Fitting) -> bool:
    sample = ChosenRows(fitting.features, spread_sample(len(fitting.examples), _SAMPLE_ROWS))
    probabilities, _ = fitting.pipeline.forecast(sample, fitting.compute)
    return bool(np.ptp(probabilities, axis=0).max() < _LEAST_DIFFERENCE)


def _gives_answer_away(examples: Examples, features: Rows) -> Flags:
    """For each feature, whether its order alone nearly separates some outcome."""
    most = min(_SAMPLE_ROWS, max(200, _LEAK_SAMPLE_VALUES // features.shape[1]))
    sample = spread_sample(len(examples), most)
    outcomes = [] if examples.labels is None else list(examples.labels[sample].T)
    if examples.target is not None:
        target = examples.target[sample]
        outcomes += [target > np.median(target), target >= np.median(target)]
    leaks = np.zeros(features.shape[1], np.bool_)
    ranks = rankdata(features[sample], axis=0) if outcomes else np.empty(0)
    for holds in outcomes:
        positives, negatives = holds.sum(), (~holds).sum()
        if min(positives, negatives) >= _LEAK_CLASS_ROWS:
            auc = (ranks[holds].mean(axis=0) - (positives + 1) / 2) / negatives
            leaks |= np.maximum(auc, 1 - auc) >= _LEAK_AUC
    return leaks
