"""Every failure that a user is told about. `api` gives each class its HTTP status."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_FAULTS = 5
NOT_FINITE = (
    "NaN and infinity usually come from an indicator that is not ready, a missing bar or a "
    "division by zero"
)
# pydantic puts the name of each member of a union into the path.
_UNION_MEMBER = re.compile(r"(str|bool|Select|(list|dict|literal|function-\w+)\[.*)")

Fault = Mapping[str, Any]


class BarlensError(Exception):
    """A stable `code` for programs, and a `detail` that names the cause and what to do."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(BarlensError):
    """The request or its data cannot be used as sent."""


class NotFoundError(BarlensError):
    """No such dataset, model or job."""


class ConflictError(BarlensError):
    """The request clashes with what is stored."""


class LimitError(BarlensError):
    """The input is past a limit. The detail names the setting or parameter."""


class OverloadedError(BarlensError):
    """Too much work is waiting. The same request can succeed later."""


class UnavailableError(BarlensError):
    """The database, disk or device failed. The request was not at fault."""


def invalid_request(faults: Sequence[Fault]) -> InvalidInputError:
    """From pydantic's faults, in words that name each field and the likely cause."""
    by_place = {_place(fault): fault for fault in reversed(faults[:100])}
    # Of a union's faults, the deepest comes from the member that was meant.
    sentences = [
        _sentence(place, fault)
        for place, fault in reversed(by_place.items())
        if not any(other.startswith((f"{place}[", f"{place}.")) for other in by_place)
    ]
    not_finite = any(fault["type"] == "finite_number" for fault in by_place.values())
    code = "not_finite" if not_finite else "invalid_request"
    return InvalidInputError(code, " ".join(sentences[:_MOST_FAULTS]))


def _place(fault: Fault) -> str:
    steps = (step for step in fault["loc"] if not _UNION_MEMBER.fullmatch(str(step)))
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.80}" for step in steps)
    return path.removeprefix(".")


def _sentence(place: str, fault: Fault) -> str:
    sent = fault.get("input")
    match fault["type"]:
        case "extra_forbidden":
            return f"`{place}` is not a known field. Check its spelling in /docs."
        case "missing":
            return f"`{place}` is required."
        case "finite_number":
            return f"`{place}` is {sent}, not a finite number: {NOT_FINITE}."
        case "float_type" if sent is None:
            return f"`{place}` is null, which is how many JSON writers send NaN: {NOT_FINITE}."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if not place:
        return f"The request is not valid: {message}."
    shown = f" is {sent!r:.60}" if isinstance(sent, str | int | float) else ""
    return f"`{place}`{shown}: {message}."
