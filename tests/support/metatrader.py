"""Stands in for MetaTrader: the example Expert Advisor, compiled as C++, on a made-up chart."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx
import numpy as np

from tests.support.needs import missing

EXAMPLES = Path(__file__).parents[2] / "examples"

_SHIM = Path(__file__).with_name("mql5")
_TO_CPP = {
    r"^(#property|input group) .*": "",
    r"^input (\w+) +(\w+) = (.+?);": r'const \1 \2 = Setting<\1>("\2", \3);',
    r"(\w+) +(&?\w+)\[\]": r"Array<\1> \2",
}
_SIGNAL = re.compile(
    r"signal=(?P<signal>\w+) buy=(?P<buy>\S+) sell=(?P<sell>\S+) unfamiliar=(?P<unfamiliar>\w+)"
    r" proven=(?P<proven>\w+) stop=(?P<stop>\S+) target=(?P<target>\S+)"
    r" exit_after=(?P<exit_after>\d+) doubt=(?P<doubt>\w*) bar=(?P<bar>.+)"
)


def compile_expert(folder):
    if not shutil.which("g++"):
        missing("g++")
    for source in (EXAMPLES / "metatrader").iterdir():
        text = source.read_text()
        for pattern, replacement in _TO_CPP.items():
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        (folder / source.name).write_text(text)
    # The assertions make an index out of range fatal, as it is in MQL5.
    options = ["-std=c++20", "-Wall", "-Werror", "-D_GLIBCXX_ASSERTIONS", f"-I{folder}"]
    subprocess.run(["g++", *options, _SHIM / "terminal.cpp", "-o", folder / "expert"], check=True)
    return folder / "expert"


def seconds(times):
    return np.asarray(times, "datetime64[s]").astype(np.int64).tolist()


@dataclass(frozen=True)
class Signal:
    tick: int
    bar: int
    side: str
    buy: float
    sell: float
    unfamiliar: bool
    proven: bool = False
    stop: float = 0
    target: float = 0
    exit_after: float = 0
    doubt: str = ""

    @classmethod
    def of(cls, tick, bar, fields):
        """From a JSON reply, a CSV row or a line of the log."""
        flags = (fields[name] in (True, "true") for name in ("unfamiliar", "proven"))
        trade = (float(fields[name] or 0) for name in ("stop", "target", "exit_after"))
        forecast = fields["signal"], float(fields["buy"]), float(fields["sell"])
        return cls(tick, bar, *forecast, *flags, *trade, fields.get("doubt") or "")


@dataclass(frozen=True)
class Request:
    tick: int
    method: str
    url: str
    headers: str
    body: bytes


class Terminal:
    """`settings` are the Expert Advisor's inputs, `tester` and `period_seconds`.

    `send` gives a request's response, or what WebRequest returns without one: -1 for a URL that is
    not allowed, and 1001 for a failed connection. It starts as a real HTTP call.
    """

    def __init__(self, expert, folder, bars, **settings):
        self._chart = folder / "chart"
        self._write_chart(bars)
        settings |= {"bars": self._chart, "common_folder": folder}
        self.log, self.signals, self.requests = [], [], []
        self.send = self._send_exactly
        self._http = httpx.Client(trust_env=False, timeout=60)
        self._process = subprocess.Popen(
            [expert],
            env={name: str(value) for name, value in settings.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.has_started = self._run_event(None) == "done"

    def tick(self, *times):
        assert self.has_started, self.log
        for time in times:
            print(time, file=self._process.stdin, flush=True)
            self._run_event(time)
        return self

    def change_chart(self, bars, symbol="CHART", period_seconds=3600):
        """Calls OnInit again, as a change of symbol, timeframe or inputs does."""
        self._write_chart(bars)
        print("chart", symbol, period_seconds, file=self._process.stdin, flush=True)
        self.has_started = self._run_event(None) == "done"
        return self

    def close(self):
        self._http.close()
        self._process.communicate()

    def _write_chart(self, bars):
        prices = [bars.columns[name].tolist() for name in ("open", "high", "low", "close")]
        rows = zip(seconds(bars.time), *prices, strict=True)
        self._chart.write_text("\n".join(" ".join(map(str, row)) for row in rows))

    def _run_event(self, tick):
        for line in self._process.stdout:
            kind, *fields = (bytes.fromhex(field[1:]).decode() for field in line.split())
            if kind == "print":
                self._record(tick, *fields)
            elif kind == "request":
                self.requests.append(Request(tick, *fields[:-1], fields[-1].encode()))
                self._reply(self.send(self.requests[-1]))
            else:
                return kind
        raise AssertionError(f"the Expert Advisor crashed after {self.log}")

    def _record(self, tick, text):
        if not (match := _SIGNAL.fullmatch(text)):
            self.log.append(text)
            return
        opened = datetime.strptime(match["bar"], "%Y.%m.%d %H:%M:%S").replace(tzinfo=UTC)
        self.signals.append(Signal.of(tick, int(opened.timestamp()), match.groupdict()))

    def _send_exactly(self, request):
        headers = [line.split(": ", 1) for line in request.headers.split("\r\n") if line]
        return self._http.request(
            request.method, request.url, headers=headers, content=request.body
        )

    def _reply(self, response):
        if isinstance(response, int):
            fields = [b"%d" % response, b"", b""]
        else:
            lines = [b"HTTP/1.1 %d" % response.status_code, *map(b": ".join, response.headers.raw)]
            fields = [b"%d" % response.status_code, b"\r\n".join(lines), response.content]
        print(*(f"x{field.hex()}" for field in fields), file=self._process.stdin, flush=True)
