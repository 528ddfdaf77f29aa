import numpy as np
import pytest
from numpy.testing import assert_allclose

from barlens.market.labels import BarrierLabel, barrier_distance
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.trades import REASONS, Costs, simulate


def listed(trades):
    """As (side, row, exit_row, reason), and as (entry, exit, gross_bps, net_bps)."""
    reasons = [REASONS[reason] for reason in trades.reason]
    events = zip(trades.side, trades.row, trades.exit_row, reasons, strict=True)
    figures = [trades.entry, trades.exit, trades.gross_bps, trades.net_bps]
    return list(events), np.column_stack(figures)


def looped_exit(bars, row, side, horizon, distance, spread):
    open_, high, low, close = (bars.columns[name] for name in PRICE_COLUMNS)
    for now in range(row + 1, min(row + horizon + 1, len(bars))):
        if distance is not None:
            stop, target = close[row] - side * distance[row], close[row] + side * distance[row]
            markup = spread[now] if side < 0 else 0
            worst, best = (low[now], high[now])[::side]
            for price, level, sign, reason, fill in [
                (open_[now], stop, -1, "stop", open_[now]),
                (open_[now], target, 1, "target", open_[now]),
                (worst, stop, -1, "stop", stop - markup),
                (best, target, 1, "target", target - markup),
            ]:
                if sign * side * (price + markup - level) >= 0:
                    return now, fill, reason
        if now == row + horizon:
            return now, close[now], "time"
    return None


def looped(bars, signals, horizon, distance, costs):
    spread = np.zeros(len(bars)) if costs.spread is None else costs.spread
    events, figures, free = [], [], 0
    for row, side in enumerate(signals.tolist()):
        if not side or row < free or (distance is not None and np.isnan(distance[row])):
            continue
        if not (end := looped_exit(bars, row, side, horizon, distance, spread)):
            break
        free, price, reason = end
        entry = bars.columns["open"][row + 1]
        gross = side * (price / entry - 1) * 1e4
        hours = (bars.time[free] - bars.time[row + 1]) / np.timedelta64(1, "h") + 1
        paid = spread[row + 1 if side > 0 else free] / entry * 1e4
        events.append((side, row, free, reason))
        net = gross - costs.cost_bps - paid - costs.daily_cost_bps * hours / 24
        figures.append((entry, price, gross, net))
    return events, np.reshape(figures, (-1, 4))


def gapped_walk(count, rng):
    """A tenth of the bars open far from the last close, and few decimals make exact touches."""
    walk = random_walk(count, int(rng.integers(1000)))
    jumps = np.cumsum(rng.normal(0, 0.002, count) * (rng.random(count) < 0.1))
    prices = {name: (walk.columns[name] + jumps + 1).round(4) for name in PRICE_COLUMNS}
    return Table(prices, walk.time)


def random_signals(count, density, rng):
    return (rng.choice([-1, 1], count) * (rng.random(count) < density)).astype(np.int8)


@pytest.mark.parametrize("seed", range(120))
def test_trades_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 16, 40, 300, 2000, 40_000], p=[0.03] * 3 + [0.28] * 3 + [0.07]))
    bars = gapped_walk(count, rng)
    signals = random_signals(count, rng.choice([0.002, 0.1, 1]), rng)
    horizon = int(rng.choice([1, 2, 3, 7, 8, 15, 16, 17, 48, 255, 256, 10_000]))
    label = BarrierLabel(atr_multiple=rng.choice([0, 0.3, 1, 3, 10, 50]))
    distance = barrier_distance(bars, label, 14).round(4) if seed % 5 else None
    spread = rng.integers(0, 5, count) * 1e-4 if seed % 2 else None
    arguments = bars, signals, horizon, distance, Costs(1.5, rng.choice([0, 2]), spread)
    (events, figures), expected = listed(simulate(*arguments)), looped(*arguments)
    assert events == expected[0]
    assert_allclose(figures, expected[1], rtol=0, atol=1e-9)
