"""What one cell of text looks like. The patterns mean the same to Python and to Polars."""

import re
from typing import Literal

from barlens.market.files.date_formats import is_clock, is_date

CellKind = Literal["empty", "number", "time", "text"]

_EMPTY_WORDS = r"- -- — – . ? \n null none nil nat nan -nan nan(ind) -nan(ind) na n/a #n/a <na>"
EMPTY_WORDS = frozenset(["", *_EMPTY_WORDS.split()])
TRUTH_WORDS = {"true": "1", "false": "0"}
CURRENCIES = "$€£¥₹₽₩₺"
SPACERS = " '’\u00a0\u202f\u2009"
MULTIPLIERS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "T": "e12", "万": "e4", "亿": "e8"}
# In a plain number, a point that cannot be the thousands separator of 1.234.
CLEAR_DECIMAL_POINT = r"\.([0-9]{0,2}|[0-9]{4,})$|([0-9]{4}|^-?0?)\."


def number_pattern(mark: str) -> str:
    """Numbers with this decimal mark, such as -$1,234.5, (12.5), 1.43B and 0.39%."""
    group = f"[{',' if mark == '.' else '.'}{SPACERS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    power = f"(?:[eE][-+]?[0-9]+| ?[{''.join(MULTIPLIERS)}])?"
    amount = f"(?:[{CURRENCIES}][{SPACERS}]?)?{digits}{power}(?:[{SPACERS}]?[%{CURRENCIES}])?"
    return f"^(?:[{CURRENCIES}]?[-+−]?{amount}|\\({amount}\\))$"


_NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")
_LONGEST_VALUE = 400  # MetaTrader writes EMPTY_VALUE out in all its 309 digits.


def cell_kind(cell: str) -> CellKind:
    """Of a cell without spaces around it."""
    if len(cell) > _LONGEST_VALUE:
        return "text"
    word = cell.lower()
    if word in EMPTY_WORDS:
        return "empty"
    if _NUMBER.match(cell) or word in TRUTH_WORDS or word.lstrip("+-") in ("inf", "infinity"):
        return "number"
    return "time" if is_date(cell) or is_clock(cell) else "text"


def is_value(cell: str) -> bool:
    return cell_kind(cell) in ("number", "time")
