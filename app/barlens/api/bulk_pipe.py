"""What passes between an API process and a bulk process, and how.

Only small messages are pickled. A large body is passed as its open file, and a reply through memory
that both processes share.
"""

import ctypes
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from mmap import ACCESS_READ, mmap
from typing import IO, Any, NamedTuple

from fastapi import Request, Response
from starlette.types import Scope

from barlens.processes import SPAWNING

Sequel = Callable[[Request], Awaitable[Response]]

PART_BYTES = 1 << 20


class Order(NamedTuple):
    scope: Scope
    body: bytes | None
    """None if its file follows."""
    request_id: str | None
    revision: int
    """Of the models' catalogue. Each process catches up with the other before it answers."""


class Parsing(NamedTuple):
    """A tighter cap on memory, or with None, its end."""

    most_bytes: int | None
    code: str = ""


@dataclass
class Part:
    """Of a reply. After any but the last, the process waits to hear whether to go on."""

    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    size: int = 0
    """Of its bytes, which are in the shared memory."""
    is_last: bool = False
    revision: int = -1
    sequel: Sequel | None = None


class Pipe:
    """One process's end."""

    def __init__(self, connection: Any, shared: "ctypes.Array[ctypes.c_ubyte]") -> None:
        # multiprocessing's class for it has another name on Windows.
        self.connection = connection
        self._shared = shared

    @classmethod
    def pair(cls) -> tuple["Pipe", "Pipe"]:
        shared = SPAWNING.RawArray(ctypes.c_ubyte, PART_BYTES)
        one, other = SPAWNING.Pipe()
        return cls(one, shared), cls(other, shared)

    def send(self, message: object) -> None:
        self.connection.send(message)

    def receive(self) -> Any:
        return self.connection.recv()

    def has_message(self, seconds: float) -> bool:
        return bool(self.connection.poll(seconds))

    def close(self) -> None:
        self.connection.close()

    def send_part(self, part: Part, content: memoryview) -> None:
        part.size = len(content)
        memoryview(self._shared).cast("B")[: part.size] = content
        self.send(part)

    def content_of(self, part: Part) -> bytes:
        """Until the other end is told to go on."""
        return bytes(memoryview(self._shared)[: part.size])

    def send_file(self, file: IO[bytes]) -> None:
        """A temporary file, which must stay open until the other end has answered."""
        if sys.platform == "win32":
            self.send(file.name)
        else:
            with self._as_socket() as channel:
                socket.send_fds(channel, [b"f"], [file.fileno()])

    def receive_file(self) -> mmap:
        if sys.platform == "win32":
            # Windows shares a file that deletes itself only with those who open it the same way.
            descriptor = os.open(self.receive(), os.O_RDONLY | os.O_BINARY | os.O_TEMPORARY)
        else:
            with self._as_socket() as channel:
                descriptors = socket.recv_fds(channel, 1, 1)[1]
            if not descriptors:
                raise EOFError
            descriptor = descriptors[0]
        try:
            return mmap(descriptor, 0, access=ACCESS_READ)
        finally:
            os.close(descriptor)

    def _as_socket(self) -> socket.socket:
        return socket.socket(fileno=os.dup(self.connection.fileno()))
