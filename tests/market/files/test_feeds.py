"""Exchanges' replies, symbols, forming bars and cut-off rows, on bars that are generated."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from barlens.errors import InvalidInputError
from barlens.market.sent_bars import bars_from_json, symbol_of
from barlens.market.synthetic import random_walk
from barlens.market.table import PRICE_COLUMNS
from barlens.market.times import iso_times
from tests.support.bars import as_csv, as_json_objects
from tests.support.reading import assert_same_table, read, refusal, values_of

BARS, OTHER = random_walk(40, seed=3), random_walk(40, seed=4)


def fields(bars):
    """Each bar's values by letter. Capitals are quoted, `s` and `m` epochs, and `i` ISO 8601."""
    seconds = bars.time.astype("datetime64[s]").astype(int).tolist()
    for row, (second, iso) in enumerate(zip(seconds, iso_times(bars.time), strict=True)):
        bar = {name[0]: values[row].item() for name, values in bars.columns.items()}
        bar |= {"s": second, "m": 1000 * second, "e": 1000 * second + 3_599_999, "n": 7}
        bar |= {"w": (bar["h"] + bar["l"]) / 2, "q": bar["v"] * bar["c"], "y": 1}
        yield bar | {key.upper(): str(value) for key, value in bar.items()} | {"i": iso}


def lists(bars, letters):
    return [[bar[letter] for letter in letters] for bar in fields(bars)]


def objects(bars, names, letters):
    return [dict(zip(names.split(), row, strict=True)) for row in lists(bars, letters)]


def by_column(bars, names, letters):
    return dict(zip(names.split(), map(list, zip(*lists(bars, letters), strict=True)), strict=True))


def oanda(bars, sides=("mid",)):
    return [
        {"complete": True, "volume": bar["v"], "time": f"{bar['i']}.000000000Z"}
        | {side: {key: str(bar[key] + (side == "ask")) for key in "ohlc"} for side in sides}
        for bar in fields(bars)
    ]


def yahoo(bars):
    quote = by_column(bars, "volume low close open high", "vlcoh")
    meta = {"symbol": "AAA", "validRanges": ["1d"], "tradingPeriods": [[{"start": 1, "end": 2}]]}
    indicators = {"quote": [quote], "adjclose": [{"adjclose": quote["low"]}]}
    result = {"meta": meta, **by_column(bars, "timestamp", "s"), "indicators": indicators}
    return {"chart": {"result": [result], "error": None}}


def alpha_vantage(bars):
    names = ["1. open", "2. high", "3. low", "4. close", "5. volume"]
    series = {
        row[0].replace("T", " "): dict(zip(names, row[1:], strict=True))
        for row in lists(bars, "iOHLCV")[::-1]
    }
    return {"Meta Data": {"1. Information": "x", "2. Symbol": "AAA"}, "Time Series (60min)": series}


def twelve_data(bars, symbol="AAA"):
    values = objects(bars, "datetime open high low close volume", "iOHLCV")[::-1]
    return {"meta": {"symbol": symbol, "interval": "1h"}, "values": values, "status": "ok"}


REPLIES = {
    "Binance": (lambda b: lists(b, "mOHLCVeQnVQY"), None),
    "Bybit": (lambda b: {"result": {"symbol": "AAA", "list": lists(b, "MOHLCVQ")[::-1]}}, "AAA"),
    "OKX": (lambda b: {"code": "0", "msg": "", "data": lists(b, "MOHLCVVQY")[::-1]}, None),
    "Kraken": (lambda b: {"error": [], "result": {"AAA": lists(b, "sOHLCWVn"), "last": 1}}, "AAA"),
    "KuCoin": (lambda b: {"code": "200000", "data": lists(b, "SOCHLVQ")[::-1]}, None),
    "Coinbase Exchange": (lambda b: lists(b, "slhocv")[::-1], None),
    "Coinbase": (
        lambda b: {"candles": objects(b, "start low high open close volume", "SLHOCV")},
        None,
    ),
    "Bitfinex": (lambda b: lists(b, "mochlv")[::-1], None),
    "Gate": (lambda b: [[*row, "true"] for row in lists(b, "SQCHLOV")], None),
    "ccxt": (lambda b: lists(b, "mohlcv"), None),
    "OANDA": (lambda b: {"instrument": "A_A", "granularity": "H1", "candles": oanda(b)}, "A_A"),
    "OANDA's bid and ask": (lambda b: {"candles": oanda(b, ("ask", "bid"))}, None),
    "Alpaca": (lambda b: {"bars": {"AAA": objects(b, "c h l n o t v vw", "chlnoivw")}}, "AAA"),
    "Polygon": (
        lambda b: {"ticker": "AAA", "results": objects(b, "v vw o c h l t", "vwochlm")},
        "AAA",
    ),
    "Alpha Vantage": (alpha_vantage, "AAA"),
    "Yahoo": (yahoo, "AAA"),
    "Twelve Data": (twelve_data, "AAA"),
    "Finnhub": (lambda b: {"s": "ok", **by_column(b, "c h l o t v", "chlosv")}, None),
    "Deribit": (
        lambda b: {"result": by_column(b, "volume ticks open low high close", "vmolhc")},
        None,
    ),
    "pages": (lambda b: [{"data": [bar]} for bar in objects(b, "t o h l c v", "sohlcv")], None),
}


def assert_same_bars(found, expected):
    assert_array_equal(found.time, expected.time, strict=True)
    for name in {*PRICE_COLUMNS, "volume"} & (found.columns.keys() | {*PRICE_COLUMNS}):
        assert_array_equal(found.columns[name], expected.columns[name], strict=True)


@pytest.mark.parametrize("rows", [slice(None), slice(5, 6)], ids=["history", "one bar"])
@pytest.mark.parametrize(("reply", "symbol"), REPLIES.values(), ids=REPLIES)
def test_a_reply_is_read_as_it_comes(reply, symbol, rows):
    reading = read(json.dumps(reply(BARS.take(rows))))
    assert_same_bars(reading.table, BARS.take(rows))
    assert (reading.symbol, "volume" in reading.table.columns) == (symbol, True)


def test_a_table_with_nested_cells_is_not_searched_for_bars():
    rows = [{"x": 1, "weights": [[1, 2, 3, 4, 5]], "about": {"a": 2}}] * 2
    last_bar = as_json_objects(BARS)[0]
    assert values_of(read(json.dumps({"data": rows, "last": last_bar}))) == {"x": [1, 1]}


@pytest.mark.parametrize(
    "reply",
    [{"code": -1121, "msg": "Invalid symbol."}, {"error": ["Invalid symbol."], "result": {}}],
)
def test_an_exchanges_complaint_is_no_table(reply):
    assert "Invalid symbol." in refusal(json.dumps(reply))
    assert values_of(read('{"msg": "calm", "error": 0.5, "x": 1}')) == {"error": [0.5], "x": [1]}


def test_two_series_are_not_guessed_between():
    text = json.dumps({"H1": as_json_objects(BARS), "H4": as_json_objects(OTHER)})
    assert "'H1', 'H4'. Pick one with sheet=" in refusal(text)
    assert_same_table(read(text, sheet="h4").table, OTHER)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("letters", ["ochl", "lhoc", "chlo", "hlco"])
def test_the_hint_names_the_order_that_fits(letters, direction):
    rows = lists(BARS, f"S{letters.upper()}V")[::direction]
    order = [name for letter in letters for name in PRICE_COLUMNS if name[0] == letter]
    columns = f"time,{','.join(order)},volume"
    for text in (json.dumps({"data": rows}), "\n".join(map(",".join, rows))):
        assert f"columns={columns}." in refusal(text)
        assert_same_table(read(text, columns=columns).table, BARS)
    if letters != "chlo":
        with pytest.raises(InvalidInputError, match=", ".join(order)):
            bars_from_json(rows)


def frame(bars):
    return pd.DataFrame(bars.columns, pd.Index(bars.time, name="Date")).rename(columns=str.title)


WIDE = pd.concat({"AAA": frame(BARS), "B-B": frame(OTHER)}, axis=1, names=["Ticker", "Price"])
LONG = WIDE.stack(level=0).reset_index()
EARLIER = LONG[LONG.Ticker == "AAA"].assign(Date=lambda rows: rows.Date - pd.Timedelta(days=9))
SEVERAL = {
    "interleaved": LONG.to_csv(index=False),
    "one after the other": pd.concat([EARLIER, LONG[LONG.Ticker != "AAA"]]).to_csv(index=False),
    "under Name": LONG.rename(columns={"Ticker": "Name"}).to_csv(index=False),
    "no header": LONG.set_index("Ticker").to_csv(header=False),
    "objects": LONG.to_json(orient="records", date_format="iso"),
    "tickers above": WIDE.to_csv(),
    "tickers below": WIDE.swaplevel(axis=1).sort_index(axis=1).to_csv(),
    "tickers before names": WIDE.set_axis(map(".".join, WIDE.columns), axis=1).to_csv(),
    "tickers after names": WIDE.set_axis([f"{b}_{a}" for a, b in WIDE.columns], axis=1).to_csv(),
    "names as pairs": WIDE.set_axis([str(pair[::-1]) for pair in WIDE.columns], axis=1).to_csv(),
    "by key": json.dumps({"bars": {"AAA": as_json_objects(BARS), "B-B": as_json_objects(OTHER)}}),
    "by meta": json.dumps([twelve_data(BARS), twelve_data(OTHER, "B-B")]),
}


@pytest.mark.parametrize("text", SEVERAL.values(), ids=SEVERAL)
def test_symbols_are_never_mixed(text):
    assert "several_symbols: The data holds 2 symbols: 'AAA', 'B-B'" in refusal(text)
    assert "wrong_symbol" in refusal(text, symbol="CCC")
    reading = read(text, symbol="b/b")
    assert (reading.symbol, sorted(reading.table.columns)) == ("b/b", sorted(OTHER.columns))
    assert_array_equal(reading.table.time, OTHER.time)
    assert np.allclose(reading.table.columns["close"], OTHER.columns["close"], rtol=1e-9)


@pytest.mark.parametrize("symbol", ["EURUSD", "000001", "600519", "NA"])
def test_a_symbol_column_is_believed(symbol):
    text = frame(random_walk(400, seed=1)).assign(Symbol=symbol).to_csv()
    assert read(text).symbol == symbol
    assert "wrong_symbol" in refusal(text, symbol="GBPUSD")


def test_one_ticker_under_the_names_is_the_symbol():
    assert read(WIDE[["AAA"]].swaplevel(axis=1).to_csv()).symbol == "AAA"


def test_a_table_of_features_may_pool_symbols():
    text = LONG[["Date", "Ticker", "Volume"]].to_csv(index=False)
    assert (len(read(text).table), read(text).symbol) == (80, None)
    assert values_of(read(text, symbol="AAA"))["Volume"] == BARS.columns["volume"].tolist()
    timeframes = WIDE.set_axis([f"H{len(set(a))}_{b}" for a, b in WIDE.columns], axis=1)
    assert len(read(timeframes.to_csv()).table.columns) == 10


def test_sent_bars_keep_to_one_symbol():
    own = [bar | {"symbol": "AAA"} for bar in as_json_objects(BARS)]
    mixed = own + [bar | {"symbol": "BBB"} for bar in as_json_objects(OTHER)]
    assert (symbol_of(own), symbol_of(lists(BARS, "iohlc"))) == ("AAA", None)
    assert symbol_of([list(bar.values()) for bar in own], list(own[0])) == "AAA"
    assert_same_bars(bars_from_json(mixed, "BBB"), OTHER)
    with pytest.raises(InvalidInputError, match="'AAA', 'BBB'"):
        bars_from_json(mixed)
    with pytest.raises(InvalidInputError, match="data is of 'AAA'"):
        bars_from_json(own, "BBB")


def flagged(name, closed, forming):
    *old, new = as_json_objects(BARS)
    return [*(bar | {name: closed} for bar in old), new | {name: forming}]


def okx_forming():
    rows = lists(BARS, "MOHLCVVQY")[::-1]
    return [[*rows[0][:-1], "0"], *rows[1:]]


def binance_forming():
    rows = lists(BARS, "mOHLCVeQnVQY")
    rows[-1][6] = 1000 * int(time.time() + 86_400) + 999
    return rows


def binance_stream():
    *old, new = (bar | {"s": "AAA", "L": 99} for bar in objects(BARS, "t T o h l c", "meOHLC"))
    updates = [bar | {"x": is_closed} for bar in old for is_closed in (False, True)]
    return [{"e": "kline", "k": bar} for bar in (*updates, new | {"x": False})]


FORMING = {
    "complete": flagged("complete", True, False),
    "is_closed": flagged("is_closed", "true", "false"),
    "confirm": flagged("Confirm", 1, 0),
    "forming": flagged("forming", None, True),
    "OANDA": [*oanda(BARS)[:-1], oanda(BARS)[-1] | {"complete": False}],
    "OKX": okx_forming(),
    "Binance": binance_forming(),
    "Binance's stream": binance_stream(),
}


@pytest.mark.parametrize("sent", FORMING.values(), ids=FORMING)
def test_a_forming_bar_is_neither_stored_nor_used(sent):
    reading = read(json.dumps(sent))
    assert_same_bars(reading.table, BARS.take(slice(-1)))
    assert "forming bar" in " ".join(reading.warnings)
    assert_same_bars(bars_from_json(sent), BARS.take(slice(-1)))


def test_a_forming_bar_alone_is_refused():
    assert refusal(pd.DataFrame(FORMING["complete"][-1:]).to_csv()).startswith("forming_bar")


def test_a_users_own_column_of_that_name_drops_no_bar():
    reading = read(frame(BARS).assign(confirmed=[0, 1] * 20).to_csv())
    assert values_of(reading)["confirmed"] == [0, 1] * 20


FIXED = frame(BARS).drop(columns="Volume").to_csv(float_format="%.4f", lineterminator="\n")


@pytest.mark.parametrize("lost", range(2, len(FIXED.splitlines()[-1]) - 1))
def test_a_last_row_that_is_cut_anywhere_is_named(lost):
    assert "Row 41" in refusal(FIXED[:-lost])


def test_a_short_last_price_is_cut_only_if_it_cannot_be_whole():
    text = "time,open,high,low,close\n2024-01-02,1.1010,1.1020,1.1000,1"
    assert refusal(text).startswith("cut_off_row: Row 2")
    assert values_of(read(f"{text}.101"))["close"] == [1.101]
    for whole in (FIXED[:-1], as_csv(BARS).strip()):
        assert len(read(whole).table) == len(BARS)
