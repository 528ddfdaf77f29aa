"""Reads formulas into a graph. They have Python's syntax, and are parsed but never executed."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NoReturn

from barlens.errors import InvalidInputError
from barlens.market.column_names import list_names, plain_name
from barlens.market.features.graph import Graph, Node
from barlens.market.features.indicators import FUNCTIONS
from barlens.market.features.primitives import PRIMITIVES
from barlens.market.features.primitives.calendar import Summary
from barlens.market.features.primitives.windows import MAX_PERIOD
from barlens.market.spacing import DAY, HOUR, WEEK, describe_spacing
from barlens.market.table import LARGEST_VALUE, PRICE_COLUMNS

MAX_LENGTH = 1000
MAX_DEPTH = 64
MAX_BARS = 100_000
MAX_STEPS = 2000
_MAX_COST = 30_000
_MAX_DAYS = 100

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
_ADVICE = {
    ast.BitXor: "Write a power as x ** 2.",
    ast.BitAnd: "Write `and` for &.",
    ast.BitOr: "Write `or` for |.",
    ast.Invert: "Write `not` for ~.",
    ast.Subscript: "For an earlier bar, write lag(close, 1).",
    ast.Attribute: "Call functions by their plain names, as in sma(close, 20).",
}
_GRAMMAR = "Use numbers, columns, functions, + - * / **, comparisons, and, or, not."
_OTHER_NAMES = {
    "lag": "shift ref delay prev previous",
    "sma": "mean ma avg average rolling_mean",
    "wilder": "rma smma",
    "std": "stdev stddev",
    "highest": "hhv rolling_max",
    "lowest": "llv rolling_min",
    "change": "diff delta",
    "roc": "pct_change returns",
    "log": "ln",
    "where": "iif iff",
    "upper_band": "bands bb bbands bollinger",
    "true_range": "tr",
    "hour": "time",
}
_CLOCKS = {"minute": (60, 60), "hour": (HOUR, 24), "weekday": (DAY, 7)}
# These need no brackets. Any other plain name is a column, which may well be called `atr`.
_PLAIN_NAMES = (*_CLOCKS, "typical", "true_range")
_EARLIER = {"same_time": DAY, "same_weekday": WEEK}
_UNITS = {"m": 60, "min": 60, "h": HOUR, "d": DAY, "w": WEEK}
_SUMMARIES: dict[str, Summary] = {"open": "first", "high": "highest", "low": "lowest"}


@dataclass(frozen=True)
class Place:
    """Where in which formula."""

    feature: str
    text: str
    offset: int = 0

    def refuse(self, fault: str, code: str = "bad_formula") -> NoReturn:
        near = self.text[self.offset :].strip()[:30]
        where = f"at character {self.offset + 1} ({near!r})" if near else "at its end"
        raise InvalidInputError(code, f"The formula {self.feature!r}, {where}: {fault}")


@dataclass(frozen=True)
class _Scope:
    place: Place
    timeframe: int | None = None
    """In seconds, inside `on`."""
    arguments: Mapping[str, Node] | None = None
    """Inside a function's definition, whose faults are laid at its call."""
    depth: int = 0


@dataclass
class Reader:
    """Without a `spacing`, a formula is only checked, and `timed` tells if it needs one."""

    spacing: int | None
    graph: Graph = field(default_factory=Graph)
    columns: dict[Node, Place] = field(default_factory=dict)
    """Where each is first read."""
    timed: dict[Node, Place] = field(default_factory=dict)

    def read(self, feature: str, text: str) -> Node:
        place = Place(feature, re.sub(r"\s", " ", text[: MAX_LENGTH + 1]).strip())
        if len(text) > MAX_LENGTH:
            place.refuse(f"it has {len(text)} characters, and the limit is {MAX_LENGTH}.")
        try:
            tree = ast.parse(place.text, mode="eval").body
        except SyntaxError as error:
            offset = error.offset - 1 if error.offset else len(place.text)
            replace(place, offset=offset).refuse(f"{error.msg.rstrip('.?')}. {_GRAMMAR}")
        except (ValueError, RecursionError, MemoryError):
            place.refuse(f"it cannot be read. {_GRAMMAR}")
        return self._read(tree, _Scope(place))

    def _read(self, tree: ast.expr, scope: _Scope) -> Node:
        if scope.arguments is None:
            offset = len(scope.place.text.encode()[: tree.col_offset].decode(errors="ignore"))
            place = Place(scope.place.feature, scope.place.text, offset)
            scope = _Scope(place, scope.timeframe, None, scope.depth + 1)
        refuse = scope.place.refuse
        if scope.depth > MAX_DEPTH:
            refuse(f"it is nested more than {MAX_DEPTH} deep. Split it into several.")
        if (node := self._build(tree, scope)) is None:
            construct = type(getattr(tree, "op", getattr(tree, "func", tree)))
            scope.place.refuse(f"this is not allowed. {_ADVICE.get(construct, _GRAMMAR)}")
        if node.constant is not None and not abs(node.constant) <= LARGEST_VALUE:
            refuse(f"this number is undefined, or beyond {LARGEST_VALUE:g}.")
        if node.lookback >= MAX_BARS:
            refuse(f"it needs more than {MAX_BARS:,} bars. Use shorter periods.")
        if self.graph.cost > _MAX_COST or len(self.graph) > MAX_STEPS:
            refuse("the formulas are too costly together. Use fewer, or shorter periods.")
        return node

    def _build(self, tree: ast.expr, scope: _Scope) -> Node | None:
        graph = self.graph

        def read(part: ast.expr) -> Node:
            return self._read(part, scope)

        match tree:
            case ast.Constant(int() | float() as value):
                return graph.number(min(value, 10 * LARGEST_VALUE))
            case ast.Name(name):
                return self._name(name, scope)
            case ast.Call(ast.Name(name)):
                return self._call(name, _bind(name, tree, scope.place), scope)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                operands = read(left), read(right)
                if isinstance(operator, ast.Div) and operands[1].constant == 0:
                    scope.place.refuse("it divides by 0.")
                return graph.node(_ARITHMETIC[type(operator)], *operands)
            case ast.UnaryOp(ast.UAdd(), operand):
                return read(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return graph.node("subtract", graph.number(0), read(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self._not(self._truth(read(operand)))
            case ast.BoolOp(operator, parts):
                truths = [self._truth(read(part)) for part in parts]
                return self._join("min" if isinstance(operator, ast.And) else "max", truths)
            case ast.Compare(first, operators, rest):
                sides = [read(side) for side in (first, *rest)]
                pairs = zip(operators, sides, sides[1:], strict=False)
                return self._join("min", [self._compare(*pair, scope.place) for pair in pairs])
            case ast.IfExp(condition, then, otherwise):
                return graph.node("where", read(condition), read(then), read(otherwise))
        return None

    def _not(self, truth: Node) -> Node:
        return self.graph.node("subtract", self.graph.number(1), truth)

    def _truth(self, value: Node) -> Node:
        return self.graph.node("abs", self.graph.node("sign", value))

    def _join(self, operation: str, parts: list[Node]) -> Node:
        joined = parts[0]
        for part in parts[1:]:
            joined = self.graph.node(operation, joined, part)
        return joined

    def _compare(self, operator: ast.cmpop, left: Node, right: Node, place: Place) -> Node:
        match operator:
            case ast.Lt() | ast.GtE():
                holds = self.graph.node("less", left, right)
            case ast.Gt() | ast.LtE():
                holds = self.graph.node("less", right, left)
            case ast.NotEq() | ast.Eq():
                holds = self._truth(self.graph.node("subtract", left, right))
            case _:
                place.refuse("compare with <, <=, ==, !=, >= or >.")
        return holds if isinstance(operator, ast.Lt | ast.Gt | ast.NotEq) else self._not(holds)

    def _name(self, name: str, scope: _Scope) -> Node:
        if scope.arguments and name in scope.arguments:
            return scope.arguments[name]
        if name in _PLAIN_NAMES:
            return self._call(name, list(filter(None, FUNCTIONS[name].arguments.values())), scope)
        return self._column(name, scope)

    def _column(self, name: str, scope: _Scope) -> Node:
        column = self.graph.node("column", settings=(name,))
        self.columns.setdefault(column, scope.place)
        is_volume = re.fullmatch(r".*volume|(tick|real)?vol", plain_name(name))
        return self._in_timeframe(column, "sum" if is_volume else _SUMMARIES.get(name), scope)

    def _time(self, scope: _Scope) -> Node:
        return self._in_timeframe(self.graph.node("time"), "start", scope)

    def _in_timeframe(self, leaf: Node, how: Summary | None, scope: _Scope) -> Node:
        if scope.timeframe is None:
            return leaf
        settings = (how or "last", scope.timeframe, self.spacing or scope.timeframe)
        return self.graph.node("resample", leaf, self.graph.node("time"), settings=settings)

    def _call(self, name: str, given: list[ast.expr], scope: _Scope) -> Node:
        function, place = FUNCTIONS[name], scope.place
        if name == "column":
            return self._column(_text(given[0], "column('Open Interest')", place), scope)
        if name == "on":
            return self._on(_text(given[0], "on('4h', close)", place), given[1], scope)
        if name in _CLOCKS:
            return self.graph.node("clock", self._time(scope), settings=_CLOCKS[name])
        values = [self._read(part, scope) for part in given]
        if function.body:
            arguments = dict(zip(function.arguments, values, strict=True))
            return self._read(function.body, replace(scope, arguments=arguments))
        if name in _EARLIER:
            return self._earlier(_EARLIER[name], values, scope)
        if PRIMITIVES[name].reach is None:
            return self.graph.node(name, *values)
        series = _series(values[0], place)
        period = _whole(values[1], 0 if name == "lag" else 1, MAX_PERIOD, place)
        return self.graph.node(name, series, settings=(period,))

    def _on(self, timeframe: str, tree: ast.expr, scope: _Scope) -> Node:
        place, seconds = scope.place, _seconds(timeframe, scope.place)
        spacing = self.spacing or seconds
        if scope.timeframe:
            place.refuse("one `on` cannot be inside another.")
        if seconds % spacing:
            place.refuse(
                f"the bars are {describe_spacing(spacing)} apart, so they do not make up bars of "
                f"{describe_spacing(seconds)}. Use a multiple of their timeframe."
            )
        inner = _series(self._read(tree, replace(scope, timeframe=seconds)), place)
        node = self.graph.node("last_closed", inner, self._time(scope), settings=(seconds, spacing))
        self.timed.setdefault(node, place)
        return node

    def _earlier(self, step: int, values: list[Node], scope: _Scope) -> Node:
        place, spacing = scope.place, scope.timeframe or self.spacing or step
        series, count = _series(values[0], place), _whole(values[1], 1, _MAX_DAYS, place)
        if spacing > step:
            place.refuse(f"this needs bars no longer than {describe_spacing(step)}.")
        ago = self.graph.node("bars_ago", self._time(scope), settings=(step, count, spacing))
        most = ago.lookback if self.spacing else MAX_PERIOD
        settings = (ago.lookback, _whole(values[2], 0, most, place))
        node = self.graph.node("mean_then", series, ago, settings=settings)
        self.timed.setdefault(node, place)
        return node


def refuse_unknown_column(name: str, place: Place, known: Iterable[str]) -> NoReturn:
    known = list(known)
    if name in FUNCTIONS:
        advice = f"As a function it is written {FUNCTIONS[name].call}."
    else:
        advice = _did_you_mean(name, [*known, *_PLAIN_NAMES])
    fault = f"the bars have no column {name!r}. They have {list_names(known)}. {advice}"
    place.refuse(fault.strip(), "unknown_column")


def _did_you_mean(name: str, known: list[str]) -> str:
    options = {each.lower(): each for each in known}
    for meant in options.keys() & _OTHER_NAMES.keys():
        options = dict.fromkeys(_OTHER_NAMES[meant].split(), meant) | options
    if not (similar := get_close_matches(name.lower(), options, n=1)):
        return ""
    meant = options[similar[0]]
    if meant in FUNCTIONS:
        return f"Did you mean {FUNCTIONS[meant].call}?"
    return f"Did you mean {meant if meant.isidentifier() else f'column({meant!r})'}?"


def _bind(name: str, call: ast.Call, place: Place) -> list[ast.expr]:
    """The call's arguments in the function's order, with the defaults."""
    if name in PRICE_COLUMNS:
        place.refuse(f"{name} is not a function. For an earlier bar, write lag({name}, 1).")
    if name not in FUNCTIONS:
        advice = _did_you_mean(name, list(FUNCTIONS)) or "GET /features/functions lists them."
        place.refuse(f"there is no function {name!r}. {advice}")
    function = FUNCTIONS[name]
    given = dict(zip(function.arguments, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    bound = [part for part in (function.arguments | given).values() if part]
    if len(given) < len(call.args) + len(call.keywords) or not (
        given.keys() <= function.arguments.keys() and len(bound) == len(function.arguments)
    ):
        place.refuse(f"these arguments do not fit. It is written {function.call}.")
    if name in ("min", "max") and _looks_like_a_window(*bound):
        rolling = "lowest" if name == "min" else "highest"
        place.refuse(
            f"{name} compares two values. Over the last bars, write {rolling}(x, n). "
            "To compare a price with a whole number, give it a decimal point."
        )
    return bound


def _looks_like_a_window(first: ast.expr, second: ast.expr) -> bool:
    """Other tools read max(high, 20) as the highest of 20 bars."""
    match first, second:
        case ast.Name(name), ast.Constant(int() as number):
            return name in PRICE_COLUMNS and number > 1
    return False


def _text(tree: ast.expr, example: str, place: Place) -> str:
    if not (isinstance(tree, ast.Constant) and isinstance(tree.value, str)):
        place.refuse(f"the first argument goes in quotes, as in {example}.")
    return tree.value


def _series(node: Node, place: Place) -> Node:
    if node.constant is not None:
        place.refuse("a number stands where a series is needed, as close is in rsi(close, 14).")
    return node


def _whole(node: Node, least: int, most: int, place: Place) -> int:
    number = node.constant
    if number is None or number % 1 or not least <= number <= most:
        future = " A formula cannot see later bars." if number and number < 0 else ""
        place.refuse(f"a period here must be a whole number from {least} to {most}.{future}")
    return int(number)


def _seconds(timeframe: str, place: Place) -> int:
    """From '4h', or MetaTrader's 'H4'. To an exchange, '1M' is a month."""
    text = re.sub(r"^([MHDW])(\d+)$", r"\2\1", timeframe, flags=re.IGNORECASE).lower()
    parts = re.fullmatch(r"([1-9][0-9]{0,4})(m|min|h|d|w)", text)
    seconds = int(parts[1]) * _UNITS[parts[2]] if parts and not timeframe.endswith("M") else 0
    if not seconds or (DAY % seconds and seconds != WEEK):
        place.refuse(
            f"{timeframe!r:.30} is not a timeframe. Write an even part of a day, such as '15m' "
            "or '4h', or '1d' or '1w'."
        )
    return seconds
