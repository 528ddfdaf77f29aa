"""One symbol's part of a sheet that may hold several, down its rows or across its columns."""

from dataclasses import replace

import polars as pl

from barlens.market.column_names import find_price_families, find_roles
from barlens.market.feeds import choose_symbol, looks_like_symbol, same_symbol
from barlens.market.files.columns import Columns
from barlens.market.files.sheet import EMPTY_WORDS, Column, ReadOptions, Sheet

_LONGEST_SYMBOL = 64


def pick_columns(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Where a row of symbols heads the columns, or each name holds one, as `AAPL.Open` does."""
    if sheet.names is None or options.columns:
        return sheet
    names, symbols = sheet.names, sheet.column_symbols
    if not symbols:
        names, symbols = _split_names(names, options)
    found = list(dict.fromkeys(filter(None, symbols)))
    is_table = (options.time or "").lower() == "none" and options.symbol is None
    if not found or is_table or options.close:
        return sheet
    symbol = choose_symbol(found, options.symbol)
    places = [place for place, own in enumerate(symbols) if not own or same_symbol(own, symbol)]
    names, cells = [names[place] for place in places], [sheet.cells[place] for place in places]
    return replace(sheet, names=names, cells=cells, symbol=symbol)


def _split_names(names: list[str], options: ReadOptions) -> tuple[list[str], list[str]]:
    """Each name's role and symbol, unless the prices are a table's features, as `H4_open` is."""
    if len(names) < 8 or "open" in find_roles(names):
        return names, []
    families = find_price_families(names)
    owners = {
        name: (role, owner) for owner, roles in families.items() for role, name in roles.items()
    }
    is_asked = options.symbol and any(same_symbol(options.symbol, owner) for owner in families)
    are_symbols = all(map(looks_like_symbol, families)) and any(
        sum(map(str.isalpha, owner)) > 1 for owner in families
    )
    if len(families) < 2 or not (is_asked or are_symbols):
        return names, []
    longest_first = sorted(families, key=len, reverse=True)
    split = [
        owners.get(name) or (name, next((each for each in longest_first if each in name), ""))
        for name in names
    ]
    if sum(not owner for _, owner in split) > 2:
        return names, []
    return [name for name, _ in split], [owner for _, owner in split]


def symbols_in_rows(columns: Columns) -> tuple[Column | None, list[str]]:
    """The column that names each row's symbol, and the symbols in it."""
    named = columns.with_role("symbol")
    likely = columns.with_role("name") if columns.named else columns.all[:1]
    likely = [each for each in likely if each.sample and all(map(_is_lettered, each.sample))]
    for column in named + likely:
        # In a table, a number under such a name is a feature.
        if column.cells.dtype == pl.String and (columns.names_prices or column.holds_words):
            cells = (
                column.cells if len(column.cells) == 1 else column.cells.unique(maintain_order=True)
            )
            found = (cell.strip() for cell in cells.drop_nulls().head(10_000))
            return column, list(dict.fromkeys(filter(_is_symbol, found)))
    return None, []


def pick_rows(sheet: Sheet, column: Column, found: list[str], symbol: str) -> Sheet:
    spellings = [each for each in found if same_symbol(each, symbol)]
    if len(spellings) == len(found):
        return sheet
    return sheet.keep(column.cells.str.strip_chars().is_in(spellings).fill_null(False).to_numpy())


def _is_lettered(cell: str) -> bool:
    """Unlike 2024-01-02T03:00Z."""
    return looks_like_symbol(cell) and not cell[0].isdigit()


def _is_symbol(cell: str) -> bool:
    # NA and NAT are tickers too.
    is_empty = cell.lower() in EMPTY_WORDS and not (
        cell.isalpha() and cell.isupper() and cell != "NULL"
    )
    return not is_empty and cell.isprintable() and len(cell) <= _LONGEST_SYMBOL
