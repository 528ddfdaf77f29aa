"""The warnings that go with a trained model."""

from collections.abc import Iterator

import numpy as np

from barlens.arrays import ChosenRows, spread_sample
from barlens.market.column_names import list_names
from barlens.market.table import PRICE_COLUMNS
from barlens.models.examples import Examples, Material, emptiest_columns
from barlens.models.fitting.context import Fitting
from barlens.models.plan import outcome_and_target_columns
from barlens.models.request import Training
from barlens.models.stages.scale import Scale
from barlens.models.suspicions import suspicions

_SAMPLE_ROWS = 2000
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
    if not (plan.recipe and plan.label and request.target is None):
        yield from suspicions(material, fitting)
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
