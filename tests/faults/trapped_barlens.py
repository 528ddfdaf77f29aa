"""The `barlens` command, able to stop at a chosen point. `traps.Traps` is the other end.

Spawned processes import the main module again, so the worker and its child have the hooks too.
"""

import logging
import os
import time
from multiprocessing.connection import Connection
from pathlib import Path

import sqlalchemy as sa

from barlens.cli import app

FOLDER = Path(os.environ["TRAPS"])


def hold_if_trapped(event):
    """Holds the first thread, of any process, whose event has the armed text. True if it did."""
    armed, sprung = FOLDER / "armed", FOLDER / f"sprung-{os.getpid()}"
    try:
        if armed.read_text() not in event:
            return False
        armed.rename(sprung)
    except FileNotFoundError:
        return False
    while sprung.exists():
        time.sleep(0.01)
    return True


@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def after_statement(_connection, _cursor, statement, *_):
    hold_if_trapped(f"sql {statement}")


def send(pipe, message, send=Connection.send):
    hold_if_trapped(f"send {type(message).__name__} {getattr(message, 'stage', '')}")
    send(pipe, message)
    hold_if_trapped(f"sent {type(message).__name__}")


def handle(logger, record, handle=logging.Logger.handle):
    hold_if_trapped(f"log {record.msg}")
    handle(logger, record)


Connection.send = send
logging.Logger.handle = handle

if os.environ["BARLENS_BACKEND"] != "numpy":
    import pyopencl

    def enqueue_copy(queue, target, source, enqueue_copy=pyopencl.enqueue_copy, **options):
        """Once released, it reads past the buffer's end, so the error is the driver's own."""
        offset = source.size if hold_if_trapped("opencl copy") else 0
        return enqueue_copy(queue, target, source, src_offset=offset, **options)

    pyopencl.enqueue_copy = enqueue_copy

if __name__ == "__main__":
    app()
