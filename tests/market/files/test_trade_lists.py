import json
import warnings

import numpy as np
import pandas as pd
import pytest
from backtesting import Backtest, Strategy
from numpy.testing import assert_allclose, assert_array_equal

from barlens.market.synthetic import random_walk
from tests.support.reading import read, refusal, values_of, workbook, zipped


def some_trades(overlap):
    """One a day, each held for a few hours, or for days if they overlap."""
    rng = np.random.default_rng(5)
    entered = pd.date_range("2024-01-13 10:00", periods=40, freq="D")
    hours = 24 * rng.integers(0, 5, 40) * overlap + rng.integers(1, 9, 40)
    trades = pd.DataFrame({"entered": entered, "left": entered + pd.to_timedelta(hours, "h")})
    trades["side"], trades["lots"] = rng.choice([1, -1], 40), rng.choice([0.1, 0.2], 40)
    trades["entry"], trades["exit"] = rng.uniform(1900, 2100, (2, 40)).round(2)
    trades["gross"] = (100 * trades.side * trades.lots * (trades.exit - trades.entry)).round(2)
    return trades.assign(profit=trades.gross - 1.5)


TRADES = some_trades(overlap=False)
WORDS = {1: "buy", -1: "sell"}


def stamp(time):
    return time.strftime("%Y.%m.%d %H:%M:%S")


def money(amount):
    return f"{amount:,.2f}".replace(",", " ")


def deals_report(trades, names=None):
    """MetaTrader 5's. A trade costs 0.50 on each deal, and 0.50 of swap."""
    deals = sorted(
        deal
        for t in trades.itertuples()
        for deal in (
            (stamp(t.entered), WORDS[t.side], "in", t.lots, t.entry, 9, -0.5, 0, 0),
            (stamp(t.left), WORDS[-t.side], "out", t.lots, t.exit, 9, -0.5, -0.5, money(t.gross)),
        )
    )
    names = names or "Time Deal Symbol Type Direction Volume Price Order Commission Swap Profit"
    rows = [
        ["Strategy Tester Report"],
        ["Expert:", "", "", "Sample"],
        ["Total Net Profit:", "", "", "12.50", "Profit Factor:", "", "", "1.1"],
        ["Orders"],
        ["Open Time", "Order", "Symbol", "Type", "Volume", "", "Price", "S / L", "T / P", "Time"],
        *([deal[0], 2, "XAUUSD", deal[1], "0.1 / 0.1", "", 0, "", "", deal[0]] for deal in deals),
        [],
        ["Deals"],
        [*names.split(), "Balance", "Comment"],
        ["2024.01.01 00:00:00", 1, "", "balance", "", "", "", "", 0, 0, "10 000.00", "10 000.00"],
        *([deal[0], 2, "XAUUSD", *deal[1:], "10 000.00", "sl 1.5"] for deal in deals),
        ["", "", "", "", "", "", "", "", -40, -20, 12.5, "10 012.50"],
    ]
    return [row + [""] * (13 - len(row)) for row in rows]


def orders_report(trades):
    """MetaTrader 4's."""
    rows = [["Strategy Tester Report"], ["#", "Time", "Type", "Order", "Size", "Price", "Profit"]]
    for number, t in enumerate(trades.itertuples(), 1):
        rows.append([1, stamp(t.entered), WORDS[t.side], number, t.lots, t.entry, ""])
        rows.append([2, stamp(t.entered), "modify", number, t.lots, t.entry, ""])
        rows.append(
            [3, stamp(t.left), ["s/l", "close"][number % 2], number, t.lots, t.exit, t.profit]
        )
    return rows


def history_report(trades):
    names = "Time Position Symbol Type Volume Price Time Price Commission Swap Profit"
    rows = [
        [
            stamp(t.entered),
            7,
            "X",
            WORDS[t.side],
            t.lots,
            t.entry,
            stamp(t.left),
            t.exit,
            -1,
            -0.5,
            t.gross,
        ]
        for t in trades.itertuples()
    ]
    return [["Trade History Report"], ["Positions"], names.split(), *rows, ["Orders"], ["Time"]]


def tradingview(trades):
    rows = [
        [
            "Trade #",
            "Type",
            "Date/Time",
            "Signal",
            "Price USD",
            "Net P&L %",
            "Net P&L USD",
            "Run-up USD",
        ]
    ]
    rows += [[99, "Exit long", "2024-06-02 10:00", "Open", 1, 1, 1, 1]]
    rows += [[99, "Entry long", "2024-06-01 10:00", "L", 1, 1, 1, 1]]
    for number, t in reversed(list(enumerate(trades.itertuples(), 1))):
        side = "long" if t.side > 0 else "short"
        rows.append([number, f"Exit {side}", str(t.left), "Close", t.exit, 0.1, t.profit, 3])
        rows.append([number, f"Entry {side}", str(t.entered), "Go", t.entry, 0.1, t.profit, 3])
    return rows


def freqtrade(trades):
    return [
        {"pair": "BTC/USDT", "stake_amount": 10, "amount": 1, "open_date": f"{t.entered}+00:00"}
        | {"close_date": f"{t.left}+00:00", "open_rate": t.entry, "close_rate": t.exit}
        | {"fee_open": 0.001, "profit_ratio": 0.1, "profit_abs": t.profit, "is_open": False}
        | {"is_short": t.side < 0, "orders": [{"ft_order_side": "buy"}], "min_rate": 1}
        for t in trades.itertuples()
    ]


def as_text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\r\n" for row in rows)


def as_page(rows):
    cells = ("".join(f"<td><b>{cell}</b></td>" for cell in row) for row in rows)
    table = "".join(f'<tr><td class="hidden" colspan="8"></td>{row}</tr>\n' for row in cells)
    return f"<!DOCTYPE html><html><style>td {{}}</style><table>{table}</table>".encode("utf-16")


RESULT = json.dumps(
    {
        "strategy": {"Sample": {"trades": freqtrade(TRADES), "locks": [], "total_trades": 40}},
        "strategy_comparison": [{"key": "Sample", "profit_mean": 0.1}],
    }
)
RUSSIAN = "Время Сделка Символ Тип Направление Объем Цена Ордер Комиссия Своп Прибыль"
OWN = TRADES.rename(columns={"entered": "Entry Time", "left": "Exit Time", "entry": "Entry Price"})
OWN = OWN.drop(columns="gross").rename(columns={"profit": "PnL"})
FILES = {
    "MetaTrader's workbook": workbook({"Sheet1": deals_report(TRADES)}),
    "MetaTrader's page": as_page(deals_report(TRADES)),
    "MetaTrader's page in Russian": as_page(deals_report(TRADES, RUSSIAN)),
    "MetaTrader's report as CSV": as_text(deals_report(TRADES), ";"),
    "MetaTrader's deals alone": as_text(deals_report(TRADES)[-83:-1]),
    "MetaTrader's history": as_page(history_report(TRADES)),
    "MetaTrader 4": as_page(orders_report(TRADES)),
    "TradingView": as_text(tradingview(TRADES)),
    "TradingView's workbook": workbook({"Performance": [["Net", 1]], "List": tradingview(TRADES)}),
    "freqtrade": RESULT,
    "freqtrade's zip": zipped({"r.json": RESULT, "r_config.json": "{}", "r_market.feather": ""}),
    "freqtrade's CSV": pd.DataFrame(freqtrade(TRADES)).to_csv(),
    "words": OWN.assign(side=OWN.side.map({1: "Long", -1: "Short"})).to_csv(),
    "signs": OWN.to_csv(index=False),
    "signed sizes": OWN.assign(lots=OWN.lots * OWN.side).drop(columns="side").to_csv(),
}


def assert_trades(table, expected):
    assert list(table.columns) == ["side", "profit", "entry_price", "exit_time"]
    assert_array_equal(table.time, expected.entered.to_numpy())
    seconds = expected.left.to_numpy().astype("datetime64[s]").astype(float)
    values = [expected.side, expected.profit, expected.entry, seconds]
    assert_allclose(list(table.columns.values()), values, rtol=0, atol=1e-6)


@pytest.mark.parametrize("body", FILES.values(), ids=FILES)
def test_every_list_gives_the_same_trades(body):
    assert_trades(read(body).table, TRADES)


def test_a_hedging_accounts_deals_are_paired_by_their_profits():
    trades = some_trades(overlap=True)
    assert (trades.left.diff() < pd.Timedelta(0)).sum() > 5
    assert_trades(read(as_text(deals_report(trades))).table, trades)


def test_a_netting_accounts_deals_add_reverse_and_close_in_parts():
    deals = [
        ("buy", "in", 1, 100, 0),
        ("buy", "in", 1, 110, 0),
        ("sell", "in/out", 3, 108, 60),
        ("buy", "out", 0.5, 104, 20),
        ("buy", "out", 0.5, 110, -10),
        ("buy", "in", 1, 100, 0),
    ]
    rows = [[f"2024.01.0{day}", *deal] for day, deal in enumerate(deals, 1)]
    found = values_of(
        read(as_text([["Time", "Type", "Direction", "Volume", "Price", "Profit"], *rows]))
    )
    assert (found["side"], found["profit"]) == ([1, 1, -1], [80, -20, 10])


def test_what_backtesting_py_saves():
    class Alternating(Strategy):
        def init(self):
            self.level = self.I(lambda close: close, self.data.Close, name="level")

        def next(self):
            if len(self.data) % 10 == 0:
                self.position.close()
                (self.sell if len(self.data) % 20 else self.buy)(size=1)

    bars = random_walk(100, seed=2)
    prices = pd.DataFrame(bars.columns, bars.time).rename(columns=str.title)
    with warnings.catch_warnings(action="ignore"):
        trades = Backtest(prices, Alternating, cash=1e6).run()["_trades"]
    names = {"EntryTime": "entered", "ExitTime": "left", "EntryPrice": "entry", "PnL": "profit"}
    saved = trades.to_csv()
    assert_trades(read(saved).table, trades.rename(columns=names).assign(side=np.sign(trades.Size)))


def test_three_columns_are_enough():
    found = values_of(read("date,type,P/L\n2024-01-15,SELL,$5.50\n2024-01-16,Buy,($2.00)\n"))
    assert found == {"side": [-1, 1], "profit": [5.5, -2]}


@pytest.mark.parametrize(
    "names", ["time,side,profit,rsi", "entry_time,size,pnl,rsi", "time,side,pnl,volume"]
)
def test_a_table_of_features_stays_one(names):
    text = f"{names}\n2024-01-15,-1,5.5,30\n2024-01-16,1,2,70\n"
    assert list(read(text).table.columns) == names.split(",")[1:]
    assert values_of(read(text, trades=True)) == {"side": [-1, 1], "profit": [5.5, 2]}


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), (50123, 50124)])
def test_numbers_that_are_no_signs_give_no_side(codes):
    text = "time,type,pnl\n2024-01-15,{},5\n2024-01-16,{},2\n".format(*codes)
    assert list(read(text).table.columns) == ["type", "pnl"]


def test_an_option_keeps_the_files_own_columns():
    assert "PnL" in read(FILES["signs"], trades=False).table.columns
    assert refusal("time,a\n2024-01-15,1\n", trades=True).startswith("not_trades")


def test_trades_of_several_symbols_are_not_mixed():
    text = OWN.assign(symbol=["AAA", "BBB"] * 20).to_csv()
    assert "several_symbols" in refusal(text)
    assert_trades(read(text, symbol="BBB").table, TRADES[1::2])


def test_a_bad_profit_is_named():
    text = "time,side,profit\n2024-01-15,buy,1\n2024-01-16,buy,2\n2024-01-17,sell,oops\n"
    assert "Row 4, column 'profit'" in refusal(text)
