"""Stands in for MetaTrader: an Expert Advisor, compiled as C++, on a made-up chart."""

import io
import re
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx
import numpy as np

from tests.support.needs import missing
from tests.support.onnx_runner import session_of

EXAMPLES = Path(__file__).parents[2] / "examples"

_SHIM = Path(__file__).with_name("mql5")
_TO_CPP = {
    r"^(#property|input group) .*": "",
    r'^#resource (".+") as (\w+) (\w+)\[\]': r"const Array<\2> \3 = Resource(\1);",
    r"^input (\w+) +(\w+) = (.+?);": r'const \1 \2 = Setting<\1>("\2", \3);',
    r"(\w+) +(&?\w+)\[\]": r"Array<\1> \2",
}
_SIGNAL = re.compile(
    r"signal=(?P<signal>\w+) buy=(?P<buy>\S+) sell=(?P<sell>\S+) unfamiliar=(?P<unfamiliar>\w+)"
    r" proven=(?P<proven>\w+) stop=(?P<stop>\S+) target=(?P<target>\S+)"
    r" exit_after=(?P<exit_after>\d+) doubt=(?P<doubt>\w*) bar=(?P<bar>.+)"
)


def compile_client(folder, trades=False):
    """The web client. Unless it `trades`, it has only the two files that a user then copies."""
    sources = {each.name: each.read_text() for each in (EXAMPLES / "metatrader").iterdir()}
    if trades:
        sources = {name: text.replace("//#define", "#define") for name, text in sources.items()}
    else:
        del sources["BarlensTrader.mqh"]
    return _compile(folder, sources, *["-DTRADES"] * trades)


def compile_export(folder, zipped):
    zipfile.ZipFile(io.BytesIO(zipped)).extractall(folder)
    sources = {each.name: each.read_text("utf-8-sig") for each in folder.glob("*.mq?")}
    return _compile(folder, sources, "-DTRADES", "-DEMBEDS", f'-DSOURCE_FOLDER="{folder}"')


def _compile(folder, sources, *options):
    if not shutil.which("g++"):
        missing("g++")
    for name, text in sources.items():
        for pattern, replacement in _TO_CPP.items():
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        (folder / name).write_text(text, "utf-8")
    [main] = folder.glob("*.mq5")
    # The assertions make an index out of range fatal, as it is in MQL5.
    options += ("-std=c++20", "-Wall", "-Werror", "-D_GLIBCXX_ASSERTIONS", f'-DEXPERT="{main}"')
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


@dataclass(frozen=True)
class Deal:
    reason: str
    """`entry`, or why the position ended."""
    time: int
    side: int
    """The position's."""
    magic: int
    lots: float
    price: float
    stop: float
    target: float


class Terminal:
    """`settings` are the Expert Advisor's inputs, and what the stand-ins read with `Setting`.

    Terminals that follow each other in one `folder` share an account.

    `send` gives a request's response, or what WebRequest returns without one: -1 for a URL that is
    not allowed, and 1001 for a failed connection. It starts as a real HTTP call.
    """

    def __init__(self, expert, folder, bars, **settings):
        self._chart = folder / "chart"
        self._write_chart(bars)
        settings |= {"bars": self._chart, "common_folder": folder}
        self.log, self.signals, self.requests = [], [], []
        self.deals, self.order_ticks = [], []
        self.refusals = []
        """Codes that the next orders get, in place of being carried out."""
        self.send = self._send_exactly
        self._bars, self._tick, self._session = bars, None, None
        self._http = httpx.Client(trust_env=False, timeout=60)
        self._process = subprocess.Popen(
            [expert],
            env={name: str(value) for name, value in settings.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.has_started = self._run_event() == "done"

    def tick(self, *times, bid=0):
        """By default at its bar's open."""
        assert self.has_started, self.log
        for self._tick in times:
            print(self._tick, bid, file=self._process.stdin, flush=True)
            self._run_event()
        return self

    def play(self, rows, closes_after=3599):
        """Four ticks a bar. As in a report, a position meets the bad end of a bar first."""
        for row in rows:
            opened = seconds(self._bars.time[row])
            high, low, close = (self._bars.columns[name][row] for name in ("high", "low", "close"))
            self.tick(opened)
            is_short = bool(self.deals) and self.deals[-1].side < 0
            path = (high, low, close) if is_short else (low, high, close)
            for after, bid in zip((900, 1800, closes_after), path, strict=True):
                self.tick(opened + after, bid=bid)
        return self

    def change_chart(self, bars, symbol="CHART", period_seconds=3600):
        """Calls OnInit again, as a change of symbol, timeframe or inputs does."""
        self._write_chart(bars)
        print("chart", symbol, period_seconds, file=self._process.stdin, flush=True)
        self.has_started = self._run_event() == "done"
        return self

    def close(self):
        self._http.close()
        if self._process.returncode is None:
            self._process.communicate()

    def _write_chart(self, bars):
        prices = [bars.columns[name].tolist() for name in ("open", "high", "low", "close")]
        volumes = bars.columns.get("tick_volume", np.ones(len(bars)))
        rows = zip(seconds(bars.time), *prices, volumes.astype(int), strict=True)
        self._chart.write_text("\n".join(" ".join(map(str, row)) for row in rows))

    def _run_event(self):
        for line in self._process.stdout:
            kind, *fields = (bytes.fromhex(field[1:]) for field in line.split())
            if kind in (b"done", b"failed"):
                return kind.decode()
            if answer := getattr(self, f"_on_{kind.decode()}")(*fields):
                print(
                    *(f"x{field.hex()}" for field in answer), file=self._process.stdin, flush=True
                )
        raise AssertionError(f"the Expert Advisor crashed after {self.log}")

    def _on_print(self, text):
        if not (match := _SIGNAL.fullmatch(text.decode())):
            self.log.append(text.decode())
            return
        opened = datetime.strptime(match["bar"], "%Y.%m.%d %H:%M:%S").replace(tzinfo=UTC)
        self.signals.append(Signal.of(self._tick, int(opened.timestamp()), match.groupdict()))

    def _on_request(self, *fields):
        self.requests.append(Request(self._tick, *map(bytes.decode, fields[:-1]), fields[-1]))
        response = self.send(self.requests[-1])
        if isinstance(response, int):
            return [b"%d" % response, b"", b""]
        lines = [b"HTTP/1.1 %d" % response.status_code, *map(b": ".join, response.headers.raw)]
        return [b"%d" % response.status_code, b"\r\n".join(lines), response.content]

    def _on_order(self):
        self.order_ticks.append(self._tick)
        return [b"%d" % (self.refusals.pop(0) if self.refusals else 0)]

    def _on_deal(self, reason, *numbers):
        self.deals.append(Deal(reason.decode(), *map(int, numbers[:3]), *map(float, numbers[3:])))

    def _on_onnx_create(self, file):
        assert self._session is None, "the last session was not released"
        self._session = session_of(file)
        ports = {b"input": self._session.get_inputs(), b"output": self._session.get_outputs()}
        self._unset = {(way, n): port.shape for way in ports for n, port in enumerate(ports[way])}
        return [b"ok"]

    def _on_onnx_release(self):
        self._session = None
        return [b"ok"]

    def _on_onnx_shape(self, way, index, *shape):
        assert self._unset.pop((way, int(index))) == list(map(int, shape))
        return [b"ok"]

    def _on_onnx_run(self, values, *sizes):
        assert not self._unset, "a shape was not set"
        [port] = self._session.get_inputs()
        outputs = self._session.run(None, {port.name: np.frombuffer(values).reshape(port.shape)})
        assert [output.size for output in outputs] == list(map(int, sizes))
        return [b"ok", *(output.tobytes() for output in outputs)]

    def _send_exactly(self, request):
        headers = [line.split(": ", 1) for line in request.headers.split("\r\n") if line]
        return self._http.request(
            request.method, request.url, headers=headers, content=request.body
        )
