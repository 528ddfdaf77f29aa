"""The warnings that go with a model: what was left out, and what may mislead or flatter it."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from barlens.arrays import ChosenRows, Flags, Rows, blocks, spread_sample
from barlens.market.column_names import list_names, plain_name
from barlens.market.features.bases import market_formulas
from barlens.market.table import PRICE_COLUMNS
from barlens.models.inputs import emptiest_columns
from barlens.models.plan import most_warm_up, outcome_and_target_columns
from barlens.models.request import Training
from barlens.models.stages.fitting import Fitting
from barlens.models.stages.scale import Scale
from barlens.models.training.examples import Examples, Material

# Exports have these beside the prices, so nobody is surprised that they are no features.
_BAR_COLUMNS = ("volume", "vol", "tickvol", "tickvolume", "realvolume", "spread")
_SAMPLE_ROWS = 2000
_LEAST_DIFFERENCE = 1e-3

_LEAK_SAMPLE_VALUES = 200_000
_LEAK_SAMPLE_ROWS = 2000
_LEAK_CLASS_ROWS = 10
_LEAK_AUC = 0.98
_FEWEST_ROWS = 100
_MOST_LABEL_CORRELATION = 0.4
# With fewer distinct rows the features are discrete, and repeat by themselves.
_DISTINCT_SHARES_OF_COPIES = (0.25, 0.9)


def warnings_for(
    request: Training, material: Material, served: Examples, held: Examples | None, fitting: Fitting
) -> Iterator[str]:
    plan, names = material.plan, np.array(material.plan.features)
    table, scale = material.data[0].table, fitting.pipeline.get(Scale)
    has_report = plan.forecasts and held is not None
    yield from (each.detail for each in material.faults if each.weight != "doubt" or not has_report)
    if material.incomplete_rows:
        emptiest = emptiest_columns(table)
        yield (
            f"Left out {material.incomplete_rows} rows with an empty feature or label."
            + (f" The emptiest columns are {emptiest}." if emptiest else "")
            + (" POST /features shows where formulas have values." if plan.recipe else "")
        )
    yield from _shortened_base(request, material)
    given = (request.buy, request.sell, request.side, request.target, request.returns)
    if request.dataset and table.time is not None and list in map(type, given):
        yield (
            "The lists were matched to the dataset's rows oldest first, as it is stored. That is "
            "not the file's order if the upload sorted it."
        )
    if not scale.varies.all():
        constant = list_names(names[~scale.varies].tolist())
        yield f"These features are constant and count for nothing: {constant}."
    extra_columns = plan.recipe.extra_columns if plan.recipe else []
    known = {*PRICE_COLUMNS, *extra_columns, *request.exclude, *outcome_and_target_columns(request)}
    known.update(name for name in table.columns if plain_name(name) in _BAR_COLUMNS)
    if plan.recipe and (unused := [name for name in table.columns if name not in known]):
        yield (
            f"Features were built from the prices, so these columns are unused: "
            f"{list_names(unused)}. A formula in `recipe.add` can read them. To train on columns "
            "instead, name them in `columns`."
        )
    if extra_columns or not (
        plan.recipe and (plan.label or plan.trades) and request.target is None
    ):
        yield from _suspicions(material, served, fitting)
    if plan.forecasts and _is_constant(fitting):
        yield "It found no pattern that it could trust, so it gives every row the same forecast."
    if plan.forecasts and held is None:
        yield "No rows were held out, so nothing shows whether its forecasts are worth anything."
    if held is not None and held.labels is not None and np.all(held.labels == held.labels[0]):
        yield "Every holdout row has the same label, so the report says little. Are rows sorted?"


def _shortened_base(request: Training, material: Material) -> Iterator[str]:
    """All symbols have the same features, so the shortest history decides for the others."""
    recipe = material.plan.recipe
    if len(material.data) == 1 or not (recipe and recipe.base_formulas):
        return
    allowed = {source.dataset: most_warm_up(request, table) for table, source in material.data}
    least, most = (
        len(market_formulas(recipe.spacing_seconds, recipe.atr, bars))
        for bars in (min(allowed.values()), max(allowed.values()))
    )
    if least < most and len(recipe.base_formulas) < most:
        yield (
            f"{min(allowed, key=allowed.__getitem__)!r} is so short that every symbol does without "
            f"{most - least} of the {most} `market` features. Give it more bars, or take it out."
        )


def _is_constant(fitting: Fitting) -> bool:
    sample = ChosenRows(fitting.features, spread_sample(fitting.features.shape[0], _SAMPLE_ROWS))
    probabilities, _ = fitting.pipeline.forecast(sample, fitting.compute)
    return bool(np.ptp(probabilities, axis=0).max() < _LEAST_DIFFERENCE)


def _suspicions(material: Material, examples: Examples, fitting: Fitting) -> Iterator[str]:
    """Of the user's own features and labels."""
    plan = material.plan
    if (leaks := np.array(plan.features)[_gives_answer_away(examples, fitting.features)]).size:
        yield (
            f"These features nearly give the label away: {list_names(leaks.tolist())}. If one is "
            "not known at the time of its row, `exclude` it, or the report is too good."
        )
    if len(examples) < _FEWEST_ROWS:
        return
    if (
        plan.forecasts
        and not (plan.label or plan.trades)
        and _labels_persist(examples, plan.horizon)
    ):
        yield (
            "Labels are alike in rows more than `horizon` apart. If they look further ahead than "
            "that, raise it, or the report is too sure."
        )
    if plan.recipe:
        return
    if outliers := list(_outliers(material, examples, fitting)):
        yield (
            f"One value holds most of the variance of {list_names(outliers)}, and squeezes the "
            "rest into one section or cluster. Correct it, or for rules use quantile `binning`."
        )
    if plan.forecasts and _has_copies(fitting.view("standardised")):
        yield (
            "Many rows are copies of others. If they were oversampled, the holdout repeats "
            "training rows, and the report is too good."
        )


def _gives_answer_away(examples: Examples, features: Rows) -> Flags:
    """For each feature, whether its order alone nearly separates some outcome."""
    most = min(_LEAK_SAMPLE_ROWS, max(200, _LEAK_SAMPLE_VALUES // features.shape[1]))
    sample = spread_sample(len(examples), most)
    outcomes = [] if examples.labels is None else list(examples.labels[sample].T)
    if examples.target is not None:
        target = examples.target[sample]
        outcomes += [target > np.median(target), target >= np.median(target)]
    leaks = np.zeros(features.shape[1], np.bool_)
    if not outcomes:
        return leaks
    # Not SciPy's `rankdata`, whose module would add a third to the start of every training process.
    ranks = pl.DataFrame(features[sample], orient="row").select(pl.all().rank()).to_numpy()
    for holds in outcomes:
        positives, negatives = holds.sum(), (~holds).sum()
        if min(positives, negatives) >= _LEAK_CLASS_ROWS:
            auc = (ranks[holds].mean(axis=0) - (positives + 1) / 2) / negatives
            leaks |= np.maximum(auc, 1 - auc) >= _LEAK_AUC
    return leaks


def _labels_persist(examples: Examples, horizon: int) -> bool:
    lag = horizon * examples.rows_per_time
    if examples.labels is None or 2 * lag > len(examples):
        return False
    centred = examples.labels - examples.labels.mean(axis=0)
    together = (centred[lag:] * centred[:-lag]).sum()
    return bool(together > _MOST_LABEL_CORRELATION * np.square(centred).sum())


def _outliers(material: Material, examples: Examples, fitting: Fitting) -> Iterator[str]:
    """Each as its column and row."""
    scale, numbers = fitting.pipeline.get(Scale), material.as_given(examples).numbers
    for name, mean, deviation in zip(
        material.plan.features, scale.mean, scale.deviation, strict=True
    ):
        offsets = np.abs(material.column_of(examples, name) - mean)
        if deviation and offsets.max() > deviation * np.sqrt(len(numbers) * 0.8):
            row = offsets.argmax()
            dataset = material.data[examples.series[row]].source.dataset
            place = f" of {dataset}" if len(material.data) > 1 else ""
            yield f"{name} in row {numbers[row] + 1}{place}"


def _has_copies(rows: Rows) -> bool:
    direction = np.random.default_rng(0).normal(size=rows.shape[1])
    signatures = [np.einsum("ij,j->i", rows[block], direction) for block in blocks(*rows.shape)]
    low, high = _DISTINCT_SHARES_OF_COPIES
    return low < len(np.unique(np.concatenate(signatures))) / rows.shape[0] < high
