"""Which columns hold the open, high, low, close and volume, and whether their cells are prices."""

import re

import numpy as np

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_price_families, plain_name
from barlens.market.feeds import BINANCE_LAYOUT, behave_as_prices, fitting_order
from barlens.market.files.columns import Columns
from barlens.market.files.numbers import past_largest
from barlens.market.files.sheet import Column, ReadOptions, cell_kind, listed
from barlens.market.table import PRICE_COLUMNS, Table, count_broken

_BINANCE_NUMBERS = 11
_MOST_COLUMNS_IN_AN_EXPORT = 7
_ROWS_THAT_SHOW_A_FORMAT = 8
_MOST_QUOTED_DECIMALS = 8


def find_prices(
    columns: Columns, table: Table, layout: list[str], options: ReadOptions, warnings: list[str]
) -> dict[str, str]:
    """Of a file with times: the column for each role in its bars. Empty if it is a table."""
    numbers = table.columns
    chosen = {
        role: columns.called(name, role).name
        for role in PRICE_COLUMNS
        if (name := getattr(options, role))
    }
    if not columns.named and not chosen:
        return _by_layout(columns, table, layout, warnings)
    found = {
        role: [chosen[role]] if role in chosen else _candidates(columns, role, chosen)
        for role in PRICE_COLUMNS
    }
    if not chosen and not all(found[role] for role in ("open", "high", "low")):
        return _by_family(numbers, warnings)
    if not found["close"] and not chosen and not any("close" in name.lower() for name in numbers):
        warnings.append("No column is the close, so this is a table. For bars, pass close=NAME.")
        return {}
    roles = {role: _only(role, names, columns) for role, names in found.items()}
    if not chosen and _are_features(roles, numbers):
        return {}
    if guessed := [name for role, name in roles.items() if _is_one_of_several(role, name, chosen)]:
        warnings.append(f"Took prices from {listed(guessed)}.")
    volumes = [name for name in _candidates(columns, "volume", roles) if name in numbers]
    return roles | {"volume": volumes[0]} if volumes else roles


def _candidates(columns: Columns, role: str, taken: dict[str, str]) -> list[str]:
    return [column.name for column in columns.with_role(role) if column.name not in taken.values()]


def _only(role: str, names: list[str], columns: Columns) -> str:
    if len(names) == 1:
        return names[0]
    choices = listed(names or [column.name for column in columns.all])
    raise InvalidInputError(
        "ambiguous_column",
        f"It is not clear which column is the {role}. Pass {role}=NAME with one of {choices}, "
        "or time=none to read the file as a table.",
    )


def _is_one_of_several(role: str, name: str, chosen: dict[str, str]) -> bool:
    """Bid and not ask, say, or a name that only suggests the close."""
    hints = ("bid", "ask", "last", "settle")
    return role not in chosen and any(hint in plain_name(name) for hint in hints)


def _are_features(roles: dict[str, str], numbers: dict[str, Float64]) -> bool:
    """Columns named with the alphabet include o, h, l and c."""
    if any(len(name) > 1 for name in roles.values()):
        return False
    if any(name not in numbers for name in roles.values()):
        return True
    return Table({role: numbers[name] for role, name in roles.items()}).has_swapped_prices()


def _by_family(numbers: dict[str, Float64], warnings: list[str]) -> dict[str, str]:
    """Among many other columns, such prices are more likely features, so the user is asked."""
    families = find_price_families(list(numbers))
    roles = families.popitem()[1] if len(families) == 1 else {}
    if not roles or not behave_as_prices([numbers[roles[role]] for role in PRICE_COLUMNS]):
        return {}
    if len(numbers) > _MOST_COLUMNS_IN_AN_EXPORT:
        options = "&".join(f"{role}={roles[role]}" for role in PRICE_COLUMNS)
        warnings.append(f"This was read as a table. For bars, pass {options}.")
        return {}
    warnings.append(f"Took prices from {listed(roles.values())}. For a table, pass time=none.")
    return roles


def _by_layout(
    columns: Columns, table: Table, layout: list[str], warnings: list[str]
) -> dict[str, str]:
    """Open, high, low, close, volume, as most vendors write, or an exchange's own order."""
    numbers, four = table.columns, list(table.columns.values())[: len(PRICE_COLUMNS)]
    if len(four) < len(PRICE_COLUMNS) or table.time is None:
        return {}
    if not _suits(layout, table):
        order = fitting_order(four, table.time)
        if order != PRICE_COLUMNS:
            _require_no_prices(columns, table, order)
            return {}
        layout = BINANCE_LAYOUT.split()[: None if len(numbers) == _BINANCE_NUMBERS else 5]
    roles = {role: name for role, name in zip(layout, numbers, strict=False) if role != "-"}
    warnings.append(f"There is no header, so the columns were read as time, {', '.join(roles)}.")
    return {role: roles[role] for role in (*PRICE_COLUMNS, "volume") if role in roles} | roles


def _suits(layout: list[str], table: Table) -> bool:
    """Others' lists can look like an exchange's, so the values must agree with its order."""
    values = list(table.columns.values())
    if not layout or len(values) < len(layout) or table.time is None:
        return False
    prices = [values[layout.index(role)] for role in PRICE_COLUMNS]
    if fitting_order(prices, table.time) != PRICE_COLUMNS:
        return False
    if layout[: len(PRICE_COLUMNS)] != list(PRICE_COLUMNS):
        return count_broken(prices) < count_broken(values[: len(PRICE_COLUMNS)])
    if "vwap" in layout:
        vwap = values[layout.index("vwap")]
        return behave_as_prices([np.where(vwap == 0, prices[0], vwap), *prices[1:]])
    return "confirm" not in layout or set(values[layout.index("confirm")]) <= {0, 1}


def _require_no_prices(columns: Columns, table: Table, order: tuple[str, ...] | None) -> None:
    """Four numbers of one size are prices in another order, which is never guessed."""
    four = list(table.columns.values())[: len(PRICE_COLUMNS)]
    if np.mean(np.max(four, axis=0) / 1.5 < np.min(four, axis=0)) <= 0.9:
        return
    roles = dict(zip(table.columns, (*(order or ()), "volume"), strict=False))
    times = [
        each.name for each in columns.all if each.name not in table.columns and not each.holds_words
    ]
    roles |= dict(zip(times, ("date", "time")[-len(times) :], strict=False))
    names = ",".join(roles.get(column.name, column.name) for column in columns.all[:30])
    advice = f"They fit columns={names}. Pass that" if order else "Name them all with columns="
    raise InvalidInputError(
        "ambiguous_layout",
        "There is no header, and the prices are not in the order open, high, low, close. "
        f"{advice}, or pass time=none for a table.",
    )


def require_prices(prices: list[Column], numbers: dict[str, Float64]) -> None:
    """A row has all four as numbers, or has none."""
    for column in prices:
        values = numbers.get(column.name)
        if values is None or (values[0] in (-1, 0, 1) and column.holds_words):
            words = np.array(
                [cell_kind(str(cell).strip()) != "number" for cell in column.cells[:1000]]
            )
            column.refuse(words | ~words.any(), "bad_cell", "a price must be a number.")
        elif (too_large := past_largest(values)).any():
            advice = "that is no price. MetaTrader writes it for data that is not ready."
            column.refuse(too_large & np.isfinite(values), "bad_cell", advice)
    missing = [np.isnan(numbers[column.name]) for column in prices]
    empty = np.logical_and.reduce(missing)
    for column, gaps in zip(prices, missing, strict=True):
        column.refuse(gaps & ~empty, "bad_cell", "a bar needs all four prices. Fill or remove it.")


def require_whole_last_row(
    prices: list[Column], numbers: dict[str, Float64], last: Column, unended: list[list[str]]
) -> None:
    """A text that stops within its last cell still has a number there: 1 for 1.1012."""
    role = next(
        (role for role, each in zip(PRICE_COLUMNS, prices, strict=True) if each is last), None
    )
    if role is None or not unended or len(unended[-1]) < 2:
        return
    *above, cell = (row[-1].strip() for row in unended if row)
    open_, _, low, close = (numbers[column.name][-1] for column in prices)
    least = min(open_, close) / 2 if role == "low" else low
    is_too_low = 0 <= numbers[last.name][-1] < least and len(cell) < len(unended[-1][-2].strip())
    decimals = {_decimals(each) for each in above}
    # Only a fixed format writes a trailing zero, and a quote seldom drops three digits.
    is_fixed = len(decimals) == 1 and any(re.search(r"[.,]\d+0$", each) for each in above)
    lacking = min(decimals) - _decimals(cell) if len(above) >= _ROWS_THAT_SHOW_A_FORMAT else 0
    is_rounded = max(decimals, default=0) <= _MOST_QUOTED_DECIMALS
    if is_too_low or (lacking >= 1 and is_fixed) or (lacking >= 3 and is_rounded):
        raise InvalidInputError(
            "cut_off_row",
            f"Row {last.rows[-1]} seems cut off: the file stops after {cell!r} in {last.name!r}. "
            "Send the whole file. If that is the price, end the row with a line end.",
        )


def _decimals(cell: str) -> int:
    return len(match[1]) if (match := re.search(r"[.,](\d*)$", cell)) else 0
