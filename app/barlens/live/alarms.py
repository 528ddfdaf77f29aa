"""Whether a journal shows that something has gone wrong. Each check gives a detail, or None.

They are looked at after every bar, and so ask for far more than a single test would. An alarm that
stands needs less, so that it does not flicker.
"""

import numpy as np

from barlens.arrays import Flags, Float64
from barlens.live.journal import Entries
from barlens.market.times import iso_times
from barlens.models.model import ModelInfo
from barlens.models.report.build import Scored, without_direction
from barlens.models.report.schema import Report
from barlens.models.report.trading import FEWEST_TRADES

RECENT_BARS = 1500
"""How much of the journal the checks look at."""
CONTEXT_BARS = 1000
"""The earlier bars that the naive forecast also finds its clock from."""

_RUN_BARS, _ODD_TO_RAISE, _ODD_TO_STAND = 40, 32, 20
# These are in standard errors.
_DIRECTION_TO_RAISE, _SKILL_TO_RAISE, _DECAY_TO_STAND = 3.0, 4.0, 2.0
# Losses come in runs, and are skewed, so their sums stray further than normal ones.
_FALL_TO_RAISE, _FALL_TO_STAND = 5.5, 3.0
# A watch outlasts a holdout, and so meets longer runs of bad luck.
_DEEPER = 1.5
_SHORTEST_STRETCH, _LONGEST_STRETCH = 100, 600
_HORIZONS_IN_A_STRETCH = 6
# A model with no view is a hair off the naive forecast, and its luck is no news.
_LEAST_SKILL_LOST = 0.01


def unfamiliar(entries: Entries, is_standing: bool) -> str | None:
    run = entries[-_RUN_BARS:]
    is_odd = run["unfamiliar"] | (run["doubt"] != b"")
    if is_odd.sum() < (_ODD_TO_STAND if is_standing else _ODD_TO_RAISE):
        return None
    doubts = sorted({doubt.decode() for doubt in run["doubt"]} - {""})
    doubted = f", or had a doubt: {', '.join(doubts)}" if doubts else ""
    return (
        f"{is_odd.sum()} of the last {len(run)} bars were unlike those that the model was trained "
        f"on{doubted}. Check the feed."
    )


def decay(scored: Scored, backtest: ModelInfo, is_standing: bool) -> str | None:
    """Of all the stretches that end now, whether the worst is too bad for luck.

    Direction has a test of its own, since errors about the size of moves would drown it.
    """
    shortest = max(_SHORTEST_STRETCH, _HORIZONS_IN_A_STRETCH * backtest.horizon)
    if len(scored) < shortest or not scored.base_rates.all():
        return None
    assert scored.time is not None
    scale = np.square(scored.base_rates - scored.labels).sum(axis=1).mean()
    tests = (
        (" at telling buy from sell", without_direction(scored), 0, _DIRECTION_TO_RAISE),
        ("", scored.naive, _known_shortfall(backtest.report), _SKILL_TO_RAISE),
    )
    for where, rival, allowance, limit in tests:
        lost = excess_error(scored.probabilities, rival, scored.labels) / scale
        errors, bars = _worst_stretch(lost - allowance, backtest.horizon, shortest)
        skill = lost[-bars:].mean()
        if errors >= (_DECAY_TO_STAND if is_standing else limit) and skill >= _LEAST_SKILL_LOST:
            return (
                f"The {bars:,} forecasts since {iso_times(scored.time[[-bars]])[0]} were worse "
                f"than naive{where} by {skill:.3f} of skill, which is too much for luck."
            )
    return None


def _worst_stretch(values: Float64, horizon: int, shortest: int) -> tuple[float, int]:
    """The last so many values whose sum lies the most standard errors above 0, and how many."""
    sums = values[::-1][: max(_LONGEST_STRETCH, 4 * shortest)].cumsum()
    spread = long_run_spread(values, horizon) or np.inf
    errors = (sums / (spread * np.sqrt(np.arange(1, len(sums) + 1))))[shortest - 1 :]
    return float(errors.max()), shortest + int(errors.argmax())


def _known_shortfall(report: Report | None) -> float:
    """How far behind the naive forecast the backtest says that the model may always have been.

    A model can call direction well, and still know less than that table of the size of moves.
    """
    interval = report.overall.gain_over_naive_interval if report else None
    return max(0, -interval[0]) if interval else 0


def drawdown(live_bps: Float64, tested_bps: Float64, is_standing: bool) -> str | None:
    """Whether the fall from the peak is deeper than the backtest's, and too deep for its trades."""
    if len(tested_bps) < FEWEST_TRADES:
        return None
    falls, deepest = _falls(live_bps), _falls(tested_bps).max()
    if falls[-1] <= deepest * (1 if is_standing else _DEEPER):
        return None
    since_peak = live_bps[np.flatnonzero(falls == 0)[-1] :]
    counts = np.arange(1, len(since_peak) + 1)
    # A backtest flatters, so only half of a gain is counted on. Its mean is also an estimate.
    expected = min(tested_bps.mean(), tested_bps.mean() / 2)
    shortfalls = counts * expected - since_peak[::-1].cumsum()
    spreads = tested_bps.std() * np.sqrt(counts * (1 + counts / len(tested_bps)))
    if (shortfalls <= (_FALL_TO_STAND if is_standing else _FALL_TO_RAISE) * spreads).all():
        return None
    return (
        f"The trades are {falls[-1]:,.0f} bps below their peak. The backtest's deepest fall was "
        f"{deepest:,.0f} bps, and its trades make one like this very unlikely."
    )


def excess_error(forecast: Float64, rival: Float64, labels: Flags) -> Float64:
    """(rows,): how much larger the forecast's squared error is, over both sides."""
    excess: Float64 = (np.square(forecast - labels) - np.square(rival - labels)).sum(axis=1)
    return excess


def long_run_spread(values: Float64, horizon: int) -> float:
    """What to take for their standard deviation in a long sum, where the labels overlap.

    It is Newey and West's estimate, from the sums of twice `horizon` values in a row.
    """
    length = min(2 * horizon, len(values) // 2)
    totals = np.append(0, (values - values.mean()).cumsum())
    variance = np.square(totals[length:] - totals[:-length]).mean() / length
    return float(np.sqrt(max(variance / (1 - length / len(values)), values.var())))


def _falls(net_bps: Float64) -> Float64:
    totals = np.append(0, net_bps.cumsum())
    falls: Float64 = np.maximum.accumulate(totals) - totals
    return falls
