"""Bars from a request's parsed JSON. Every prediction from raw bars passes through here."""

import math
import reprlib
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any

import numpy as np

from barlens.arrays import Float64, Indices, Times
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles
from barlens.market.feeds import (
    FORMING_ROLES,
    choose_symbol,
    flat_bars,
    forming_bars,
    layout_of,
    only_forming,
    roles_of_keys,
    same_symbol,
)
from barlens.market.quality import require_possible
from barlens.market.table import LARGEST_VALUE, PRICE_COLUMNS, Table
from barlens.market.times import iso_times, order_and_repeats, parse_times

_FIELDS = ("time", *PRICE_COLUMNS)
_REMARKS = {"symbol", *FORMING_ROLES}
_FLAG_WORDS = {"true": 1, "True": 1, "false": 0, "False": 0}
_LONGEST_PLAIN_BAR = 8
_SHAPE = "A bar is [time, open, high, low, close, …], or an object with those names."


def bars_from_json(
    bars: Sequence[Any],
    symbol: str | None = None,
    extra: Sequence[str] = (),
    names: Sequence[str] | None = None,
) -> Table:
    """Time, the four prices and the `extra` columns of the closed bars, oldest first.

    `symbol` picks one of several, and `names` are those of a list's values. Errors count
    positions from 0, as sent.
    """
    if not bars:
        raise InvalidInputError("too_few_bars", f"bars is empty. {_SHAPE}")
    if names:
        bars = [_named(bar, position, names) for position, bar in enumerate(bars)]
    kinds = set(map(type, bars))
    bars = flat_bars(bars) if kinds == {dict} else bars
    sent_times, *sent_prices = _fields(bars, kinds)
    time = parse_times(sent_times, lambda position: f"The time of bars[{position}]")
    columns = dict(zip(PRICE_COLUMNS, _prices(sent_prices), strict=True))
    # Only the volume tells a bar of one trade from filler.
    if np.count_nonzero(columns["high"] == columns["low"]):
        with suppress(InvalidInputError):
            columns["volume"] = _extra_column(bars, "volume")
    table = Table(columns | {name: _extra_column(bars, name) for name in extra}, time)
    positions = _wanted_positions(bars, time, symbol)
    if len(positions) < len(bars):
        table, time = table.take(positions), time[positions]
    require_possible(table, lambda row: f"bars[{positions[row]}]")
    if (time[1:] > time[:-1]).all():
        return table
    order, repeats = order_and_repeats(time)
    if len(repeats):
        pair = order[repeats[0] :][:2]
        first, second = positions[pair]
        raise InvalidInputError(
            "repeated_time",
            f"bars[{first}] and bars[{second}] both have the time {iso_times(time[pair])[0]}. "
            "Send each bar once, and of one symbol only.",
        )
    return table.take(order)


def symbol_of(bars: Sequence[Any], names: Sequence[str] | None = None) -> str | None:
    """The one that bars name, once `bars_from_json` has taken them without a `symbol`."""
    named = [_named(bar, 0, names) if names else bar for bar in (bars[0], bars[-1])]
    ends = [flat_bars([bar])[0] for bar in named if isinstance(bar, dict)]
    symbols = _remarks(ends).get("symbol", ()) if ends else ()
    return next((symbol for symbol in symbols if symbol and isinstance(symbol, str)), None)


def _wanted_positions(bars: Sequence[Any], time: Times, symbol: str | None) -> Indices:
    """Of the bars that are the symbol's, and are not marked as still forming."""
    positions, remarks = np.arange(len(bars)), _remarks(bars)
    names = [name if isinstance(name, str) else "" for name in remarks.pop("symbol", ())]
    if found := [name for name in dict.fromkeys(names) if name]:
        symbol = choose_symbol(found, symbol)
        if others := {name for name in found if not same_symbol(name, symbol)}:
            positions = np.flatnonzero([bool(name) and name not in others for name in names])
    for role, sent in remarks.items():
        with suppress(TypeError, ValueError, OverflowError):
            values = np.array([_FLAG_WORDS.get(value, value) for value in sent], np.float64)
            if (forming := forming_bars(role, values[positions], time[positions])) is not None:
                positions = positions[~forming]
    if not len(positions):
        raise only_forming()
    return positions


def _remarks(bars: Sequence[Any]) -> dict[str, list[Any]]:
    """By role, what each bar says of its symbol, and of whether it has closed."""
    first, last = bars[0], bars[-1]
    if isinstance(first, dict) and isinstance(last, dict):
        keys = roles_of_keys(first | last)
        return {
            role: [bar.get(keys[role]) if type(bar) is dict else None for bar in bars]
            for role in _REMARKS & keys.keys()
        }
    layout = layout_of(last) if isinstance(last, list) and len(last) > _LONGEST_PLAIN_BAR else []
    places = {role: each[0] + 1 for role, each in find_roles(layout).items() if role in _REMARKS}
    with suppress(LookupError):
        return {role: [bar[place] for bar in bars] for role, place in places.items()}
    return {}


def _named(bar: object, position: int, names: Sequence[str]) -> object:
    if not isinstance(bar, list | tuple):
        return bar
    if len(bar) != len(names):
        raise InvalidInputError(
            "bad_bar", f"bars[{position}] has {len(bar)} values, and `columns` names {len(names)}."
        )
    return dict(zip(names, bar, strict=True))


def _extra_column(bars: Sequence[Any], name: str) -> Float64:
    """A missing or null value is an empty cell. A list has only volume, or an exchange's layout."""
    key, place = name, len(_FIELDS) if name == "volume" else sys.maxsize
    if isinstance(last := bars[-1], dict):
        key = roles_of_keys(last).get(name, name) if name == "volume" else name
    elif name in (layout := layout_of(last)) and tuple(layout[:4]) == PRICE_COLUMNS:
        place = 1 + layout.index(name)
    sent = [
        bar.get(key) if isinstance(bar, dict) else bar[place] if place < len(bar) else None
        for bar in bars
    ]
    if sent.count(None) == len(sent):
        raise InvalidInputError(
            "unknown_column",
            f"A formula reads the column {name!r}, and the bars have none. Send each bar as an "
            "object, or name a list's values in `columns`. Unnamed, the sixth is `volume`.",
        )
    if set(map(type, sent)) <= {float, int, bool, type(None)}:
        with suppress(OverflowError):
            values = np.array(sent, np.float64)
            if not (np.abs(values) > LARGEST_VALUE).any():
                return values
    return np.array([_cell(value, name, position) for position, value in enumerate(sent)])


def _cell(value: Any, name: str, position: int) -> float:
    if value is None or value == "":
        return math.nan
    if not isinstance(value, bool) and (cause := _fault(value)):
        raise _bad_value(name, position, value, cause.replace("a price", "it"))
    return float(value)


def _bad_value(name: str, position: int, value: Any, cause: str) -> InvalidInputError:
    return InvalidInputError(
        "bad_value", f"The {name} of bars[{position}] is {reprlib.repr(value)}: {cause}."
    )


def _fields(bars: Sequence[Any], kinds: set[type]) -> list[list[Any]]:
    """The five fields, each across all bars."""
    if kinds == {dict}:
        with suppress(KeyError):
            return [[bar[key] for bar in bars] for key in _keys(bars[0], 0)]
    widths = set(map(len, bars)) if kinds == {list} else set()
    if len(widths) != 1 or (width := widths.pop()) < len(_FIELDS):
        bars, width = list(map(_fields_of_one, bars, range(len(bars)))), len(_FIELDS)
    # Twice as quick as zip, which makes an iterator for each bar.
    values: list[Any] = reduce(iadd, bars, [])
    return [values[place::width] for place in range(len(_FIELDS))]


def _fields_of_one(bar: object, position: int) -> Sequence[Any]:
    if isinstance(bar, dict):
        return [bar[key] for key in _keys(bar, position)]
    if isinstance(bar, list | tuple) and len(bar) >= len(_FIELDS):
        return bar[: len(_FIELDS)]
    raise InvalidInputError("bad_bar", f"bars[{position}] is {reprlib.repr(bar)}. {_SHAPE}")


def _keys(bar: dict[str, Any], position: int) -> Sequence[str]:
    if all(field in bar for field in _FIELDS):
        return _FIELDS
    keys = roles_of_keys(bar)
    if "time" not in keys and (other := keys.get("date") or keys.get("start")):
        keys["time"] = other
    for field in _FIELDS:
        if field not in keys:
            raise InvalidInputError("bad_bar", f"bars[{position}] has no {field}. {_SHAPE}")
    return [keys[field] for field in _FIELDS]


def _prices(sent: list[list[Any]]) -> Float64:
    """(4, bars)."""
    with suppress(struct.error, OverflowError):
        packed = b"".join(struct.pack(f"{len(column)}d", *column) for column in sent)
        prices = np.frombuffer(bytearray(packed)).reshape(len(sent), -1)
        # That is three times as quick as the rest, but takes true and false for 1 and 0.
        if np.abs(prices).max() <= LARGEST_VALUE and not (prices * prices == prices).any():
            return prices
    values = list(chain.from_iterable(sent))
    if set(map(type, values)) <= {float, int, str}:
        with suppress(ValueError, OverflowError):
            prices = np.fromiter(values, np.float64, len(values))
            if np.abs(prices).max() <= LARGEST_VALUE:
                return prices.reshape(len(sent), -1)
    position, name, value, cause = next(
        (position, name, value, cause)
        for position, bar in enumerate(zip(*sent, strict=True))
        for name, value in zip(PRICE_COLUMNS, bar, strict=True)
        if (cause := _fault(value))
    )
    raise _bad_value(name, position, value, cause)


def _fault(value: Any) -> str | None:
    if value is None:
        return "null is a missing price, or a NaN that the JSON writer replaced; leave the bar out"
    if isinstance(value, bool):
        return "a price cannot be true or false; check the order of the values"
    if type(value) not in (float, int, str):
        return "a price must be a number"
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return "a price must be a number, with a decimal point and no thousands separator"
    if not math.isfinite(number):
        return "NaN and infinity usually come from a missing bar or a division by zero"
    if abs(number) > LARGEST_VALUE:
        return "that is too large; MetaTrader gives EMPTY_VALUE for data that is not ready yet"
    return None
