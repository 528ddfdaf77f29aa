"""Large bodies and replies wait in temporary files, so that a slow client holds no memory."""

import asyncio
import errno
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, ClassVar, TypeVar

from fastapi import Response
from starlette.types import Receive, Scope, Send

from barlens.errors import UnavailableError

Value = TypeVar("Value")

BLOCK_BYTES = 256 << 10
_MOST_BYTES_IN_MEMORY = 64 << 10
# A client that takes a block within this time gets it without the detour through a file.
_PATIENCE_SECONDS = 0.003
# Not FastAPI's threads, which can all be waiting for a database that is away.
_DISK_THREADS = ThreadPoolExecutor(4, "spool")


class Spool:
    """A queue of bytes. Its file has no name, so nothing is left behind if the process dies."""

    total_bytes: ClassVar[int] = 0
    """In all of this process's spools."""

    def __init__(self) -> None:
        self.size = 0
        self._position = 0
        self._is_on_disk = False
        self.file: IO[bytes] = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()

    @property
    def unread(self) -> int:
        return self.size - self._position

    async def write(self, block: bytes) -> None:
        def write_through() -> None:
            self.file.write(block)
            self.file.flush()

        start = self.size
        self._is_on_disk |= start + len(block) > _MOST_BYTES_IN_MEMORY
        try:
            await self._at(start, write_through)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            code = "disk_full" if is_full else "no_temporary_file"
            detail = f"Cannot write a temporary file: {error.strerror}. TMPDIR sets their folder."
            raise UnavailableError(code, detail) from None
        self.size += len(block)
        Spool.total_bytes += len(block)

    async def read(self) -> bytes:
        """The next block, or nothing if all that was written has been read."""
        count = min(BLOCK_BYTES, self.unread)
        block = await self._at(self._position, lambda: self.file.read(count)) if count else b""
        self._position += count
        return block

    async def empty(self) -> None:
        Spool.total_bytes -= self.size
        self.size = self._position = 0
        await self._at(0, lambda: self.file.truncate(0))

    def close(self) -> None:
        Spool.total_bytes -= self.size
        self.size = self._position = 0
        if self._is_on_disk:
            # Freeing a large file takes a while.
            _DISK_THREADS.submit(self.file.close)
        else:
            self.file.close()

    async def _at(self, position: int, act: Callable[[], Value]) -> Value:
        def seek_and_act() -> Value:
            with self._lock:
                self.file.seek(position)
                return act()

        if not self._is_on_disk:
            return seek_and_act()
        return await asyncio.get_running_loop().run_in_executor(_DISK_THREADS, seek_and_act)


class SpooledResponse(Response):
    """Takes its blocks as fast as they come, so that their maker never waits for the client.

    Only once all spools together pass `most_bytes` does it go at the client's pace.
    """

    def __init__(
        self,
        status_code: int,
        raw_headers: list[tuple[bytes, bytes]],
        blocks: AsyncGenerator[bytes],
        most_bytes: int,
    ) -> None:
        super().__init__(status_code=status_code)
        self.raw_headers = raw_headers
        self._blocks = blocks
        self._most_bytes = most_bytes
        self._spool = Spool()
        self._has_news, self._is_read = asyncio.Event(), asyncio.Event()
        self._handed = b""
        self._is_abandoned = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        filling = asyncio.create_task(self._fill())
        leaving = asyncio.create_task(_disconnection(receive))
        for task in (filling, leaving):
            task.add_done_callback(lambda _: self._has_news.set())
        try:
            start = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **start})
            while not leaving.done():
                self._has_news.clear()
                is_filled = filling.done()
                handed, self._handed = self._handed, b""
                if block := handed or await self._spool.read():
                    await send({"type": "http.response.body", "body": block, "more_body": True})
                elif is_filled:
                    # A failure must break the connection, or the reply would look whole.
                    filling.result()
                    await send({"type": "http.response.body"})
                    break
                else:
                    self._is_read.set()
                    await self._has_news.wait()
        finally:
            leaving.cancel()
            self._is_abandoned = True
            self._is_read.set()
            await asyncio.gather(filling, return_exceptions=True)
            self._spool.close()

    async def _fill(self) -> None:
        async with aclosing(self._blocks):
            async for block in self._blocks:
                await self._pass_on(block)
                if Spool.total_bytes > self._most_bytes and not self._is_abandoned:
                    await self._is_read.wait()
                    await self._spool.empty()
                if self._is_abandoned:
                    return

    async def _pass_on(self, block: bytes) -> None:
        start = 0
        while start < len(block) and not self._is_abandoned:
            if await self._client_keeps_up():
                self._handed, start = block[start : start + BLOCK_BYTES], start + BLOCK_BYTES
            else:
                await self._spool.write(block[start:])
                start = len(block)
            self._is_read.clear()
            self._has_news.set()

    async def _client_keeps_up(self) -> bool:
        if not self._spool.unread:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._is_read.wait()
        return self._is_read.is_set()


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
