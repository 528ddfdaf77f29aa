"""Puts pydantic's findings into one sentence that names the field and the likely cause."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from barlens.errors import InvalidInputError

_MOST_FAULTS = 5
_NOT_FINITE = (
    "NaN and infinity usually come from an indicator that is not ready, a missing bar or a "
    "division by zero"
)
# How C runtimes, and so MetaTrader, print what JSON has no word for.
_PRINTED_NOT_FINITE = re.compile(rb"(?i)[\[,:]\s*[-+]?(nan|inf|1\.#)")
_POSITION = re.compile(r"line (\d+) column (\d+)")
# pydantic puts the name of each member of a union into the path.
_UNION_MEMBER = re.compile(r"(str|bool|Select|(list|dict|literal|function-\w+)\[.*)")

Fault = Mapping[str, Any]


def invalid_request(faults: Sequence[Fault], body: bytes = b"") -> InvalidInputError:
    if faults[0]["type"] == "json_invalid":
        return _invalid_json(faults[0]["ctx"]["error"], body)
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
            return f"`{place}` is {sent}, not a finite number: {_NOT_FINITE}."
        case "float_type" if sent is None:
            return f"`{place}` is null, which is how many JSON writers send NaN: {_NOT_FINITE}."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if not place:
        return f"The request is not valid: {message}."
    shown = f" is {sent!r:.60}" if isinstance(sent, str | int | float) else ""
    return f"`{place}`{shown}: {message}."


def _invalid_json(reason: str, body: bytes) -> InvalidInputError:
    near = b""
    if position := _POSITION.search(reason):
        line, column = map(int, position.groups())
        near = body.split(b"\n", line)[line - 1][max(0, column - 20) : column + 20]
    where = f"{reason}, near {near.decode(errors='replace')!r}" if near else reason
    if _PRINTED_NOT_FINITE.search(near):
        return InvalidInputError("not_finite", f"A number is not finite ({where}): {_NOT_FINITE}.")
    return InvalidInputError("invalid_json", f"The body is not valid JSON: {where}.")
