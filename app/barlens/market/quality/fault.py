"""Something wrong with some rows, and how long it keeps signals back."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from barlens.arrays import Flags, Times
from barlens.market.times import iso_times

WHOLE_WINDOW = 1 << 40
_MOST_NAMED = 3


class Span(NamedTuple):
    start: int
    stop: int
    reach: int = WHOLE_WINDOW
    """How many later bars also give no signal, as long as their window holds these rows."""


class Fault(NamedTuple):
    code: str
    detail: str
    spans: Sequence[Span] = ()
    weight: Literal["doubt", "warning", "minor"] = "warning"
    """A doubt spoils a report. A minor fault is named only while it keeps a signal back."""


def spans_of(flags: Flags, reach: int = WHOLE_WINDOW) -> list[Span]:
    """One for each run of flagged rows."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [Span(start, stop, reach) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def newest_of(descriptions: Sequence[str], count: int | None = None) -> str:
    """The last few, and how many more there are of `count`."""
    named = descriptions[-_MOST_NAMED:]
    earlier = (count or len(descriptions)) - len(named)
    return ", ".join(named) + (f" (and {earlier:,} earlier)" if earlier else "")


def when(time: Times, spans: Sequence[Span]) -> str:
    """Such as "at 2024-01-02T03:00:00, from 2024-01-05T00:00:00 to 2024-01-09T00:00:00"."""
    ends = (iso_times(time[[span.start, span.stop - 1]]) for span in spans[-_MOST_NAMED:])
    return newest_of([f"at {a}" if a == b else f"from {a} to {b}" for a, b in ends], len(spans))
