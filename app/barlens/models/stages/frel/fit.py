"""Fits FREL on each subsample, for the real classes and each permutation, and pools the fits."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from barlens.arrays import Flags, Float64, Indices, Rows
from barlens.compute.backend import Compute
from barlens.compute.neighbours import LabelledPoints
from barlens.errors import InvalidInputError
from barlens.models.memo import digest
from barlens.models.stages.fitting import Fitting, Progress
from barlens.models.stages.frel.objective import (
    LOWEST_LOG_WEIGHT,
    Energy,
    NoNeighboursError,
    minimise,
)
from barlens.models.stages.frel.significance import (
    Labelling,
    null_labellings,
    p_values,
    removal_rises,
)
from barlens.models.stages.frel.stage import (
    TOTAL_WEIGHT,
    FeatureWeights,
    FrelParams,
    Select,
    Selection,
)
from barlens.models.statistics import even_steps
from barlens.threads import usable_cores

# Enough to keep a device busy while the host prepares the next pass.
_MOST_THREADS = 4


@dataclass(frozen=True)
class _Fit:
    """Of one subsample. Each array is (features,)."""

    varies: Flags
    log_weights: Float64
    rises: Float64
    loss: float


def fit_selection(fitting: Fitting, progress: Progress) -> Selection:
    if fitting.start and (earlier := fitting.start.find(Selection)):
        # Other features would make other clusters.
        fitting.facts["selected"] = [fitting.names[feature] for feature in earlier.kept]
        return earlier
    select, rows = fitting.settings["select"], fitting.view("standardised")
    params = (Select(**select) if select else FrelParams(**fitting.params)).resolved(rows.shape[0])
    if fitting.target is None:
        classes = fitting.labels @ np.array([1, 2])
    else:
        classes = bin_target(fitting.target, params.target_bins)
    # Rows without times may still be a series, and treating them as one costs FREL nothing.
    gap = max(1, fitting.gap)
    positions, how = fitting.positions, params.model_dump_json(exclude={"top"})
    frel = fitting.shared(
        lambda: (fitting.features_key(), digest(classes, positions), gap, how),
        lambda: fit_frel(
            rows, classes, positions, gap, params, fitting.rng, fitting.compute, progress
        ),
    )
    kept = frel.heaviest_first()[: np.count_nonzero(frel.weights)]
    fitting.facts["frel_loss"] = float(frel.loss[0])
    if select:
        kept = kept[: select["top"]]
        select.update(params.model_dump(), top=len(kept))
        fitting.facts["selected"] = [fitting.names[feature] for feature in kept]
    else:
        fitting.params.update(params.model_dump())
    return Selection(frel, kept)


def fit_frel(
    rows: Rows,
    classes: Indices,
    positions: Indices,
    gap: int,
    params: FrelParams,
    rng: np.random.Generator,
    compute: Compute,
    progress: Progress,
) -> FeatureWeights:
    """Weights the columns of standardised (n, d) `rows` by how well they separate (n,) `classes`.

    `positions` is each row's number in its series. Rows fewer than `gap` positions apart overlap,
    and are not neighbours. A `gap` of 0 says that the rows are independent.
    """
    params = params.resolved(*rows.shape)
    if classes.min() == classes.max():
        raise InvalidInputError(
            "one_class",
            "Every training row has the same outcome, so FREL has nothing to separate. "
            "Use more rows, or labels or a target that vary.",
        )
    subsamples = _draw_subsamples(len(classes), params, rng)
    labellings = [classes.__getitem__, *null_labellings(classes, gap, params.permutations, rng)]

    def fit_task(task: tuple[Labelling, Indices]) -> _Fit | None:
        labelling, numbers = task
        points = LabelledPoints(rows[numbers], labelling(numbers), positions[numbers], gap)
        return _fit_subsample(points, params, compute)

    with closing(_in_parallel(fit_task, list(product(labellings, subsamples)), progress)) as fits:
        runs = ([fit for fit in islice(fits, len(subsamples)) if fit] for _ in labellings)
        real = next(runs)
        if not real:
            raise _nothing_to_fit(rows[subsamples[0]], gap)
        largest_null_rises = [_mean_rises(run).max() if run else 0.0 for run in runs]
    return _pooled(real, largest_null_rises)


def _draw_subsamples(rows: int, params: FrelParams, rng: np.random.Generator) -> list[Indices]:
    if params.bootstrap_size == rows:  # Every subsample would be the same.
        return [np.arange(rows)]
    return [
        np.sort(rng.choice(rows, params.bootstrap_size, replace=False))
        for _ in range(params.bootstraps or 1)
    ]


def _in_parallel(
    fit: Callable[[tuple[Labelling, Indices]], _Fit | None],
    tasks: list[tuple[Labelling, Indices]],
    progress: Progress,
) -> Generator[_Fit | None, None, None]:
    """The fits in the order of their tasks. Closing it drops the tasks that have not begun."""
    threads = ThreadPoolExecutor(min(_MOST_THREADS, usable_cores()))
    try:
        for done, result in enumerate(threads.map(fit, tasks), start=1):
            progress(done / len(tasks))
            yield result
    finally:
        threads.shutdown(cancel_futures=True)


def _fit_subsample(points: LabelledPoints, params: FrelParams, compute: Compute) -> _Fit | None:
    """None if the subsample has nothing to teach, as when it missed a rare class."""
    varies = np.ptp(points.rows, axis=0) > 0
    if not varies.any():
        return None
    energy = Energy(replace(points, rows=points.rows.compress(varies, axis=1)), compute)
    try:
        minimum = minimise(energy, int(varies.sum()), params.regularization)
    except NoNeighboursError:
        return None
    log_weights, rises = np.full(len(varies), LOWEST_LOG_WEIGHT), np.zeros(len(varies))
    log_weights[varies] = minimum.log_weights
    if params.permutations:
        rises[varies] = removal_rises(energy, minimum.log_weights)
    return _Fit(varies, log_weights, rises, minimum.loss)


def _pooled(fits: list[_Fit], largest_null_rises: list[float]) -> FeatureWeights:
    varies = np.any([fit.varies for fit in fits], axis=0)
    log_weights = np.array([fit.log_weights for fit in fits])
    tested = p_values(_mean_rises(fits), largest_null_rises)
    return FeatureWeights(
        weights=_shares(np.exp(log_weights.mean(axis=0)) * varies),
        spread=_shares(np.exp(log_weights) * varies).std(axis=0),
        p_values=np.where(varies, tested, 1.0) if largest_null_rises else np.empty(0),
        loss=np.mean([fit.loss for fit in fits], keepdims=True),
    )


def _mean_rises(fits: list[_Fit]) -> Float64:
    rises: Float64 = np.mean([fit.rises for fit in fits], axis=0)
    return rises


def _shares(weights: Float64) -> Float64:
    shares: Float64 = TOTAL_WEIGHT * (weights / weights.sum(axis=-1, keepdims=True))
    return shares


def _nothing_to_fit(rows: Float64, gap: int) -> InvalidInputError:
    if not np.ptp(rows, axis=0).any():
        return InvalidInputError(
            "constant_features",
            "Every feature is constant in FREL's rows. Use `columns` that vary, "
            "or a larger bootstrap_size.",
        )
    overlap = f", nor are rows fewer than {gap} apart, which overlap" if gap > 1 else ""
    return InvalidInputError(
        "no_neighbours",
        "FREL found no row with a neighbour in its own class and one in another. Identical rows "
        f"are not neighbours{overlap}. Use more rows or features, a larger bootstrap_size, "
        "or fewer target_bins.",
    )


def bin_target(target: Float64, bins: int) -> Indices:
    """Each row's class, 0 to `bins` - 1 in rising order of the (rows,) `target`.

    The classes have nearly equal counts, and equal targets always share a class.
    """
    _, value_of_row, counts = np.unique(target, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        raise InvalidInputError(
            "one_class", "target is the same in every row. FREL needs a target that varies."
        )
    if len(counts) < bins:
        raise InvalidInputError(
            "too_few_bins",
            f"target has {len(counts)} distinct values and ties are never split, so it cannot "
            f"fill target_bins = {bins}. Set target_bins to {len(counts)} or fewer.",
        )
    rows_below = np.cumsum(counts) - counts
    cuts = even_steps(rows_below[1:], len(target), bins)
    return cuts.searchsorted(rows_below[value_of_row], side="right")
