"""What a feed tells about its bars: whose they are, which have closed, and each value's place.

Files and the bars in a request are read by the same rules, which are here.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from barlens.arrays import Flags, Float64, Times
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles, list_names
from barlens.market.table import PRICE_COLUMNS, count_broken
from barlens.market.times import times_from_numbers

MOST_FIELDS = 1000
"""Of a bar. An object with more keys is a series."""
FORMING_ROLES = ("closed", "forming", "close_time")
BINANCE_LAYOUT = (
    "open high low close volume close_time quote_volume trades taker_buy_volume "
    "taker_buy_quote_volume ignore"
)
# What follows the time in an exchange's list, by the types in it: an epoch in (s)econds or
# (m)illiseconds, another (n)umber, or a (q)uoted one. A dash is a value without a name.
_LAYOUTS = {
    "mqqqqqnqnqqq": BINANCE_LAYOUT,
    "mnnnnn": "open close high low volume",  # Bitfinex
    "snnnnn": "low high open close volume",  # Coinbase
    "qqqqqqq": "open close high low volume",  # KuCoin
    "sqqqqqqn": "open high low close vwap volume trades",  # Kraken
    "qqqqqqqq": "quote_volume close high low open volume is_closed",  # Gate
    "qqqqqqqqq": "open high low close volume - - confirm",  # OKX
}
# Beside o, h, l and c, streams use these letters, which have other meanings in other types.
_LETTERS = {
    ("x", bool): "is_closed",
    ("s", str): "symbol",
    ("S", str): "symbol",
    ("T", str): "symbol",
}
_LIKELIEST_GROUPS = ("mid", "bid", "ask")
_CLOCK_ERROR = np.timedelta64(2, "s")
_MOST_BROKEN_SHARE = 0.2
_BARS_THAT_SHOW_THE_CLOSE = 20


def same_symbol(first: str, second: str) -> bool:
    """EUR_USD, EUR/USD and eurusd are one symbol."""
    return first == second or _plain_symbol(first) == _plain_symbol(second)


def _plain_symbol(symbol: str) -> str:
    return re.sub(r"[-_/ ]", "", symbol.casefold())


def looks_like_symbol(text: str) -> bool:
    return re.fullmatch(r"(?=.*[A-Z])[A-Z0-9^#][-A-Z0-9._/:=!]{0,30}", text) is not None


def choose_symbol(found: Sequence[str], wanted: str | None) -> str:
    """Among those that the data names. Two are never mixed, and the data's word is believed."""
    if wanted is None and all(same_symbol(found[0], symbol) for symbol in found):
        return found[0]
    if wanted is None:
        raise InvalidInputError(
            "several_symbols",
            f"The data holds {len(found):,} symbols: {list_names(found)}. Pick one, as in "
            f"symbol={found[0]}.",
        )
    if not any(same_symbol(wanted, symbol) for symbol in found):
        raise InvalidInputError(
            "wrong_symbol",
            f"The symbol is given as {wanted!r}, but the data is of {list_names(found)}. "
            "Use the data's own name for it.",
        )
    return wanted


def layout_of(row: Sequence[Any]) -> list[str]:
    """The names that an exchange with lists of these types gives to what follows the time."""
    types = ["q" if isinstance(value, str) else "n" for value in row[:13]]
    if row and type(row[0]) is int:
        types[0] = "s" if row[0] < 1e11 else "m"
    return _LAYOUTS.get("".join(types), "").split()


def roles_of_keys(keys: Iterable[str]) -> dict[str, str]:
    names = list(keys)
    return {role: names[places[0]] for role, places in find_roles(names).items()}


def names_prices(keys: Mapping[str, object]) -> bool:
    return len(keys) <= MOST_FIELDS and {"open", "high", "low"} <= roles_of_keys(keys).keys()


def _is_bar(value: object) -> bool:
    if not isinstance(value, dict) or not names_prices(value):
        return False
    return not isinstance(value[roles_of_keys(value)["open"]], list | dict)


def holds_a_bar(fields: dict[str, Any]) -> bool:
    return _is_bar(flat_bars([fields])[0])


def flat_bars(bars: Sequence[dict[str, Any]]) -> Sequence[dict[str, Any]]:
    """Objects with their prices at the top, under names that are known. Others are unchanged."""
    first = bars[0]
    if not names_prices(first):
        groups = [
            key for key, value in first.items() if _is_bar(value) and not looks_like_symbol(key)
        ]
        if not groups:
            return bars
        main = next((key for key in _LIKELIEST_GROUPS if key in groups), groups[0])
        bars = [_lifted(bar, groups, main) for bar in bars]
        first = bars[0]
    letters = {key: name for (key, kind), name in _LETTERS.items() if type(first.get(key)) is kind}
    if "o" not in first or not letters:
        return bars
    return [{letters.get(key, key): value for key, value in bar.items()} for bar in bars]


def _lifted(bar: dict[str, Any], groups: list[str], main: str) -> dict[str, Any]:
    flat = {key: value for key, value in bar.items() if key not in groups}
    for group in groups:
        prefix = "" if group == main else f"{group}."
        if isinstance(values := bar.get(group), dict):
            flat |= {prefix + key: value for key, value in values.items()}
    return flat


def forming_bars(role: str, values: Float64, time: Times) -> Flags | None:
    """By a column with one of the `FORMING_ROLES`. None if it tells nothing."""
    if role == "close_time":
        # Binance stamps a bar's last millisecond, in UTC. Other close times may be in any zone.
        if values[0] % 1000 != 999:
            return None
        late: Flags = times_from_numbers(values) > np.datetime64("now") + _CLOCK_ERROR
        return late if late.sum() == 1 else None
    forming: Flags = values == (role == "forming")
    if not (forming | (values == (role == "closed")) | np.isnan(values)).all():
        return None
    # A stream repeats a bar until it closes. Where many never do, the flag means something else.
    never_closed = np.setdiff1d(time[forming], time[~forming]) if forming.any() else ()
    return forming if len(never_closed) <= max(1, len(time) / 20) else None


def only_forming() -> InvalidInputError:
    return InvalidInputError(
        "forming_bar", "The only bar is marked as still forming. Send it once it has closed."
    )


def behave_as_prices(prices: Sequence[Float64]) -> bool:
    """Whether the second and third mostly enclose the others, give or take a feed's slips."""
    return count_broken(prices, slack=0.1) <= _MOST_BROKEN_SHARE * len(prices[0])


def fitting_order(four: Sequence[Float64], time: Times) -> tuple[str, ...] | None:
    """What each column is: the high and low enclose, and a bar opens where the last one closed."""
    rows = np.argsort(time[:1000], kind="stable")
    four = [values[rows] for values in four]

    def prices(order: tuple[str, ...]) -> list[Float64]:
        return [four[order.index(role)] for role in PRICE_COLUMNS]

    def gaps(order: tuple[str, ...]) -> float:
        open_, _, _, close = prices(order)
        return float(np.nansum(np.abs(open_[1:] - close[:-1])))

    usual: tuple[str, ...] = PRICE_COLUMNS
    if behave_as_prices(four):
        mirrored = ("close", "high", "low", "open")
        is_mirrored = len(rows) >= _BARS_THAT_SHOW_THE_CLOSE and 3 * gaps(mirrored) < gaps(usual)
        return mirrored if is_mirrored else usual
    best = min(
        permutations(usual),
        key=lambda order: (count_broken(prices(order)), gaps(order), order.index("open")),
    )
    return best if behave_as_prices(prices(best)) else None
