"""Stops a real process at an exact point, so that a fault lands there and not by luck."""

import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.processes import wait_for

# Each statement is held after it has run, and before its transaction commits.
ACCEPTING = "sql INSERT INTO job_chunks"
CLAIMING = "attempts=(jobs.attempts +"
LOADING = "send Progressed load"
FITTING = "send Progressed kmeans"
ANSWERING = "send Success"
SAVING = "sql INSERT INTO model_versions"
SAVED = "log Job %s succeeded"
STORING = "sql INSERT INTO chunks"
PARSING = "sent Parsing"
REPLYING = "sent Part"
READING_THE_DEVICE = "opencl copy"


class Traps:
    """Acts on every process that was started with `command`."""

    def __init__(self, folder):
        self._folder = folder
        script = Path(__file__).with_name("trapped_barlens.py")
        self.command = ("env", f"TRAPS={folder}", sys.executable, script)

    @contextmanager
    def at(self, point):
        """The first thread to reach the point stays there until the block ends."""
        (self._folder / "arming").write_text(point)
        (self._folder / "arming").rename(self._folder / "armed")
        try:
            yield
        finally:
            (self._folder / "armed").unlink(missing_ok=True)
            for sprung in self._folder.glob("sprung-*"):
                sprung.unlink()

    def caught(self):
        """Waits for a process to reach the point, and returns it."""
        sprung = wait_for(lambda: next(self._folder.glob("sprung-*"), None), "the trap to spring")
        return psutil.Process(int(sprung.name.removeprefix("sprung-")))
