"""Ranks a search's trials, opens the lock for the best, and says what it all shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from barlens.arrays import Float64
from barlens.compute.backend import Compute
from barlens.errors import InvalidInputError, LimitError
from barlens.market.series import Series
from barlens.market.times import in_microseconds, iso_times
from barlens.models.memo import Memo
from barlens.models.report import doubts
from barlens.models.report.build import build_report
from barlens.models.report.figures import Blocks
from barlens.models.report.schema import Doubt, Report
from barlens.models.report.trading import FEWEST_TRADES, Traded
from barlens.models.stages.fitting import StageProgress
from barlens.models.training.gathering import gather
from barlens.models.training.train import baseline_of, fit, score
from barlens.research.evaluations import Outputs, trades_file
from barlens.research.searches.luck import allow_for_luck, standard_errors
from barlens.research.searches.openings import Earlier, Opening, count_earlier, opening_of
from barlens.research.searches.plan import Fit
from barlens.research.searches.request import SearchRequest
from barlens.research.searches.result import LuckyBest, SearchResult, TrialResult
from barlens.research.searches.trials import Evidence, unlocked
from barlens.research.searches.verdict import gains, passes_luck, verdict
from barlens.threads import one_blas_thread

# With fewer, the blocks that the bootstrap draws are too few to stand for luck.
_FEWEST_DAYS = 20


class Tried(NamedTuple):
    fit: Fit
    results: list[TrialResult]
    evidence: Evidence | None
    """None if it failed."""


class Conclusion(NamedTuple):
    result: SearchResult
    files: Outputs
    opening: Opening | None


class _Ranked(NamedTuple):
    result: TrialResult
    tried: Tried
    place: int
    """Among the fit's trials."""


class _Final(NamedTuple):
    report: Report
    files: Outputs
    opening: Opening
    earlier: Earlier


@dataclass(frozen=True)
class Judge:
    request: SearchRequest
    data_of: Callable[[Fit], Sequence[Series]]
    earlier_marks: Sequence[bytes]
    """Of the searches whose locked rows reach this one's lock."""
    compute: Compute
    progress: StageProgress
    memo: Memo

    @one_blas_thread()
    def conclude(self, fits: Sequence[Tried]) -> Conclusion:
        ranked = sorted(
            (_Ranked(each, tried, n) for tried in fits for n, each in enumerate(tried.results)),
            key=lambda each: (each.result.rank, each.tried.fit.trials[each.place].number),
        )
        best, edges = ranked[0], iso_times(ranked[0].tried.fit.times)
        trials, luck = _with_p_values(ranked)
        standing, files = ([], {}) if best.result.error else self._on_folds(best)
        final, failure = None, None
        try:
            final = None if best.result.error else self._on_locked_rows(best)
        except (InvalidInputError, LimitError) as error:
            # The trials are still worth having.
            failure = error.detail
        if final:
            standing = list({each.code: each for each in standing + final.report.doubts}.values())
            files |= {f"final_{name}": file for name, file in final.files.items()}
        passes = final is not None and passes_luck(trials[0]) and all(gains(final.report))
        result = SearchResult(
            verdict="",
            proven=passes and not standing,
            doubts=standing,
            luck=luck,
            earlier_searches=final.earlier.here if final else 0,
            folds_from=edges[:-1],
            locked_from=edges[-1],
            best=None if best.result.error else self.request.fields_with(best.result.values),
            final=final and final.report,
            trials=trials,
        )
        words = verdict(result, final.earlier.elsewhere if final else 0, failure)
        return Conclusion(
            result.model_copy(update={"verdict": words}), files, final and final.opening
        )

    def _on_folds(self, best: _Ranked) -> tuple[list[Doubt], Outputs]:
        """The locked rows can be too few to raise a doubt that the folds do."""
        own, evidence = best.tried.fit, best.tried.evidence
        assert evidence is not None
        material, edges = unlocked(self.request, own, self.data_of(own), self.memo)
        rows, setting = material.examples.take(slice(edges[0][0], None)), material.setting
        traded = Traded.of(setting.markets, rows.series, rows.numbers, evidence.sides)
        assert traded is not None
        few_hours = doubts.profitable_hours(traded, Blocks(len(rows), setting.horizon), rows.time)
        standing = [*setting.doubts, few_hours and doubts.hours_doubt(few_hours, setting.markets)]
        if (days := evidence.daily.shape[1]) < _FEWEST_DAYS:
            detail = f"The folds span {days} days, and telling luck apart needs {_FEWEST_DAYS}."
            standing.append(Doubt(code="few_days", detail=detail))
        else:
            standing.append(_few_trades(len(traded.trades.net_bps), evidence.daily[best.place]))
        return [doubt for doubt in standing if doubt], trades_file(material, traded.trades)

    def _on_locked_rows(self, best: _Ranked) -> _Final:
        own, training = best.tried.fit, self.request.training_with(best.result.values)
        plan = own.plan.model_copy(update={"threshold": own.thresholds[best.place]})
        material = gather(plan, self.data_of(own), training, training, training.target)
        examples, lock = material.examples, int(in_microseconds(own.times)[-1])
        earlier, locked = examples.split(int(examples.moments.searchsorted(lock)), len(examples))
        if not len(locked):
            raise InvalidInputError("too_few_rows", "Each of them has an empty feature or label.")
        fitting = fit(material, earlier, "rows before the lock", self.compute, self.progress)
        scored = score(material, locked, fitting.pipeline, baseline_of(earlier), self.compute)
        report, trades = build_report(scored, material.setting)
        opening = opening_of(material.markets, lock)
        searches = count_earlier(material.markets, opening, self.earlier_marks)
        return _Final(report, trades_file(material, trades), opening, searches)


def _few_trades(trades: int, daily: Float64) -> Doubt | None:
    """The bootstrap can draw no loss that it has not seen, so two wins alone get p below 0.05."""
    days = np.count_nonzero(daily)
    if not trades or (trades >= FEWEST_TRADES and days >= _FEWEST_DAYS):
        return None
    return Doubt(
        code="few_trades",
        detail=f"Telling luck apart needs {FEWEST_TRADES} trades on {_FEWEST_DAYS} different days, "
        f"and on the folds the best trial has {trades:,} on {days:,}.",
    )


def _with_p_values(ranked: Sequence[_Ranked]) -> tuple[list[TrialResult], LuckyBest | None]:
    """The results, and what luck would make a trade at the best one's pace."""
    best, p_values, lucky = ranked[0].result, np.ones(len(ranked)), None
    if best.score is not None and best.trades:
        daily = np.array([e.daily[each.place] for each in ranked if (e := each.tried.evidence)])
        luck = allow_for_luck(daily, ranked[0].tried.fit.plan.seed)
        p_values[: len(daily)] = luck.p_values
        error_bps = float(standard_errors(daily[:1])[0]) / best.trades.count
        lucky = LuckyBest(
            usual_bps=luck.usual_best * error_bps, rare_bps=luck.rare_best * error_bps
        )
    results = [
        each.result.model_copy(update={"p_value": p_value})
        for each, p_value in zip(ranked, p_values.tolist(), strict=True)
    ]
    return results, lucky
