"""Which columns hold the open, high, low, close and volume."""

import numpy as np

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_price_family, plain_name
from barlens.market.files.columns import Columns
from barlens.market.files.options import ReadOptions
from barlens.market.files.sheet import listed
from barlens.market.table import PRICE_COLUMNS, Table

# Without a header, what follows the prices, by how many numbers follow the time.
_HEADERLESS_EXTRAS = {
    4: "",
    11: "volume close_time quote_volume trades taker_buy_volume taker_buy_quote_volume ignore",
}
_USUAL_EXTRAS = "volume"
_MOST_BROKEN_SHARE = 0.2
_MOST_COLUMNS_IN_AN_EXPORT = 7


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
