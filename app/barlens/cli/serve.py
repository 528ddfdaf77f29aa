"""Runs the API processes and their worker, none of which outlives the command."""

import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from types import FrameType
from typing import TYPE_CHECKING, cast

import typer
import uvicorn

from barlens.cli import prepare
from barlens.compute.devices import DeviceChoice
from barlens.errors import BarlensError
from barlens.logs import configure_logging
from barlens.metrics import forget_process
from barlens.processes import (
    SPAWNING,
    STOP_SIGNALS,
    after_parent,
    cause_of_end,
    start_deaf_to_ctrl_c,
)
from barlens.settings import Settings, is_loopback

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_SHUTDOWN_SECONDS = 10
_CHECK_SECONDS = 1

log = logging.getLogger(__name__)

# Set as soon as this process's API is told to stop, which can take it some seconds.
_stopping = threading.Event()


def run_service(
    settings: Settings, host: str, port: int, workers: int, trainer: bool, demo: bool
) -> None:
    _require_safe_keys(settings, host)
    _exit_on_signals()
    with _listen(host, port) as listener, closing(_Family(settings)) as family:
        choice = prepare(settings)
        if trainer:
            family.keep("Worker process", partial(_run_worker, settings, choice))
        if demo:
            from barlens.cli.demo import load_demo

            load_demo(settings, wait=trainer)
        config = uvicorn.Config(
            _ApiProcess(settings, choice, trainer),
            factory=True,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than a one-minute bar, so that a bot keeps its connection.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        address = f"[{host}]" if ":" in host else host
        typer.echo(f"Serving:  http://{address}:{listener.getsockname()[1]}")
        if workers == 1:
            _run_api(settings, config, listener)
            return
        for _ in range(workers):
            family.keep("API process", partial(_run_api, settings, config, listener))
        while True:
            time.sleep(_CHECK_SECONDS)


def _require_safe_keys(settings: Settings, host: str) -> None:
    if settings.api_key is None and not is_loopback(host):
        raise BarlensError("no_key", f"Set BARLENS_API_KEY to listen on {host}, beyond loopback.")
    if settings.read_key and settings.api_key in (None, settings.read_key):
        raise BarlensError(
            "no_key", "BARLENS_READ_KEY protects nothing without a different BARLENS_API_KEY."
        )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BarlensError(
            "cannot_listen", f"Cannot listen: {error.strerror}. Choose another --host or --port."
        ) from None


@dataclass(frozen=True)
class _ApiProcess:
    """uvicorn calls this in each API process, after it has set its own signal handlers."""

    settings: Settings
    choice: DeviceChoice
    has_trainer: bool

    def __call__(self) -> "ASGIApp":
        # The default starts a collection for every 700 lists, which is one request's bars.
        # Set before the imports, it also shortens the start.
        gc.set_threshold(10_000)
        from barlens.api.app import create_app

        stop_uvicorn = signal.getsignal(signal.SIGTERM)

        def stop(number: int, frame: FrameType | None) -> None:
            _stopping.set()
            if callable(stop_uvicorn):
                stop_uvicorn(number, frame)

        for number in STOP_SIGNALS:
            signal.signal(number, stop)
        app = create_app(self.settings, self.choice, self.has_trainer, _stopping)
        # A full collection would otherwise walk every imported module, in mid-request.
        gc.freeze()
        # A prediction takes the interpreter's lock many times, and waits this long for each.
        sys.setswitchinterval(0.0005)
        return app


def _run_api(settings: Settings, config: uvicorn.Config, listener: socket.socket) -> None:
    from barlens.api import connections

    config.http = cast(type[connections.Connection], partial(connections.Connection, settings))
    uvicorn.Server(config).run([listener])


def _run_worker(settings: Settings, choice: DeviceChoice) -> None:
    from barlens.jobs.worker import run_worker
    from barlens.live.duties import WatchDuties

    try:
        run_worker(settings, choice, WatchDuties)
    except BarlensError as error:
        log.error("The worker cannot start. %s", error)
        sys.exit(1)


class _Family:
    """Child processes that are replaced when they die, and all told to stop at the end."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keepers: list[threading.Thread] = []
        self._closed = threading.Event()

    def keep(self, name: str, target: Callable[[], None]) -> None:
        self._keepers.append(threading.Thread(target=self._keep, args=(name, target), name=name))
        self._keepers[-1].start()

    def close(self) -> None:
        self._closed.set()
        for keeper in self._keepers:
            keeper.join()

    def _is_ending(self) -> bool:
        return self._closed.is_set() or _stopping.is_set()

    def _keep(self, name: str, target: Callable[[], None]) -> None:
        while not self._is_ending():
            # Closing this asks the process to stop. Windows has no signal that only asks.
            lifeline, child_end = SPAWNING.Pipe()
            process = SPAWNING.Process(target=_run_child, args=(self._settings, child_end, target))
            with lifeline, child_end:
                start_deaf_to_ctrl_c(process)
                while not self._closed.wait(_CHECK_SECONDS) and process.is_alive():
                    pass
            process.join(_SHUTDOWN_SECONDS + 1)
            process.kill()
            process.join()
            forget_process(process.pid)
            if not self._is_ending():
                cause = cause_of_end(process.exitcode)
                log.warning("%s %s ended: it %s. Starting another.", name, process.pid, cause)


def _run_child(settings: Settings, lifeline: Connection, target: Callable[[], None]) -> None:
    configure_logging(settings.log_level)
    _exit_on_signals()
    after_parent(partial(signal.raise_signal, signal.SIGTERM), lifeline)
    target()


def _exit_on_signals() -> None:
    # uvicorn raises a signal again once it has stopped, which by default would skip all cleanup.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
