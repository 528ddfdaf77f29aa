"""Whether a journal shows that something has gone wrong. Each check gives a detail, or None.

They are looked at after every bar, and so ask for far more than a single test would. An alarm that
stands needs less, so that it does not flicker.
"""

import numpy as np

from barlens.arrays import Flags, Float64
from barlens.live.journal import Entries
from barlens.market.times import iso_times
from barlens.models.report.build import Scored
from barlens.models.report.trading import FEWEST_TRADES

RECENT_BARS = 1500
"""How much of the journal the checks look at."""
CONTEXT_BARS = 1000
"""The earlier bars that the naive forecast also finds its clock from."""

_RUN_BARS, _ODD_TO_RAISE, _ODD_TO_STAND = 40, 32, 20
_DECAY_TO_RAISE, _DECAY_TO_STAND = 3.5, 2.0
_FALL_TO_RAISE, _FALL_TO_STAND = 4.0, 2.5
_SHORTEST_STRETCH, _LONGEST_STRETCH = 30, 600
_HORIZONS_IN_A_STRETCH = 6


def unfamiliar(entries: Entries, is_standing: bool) -> str | None:
    run = entries[-_RUN_BARS:]
    is_odd = run["unfamiliar"] | (run["doubt"] != b"")
    if is_odd.sum() < (_ODD_TO_STAND if is_standing else _ODD_TO_RAISE):
        return None
    doubts = sorted({doubt.decode() for doubt in run["doubt"]} - {""})
    return (
        f"{is_odd.sum()} of the last {len(run)} bars were unlike those that the model was trained "
        f"on{', or had a doubt: ' if doubts else ''}{', '.join(doubts)}. Check the feed."
    )


def decay(scored: Scored, horizon: int, is_standing: bool) -> str | None:
    """Of all the stretches that end now, whether the worst is too bad for luck."""
    excess = excess_error(scored.probabilities, scored.naive, scored.labels)
    shortest = max(_SHORTEST_STRETCH, _HORIZONS_IN_A_STRETCH * horizon)
    if len(excess) < 2 * shortest or not (spread := long_run_spread(excess, horizon)):
        return None
    sums = excess[::-1][: max(_LONGEST_STRETCH, 4 * shortest)].cumsum()
    scores = (sums / (spread * np.sqrt(np.arange(1, len(sums) + 1))))[shortest - 1 :]
    if scores.max() < (_DECAY_TO_STAND if is_standing else _DECAY_TO_RAISE):
        return None
    bars = shortest + int(scores.argmax())
    skill = sums[bars - 1] / np.square(scored.base_rates - scored.labels)[-bars:].sum()
    assert scored.time is not None
    return (
        f"The {bars:,} forecasts since {iso_times(scored.time[[-bars]])[0]} were worse than the "
        f"naive forecast by {skill:.3f} of skill, which is too much for luck."
    )


def drawdown(live_bps: Float64, tested_bps: Float64, is_standing: bool) -> str | None:
    """Whether the fall from the peak is deeper than the backtest's, and too deep for its trades."""
    if len(tested_bps) < FEWEST_TRADES or not len(live_bps):
        return None
    falls, deepest = _falls(live_bps), _falls(tested_bps).max()
    if falls[-1] <= deepest:
        return None
    counts = np.arange(1, len(live_bps) + 1)
    shortfalls = counts * tested_bps.mean() - live_bps[::-1].cumsum()
    # The backtest's mean is itself an estimate.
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
