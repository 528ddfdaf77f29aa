import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from barlens.errors import InvalidInputError
from barlens.market.labels import BarrierLabel, FractalLabel, ReturnLabel, barrier_distance
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.trades import REASONS, Costs, price_step, simulate, simulate_returns, spread_of
from tests.support.backtest import backtest
from tests.support.reading import read

FLAT = (100, 101, 99, 100)
FRIDAY_EVENING = np.datetime64("2024-01-05T20:00", "us")


def bars_of(*prices, hours=None, **columns):
    """From each bar's (open, high, low, close)."""
    columns |= dict(zip(PRICE_COLUMNS, np.transpose(prices), strict=True))
    hours = np.array(hours or range(len(prices)), "timedelta64[h]")
    return Table({name: np.array(c, float) for name, c in columns.items()}, FRIDAY_EVENING + hours)


def signals_of(text):
    return np.array([{"+": 1, "-": -1, ".": 0}[sign] for sign in text], np.int8)


def listed(trades):
    """As (side, row, exit_row, reason), and as (entry, exit, gross_bps, net_bps)."""
    reasons = [REASONS[reason] for reason in trades.reason]
    events = zip(trades.side, trades.row, trades.exit_row, reasons, strict=True)
    figures = [trades.entry, trades.exit, trades.gross_bps, trades.net_bps]
    return list(events), np.column_stack(figures)


@pytest.mark.parametrize(
    ("signal", "spread", "last_bar", "reason", "exit_price", "gross", "net"),
    [
        ("+", 0, (100, 105, 99, 101), "target", 105, 500, 490),
        ("+", 0, (100, 101, 95, 101), "stop", 95, -500, -510),
        ("+", 0, (100, 104, 96, 102), "time", 102, 200, 190),
        ("-", 0, (100, 101, 94, 101), "target", 95, 500, 490),
        ("-", 0, (100, 106, 99, 101), "stop", 105, -500, -510),
        ("-", 0, (100, 104, 96, 102), "time", 102, -200, -210),
        # Both levels in one bar.
        ("+", 0, (100, 106, 94, 106), "stop", 95, -500, -510),
        ("-", 0, (100, 106, 94, 94), "stop", 105, -500, -510),
        # A gap fills at the open, whatever the bar does next.
        ("+", 0, (92, 106, 91, 100), "stop", 92, -800, -810),
        ("+", 0, (107, 108, 90, 91), "target", 107, 700, 690),
        ("-", 0, (107, 108, 90, 91), "stop", 107, -700, -710),
        ("-", 0, (92, 106, 91, 100), "target", 92, 800, 790),
        ("+", 0, (107, 104, 99, 100), "target", 107, 700, 690),
        # A long pays the entry bar's 0.5. A short pays the exit bar's 2, and is tested on the ask.
        ("+", 2, (100, 105, 99, 101), "target", 105, 500, 440),
        ("+", 2, (100, 104, 99, 102), "time", 102, 200, 140),
        ("-", 2, (100, 103, 99, 101), "stop", 103, -300, -510),
        ("-", 2, (100, 101, 94, 96), "time", 96, 400, 190),
        ("-", 2, (100, 101, 93, 96), "target", 93, 700, 490),
        ("-", 2, (104, 104, 99, 100), "stop", 104, -400, -610),
    ],
)
def test_one_trade_by_hand(signal, spread, last_bar, reason, exit_price, gross, net):
    costs = Costs(10, spread=np.array([9, 0.5, spread]) if spread else None)
    bars, signals = bars_of(FLAT, FLAT, last_bar), signals_of(signal + "..")
    events, figures = listed(simulate(bars, signals, 2, np.array([5.0, 1, 1]), costs))
    assert events == [(signals[0], 0, 2, reason)]
    assert_allclose(figures, [[100, exit_price, gross, net]])


def test_an_entry_beyond_its_target_earns_nothing_from_the_gap():
    bars = bars_of(FLAT, (110, 112, 109, 111))
    events, figures = listed(simulate(bars, signals_of("+."), 5, np.full(2, 5.0), Costs(3)))
    assert (events, figures.tolist()) == ([(1, 0, 1, "target")], [[110, 110, 0, -3]])


def test_signals_during_a_trade_are_ignored_but_for_its_last_bar():
    events, _ = listed(simulate(bars_of(*[FLAT] * 10), signals_of("+---..+-+."), 3, None, Costs()))
    assert events == [(1, 0, 3, "time"), (-1, 3, 6, "time"), (1, 6, 9, "time")]


def test_an_open_trade_is_not_listed_and_blocks_one_that_would_have_ended():
    bars, distance = bars_of(*[FLAT] * 4), np.array([5, 0.5, 5, 5])
    assert len(simulate(bars, signals_of(".+.."), 9, distance, Costs())) == 1
    assert len(simulate(bars, signals_of("++.."), 9, distance, Costs())) == 0


def test_the_daily_cost_runs_through_a_weekend():
    bars = bars_of(*[FLAT] * 7, hours=[0, 1, 2, 3, 52, 53, 54])
    trades = simulate(bars, signals_of("+.-.+.."), 2, None, Costs(daily_cost_bps=24))
    assert_allclose(trades.net_bps, [-2, -50, -2])


def test_a_rise_is_a_gain_at_negative_prices_and_nothing_enters_at_zero():
    bars = bars_of(*[(-4, 1, -5, -2)] * 2, (0, 1, -1, 1))
    trades = simulate(bars, signals_of("++."), 1, None, Costs(spread=np.ones(3)))
    assert (trades.gross_bps.tolist(), trades.net_bps.tolist()) == ([5000], [2500])


def test_a_tables_trade_is_its_return():
    returns = np.array([np.nan, 0.01, 0.5, -0.02, 0.5, 0.03])
    time = FRIDAY_EVENING + np.array([0, 1, 2, 5, 6, 7], "timedelta64[D]")
    events, figures = listed(simulate_returns(returns, signals_of("+++-+-"), 2, Costs(10, 1), time))
    assert events == [(1, 1, 3, "time"), (-1, 3, 5, "time"), (-1, 5, 5, "time")]
    assert_allclose(figures[:, 2:], [[100, 86], [200, 188], [-300, -312]])
    assert np.isnan(figures[:, :2]).all()


def test_a_daily_cost_without_times_is_refused():
    assert len(simulate_returns(np.ones(2), signals_of("+."), 1, Costs(1))) == 1
    with pytest.raises(InvalidInputError, match="daily_cost_bps needs a time column"):
        simulate_returns(np.ones(2), signals_of("+."), 1, Costs(0, 1))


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


def test_later_bars_never_change_a_listed_trade():
    rng = np.random.default_rng(0)
    bars, signals = gapped_walk(300, rng), random_signals(300, 0.3, rng)
    distance = barrier_distance(bars, BarrierLabel(atr_multiple=2), 14)
    events, figures = listed(simulate(bars, signals, 9, distance, Costs(1, 1)))
    for count in range(1, 300):
        known = slice(count)
        early = listed(simulate(bars.take(known), signals[known], 9, distance[known], Costs(1, 1)))
        assert early[0] == [event for event in events if event[2] < count]
        assert_array_equal(early[1], figures[: len(early[0])])


def test_memory_does_not_grow_with_bars_times_horizon():
    bars, count = random_walk(200_000, seed=0), 200_000
    signals, distance = np.ones(count, np.int8), np.ones(count)
    tracemalloc.start()
    simulate(bars, signals, 10_000, distance, Costs())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * count


@pytest.fixture(
    scope="module",
    params=["generated", "bars/eurusd_h1", "bars/btcusdt_h1", "bars/xauusd_h1", "panel/aapl_h1"],
)
def chart(request):
    """The stock gaps every night."""
    if request.param == "generated":
        return gapped_walk(3000, np.random.default_rng(1))
    path = request.getfixturevalue("market_data") / f"{request.param}.csv.gz"
    return read(path.read_bytes()).table.take(slice(-5000, None))


def both_lists(chart, label, sides, spread=None, their_chart=None, relative_spread=0):
    """Ours and backtesting.py's, once their signals, entry bars and sides are found equal."""
    signals = np.random.default_rng(2).choice([*sides, 0, 0], len(chart)).astype(np.int8)
    # It skips the first bar, and cannot make a time exit on the last.
    signals[:14] = signals[-label.horizon - 1 :] = 0
    distance, close = barrier_distance(chart, label, 14), chart.columns["close"]
    ours = simulate(chart, signals, label.horizon, distance, Costs(spread=spread))
    levels = None if distance is None else (close - distance, close + distance)
    theirs = backtest(their_chart or chart, signals, label.horizon, levels, relative_spread)
    assert len(ours) > 100
    assert_array_equal(ours.row, theirs["Tag"])
    assert_array_equal(ours.row + 1, theirs["EntryBar"])
    assert_array_equal(ours.side, theirs["Size"])
    return ours, theirs


def assert_same_exits(ours, theirs, their_chart, our_exits):
    """Returns which trades must agree. Two kinds differ by definition, and are checked here.

    backtesting.py makes a time exit at the next open, not at the close before it. And where a bar
    opens beyond the target and then reaches the stop, it takes the stop, though that came later.
    """
    open_, high, low, close = (their_chart.columns[name] for name in PRICE_COLUMNS)
    end, their_exits = ours.exit_row, theirs["ExitPrice"].to_numpy()
    stop, target = (theirs[name].to_numpy(float) for name in ("SL", "TP"))
    timed = ours.reason == REASONS.index("time")
    assert_array_equal(end + timed, theirs["ExitBar"])
    assert_allclose(our_exits[timed], close[end[timed]], rtol=1e-12)
    assert_array_equal(their_exits[timed], open_[end[timed] + 1])

    worst = np.where(ours.side > 0, low[end], high[end])
    turned = (ours.side * (open_[end] - target) >= 0) & (ours.side * (worst - stop) <= 0)
    assert_allclose(our_exits[turned], open_[end[turned]], rtol=1e-12)
    assert_array_equal(their_exits[turned], stop[turned])

    stopped = ~timed & ~turned & (ours.side * (their_exits - stop) <= 0)
    assert_array_equal(ours.reason == REASONS.index("stop"), stopped)
    alike = ~turned & (~timed | (close[end] == open_[end + 1]))
    assert_allclose(our_exits[alike], their_exits[alike], rtol=1e-12)
    return alike


LABELS = [
    FractalLabel(),
    ReturnLabel(horizon=4),
    BarrierLabel(horizon=6, atr_multiple=0.5),
    BarrierLabel(horizon=24, atr_multiple=2),
]


@pytest.mark.parametrize("label", LABELS, ids=lambda label: f"{label.type}{label.horizon}")
def test_trades_match_backtesting_py(chart, label):
    ours, theirs = both_lists(chart, label, sides=[1, -1])
    assert_array_equal(ours.entry, theirs["EntryPrice"])
    alike = assert_same_exits(ours, theirs, chart, ours.exit)
    assert alike.any()
    assert_allclose(ours.gross_bps[alike], 1e4 * theirs["ReturnPct"][alike], atol=1e-8)


def test_a_longs_spread_matches_backtesting_py(chart):
    """Its spread is a share of the price, and is added to the entry that it lists."""
    spread = 1e-4 * chart.columns["open"]
    ours, theirs = both_lists(chart, LABELS[-1], [1], spread, relative_spread=1e-4)
    alike = assert_same_exits(ours, theirs, chart, ours.exit)
    assert_allclose((ours.net_bps * ours.entry / 1e4)[alike], theirs["PnL"][alike], atol=1e-8)


def test_a_shorts_spread_matches_backtesting_py_on_a_chart_of_asks(chart):
    """It knows one price a bar, so it is given the asks, at which a short is closed."""
    spread = np.random.default_rng(3).uniform(0, 2e-4, len(chart)) * chart.columns["close"]
    asks = Table({name: chart.columns[name] + spread for name in PRICE_COLUMNS}, chart.time)
    ours, theirs = both_lists(chart, LABELS[-1], [-1], spread, their_chart=asks)
    alike = assert_same_exits(ours, theirs, asks, ours.exit + spread[ours.exit_row])
    sold_at_the_bid = 1e4 * (1 - theirs["ExitPrice"] / ours.entry)
    assert_allclose(ours.net_bps[alike], sold_at_the_bid[alike], atol=1e-8)


def quoted(price, decimals, through=lambda prices: prices, **columns):
    walk = random_walk(len(next(iter(columns.values()), range(500))), seed=0)
    columns |= {
        n: through((walk.columns[n] * price * np.e / 3).round(decimals)) for n in PRICE_COLUMNS
    }
    return Table({name: np.array(cells, float) for name, cells in columns.items()}, walk.time)


@pytest.mark.parametrize(
    "through",
    [
        lambda prices: prices,
        lambda prices: prices / 3 * 0.1 * 30,
        lambda prices: prices.astype(np.float32),
    ],
    ids=["exact", "noisy", "float32"],
)
@pytest.mark.parametrize(
    ("price", "decimals"),
    [(1, 5), (1, 4), (130, 3), (1800, 2), (15_000, 1), (30_000, 0), (100_000, 2), (1e-5, 8)],
)
def test_the_price_step_is_the_last_decimal(price, decimals, through):
    assert price_step(quoted(price, decimals, through)) == float(f"1e-{decimals}")


def test_the_price_step_of_printed_float32_prices_and_of_computed_ones():
    printed = quoted(180, 2, lambda prices: prices.astype(np.float32).astype(float).round(6))
    assert price_step(printed) == 0.01
    assert price_step(quoted(100_000, 3)) == 0.001
    assert price_step(quoted(1800, 2, lambda prices: prices * np.pi / 3)) == 0.01


@pytest.mark.parametrize(
    ("cells", "point", "expected"),
    [
        ([12, 0, 30, 7], None, [12e-5, 0, 30e-5, 7e-5]),
        ([12, 0, 30, 7], 1e-4, [12e-4, 0, 30e-4, 7e-4]),
        ([12.5, 1.5, 3.25, 7], None, [12.5e-5, 1.5e-5, 3.25e-5, 7e-5]),
        ([np.nan, 5, -1, np.nan, 8], None, [5e-5, 5e-5, 5e-5, 5e-5, 8e-5]),
        ([0.00012, 0, 0.0003, 0.0001], None, [0.00012, 0, 0.0003, 0.0001]),
    ],
)
def test_spreads_come_out_in_price_units(cells, point, expected):
    assert_allclose(spread_of(quoted(1, 5, Spread=cells), point), expected)


def test_a_column_that_records_no_spread_is_none():
    assert spread_of(quoted(1, 5), None) is None
    assert spread_of(quoted(1, 5, spread=[0, np.nan, -1]), None) is None
    assert spread_of(Table({"spread": np.ones(3)}), None) is None


def test_a_metatrader_export_has_its_spread():
    export = (
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>\n"
        "2024.01.02\t00:00:00\t141.020\t141.115\t140.980\t141.101\t310\t0\t25\n"
        "2024.01.02\t01:00:00\t141.101\t141.300\t141.050\t141.250\t422\t0\t8\n"
    )
    assert_allclose(spread_of(read(export).table, None), [0.025, 0.008])
