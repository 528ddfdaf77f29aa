"""What a search tells its user, while it runs and at its end."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from barlens.models.report.schema import Doubt, Report, TradeFigures
from barlens.schema import Schema


class TrialError(Schema):
    code: str
    detail: str


class TrialResult(Schema):
    """Over all the folds. A trial that failed has only `values`, `p_value` and `error`."""

    values: dict[str, Any]
    trades: TradeFigures | None = None
    brier_skill: float | None = None
    """Of buy and sell together, over the base rates."""
    score: float | None = None
    """What ranks the trials: the net result without drift, in standard errors."""
    p_value: float | None = None
    """How often luck alone gives the best of these trials so high a score. Null until the end."""
    error: TrialError | None = None

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest for the best. Trials without trades follow those that lost, and failures them."""
        return self.error is not None, self.score is None, -(self.score or 0)


TRIAL_RESULTS = TypeAdapter(list[TrialResult])


def failed_trials(values: Iterable[dict[str, Any]], code: str, detail: str) -> list[TrialResult]:
    return [TrialResult(values=each, error=TrialError(code=code, detail=detail)) for each in values]


class SoFar(Schema):
    """How far a search has come."""

    trials: int
    finished: int
    """Those that failed included."""
    failed: int
    seconds_left: float | None
    """At the pace so far."""
    best: TrialResult | None
    """Without any allowance for luck."""


class LuckyBest(Schema):
    """What the best of so many would seem to make a trade, if none had any edge or any loss."""

    usual_bps: float
    rare_bps: float
    """One time in 20, it would seem to make more."""


class SearchResult(Schema):
    verdict: str
    proven: bool
    """The best trial passes luck, gains on the locked rows with and without drift, and no doubt."""
    doubts: list[Doubt]
    """About the best trial, on the folds or on the locked rows."""
    luck: LuckyBest | None
    """Null if no trial has a score."""
    earlier_searches: int
    """How many had already opened some of the locked dates, in the best trial's markets."""
    folds_from: list[str]
    locked_from: str
    best: dict[str, Any] | None
    """A training request that lacks only a `name`. Null if every trial failed."""
    final: Report | None
    """The best trial on the locked rows, fitted on all before them."""
    trials: list[TrialResult]
    """Best first."""
