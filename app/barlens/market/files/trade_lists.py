"""A strategy's trades, from what testers save, as one row each: entry time, side and profit."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

import numpy as np
import polars as pl

from barlens.arrays import Flags, Float64, Indices
from barlens.errors import InvalidInputError
from barlens.market.column_names import find_trade_roles, plain_name
from barlens.market.files.columns import Columns
from barlens.market.files.csv_text import all_rows
from barlens.market.files.numbers import past_largest, read_numbers
from barlens.market.files.sheet import (
    Column,
    Content,
    ReadOptions,
    Sheet,
    counted,
    listed,
    require_room,
    skipped,
)
from barlens.market.files.time_columns import find_time, read_times
from barlens.market.table import Table
from barlens.market.times import MICROSECONDS, in_microseconds, is_date

_SIDES = {"buy": 1, "long": 1, "bought": 1, "b": 1, "sell": -1, "short": -1, "sold": -1, "s": -1}
_EXIT = r"^(exit|close|s/l|t/p)"
_DIRECTIONS = ("in", "out", "in/out", "inout", "out by")
_BUY_OR_SELL = re.compile(rb'([\t;,])"?(?:buy|sell)\b')
_REPORT_START = 1 << 16
# MetaTrader 5 translates these names, but not their order, nor the words under them.
_DEALS = "Time Deal Symbol Type Direction Volume Price Order Commission Swap Profit Balance Comment"
_MOST_LOTS_COMPARED = 200


def trades_in_report(text: Content, max_bytes: int) -> Sheet | None:
    """MetaTrader's reports put the trades below a title, the settings, totals and orders."""
    start = text[:_REPORT_START]
    first_line = start.lstrip(b"\t;,\r\n ").partition(b"\n")[0].strip(b"\t;,\r ")
    if len(re.findall(rb"[\t;,]+", first_line)) > 2 or not (side := _BUY_OR_SELL.search(start)):
        return None
    text = bytes(text)
    require_room(text.count(b"\n"), len(_DEALS.split()), max_bytes)
    rows = [[cell.strip() for cell in row] for row in all_rows(text, side[1].decode(), 1)]
    dated = [is_date("".join(row[:1])) or is_date("".join(row[1:2])) for row in rows]
    for header in (n for n in range(1, len(rows) - 1) if dated[n + 1] and not dated[n]):
        names = _section_names(rows[header], rows[header + 1 : header + 9])
        roles = find_trade_roles(names).keys()
        if {"side", "profit", "size"} <= roles and roles & {"swap", "number"}:
            section = takewhile(lambda n: not _ends_section(rows[n]), range(header + 1, len(rows)))
            numbers = [n for n in section if dated[n]]
            cells = [_cells_at(place, rows, numbers) for place in range(len(names))]
            return Sheet(names, cells, np.array(numbers, np.int64) + 1)
    return None


def _cells_at(place: int, rows: list[list[str]], numbers: list[int]) -> pl.Series:
    """Null for an empty cell, and for one that a short row lacks."""
    cells = (rows[number][place] if place < len(rows[number]) else "" for number in numbers)
    return pl.Series([cell or None for cell in cells], dtype=pl.String)


def _ends_section(row: list[str]) -> bool:
    """The next one's title or names, and not a deal's comment on a row of its own."""
    return bool(row and row[0]) and not any(map(str.isdigit, row[0]))


def _section_names(header: list[str], rows: list[list[str]]) -> list[str]:
    deals = _DEALS.split()
    is_deals = sum(map(bool, header)) == len(deals) and any(row[4:5] == ["in"] for row in rows)
    return deals if is_deals else header


def read_trades(
    columns: Columns, sheet: Sheet, options: ReadOptions, warnings: list[str]
) -> tuple[Table, Indices] | None:
    """With each trade's row in the file. None for bars, and for a table of features."""
    if options.trades is False or (columns.names_prices and not options.trades):
        return None
    found = _TradeList(columns, sheet, options)
    side = found.sides() if "profit" in found.roles else None
    if side is None or not (found.time_parts("entry") or found.time_parts("any")):
        if options.trades:
            raise InvalidInputError(
                "not_trades",
                "A list of trades needs an entry time, a side (buy/sell, long/short or a signed "
                f"size) and a profit. The file has {listed(each.name for each in columns.all)}. "
                "Name them with columns=, as time, side and profit.",
            )
        return None
    if not options.trades and not found.is_only_trades(warnings):
        return None
    trades, rows = found.trades(side)
    if not len(rows):
        raise InvalidInputError("no_rows", "The list holds no trade that has been closed.")
    warnings += dict.fromkeys(found.warnings)
    warnings.append(
        f"Read {counted(len(rows), 'closed trade')}. For the file's own columns, pass trades=false."
    )
    return trades, rows


class _TradeList:
    def __init__(self, columns: Columns, sheet: Sheet, options: ReadOptions) -> None:
        self._columns, self._sheet, self._options = columns, sheet, options
        self.warnings: list[str] = []
        places = find_trade_roles(columns.written)
        self.roles = {role: [columns.all[n] for n in each] for role, each in places.items()}
        self._kinds: pl.Series | None = None
        """The words that give the side, in lower case."""

    def sides(self) -> Float64 | None:
        """For each row 1 or -1, or NaN if it enters no trade."""
        for column in self.roles.get("side", ()):
            if column.cells.dtype == pl.String:
                words = _words(column)
                sides = words.str.strip_prefix("entry ").replace_strict(_SIDES, default=None)
                if sides.count():
                    self._kinds = words
                    return sides.cast(pl.Float64).to_numpy()
        if (is_short := self._numbers("is_short")) is not None:
            return 1 - 2 * is_short
        sizes, numbers = self._numbers("size"), self._numbers("side")
        if sizes is not None and (sizes < 0).any():
            numbers = sizes
        elif numbers is not None and not ((numbers < 0).any() or (numbers == 1).all()):
            # MetaTrader numbers a buy 0, others number it 1, and a `position` may be a ticket.
            return None
        elif numbers is None and ("tester" in self.roles or self._options.trades):
            numbers = sizes
        return None if numbers is None else np.where(numbers == 0, np.nan, np.sign(numbers))

    def is_only_trades(self, warnings: list[str]) -> bool:
        """Any other number may be a feature, unless a tester's own column shows who wrote it."""
        if "tester" in self.roles or self._directions() is not None or self._exits().any():
            return True
        known = {column.name for each in self.roles.values() for column in each}
        parts = self.time_parts("entry") + self.time_parts("exit") + self.time_parts("any")
        known |= {part.name for part in parts}
        others = [
            each
            for each, name in zip(self._columns.all, self._columns.written, strict=True)
            if name
        ]
        numeric = [each.name for each in others if each.sample and not each.holds_words]
        if features := [name for name in numeric if name not in known]:
            if self.time_parts("entry"):
                warnings.append(
                    f"With {listed(features)}, this is a table. For trades, pass trades=true."
                )
            return False
        times = {part.name for part in self.time_parts("any")}
        is_bare = len(set(numeric) - times) <= 2
        return self._kinds is not None or bool(self.time_parts("entry")) or is_bare

    def trades(self, side: Float64) -> tuple[Table, Indices]:
        dealt = ~np.isnan(side)
        directions, exits = self._directions(), self._exits()
        used = dealt | exits
        for column in self.roles.get("signal", ()):
            # TradingView lists an open trade as if it had left at the last price.
            used &= ~(exits & (_words(column) == "open").to_numpy())
        if (is_open := self._numbers("is_open")) is not None:
            used &= is_open != 1
        parts = self.time_parts("entry") or self.time_parts("any")
        used &= dealt | _has_digits(parts[0])
        time = np.full(len(side), np.nan)
        time[used] = self._microseconds(parts, used)
        profit, costs = self._profits(used)
        if directions is not None:
            entries, profit, exit_time = self._pair_deals(directions, side, time, profit, costs)
        elif exits.any():
            entries, profit, exit_time = self._pair_by_number(
                dealt & used, exits & used, time, profit + costs
            )
        else:
            entries = np.flatnonzero(used & ~np.isnan(profit))
            if len(others := np.delete(self._sheet.rows, entries)):
                self.warnings.append(skipped(others, "other row"))
            profit, exit_time = (profit + costs)[entries], self._exit_times(used)[entries]
        columns = {"side": side[entries], "profit": profit}
        if (price := self._numbers("entry_price", used)) is not None:
            columns["entry_price"] = price[entries]
        if not np.isnan(exit_time).all():
            columns["exit_time"] = exit_time / MICROSECONDS
        entry_time = time[entries].astype(np.int64).view("datetime64[us]")
        return Table(columns, entry_time), self._sheet.rows[entries]

    def time_parts(self, end: Literal["entry", "exit", "any"]) -> list[Column]:
        """The column that holds such a time, or its date and its clock."""
        if end == "any":
            return find_time(self._columns, self._options)
        found = self.roles.get(f"{end}_time", [])
        if end == "entry" and self._options.time:
            return self.time_parts("any")
        if end == "exit" and not found:
            # MetaTrader heads both ends of a position with `Time`.
            times = self._columns.with_role("time")
            found = times[1:2] if [each.name[-2:] for each in times[1:2]] == ["_2"] else []
        names = ["time" if "time" in plain_name(each.name) else "date" for each in found]
        return find_time(Columns(found, names, named=True), ReadOptions()) if found else []

    def _microseconds(self, parts: list[Column], rows: Flags) -> Indices:
        if not rows.any():
            return np.empty(0, np.int64)
        times = read_times([part.keep(rows) for part in parts], self._options.date_order)
        return in_microseconds(times)

    def _exit_times(self, used: Flags) -> Float64:
        times = np.full(len(used), np.nan)
        if parts := self.time_parts("exit"):
            closed = used & _has_digits(parts[0])
            times[closed] = self._microseconds(parts, closed)
        return times

    def _numbers(self, role: str, rows: Flags | None = None) -> Float64 | None:
        return next(iter(self._all_numbers(self.roles.get(role, [])[:1], rows)), None)

    def _all_numbers(self, columns: list[Column], rows: Flags | None) -> list[Float64]:
        """NaN outside `rows`, where a report's columns hold remarks."""
        if rows is not None:
            blank = [each.cells.clear(len(rows)) for each in columns]
            columns = [
                replace(each, cells=each.cells.zip_with(pl.Series(rows), nulls))
                for each, nulls in zip(columns, blank, strict=True)
            ]
        numbers = read_numbers(columns, self._sheet, self._options, self.warnings)
        for column in columns if rows is not None else ():
            if column.name in numbers:
                column.refuse(past_largest(numbers[column.name]), "bad_cell", "that is too large.")
        return list(numbers.values())

    def _profits(self, used: Flags) -> tuple[Float64, Float64]:
        """And the costs, which only MetaTrader leaves out of its `Profit`."""
        column = self.roles["profit"][0]
        is_gross = "swap" in self.roles and plain_name(column.name) == "profit"
        charges = self.roles["swap"] + self.roles.get("commission", []) if is_gross else []
        if self._numbers("profit", used) is None:
            column.refuse(used, "bad_cell", "a profit must be a number.")
        profit, *costs = self._all_numbers([column, *charges], used)
        return profit, np.nansum([np.zeros(len(used)), *costs], axis=0)

    def _directions(self) -> list[str] | None:
        """Whether each of MetaTrader's deals goes in or out."""
        for column in self.roles.get("side", []) + self.roles.get("entry_price", []):
            if any(cell.lower() in _DIRECTIONS for cell in column.sample):
                return _words(column).to_list()
        return None

    def _exits(self) -> Flags:
        if self._kinds is None or "number" not in self.roles:
            return np.zeros(len(self._sheet.rows), bool)
        return self._kinds.str.contains(_EXIT).to_numpy()

    def _pair_by_number(
        self, entries: Flags, exits: Flags, time: Float64, profit: Float64
    ) -> tuple[Indices, Float64, Float64]:
        """TradingView and MetaTrader 4 give an entry and its exits the same number."""
        number = self.roles["number"][0].cells
        rows = pl.DataFrame({"number": number, "time": time, "profit": profit}).with_row_index()
        closed = rows.filter(exits & ~np.isnan(profit)).group_by("number")
        totals = closed.agg(pl.col("profit").sum(), pl.col("time").max())
        opened = rows.filter(entries).select("index", "number")
        repeated = entries.copy()
        repeated[entries] = ~opened["number"].is_first_distinct().to_numpy()
        self.roles["number"][0].refuse(repeated, "bad_cell", "an earlier trade has that number.")
        trades = opened.join(totals, on="number", maintain_order="left")
        index, profit, time = (trades[name].to_numpy() for name in ("index", "profit", "time"))
        return index.astype(np.int64), profit, time

    def _pair_deals(
        self, directions: list[str], side: Float64, time: Float64, profit: Float64, costs: Float64
    ) -> tuple[Indices, Float64, Float64]:
        dealt = ~np.isnan(side)
        volume, price = (self._numbers(role, dealt) for role in ("size", "entry_price"))
        if volume is None or price is None:
            raise InvalidInputError("not_trades", "Deals need their `Volume` and `Price`.")
        self.roles["size"][0].refuse(dealt & ~(volume > 0), "bad_cell", "a deal needs its volume.")
        self.roles["entry_price"][0].refuse(
            dealt & np.isnan(price), "bad_cell", "a deal needs its price."
        )
        order = np.flatnonzero(dealt)
        order = order[::-1] if time[order[0]] > time[order[-1]] else order
        # However the deals pair up, the profits add up to the price's moves at one rate.
        moves = -np.nansum(side * volume * price)
        book = _Book(rate=float(np.nansum(profit) / moves) if moves else 0)
        for row in order[np.argsort(time[order], kind="stable")]:
            deal = _Lot(row, side[row], volume[row], price[row], costs[row], time[row])
            book.add(deal, directions[row], np.nan_to_num(profit[row]))
        closed = sorted(book.closed, key=lambda lot: lot.row)
        profits, ends = np.array([[lot.profit, lot.time] for lot in closed]).reshape(-1, 2).T
        return np.array([lot.row for lot in closed], np.int64), profits, ends


@dataclass(eq=False)
class _Lot:
    """What is left of one entry."""

    row: int
    side: float
    volume: float
    price: float
    profit: float
    time: float
    """Of its latest deal."""


class _Book:
    """Finds the entries that each exit closes, which the tester's report does not say."""

    def __init__(self, rate: float) -> None:
        self.closed: list[_Lot] = []
        self._open: dict[float, list[_Lot]] = {1: [], -1: []}
        self._rate = rate
        """The profit of one lot, when the price moves by 1."""

    def add(self, deal: _Lot, direction: str, profit: float) -> None:
        if direction != "in":
            self._close(deal, profit)
        if direction.startswith("in") and deal.volume > 0:
            self._open[deal.side].append(deal)

    def _close(self, deal: _Lot, profit: float) -> None:
        lots = self._open[-deal.side]
        taken, left = [], deal.volume
        for lot in self._likeliest_first(lots, deal, profit):
            taken.append((lot, min(left, lot.volume)))
            if not (left := round(left - taken[-1][1], 8)):
                break
        volumes = np.array([volume for _, volume in taken])
        moves = volumes * [lot.side * (deal.price - lot.price) for lot, _ in taken]
        if len(lots) == len(taken) and abs(profit) > 0 and profit * moves.sum() > 0:
            self._rate = profit / moves.sum()
        # Each lot gets its own move, and a share of what is left of the profit and the costs.
        costs = deal.profit * volumes.sum() / deal.volume
        shares = self._rate * moves if len(taken) > 1 else np.zeros(len(taken))
        shares += (profit + costs - shares.sum()) * volumes / (volumes.sum() or 1)
        for (lot, volume), share in zip(taken, shares, strict=True):
            lot.profit, lot.volume = lot.profit + share, round(lot.volume - volume, 8)
            lot.time = deal.time
            if not lot.volume:
                lots.remove(lot)
                self.closed.append(lot)
        deal.volume, deal.profit = left, deal.profit - costs

    def _likeliest_first(self, lots: list[_Lot], deal: _Lot, profit: float) -> list[_Lot]:
        """A hedging account closes any position: the one whose move gives the profit."""

        def error(lot: _Lot) -> float:
            return abs(self._rate * deal.volume * lot.side * (deal.price - lot.price) - profit)

        fitting = [lot for lot in lots[:_MOST_LOTS_COMPARED] if lot.volume >= deal.volume]
        best = min(fitting, key=error, default=None)
        is_clear = best and (best.volume == deal.volume or error(best) <= 0.02 * abs(profit))
        return [best] if best and is_clear else lots


def _words(column: Column) -> pl.Series:
    return column.cells.cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()


def _has_digits(column: Column) -> Flags:
    return _words(column).str.contains("[0-9]").to_numpy()
