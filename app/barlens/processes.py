"""Child processes that never outlive their parent."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

# A fork hangs once any OpenCL device has been listed.
SPAWNING = multiprocessing.get_context("spawn")
STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform == "win32":
    STOP_SIGNALS.append(signal.SIGBREAK)

_PR_SET_PDEATHSIG = 1
# About a tenth of a busy core. Any lower, and a loaded machine would hardly train at all.
_NICENESS = 10
_WINDOWS_BELOW_NORMAL = 0x4000
# From here up, an exit code on Windows is the status of a crash.
_WINDOWS_ERRORS = 0xC0000000

_starting = threading.Lock()


def start_deaf_to_ctrl_c(process: BaseProcess) -> None:
    """A console sends Ctrl-C to every process, and one that is still importing would crash."""
    if sys.platform == "win32":
        ignore_ctrl_c = partial(ctypes.windll.kernel32.SetConsoleCtrlHandler, None)
        with _starting, ExitStack() as restore:
            ignore_ctrl_c(True)
            restore.callback(ignore_ctrl_c, False)
            process.start()
    else:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def receive(pipe: Any, child: BaseProcess) -> Any:
    """On Windows, `recv` alone would wait for ever for a child that died while it started."""
    if pipe not in wait([pipe, child.sentinel]):
        raise EOFError
    return pipe.recv()


def after_parent(action: Callable[[], object], *lifelines: Connection) -> None:
    """Calls `action` on a thread once the parent is gone, or has closed one of these pipes."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        wait([parent.sentinel, *lifelines])
        action()

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def die_with_parent() -> None:
    """For a process that has nothing to save. On Linux it dies with the thread that started it."""
    # Ctrl-C and service managers signal the whole group, and the parent decides what follows.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        # Unlike a thread, this works while native code holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    after_parent(lambda: os._exit(1))


def volunteer_for_out_of_memory_kill() -> None:
    """Losing one job is better than losing the API or the database."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def release_memory(most_bytes: int) -> None:
    """Collects garbage. If the process holds more than this, it hands back what it has freed."""
    gc.collect()
    if sys.platform == "linux" and psutil.Process().memory_info().rss > most_bytes:
        # Only glibc has it.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


def lower_priority() -> None:
    """Covers the threads that BLAS and OpenCL have already started. Later ones inherit it."""
    if sys.platform == "linux":
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), _NICENESS)
    elif sys.platform == "win32":
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.SetPriorityClass(this_process, _WINDOWS_BELOW_NORMAL)
    else:
        os.nice(_NICENESS)


def cause_of_end(exit_code: int | None) -> str:
    if sys.platform == "win32":
        # Python reports its own kill as a signal, which Windows does not have.
        if exit_code == -signal.SIGTERM:
            return "was killed"
        if exit_code is not None and exit_code >= _WINDOWS_ERRORS:
            return f"crashed with status 0x{exit_code:X}"
    elif exit_code is not None and exit_code < 0:
        hint = ", as happens when memory runs out" if -exit_code == signal.SIGKILL else ""
        return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
    return f"exited with status {exit_code}"
