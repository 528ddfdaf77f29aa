"""Columns' cells as numbers, with the decimal mark that the file itself shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from barlens.arrays import Flags, Float64
from barlens.errors import InvalidInputError
from barlens.market.files.sheet import (
    CURRENCIES,
    EMPTY_WORDS,
    MULTIPLIERS,
    SPACERS,
    TRUTH_WORDS,
    Column,
    ReadOptions,
    Sheet,
    cell_kind,
    clear_decimal_pattern,
    listed,
    number_pattern,
)
from barlens.market.table import LARGEST_VALUE

_MARKS = {"point": ".", "comma": ","}
_OTHER_MARK = {".": ",", ",": "."}
_SPELLINGS = {
    **dict.fromkeys(CURRENCIES + SPACERS + "%)", ""),
    **dict.fromkeys("(−", "-"),
    **MULTIPLIERS,
}
_NO_SIDE = "hold,flat,neutral,none,wait,same,sideways,unchanged,no trade,no_trade,no signal,0"
_LABELS = {
    **dict.fromkeys(("buy", "long", "up", "bullish"), 1.0),
    **dict.fromkeys(("sell", "short", "down", "bearish"), -1.0),
    **dict.fromkeys(_NO_SIDE.split(","), 0.0),
}
_LABEL_NAMES = ("signal", "side", "label", "direction", "action", "position", "target")
_GAPS = EMPTY_WORDS - _LABELS.keys()
_ADVICE = "Pass decimal=point if a point is the decimal mark, or decimal=comma if a comma is."


def read_numbers(
    columns: list[Column], sheet: Sheet, options: ReadOptions, warnings: list[str]
) -> dict[str, Float64]:
    """By name, with NaN for an empty cell. Columns that are mostly text are left out."""
    plain = {column.name: _plain_numbers(column.cells) for column in columns}
    texts = [column for column in columns if column.cells.dtype == pl.String]
    labels = {each.name: _labels(each) for each in texts if plain[each.name] is None}
    labels = {name: values for name, values in labels.items() if values is not None}
    if labels:
        warnings.append(f"Read the words in {listed(labels)} as 1 (buy), -1 (sell) and 0.")
    written = [_Written(each, plain[each.name]) for each in texts if each.name not in labels]
    plain |= labels
    written = [each for each in written if each.is_numeric()]
    all_plain = all(each.plain is not None for each in written)
    may_group = sheet.has_semicolons or sheet.decimal_mark == "," or options.decimal == "comma"
    if may_group or not all_plain:
        marks = _decimal_marks(written, sheet, options, warnings)
        for each, mark in zip(written, marks, strict=True):
            plain[each.column.name] = each.numbers(mark)
    return {name: values for name, values in plain.items() if values is not None}


def past_largest(values: Float64) -> Flags:
    return (values > LARGEST_VALUE) | (values < -LARGEST_VALUE)


def _plain_numbers(series: pl.Series) -> Float64 | None:
    """None unless every cell is a number as a program would write it, or a word such as NA."""
    if series.dtype.is_temporal():
        return None
    numbers = series.cast(pl.Float64, strict=False)
    if numbers.null_count() > series.null_count():
        unread = series.filter(numbers.is_null()).drop_nulls()
        # The first cell nearly always settles it.
        if unread[0].lower() not in _GAPS or not unread.str.to_lowercase().is_in(_GAPS).all():
            return None
    return numbers.to_numpy()


def _labels(column: Column) -> Float64 | None:
    """None unless every cell is a word such as buy, sell or hold, or is empty."""
    if not all(cell.lower() in _LABELS for cell in column.sample):
        return None
    words = {cell: cell.strip().lower() for cell in column.cells.unique().drop_nulls()}
    found = set(words.values())
    # In an appended row, `none` may be the only word, and elsewhere it is an empty cell.
    is_label = found - EMPTY_WORDS - {"0"} or (
        "none" in words and column.name.lower() in _LABEL_NAMES
    )
    if not is_label or found - EMPTY_WORDS - _LABELS.keys():
        return None
    values = {cell: _LABELS.get(word) for cell, word in words.items()}
    return column.cells.replace_strict(values, return_dtype=pl.Float64).to_numpy()


@dataclass
class _Written:
    """A column of text that may be numbers."""

    column: Column
    plain: Float64 | None

    def is_numeric(self) -> bool:
        if self.plain is not None:
            return True
        kinds = set(map(cell_kind, self.column.sample))
        if kinds and "number" not in kinds:
            return False
        numbers = np.count_nonzero(self.fits["."] | self.fits[","])
        return bool(2 * numbers >= self.text.count())

    @cached_property
    def text(self) -> pl.Series:
        """Null for an empty cell, and digits for true and false."""
        if self.plain is not None and not np.isnan(self.plain).any():
            return self.column.cells
        text = self.column.cells.str.strip_chars()
        words = {**dict.fromkeys(EMPTY_WORDS), **TRUTH_WORDS}
        found = text.filter(~text.str.contains("[0-9]")).unique()
        known = {word: words[word.lower()] for word in found if word.lower() in words}
        return text.replace(known) if known else text

    @cached_property
    def fits(self) -> dict[str, Flags]:
        return {mark: self.matches(number_pattern(mark)) for mark in _OTHER_MARK}

    @cached_property
    def unclear(self) -> Flags:
        """Cells such as 1,234 and 1.234, which are numbers under either mark."""
        return self.fits["."] & self.fits[","] & self.matches("[.,]")

    @cached_property
    def own_mark(self) -> str | None:
        if self.plain is not None:
            return "." if self.matches(clear_decimal_pattern(".")).any() else None
        votes = {
            mark: np.count_nonzero(self.fits[mark] & ~self.fits[other])
            for mark, other in _OTHER_MARK.items()
        }
        mark = max(votes, key=votes.__getitem__)
        # One slip of 151,2 among prices like 151.234 must not multiply them all by 1,000.
        regrouped = np.count_nonzero(self.unclear & self.matches(f"[{_OTHER_MARK[mark]}]"))
        return mark if votes[mark] > regrouped else None

    def matches(self, pattern: str) -> Flags:
        return self.text.str.contains(pattern).fill_null(False).to_numpy()

    def numbers(self, mark: str) -> Float64:
        if self.plain is not None and mark == ".":
            return self.plain
        spellings = {**_SPELLINGS, mark: ".", _OTHER_MARK[mark]: ""}
        numbers = self.text.str.replace_many(spellings).cast(pl.Float64, strict=False).to_numpy()
        is_nan = self.matches("(?i)^nan$")
        filled = self.text.is_not_null().to_numpy() & ~is_nan
        faulty = filled & ~np.isinf(numbers) & (np.isnan(numbers) | ~self.fits[mark])
        word = "point" if mark == "." else "comma"
        advice = f"that is not a number with a decimal {word}. Correct it, or leave it empty."
        if faulty[0] and self.column.rows[0] == 1:
            advice += " If this row is a CSV's names, pass header=true."
        self.column.refuse(faulty, "bad_cell", advice)
        return numbers


def _decimal_marks(
    written: list[_Written], sheet: Sheet, options: ReadOptions, warnings: list[str]
) -> list[str]:
    """Each column's own, or else the one that all the others show."""
    if options.decimal:
        return [_MARKS[options.decimal]] * len(written)
    shown = {each.own_mark for each in written if each.own_mark}
    shown |= {sheet.decimal_mark} if sheet.decimal_mark else set()
    if len(shown) == 1:
        return [shown.pop()] * len(written)
    doubts = [_doubt(each, sheet.has_semicolons) for each in written if not each.own_mark]
    if doubt := next(filter(None, doubts), None):
        warnings.append(f"{doubt}, and was read with a decimal point. If not, pass decimal=comma.")
    return [each.own_mark or "." for each in written]


def _doubt(written: _Written, has_semicolons: bool) -> str | None:
    """Raises where a decimal point would be a guess, and quotes a cell where it is only likely."""
    if not written.unclear.any():
        return None
    cell = written.column.quote(int(written.unclear.argmax()))
    # Fixed decimals never give a bare 987 beside 1.234, as thousands separators do.
    looks_grouped = has_semicolons and written.matches("^-?[1-9][0-9]{0,2}$").any()
    if looks_grouped or written.matches(",").any():
        raise InvalidInputError(
            "ambiguous_number", f"{cell}, which can be read as two different numbers. {_ADVICE}"
        )
    return cell if has_semicolons else None
