#!/usr/bin/env python3
"""Follows a CSV of closed bars, and gets a forecast for each new one. Places no orders.

Each bar is one call: a watch on the service answers the append, and keeps a journal of its answers.
It acts only while the model is `proven`: its held-out trades clearly made money after costs.
BARLENS_URL names the service, and BARLENS_API_KEY is its key if it has one.
"""

import argparse
import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

URL = urlsplit(os.environ.get("BARLENS_URL", "http://127.0.0.1:8000").rstrip("/"))
KEY = os.environ.get("BARLENS_API_KEY")
HEADERS = {"X-API-Key": KEY} if KEY else {}

# 502 and 504 come from a proxy in front of a service that is restarting.
PASSING_STATUSES = {429, 502, 503, 504}
LONGEST_PAUSE_SECONDS = 60

log = logging.getLogger("bot")


class BusyError(OSError):
    def __init__(self, status: int, retry_after: str) -> None:
        super().__init__(f"HTTP {status}")
        self.seconds = int(retry_after) if retry_after.isdecimal() else 0


class FutureBarError(Exception):
    pass


def feed(path: Path) -> Iterator[list[bytes]]:
    """REPLACE THIS with your broker's feed.

    Each step gives the CSV lines that are new since the last, often none. The first line of all is
    the header. Never give a bar that is still forming.
    """
    with path.open("rb") as file:
        unfinished = b""
        while True:
            *lines, unfinished = (unfinished + file.read()).split(b"\n")
            yield [line for line in lines if line.strip()]


def act(forecast: dict[str, Any]) -> None:
    """REPLACE THIS with your own trading. It is called at most once a bar.

    To make the trade that the report scored, enter now on a `signal` of buy or sell, unless a
    position is open. Leave at `stop` or `target`, if they are not None, or `exit_after` bars later.
    Where the service distrusts this bar, the signal is none and `doubt` says why.
    `alarms` names what the watch has found wrong, such as "decay": you may want to stand aside.
    """
    print(json.dumps(forecast), flush=True)


def call(
    method: str, path: str, query: dict[str, Any], body: bytes | None = None
) -> dict[str, Any]:
    """Exits on an error that waiting will not cure."""
    given = {name: value for name, value in query.items() if value is not None}
    target = f"{URL.path}{path}?{urlencode(given)}"
    # Not urlopen: with its `Connection: close`, a refused upload looks like a lost connection.
    connect = HTTPSConnection if URL.scheme == "https" else HTTPConnection
    with closing(connect(URL.netloc, timeout=60)) as connection:
        connection.request(method, target, body, HEADERS)
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    if response.status in PASSING_STATUSES:
        raise BusyError(response.status, response.getheader("Retry-After", ""))
    if response.getheader("X-Error-Code") == "future_bar":
        raise FutureBarError(json.loads(text)["detail"])
    if response.status >= 300:
        sys.exit(f"HTTP {response.status}: {text}")
    reply: dict[str, Any] = json.loads(text)
    return reply


def append(header: bytes, bars: list[bytes], options: argparse.Namespace) -> dict[str, Any] | None:
    """Safe to repeat, because bars merge by time. None if every bar has a mistyped date."""
    path, body = f"/datasets/{quote(options.dataset)}/rows", b"\n".join([header, *bars, b""])
    try:
        return call("POST", path, {"symbol": options.symbol}, body)
    except FutureBarError as error:
        if len(bars) == 1:
            log.warning("Passing over a bar from the future. %s", error)
            return None
        earlier = append(header, bars[: len(bars) // 2], options)
        return append(header, bars[len(bars) // 2 :], options) or earlier


def append_and_ask(lines: list[bytes], options: argparse.Namespace) -> dict[str, Any] | None:
    if (dataset := append(lines[0], lines[1:], options)) is None:
        return None
    watched = {"model": options.model, "dataset": options.dataset}
    answers: dict[str, dict[str, Any]] = {each["watch"]: each for each in dataset["signals"]}
    if (answer := answers.get(options.watch)) is None:
        call("PUT", f"/watches/{quote(options.watch)}", {}, json.dumps(watched).encode())
        log.info("Started the watch %s.", options.watch)
    elif options.model not in (answer["model"], f"{answer['model']}@{answer['version']}"):
        sys.exit(f"The watch {options.watch} is of {answer['model']}@{answer['version']}.")
    elif answer["alarms"]:
        log.warning("GET /watches/%s explains the alarms %s.", options.watch, answer["alarms"])
    if answer and options.threshold is None:
        return answer
    # A watch knows only the model's own threshold, and only the bars since it began.
    asked = call(
        "GET", "/probability", watched | {"threshold": options.threshold, "latest": "true"}
    )
    return {"watch": options.watch, **asked, "alarms": answer["alarms"] if answer else []}


def run(options: argparse.Namespace) -> None:
    lines: list[bytes] = []  # The header, then the bars that have no forecast yet.
    # Not just the newest time, which one mistyped date would put out of every later bar's reach.
    seen: set[str] = set()
    failures = 0
    for new_lines in feed(options.file):
        lines += new_lines
        if len(lines) < 2:
            time.sleep(options.poll)
            continue
        try:
            forecast = append_and_ask(lines, options)
        except (OSError, HTTPException) as error:
            # The next try reads the feed again, so a bar overtaken meanwhile is not acted on.
            asked = error.seconds if isinstance(error, BusyError) else 0
            pause = max(min(1 << failures, LONGEST_PAUSE_SECONDS), asked)
            failures += 1
            log.warning("%s. Trying again in %d s.", error, pause)
            time.sleep(pause)
            continue
        lines, failures = lines[:1], 0
        if forecast is None:
            continue
        if not seen:
            # That bar may be old, or an earlier run may have acted on it.
            log.info("Caught up, and waiting for the bar after this one: %s", forecast)
        elif forecast["time"] in seen:
            log.warning("The dataset's newest bar is still %s.", forecast["time"])
        elif forecast.get("proven") or options.allow_unproven:
            act(forecast)
        else:
            log.warning("Not proven, so not acting without --allow-unproven: %s", forecast)
        seen.add(forecast["time"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a header, then each bar appended as it closes")
    parser.add_argument("--model", required=True, help="name, or name@version")
    parser.add_argument("--dataset", required=True, help="gets the bars; created if absent")
    parser.add_argument("--watch", help="started if absent; default: MODEL-DATASET")
    parser.add_argument("--symbol", help="refused unless it is the dataset's and the model's")
    parser.add_argument("--threshold", type=float, help="replaces the model's own, and its proof")
    parser.add_argument("--allow-unproven", action="store_true", help="act without `proven` too")
    parser.add_argument("--poll", type=float, default=1, help="seconds between looks at the file")
    options = parser.parse_args()
    options.watch = options.watch or f"{options.model}-{options.dataset}".replace("@", "-")[:100]
    if not options.file.is_file():
        parser.error(f"{options.file} is not a file")
    if URL.scheme not in ("http", "https"):
        parser.error("BARLENS_URL must start with http:// or https://")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with suppress(KeyboardInterrupt):
        run(options)


if __name__ == "__main__":
    main()
