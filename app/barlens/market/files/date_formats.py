"""From one written time to the strptime format of all that are written like it."""

import re

from barlens.market.files.options import DateOrder

_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?P<fraction>[.,]\d{1,9})?)?"
    r"(?:\s?(?P<half>[ap]m))?"
)
_PACKED_CLOCK = r"(?P<packed>\d{6}|\d{4})"
_ZONE = r"(?:\s?(?:z|utc|gmt))?(?:\s?(?P<offset>[-+]\d\d(?::?\d\d)?))?"
_WEEKDAY = r"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}),? )?"
_DATES = (
    r"(?P<year>\d{4})[-./年] ?(?P<month>\d\d?)[-./月] ?(?P<day>\d\d?)[.日]?",
    r"(?P<year>(?:18|19|20|21)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
    r"(?P<first>\d\d?)[-./] ?(?P<middle>\d\d?)[-./] ?(?P<last>\d{4}|\d\d)",
    rf"(?P<day>\d\d?)[-./ ]?(?P<name>{_MONTH_NAME})[-./, ]{{0,2}}(?P<year>\d{{4}}|\d\d)",
    rf"(?P<name>{_MONTH_NAME})[-./ ]{{1,2}}(?P<day>\d\d?)[-./, ]{{1,2}}(?P<year>\d{{4}}|\d\d)",
    rf"(?P<year>\d{{4}})[-./ ](?P<name>{_MONTH_NAME})[-./ ](?P<day>\d\d?)",
    r"(?P<year>(?:18|19|20|21)\d\d)[-/](?P<month>[01]\d)",
)
_TIMES = [
    re.compile(
        rf"{_WEEKDAY}{date}(?:(?:[t_]|,?\s{{1,3}})(?:{_CLOCK}|{_PACKED_CLOCK}){_ZONE})?",
        re.IGNORECASE,
    )
    for date in _DATES
]
_CLOCK_ALONE = re.compile(_CLOCK + _ZONE, re.IGNORECASE)

# A part's directive, or one for each length that it may have.
_DIRECTIVES: dict[str, str | dict[int, str]] = {
    "weekday": "%A",
    "year": {2: "%y", 4: "%Y"},
    "month": "%m",
    "name": "%B",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "half": "%p",
    "packed": {4: "%H%M", 6: "%H%M%S"},
    "offset": "%#z",
}
_PARTS = {"d": "day", "m": "month", "y": "year"}


def is_date(cell: str) -> bool:
    """With or without a time of day."""
    return _match(cell) is not None


def is_clock(cell: str) -> bool:
    return _CLOCK_ALONE.fullmatch(cell) is not None


def possible_orders(cell: str) -> tuple[DateOrder, ...]:
    """The orders that its shape allows. There is only one where the year is first, in full."""
    match = _match(cell)
    if match is None or "last" not in match.groupdict():
        return ("ymd",)
    return ("dmy", "mdy") if len(match["last"]) == 4 else ("dmy", "mdy", "ymd")


def date_format(cell: str, order: DateOrder) -> str | None:
    """`order` applies to shapes such as 01/02/2024, which do not show their own."""
    match = _match(cell)
    if match is None:
        return None
    unordered = dict(zip(("first", "middle", "last"), map(_PARTS.__getitem__, order), strict=True))
    written = [group for group, text in match.groupdict().items() if text]
    pattern = cell
    for group in sorted(written, key=match.start, reverse=True):
        directive = _directive(unordered.get(group, group), match[group])
        if group == "hour" and match["half"]:
            directive = "%I"
        pattern = pattern[: match.start(group)] + directive + pattern[match.end(group) :]
    return pattern


def _directive(part: str, text: str) -> str:
    if part == "fraction":
        digits = len(text) - 1
        return f",%{digits}f" if text[0] == "," and digits % 3 == 0 else "%.f"
    directive = _DIRECTIVES[part]
    return directive if isinstance(directive, str) else directive.get(len(text), directive[4])


def _match(cell: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(cell) for pattern in _TIMES)), None)
