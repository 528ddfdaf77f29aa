"""Walks one fit forward, and scores each of the trials that share it."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from barlens.arrays import Float64, concatenated
from barlens.compute.backend import Compute
from barlens.errors import InvalidInputError
from barlens.market.series import Series
from barlens.market.times import in_microseconds
from barlens.market.trades import Int8
from barlens.models.memo import Memo
from barlens.models.report.figures import Blocks, skill_gain
from barlens.models.report.trading import Traded, daily_totals, trade_figures
from barlens.models.stages.fitting import StageProgress
from barlens.models.training.examples import Material
from barlens.models.training.gathering import gather
from barlens.research.evaluations import walk_folds
from barlens.research.searches.luck import scores
from barlens.research.searches.plan import Fit, before
from barlens.research.searches.request import SearchRequest
from barlens.research.searches.result import TrialResult
from barlens.threads import one_blas_thread


class Evidence(NamedTuple):
    """What the verdict needs of one fit, beyond its trials' figures."""

    daily: Float64
    """(trials, days): the net result without drift, in basis points."""
    sides: Int8
    """The signal on each scored row, in the best of its trials."""

    def to_bytes(self) -> bytes:
        return zlib.compress(safetensors.numpy.save(self._asdict()), 1)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        return cls(**safetensors.numpy.load(zlib.decompress(packed)))


@one_blas_thread()
def run_fit(
    request: SearchRequest,
    fit: Fit,
    data: Sequence[Series],
    compute: Compute,
    progress: StageProgress,
    memo: Memo,
) -> tuple[list[TrialResult], Evidence]:
    material, edges = unlocked(request, fit, data, memo)
    setting, rows = material.setting, material.examples.take(slice(edges[0][0], None))
    if any(market.moves is None for market in setting.markets):
        raise InvalidInputError("no_returns", " ".join(doubt.detail for doubt in setting.doubts))
    folds = walk_folds(material, edges, compute, progress)
    scored = concatenated(folds)
    blocks = Blocks(len(scored), setting.horizon)
    rates = scored.base_rates
    skill = skill_gain(scored.probabilities, rates, rates, scored.labels, blocks).value
    results: list[TrialResult] = []
    daily, best, best_sides = [], None, scored.sides
    for trial, threshold in zip(fit.trials, fit.thresholds, strict=True):
        rule_for = fit.plan.model_copy(update={"threshold": threshold}).signal_rule
        calls = [rule_for(fold.base_rates[0]).sides(fold.probabilities) for fold in folds]
        sides = material.signals(rows, np.concatenate(calls))
        traded = Traded.of(setting.markets, scored.series, scored.numbers, sides)
        assert traded is not None
        daily.append(daily_totals(traded.trades, traded.excess_bps, fit.times))
        score = float(scores(daily[-1][None])[0])
        results.append(
            TrialResult(
                values=trial.values,
                trades=trade_figures(traded, setting.markets, blocks, scored.time),
                brier_skill=skill,
                score=None if np.isnan(score) else score,
            )
        )
        if best is None or results[-1].rank < best.rank:
            best, best_sides = results[-1], sides
    return results, Evidence(np.array(daily), best_sides)


def unlocked(
    request: SearchRequest, fit: Fit, data: Sequence[Series], memo: Memo
) -> tuple[Material, list[tuple[int, int]]]:
    """All that lies before the lock, and where each fold starts and stops among its examples."""
    training = before(request.training_with(fit.trials[0].values), fit.times[-1])
    material = gather(fit.plan, data, training, training, training.target, memo)
    edges = in_microseconds(fit.times)
    if fit.plan.label is None:
        # The user's own outcomes may have been worked out from locked rows.
        examples = material.examples
        material = replace(material, examples=examples.take(examples.clear_at < edges[-1]))
    # A market can be closed, or a formula without values, for a whole fold.
    places = np.unique(material.examples.moments.searchsorted(edges)).tolist()
    if len(places) < 2:
        raise InvalidInputError(
            "too_few_rows", "Every row of the folds has an empty feature or label."
        )
    return material, list(pairwise(places))
