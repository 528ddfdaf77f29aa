"""Bars from a request's parsed JSON. Every prediction from raw bars passes through here."""

import math
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_roles
from barlens.market.table import LARGEST_VALUE, PRICE_COLUMNS, Table
from barlens.market.times import iso_times, order_and_repeats, parse_times

_FIELDS = ("time", *PRICE_COLUMNS)
_SHAPE = "A bar is [time, open, high, low, close, …], or an object with those names."


def bars_from_json(bars: Sequence[Any]) -> Table:
    """Time and the four prices, oldest bar first. Errors count positions from 0, as sent."""
    if not bars:
        raise InvalidInputError("too_few_bars", f"bars is empty. {_SHAPE}")
    sent_times, *sent_prices = _fields(bars)
    time = parse_times(sent_times, lambda position: f"The time of bars[{position}]")
    table = Table(dict(zip(PRICE_COLUMNS, _prices(sent_prices), strict=True)), time)
    _require_sound_prices(table)
    if (time[1:] > time[:-1]).all():
        return table
    order, repeats = order_and_repeats(time)
    if len(repeats):
        pair = order[repeats[0] :][:2]
        raise InvalidInputError(
            "repeated_time",
            f"bars[{pair[0]}] and bars[{pair[1]}] both have the time {iso_times(time[pair])[0]}. "
            "Send each bar once, and of one symbol only.",
        )
    return table.take(order)


def _fields(bars: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The five fields, each across all bars."""
    kinds = set(map(type, bars))
    if kinds == {list} and min(map(len, bars)) >= len(_FIELDS):
        return list(zip(*bars, strict=False))[: len(_FIELDS)]
    if kinds == {dict}:
        with suppress(KeyError):
            return list(zip(*map(itemgetter(*_keys(bars[0], 0)), bars), strict=True))
    return list(zip(*map(_fields_of_one, bars, range(len(bars))), strict=True))


def _fields_of_one(bar: object, position: int) -> Sequence[Any]:
    if isinstance(bar, dict):
        return [bar[key] for key in _keys(bar, position)]
    if isinstance(bar, list | tuple) and len(bar) >= len(_FIELDS):
        return bar[: len(_FIELDS)]
    raise InvalidInputError("bad_bar", f"bars[{position}] is {reprlib.repr(bar)}. {_SHAPE}")


def _keys(bar: dict[str, Any], position: int) -> Sequence[str]:
    if all(field in bar for field in _FIELDS):
        return _FIELDS
    names = list(bar)
    roles = find_roles(names)
    if "date" in roles:
        roles.setdefault("time", roles["date"])
    for field in _FIELDS:
        if field not in roles:
            raise InvalidInputError("bad_bar", f"bars[{position}] has no {field}. {_SHAPE}")
    return [names[roles[field][0]] for field in _FIELDS]


def _prices(sent: list[tuple[Any, ...]]) -> Float64:
    """(4, bars)."""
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
    raise InvalidInputError(
        "bad_value", f"The {name} of bars[{position}] is {reprlib.repr(value)}: {cause}."
    )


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


def _require_sound_prices(bars: Table) -> None:
    if (unfilled := bars.unfilled_bars()).any():
        raise InvalidInputError(
            "bad_value",
            f"The prices of bars[{unfilled.argmax()}] are all 0, as in an array that was not "
            "filled. Leave the bar out.",
        )
    if bars.has_swapped_prices():
        raise InvalidInputError(
            "bad_bar",
            f"In most of these bars the high and low do not enclose the open and close. {_SHAPE}",
        )
