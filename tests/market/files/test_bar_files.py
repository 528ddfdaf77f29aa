import json

import pytest

from barlens.market.table import PRICE_COLUMNS
from barlens.market.times import iso_times
from tests.support.reading import read, refusal, values_of

HEADER = "time,open,high,low,close"
DAY = "2024-01-15T00:00:00"
HOUR = "2024-01-15T13:00:00"


def bars_csv(days, close=2):
    return "\n".join([HEADER, *(f"2024-01-{day:02},1,9,0.5,{close}" for day in days)]) + "\n"


def test_every_real_export(market_data):
    folder = market_data / "formats"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        reading = read((folder / name).read_bytes())
        bars, warnings = reading.table, " ".join(reading.warnings)
        times, close = iso_times(bars.time), bars.columns["close"]
        found = {
            "rows": len(bars),
            "first_time": times[0],
            "last_time": times[-1],
            "first_close": close[0],
            "last_close": close[-1],
            "order": "descending" if "newest first" in warnings else "ascending",
            "ohlc_violations": bars.count_broken_bars(),
        }
        assert found == {key: expected[key] for key in found}, name
        if dropped := expected["empty_rows_dropped"]:
            assert f"{dropped} empty rows" in warnings, name


# Each is one bar, as a bot appends it: open 1200.5, high 1300, low 1100, close 1250.25.
ONE_BAR = {
    "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\r\n"
    "2024.01.15\t13:00:00\t1200.5\t1300\t1100\t1250.25\r\n": HOUR,
    "2024.01.15,13:00,1200.5,1300,1100,1250.25,7": HOUR,
    "2024.01.15,1200.5,1300,1100,1250.25,7,0": DAY,
    "20240115 130000;1200.5;1300;1100;1250.25;0": HOUR,
    "20240115,1200.5,1300,1100,1250.25": DAY,
    "ABC,2024-01-15,1200.5,1300,1100,1250.25,7": DAY,
    "1705323600000,1200.5,1300,1100,1250.25,7,1705327199999,8,9,3,4,0": HOUR,
    "<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>\n"
    "60,20240115,130000,1200.5,1300,1100,1250.25": HOUR,
    "Date,Time,O,H,L,C\n01/15/2024,1300,1200.5,1300,1100,1250.25": HOUR,
    '"Date","Price","Open","High","Low"\n"Jan 15, 2024","1,250.25","1,200.5","1,300","1,100"': DAY,
    'Date, Close/Last, Open, High, Low\n01/15/2024, "$1,250.25", $1200.5, $1300, $1100': DAY,
    "Datum;Eröffnung;Hoch;Tief;Schluss\n15.01.2024;1.200,5;1.300;1.100;1.250,25": DAY,
    "Date;Ouverture;Plus haut;Plus bas;Clôture\n15/01/2024;1 200,5;1 300;1 100;1 250,25 €": DAY,
    "Title\n日期\t开盘\t最高\t最低\t收盘\n2024/01/15,1200.5,1300,1100,1250.25\n数据来源": DAY,
    "Price,Close,High,Low,Open\nTicker,A,A,A,A\nDate,,,,\n2024-01-15,1250.25,1300,1100,1200.5": DAY,
    "date,1. open,2. high,3. low,4. close\n2024-01-15,1200.5,1300,1100,1250.25": DAY,
    "Time (UTC),Open (USD),High (USD),Low (USD),Close (USD)\n"
    "45306.541666667,1200.5,1300,1100,1250.25": HOUR,
    "t,bidopen,bidclose,bidhigh,bidlow,askopen,askclose\n"
    "1705323600,1200.5,1250.25,1300,1100,1,1": HOUR,
    "  date        open    high  low   close\n  2024-01-15  1200.5  1300  1100  1250.25\n": DAY,
    f"sep=;\n{HEADER.replace(',', ';')};\n{HOUR};1200,5;1300;1100;1250,25;\n": HOUR,
    f",{HEADER}\n17,{HOUR},1200.5,1300,1100,1250.25\n": HOUR,
    f'[["{HOUR}", "1200.5", "1300", "1100", "1250.25"]]': HOUR,
    '{"time": 1705323600, "open": 1200.5, "high": 1300, "low": 1100, "close": 1250.25}': HOUR,
}


@pytest.mark.parametrize(("text", "time"), ONE_BAR.items())
def test_one_bar_in_each_kind_of_export(text, time):
    bars = read(text).table
    assert iso_times(bars.time) == [time]
    assert [bars.columns[name][0] for name in PRICE_COLUMNS] == [1200.5, 1300, 1100, 1250.25]


def test_other_numeric_columns_keep_their_names():
    reading = read(f"{HEADER},Adj Close,Tick_Volume,My RSI,My RSI\n{DAY},1,3,1,2,4,5,,7\n")
    extras = {name: row for name, row in values_of(reading).items() if name not in PRICE_COLUMNS}
    assert extras == {"volume": [5], "Adj Close": [4], "My RSI": [None], "My RSI_2": [7]}


def test_what_is_skipped_is_counted():
    reading = read(
        f"Prices, daily\n\n{HEADER}\n2024-01-03,1,3,1,2\n\n2024-01-02,null,null,null,null\n"
        f"{HEADER}\n2024-01-01,1,3,1,4\nTotal,2,6,2,6\nSource: a vendor\n"
    )
    assert values_of(reading)["close"] == [4, 2]
    assert reading.warnings == [
        "Skipped 1 title line.",
        "Skipped 2 footer lines.",
        "Skipped 1 comment or repeated header.",
        "Skipped 1 empty row, at row 5.",
        "Skipped 1 empty row, at row 6.",
        "Kept 1 bar whose high and low do not enclose the open and close.",
        "The rows were newest first, and have been sorted by time.",
    ]


def test_of_a_few_repeated_times_the_last_wins():
    reading = read(bars_csv(range(1, 21)) + "2024-01-02,1,9,0.5,7\n")
    assert values_of(reading)["close"] == [2, 7] + [2] * 18
    assert "1 repeated time: rows 3 and 22" in reading.warnings[-1]


@pytest.mark.parametrize("days", [2, 28])
def test_two_symbols_are_refused_unless_read_as_a_table(days):
    text = bars_csv([*range(1, days + 1)] * 2)
    assert "repeated_time" in refusal(text)
    assert len(read(text, time="none").table) == 2 * days


@pytest.mark.parametrize(
    "cell", ["abc", "", "NaN", "inf", "1e999", "1.7976931348623157e308", "1.2.3"]
)
@pytest.mark.parametrize("row", [3, 4, 152])
def test_a_bad_price_is_named_by_row_and_column(cell, row):
    lines = ["A title", HEADER, *(f"{1705323600 + 60 * bar},1,3,1,2" for bar in range(150))]
    lines[row - 1] = lines[row - 1].replace(",3,", f",{cell},")
    assert f"bad_cell: Row {row}, column 'high'" in refusal("\n".join(lines))


def test_a_column_of_words_is_no_price():
    assert "Row 2, column 'close' is 'up'" in refusal(bars_csv([1, 2], close="up"))


@pytest.mark.parametrize("names", ["Last,Settle", "Close,Close", "Adj Close,Other"])
def test_an_unclear_close_is_settled_by_an_option(names):
    text = f"Date,Open,High,Low,{names}\n2024-01-15,1,9,1,2,3\n"
    assert "Pass close=NAME" in refusal(text)
    assert values_of(read(text, close=names.split(",")[0]))["close"] == [2]


def test_a_chosen_close_does_not_overwrite_the_files_own():
    found = values_of(read(f"{HEADER},adjusted\n{DAY},1,9,1,2,3\n", close="Adjusted"))
    assert (found["close"], found["close_2"]) == ([3], [2])
    assert "unknown_column" in refusal(bars_csv([1]), close="nothing")


@pytest.mark.parametrize("time", ["1705323600", "2024-01-15"])
def test_a_headerless_file_in_another_order_needs_its_columns_named(time):
    text = f"{time},1100,1300,1200,1250,7\n"
    assert "columns=" in refusal(text)
    assert values_of(read(text, columns="time,low,high,open,close,volume"))["open"] == [1200]
    assert "gives 2 names" in refusal(text, columns="time,low")


def test_prices_without_times_are_a_table_and_say_why():
    reading = read("Open,High,Low,Close\n1,3,1,2\n")
    assert list(reading.table.columns) == ["Open", "High", "Low", "Close"]
    assert "time=NAME" in reading.warnings[0]


def test_a_bar_of_zeros_is_skipped_unless_prices_go_below_zero():
    zeros = bars_csv([1, 2]) + "2024-01-03,0,0,0,0\n"
    assert (len(read(zeros).table), "row 4" in read(zeros).warnings[0]) == (2, True)
    assert len(read(zeros + "2024-01-04,0,1,-1,0\n").table) == 4


def test_two_digit_years_are_never_in_the_future():
    bars = read(
        f"{HEADER}\n12/30/68,1,9,0.5,2\n12/31/69,1,9,0.5,2\n01/14/70,1,9,0.5,2\n", date_order="mdy"
    )
    assert [time[:4] for time in iso_times(bars.table.time)] == ["1968", "1969", "1970"]


@pytest.mark.parametrize(
    "names",
    [
        "AAPL.Open,AAPL.High,AAPL.Low,AAPL.Close",
        "Open_EURUSD=X,High_EURUSD=X,Low_EURUSD=X,Close_EURUSD=X",
        "PX_OPEN,PX_HIGH,PX_LOW,PX_LAST",
        "mid.o,mid.h,mid.l,mid.c",
        "Eröffn.,Hoch,Tief,Zuletzt",
        "Apertura,Máx.,Mín.,Ultimo",
    ],
)
def test_prices_are_found_under_a_shared_word_or_without_their_accents(names):
    reading = read(f"date,{names}\n2024-01-15,1,9,0.5,2\n")
    assert values_of(reading) == {"open": [1], "high": [9], "low": [0.5], "close": [2]}


def test_prices_among_many_features_stay_features_with_a_hint():
    reading = read(
        "date,prev_open,prev_high,prev_low,prev_close,a,b,d,e\n2024-01-15,1,9,0.5,2,1,1,1,1"
    )
    assert (reading.table.kind, "close=prev_close" in reading.warnings[0]) == ("table", True)


def test_one_slightly_broken_bar_needs_no_names():
    assert read("[[1705323600, 1.1, 1.2, 1.0, 1.20001]]").table.count_broken_bars() == 1
