"""A sheet's columns: their names, and which hold the open, high, low, close and volume."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_price_family, find_roles, plain_name
from barlens.market.files.sheet import Column, ReadOptions, Sheet, listed
from barlens.market.table import PRICE_COLUMNS, Table

# Without a header, what follows the prices, by how many numbers follow the time.
_HEADERLESS_EXTRAS = {
    4: "",
    11: "volume close_time quote_volume trades taker_buy_volume taker_buy_quote_volume ignore",
}
_USUAL_EXTRAS = "volume"
_MOST_BROKEN_SHARE = 0.2
_MOST_COLUMNS_IN_AN_EXPORT = 7


@dataclass(frozen=True)
class Columns:
    all: list[Column]
    written: list[str]
    """The names in the file, which may repeat or be empty."""
    named: bool

    @cached_property
    def _roles(self) -> dict[str, list[int]]:
        return find_roles(self.written)

    @property
    def names_prices(self) -> bool:
        return {"open", "high", "low"} <= self._roles.keys()

    def with_role(self, role: str) -> list[Column]:
        return [self.all[place] for place in self._roles.get(role, ())]

    def called(self, name: str, option: str) -> Column:
        """The column that a query option names."""
        exact = [column for column in self.all if column.name == name]
        similar = [column for column in self.all if column.name.lower() == name.strip().lower()]
        if not similar:
            raise InvalidInputError(
                "unknown_column",
                f"{option}={name} names no column. The file has "
                f"{listed(column.name for column in self.all)}.",
            )
        return (exact or similar)[0]


def name_columns(sheet: Sheet, options: ReadOptions, warnings: list[str]) -> Columns:
    """Leaves out what is no data: the gap after a trailing separator, and pandas' row numbers."""
    written = list(sheet.names or [""] * len(sheet.cells))
    cells = list(sheet.cells)
    given = [name.strip() for name in options.columns.split(",")] if options.columns else []
    while len(cells) > max(len(given), 1) and not written[-1] and _is_blank(cells[-1]):
        del written[-1], cells[-1]
    if given and len(given) != len(cells):
        raise InvalidInputError(
            "wrong_width", f"columns= gives {len(given)} names, but the file has {len(cells)}."
        )
    written = given or written
    named = bool(given) or sheet.names is not None
    while named and len(cells) > 1 and _is_unnamed(written[0]):
        written[0] = ""
        if _is_row_number(cells[0]):
            warnings.append("Set aside the first column, which has no name and numbers the rows.")
        elif not _is_blank(cells[0]):
            break
        del written[0], cells[0]
    names = distinct([name or f"f{place}" for place, name in enumerate(written)])
    if renamed := [new for old, new in zip(written, names, strict=True) if old and new != old]:
        warnings.append(f"Columns that repeat a name are now called {listed(renamed)}.")
    columns = [Column(name, each, sheet.rows) for name, each in zip(names, cells, strict=True)]
    return Columns(columns, written, named)


def distinct(names: list[str]) -> list[str]:
    """A repeated `Plot` becomes `Plot_2`."""
    taken, uses, result = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
        taken.add(result[-1])
    return result


def _is_unnamed(name: str) -> bool:
    return not name or name.startswith("Unnamed: ")


def _is_blank(cells: pl.Series) -> bool:
    return not cells.count() or (cells.dtype == pl.String and not cells.str.contains(r"\S").any())


def _is_row_number(cells: pl.Series) -> bool:
    """Rows may have been dropped or shuffled since. Epochs and packed dates are larger."""
    if cells.dtype.is_temporal():
        return False
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    return bool(np.all((numbers >= 0) & (numbers < 1e7) & (numbers == np.rint(numbers))))


def find_prices(
    columns: Columns, numbers: dict[str, Float64], options: ReadOptions, warnings: list[str]
) -> dict[str, str]:
    """Of a file with times: the column for each role in its bars. Empty if it is a table."""
    chosen = {
        role: columns.called(name, role).name
        for role in PRICE_COLUMNS
        if (name := getattr(options, role))
    }
    if not columns.named and not chosen:
        return _by_layout(numbers, warnings)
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
    family = find_price_family(list(numbers))
    roles = {role: family[role] for role in (*PRICE_COLUMNS, "volume") if role in family}
    if not roles or not _behave_as_prices([numbers[roles[role]] for role in PRICE_COLUMNS]):
        return {}
    if len(numbers) > _MOST_COLUMNS_IN_AN_EXPORT:
        options = "&".join(f"{role}={roles[role]}" for role in PRICE_COLUMNS)
        warnings.append(f"This was read as a table. For bars, pass {options}.")
        return {}
    warnings.append(f"Took prices from {listed(roles.values())}. For a table, pass time=none.")
    return roles


def _behave_as_prices(columns: list[Float64]) -> bool:
    """Whether the second and third mostly enclose the others, give or take a feed's slips."""
    open_, high, low, close = columns
    slack = (high - low) / 10
    bars = Table(dict(zip(PRICE_COLUMNS, (open_, high + slack, low - slack, close), strict=True)))
    return bars.count_broken_bars() <= _MOST_BROKEN_SHARE * len(bars)


def _by_layout(numbers: dict[str, Float64], warnings: list[str]) -> dict[str, str]:
    """Time, open, high, low, close, volume, as nearly all vendors write, if the values agree."""
    first_four = list(numbers.values())[: len(PRICE_COLUMNS)]
    if len(first_four) < len(PRICE_COLUMNS):
        return {}
    if _behave_as_prices(first_four):
        extras = _HEADERLESS_EXTRAS.get(len(numbers), _USUAL_EXTRAS).split()
        roles = dict(zip([*PRICE_COLUMNS, *extras], numbers, strict=False))
        warnings.append(
            f"There is no header, so the columns were read as time, {', '.join(roles)}."
        )
        return roles
    highest, lowest = np.max(first_four, axis=0), np.min(first_four, axis=0)
    if np.mean(highest / 1.5 < lowest) > 0.9:
        raise InvalidInputError(
            "ambiguous_layout",
            "There is no header, and the prices are not in the order open, high, low, close. Name "
            "every column, as in columns=time,low,high,open,close,volume, or pass time=none.",
        )
    return {}
