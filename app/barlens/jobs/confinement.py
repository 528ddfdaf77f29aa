"""Keeps the training process from outliving its worker, or from slowing the API."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
# About a tenth of a busy core. Any lower, and a loaded machine would hardly train at all.
_NICENESS = 10
_WINDOWS_BELOW_NORMAL = 0x4000


def end_with_parent() -> None:
    """On Linux the process also ends with the thread that started it."""
    # Ctrl-C and service managers signal the whole group, and the worker decides what follows.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        # Unlike the thread below, this works while native code holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=_exit_after_parent, daemon=True).start()


def _exit_after_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def volunteer_for_out_of_memory_kill() -> None:
    """Losing one job is better than losing the API or the database."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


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
