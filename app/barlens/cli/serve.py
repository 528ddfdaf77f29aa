"""Runs the API processes and their worker, none of which outlives the command."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING

import typer
import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.supervisors import Multiprocess

from barlens.cli.startup import prepare
from barlens.compute.devices import DeviceChoice
from barlens.errors import BarlensError
from barlens.logs import configure_logging
from barlens.settings import Settings, is_loopback

if TYPE_CHECKING:
    from fastapi import FastAPI

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHUTDOWN_SECONDS = 10
_WORKER_CHECK_SECONDS = 1

log = logging.getLogger(__name__)


def run_service(
    settings: Settings, host: str, port: int, workers: int, trainer: bool, demo: bool
) -> None:
    _require_safe_keys(settings, host)
    # uvicorn raises a signal again once it has stopped, which by default would skip all cleanup.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    with _listen(host, port) as listener:
        choice = prepare(settings)
        with _worker_running(settings, choice) if trainer else nullcontext():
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
                # Parsing the largest body can keep a process from answering for some seconds.
                timeout_worker_healthcheck=60,
            )
            address = f"[{host}]" if ":" in host else host
            typer.echo(f"Serving:  http://{address}:{listener.getsockname()[1]}")
            if workers > 1:
                _ApiProcesses(config, [listener]).run()
            else:
                uvicorn.Server(config).run([listener])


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


class _ApiProcesses(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        """Also drops a dead process's gauges. Its counters stay, so that no total ever falls."""
        before = {process.pid for process in self.processes}
        super().keep_subprocess_alive()
        for pid in before - {process.pid for process in self.processes}:
            log.warning("API process %s ended. Started another.", pid)
            mark_process_dead(pid)  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class _ApiProcess:
    """uvicorn calls this in each API process, after it has set its own signal handlers."""

    settings: Settings
    choice: DeviceChoice
    has_trainer: bool

    def __call__(self) -> "FastAPI":
        from barlens.api.app import create_app

        _become_child(self.settings)
        stopping = threading.Event()
        stop_uvicorn = signal.getsignal(signal.SIGTERM)

        def stop(number: int, frame: FrameType | None) -> None:
            stopping.set()
            if callable(stop_uvicorn):
                stop_uvicorn(number, frame)

        for number in _STOP_SIGNALS:
            signal.signal(number, stop)
        app = create_app(self.settings, self.choice, self.has_trainer, stopping)
        # A full collection would otherwise walk every imported module, in mid-request.
        gc.freeze()
        return app


@contextmanager
def _worker_running(settings: Settings, choice: DeviceChoice) -> Iterator[None]:
    """Starts a worker, and another whenever it dies."""
    stopped = threading.Event()

    def supervise() -> None:
        while not stopped.is_set():
            # Spawned, since a fork hangs once OpenCL has been opened.
            process = multiprocessing.get_context("spawn").Process(
                target=_run_worker, args=(settings, choice), name="barlens-worker"
            )
            process.start()
            while not stopped.wait(_WORKER_CHECK_SECONDS) and process.is_alive():
                pass
            if not stopped.is_set():
                log.warning("The worker ended with status %s. Starting another.", process.exitcode)
            process.terminate()
            process.join(_SHUTDOWN_SECONDS)
            process.kill()
            process.join()

    supervisor = threading.Thread(target=supervise, name="supervisor")
    supervisor.start()
    try:
        yield
    finally:
        stopped.set()
        supervisor.join()


def _run_worker(settings: Settings, choice: DeviceChoice) -> None:
    from barlens.jobs.worker import run_worker

    _become_child(settings)
    try:
        run_worker(settings, choice)
    except BarlensError as error:
        log.error("The worker cannot start. %s", error)
        sys.exit(1)


def _become_child(settings: Settings) -> None:
    """Logs as the parent does, and stops when it is gone, even if it was killed."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return
    configure_logging(settings.log_level)

    def stop_after_parent() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_after_parent, name="parent-watch", daemon=True).start()
