"""The API process's side of its bulk processes: their turns, their memory and their ends."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import psutil
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from barlens.api.bulk import PROCESS_NAME, too_much_memory
from barlens.api.bulk_pipe import Order, Parsing, Part, Pipe, Sequel
from barlens.api.spool import Spool, SpooledResponse
from barlens.errors import BarlensError, InvalidInputError, LimitError, UnavailableError
from barlens.logs import request_id
from barlens.metrics import forget_process
from barlens.processes import SPAWNING, cause_of_end, receive, start_deaf_to_ctrl_c
from barlens.serving.cache import ModelCache
from barlens.settings import Settings

Value = TypeVar("Value")
_Parts = AsyncGenerator[tuple[Part, bytes]]

_SCOPE_KEYS = ("type", "http_version", "method", "scheme", "path", "query_string", "headers")
_WATCH_SECONDS = 0.01
_MOST_SILENT_SECONDS = 600
_IDLE_SECONDS = 60
_SETTLING_SECONDS = 10
# An allocator may keep what a request has freed. Past this, a new process is the smaller cost.
_MOST_KEPT_BYTES = 250_000_000

log = logging.getLogger(__name__)


class BulkProcesses:
    """Requests take their turns in order of arrival. A process starts when it is first needed."""

    def __init__(
        self, settings: Settings, models: ModelCache, main: Callable[[Pipe], None]
    ) -> None:
        self._settings = settings
        self._models = models
        self._all = [_Process(main, settings.bulk_bytes) for _ in range(settings.bulk_processes)]
        self._idle = set(self._all)
        self._turns = asyncio.Semaphore(len(self._all))
        self._retirements: dict[_Process, asyncio.TimerHandle] = {}
        self._spares = self._all[: settings.spare_bulk_processes]
        for process in self._spares:
            process.soon(process.start)

    async def answer(self, request: Request, body: bytes | Spool) -> Response | Sequel:
        parts = self._exchange(request, body)
        first, content = await anext(parts)
        if not first.is_last:
            blocks, most_bytes = _contents(content, parts), self._settings.spool_bytes // 2
            return SpooledResponse(first.status, first.headers, blocks, most_bytes)
        await parts.aclose()
        if first.revision > self._models.revision:
            # The change is made, so an outage that began just now must not be its answer.
            with suppress(UnavailableError):
                await asyncio.to_thread(self._models.refresh)
        response = Response(content, first.status)
        response.raw_headers = first.headers
        return first.sequel or response

    def close(self) -> None:
        for process in self._all:
            process.close()

    async def _exchange(self, request: Request, body: bytes | Spool) -> _Parts:
        async with self._turns:
            if await request.is_disconnected():
                raise ClientDisconnect
            scope = {key: request.scope[key] for key in _SCOPE_KEYS}
            small, spool = (None, body) if isinstance(body, Spool) else (body, None)
            order = Order(scope, small, request_id.get(), self._models.revision)
            process, part = self._take(), None
            try:
                part, content = await process.run(process.begin, order, spool)
                yield part, content
                while not part.is_last:
                    part = None
                    part, content = await process.run(process.next_part)
                    yield part, content
            finally:
                if part is None:
                    process.kill()
                elif not part.is_last:
                    process.soon(process.abandon)
                self._put_back(process)

    def _take(self) -> "_Process":
        process = next(each for each in self._all if each in self._idle)
        self._idle.remove(process)
        if retirement := self._retirements.pop(process, None):
            retirement.cancel()
        return process

    def _put_back(self, process: "_Process") -> None:
        self._idle.add(process)
        process.soon(process.settle)
        if process in self._spares:
            process.soon(process.start)
        else:
            loop = asyncio.get_running_loop()
            self._retirements[process] = loop.call_later(_IDLE_SECONDS, process.soon, process.stop)


async def _contents(content: bytes, rest: _Parts) -> AsyncGenerator[bytes]:
    async with aclosing(rest):
        yield content
        async for part, content in rest:
            if part.is_last:
                break
            yield content
    # Only now, so that the process is free while a slow client reads it.
    yield content


class _Process:
    """One place for a bulk process. Its methods block, so they go through `run` or `soon`."""

    def __init__(self, main: Callable[[Pipe], None], most_bytes: int) -> None:
        self._main = main
        self._usual_cap = Parsing(most_bytes, "too_much_memory")
        # On Linux a child ends with the thread that started it, so there is one, and it stays.
        self._thread = ThreadPoolExecutor(1, "bulk")
        self._child: BaseProcess | None = None
        self._is_closed = False

    async def run(self, method: Callable[..., Value], *arguments: Any) -> Value:
        return await asyncio.wrap_future(self._thread.submit(method, *arguments))

    def soon(self, method: Callable[..., None], *arguments: Any) -> None:
        """A failure here shows again in the next request."""
        if not self._is_closed:
            self._thread.submit(method, *arguments)

    def start(self) -> None:
        if self._is_closed or (self._child and self._child.is_alive()):
            return
        self.stop()
        self._pipe, child_end = Pipe.pair()
        child = SPAWNING.Process(target=self._main, args=(child_end,), name=PROCESS_NAME)
        try:
            with closing(child_end):
                start_deaf_to_ctrl_c(child)
            self._child, self._watched = child, psutil.Process(child.pid)
            failure: BarlensError | None = receive(self._pipe.connection, child)
        except (OSError, EOFError, psutil.Error) as error:
            failure = _ended(f"could not start ({error!r})")
        if failure:
            self.stop()
            raise failure
        self._fresh_bytes = self._resident_bytes()

    def begin(self, order: Order, body: Spool | None) -> tuple[Part, bytes]:
        self.start()
        self._bytes_before = self._resident_bytes()
        # If the process is dead, `_wait_for_part` says why.
        with suppress(OSError):
            self._pipe.send(order)
            if body:
                self._pipe.send_file(body.file)
        return self._take_part(self._wait_for_part(body), goes_on=True)

    def next_part(self) -> tuple[Part, bytes]:
        return self._take_part(self._wait_for_part(), goes_on=True)

    def _take_part(self, part: Part, goes_on: bool) -> tuple[Part, bytes]:
        """The process makes the part after it while this one is passed on."""
        content = self._pipe.content_of(part)
        if not part.is_last:
            with suppress(OSError):
                self._pipe.send(goes_on)
        return part, content

    def abandon(self) -> None:
        try:
            self._take_part(self._wait_for_part(), goes_on=False)
        except BarlensError:
            self.stop()

    def _wait_for_part(self, body: Spool | None = None) -> Part:
        """Watches resident memory. Only Linux enforces a limit, and on reserved memory too."""
        cap, deadline = self._usual_cap, time.monotonic() + _MOST_SILENT_SECONDS
        try:
            while time.monotonic() < deadline:
                if self._resident_bytes() - self._bytes_before > (cap.most_bytes or 0):
                    raise too_much_memory(cap)
                if self._pipe.has_message(_WATCH_SECONDS):
                    if isinstance(message := self._pipe.receive(), Part):
                        return message
                    cap = message if message.most_bytes else self._usual_cap
                    if body and not message.most_bytes:
                        # It has been parsed, and storing it needs as much room again.
                        body.file.close()
        except (OSError, EOFError):
            raise self._cause_of_death(was_parsing=cap is not self._usual_cap) from None
        raise LimitError(
            "too_slow", f"The request took over {_MOST_SILENT_SECONDS} s. Send it in parts."
        )

    def settle(self) -> None:
        """Waits until the process has let go of its request."""
        with suppress(OSError, EOFError):
            has_spoken = self._child and self._pipe.has_message(_SETTLING_SECONDS)
            is_free = has_spoken and self._pipe.receive() is None
            if is_free and self._resident_bytes() - self._fresh_bytes <= _MOST_KEPT_BYTES:
                return
        self.stop()

    def stop(self) -> None:
        if child := self._child:
            child.kill()
            child.join()
            self._pipe.close()
            self._child = None
            forget_process(child.pid)

    def kill(self) -> None:
        """Does not block, and so also frees the thread."""
        if child := self._child:
            child.kill()
        self.soon(self.stop)

    def close(self) -> None:
        self.kill()
        self._is_closed = True
        self._thread.shutdown()
        self.stop()

    def _resident_bytes(self) -> int:
        try:
            return self._watched.memory_info().rss
        except psutil.Error:
            return 0

    def _cause_of_death(self, was_parsing: bool) -> BarlensError:
        assert self._child is not None
        self._child.join(1)
        status = self._child.exitcode
        log.warning("A bulk process %s.", cause_of_end(status))
        # SIGKILL and SIGTERM come from outside: an operator, or a system short of memory.
        if was_parsing and status not in (-9, -signal.SIGTERM):
            return InvalidInputError(
                "bad_file",
                "The file is damaged: its parser crashed. If it was cut short or changed on the "
                "way, send it again as binary: curl -T, not curl -d.",
            )
        return _ended(cause_of_end(status))


def _ended(how: str) -> UnavailableError:
    return UnavailableError("bulk_process_ended", f"The process for this large request {how}.")
