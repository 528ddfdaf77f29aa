"""A closed-loop HTTP client for loopback, light enough not to be what is measured."""

import asyncio
import re
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np
import uvloop

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Load:
    latencies: list[float]
    seconds: float

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.latencies, percent))


def post_message(url: str, body: bytes, key: str) -> bytes:
    address = urlsplit(url)
    head = (
        f"POST {address.path}?{address.query} HTTP/1.1\r\nHost: {address.netloc}\r\n"
        f"X-API-Key: {key}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


async def exchange(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, message: bytes
) -> bytes:
    writer.write(message)
    headers = await reader.readuntil(b"\r\n\r\n")
    reply = await reader.readexactly(int(_LENGTH.search(headers)[1]))
    if not headers.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"{message[:60]!r}: {reply[:300]!r}")
    return reply


def post_for(
    seconds: float,
    url: str,
    body: bytes,
    connections: int = 1,
    key: str = "",
    pause: float = 0,
    requests: float = np.inf,
) -> Load:
    """Each connection sends its next request `pause` after a reply. Any but a 200 is an error."""
    address = urlsplit(url)
    message, latencies = post_message(url, body, key), []

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", address.port)
        while (sent := time.perf_counter()) < started + seconds and len(latencies) < requests:
            await exchange(reader, writer, message)
            latencies.append(time.perf_counter() - sent)
            if pause:
                await asyncio.sleep(pause)
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(connection() for _ in range(connections)))

    started = time.perf_counter()
    uvloop.run(together())
    return Load(latencies, time.perf_counter() - started)
