"""Real child processes for tests, which leave nothing running behind them."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil


def wait_for(condition, what, seconds=90):
    """Returns the first true value of `condition()`. The deadline only ends a failing test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_gone(process):
    """Counts a zombie as gone: not every container has an init that reaps them."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until_gone(processes):
    wait_for(lambda: all(map(is_gone, processes)), f"the end of {processes}")


class Process:
    """A command with its output in a file. `settings` become `BARLENS_…` variables."""

    def __init__(self, command, log_path, **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("BARLENS_")}
        given = {f"BARLENS_{name.upper()}": str(value) for name, value in settings.items()}
        # A killed process cannot remove its temporary files.
        given["TMPDIR"] = str(log_path.parent)
        self._log_path = log_path
        with log_path.open("wb") as log:
            self._popen = subprocess.Popen(
                command, env=inherited | given, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.process = psutil.Process(self._popen.pid)

    @property
    def log(self):
        return self._log_path.read_text()

    def records(self):
        """The log's JSON lines."""
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    def wait_for_log(self, text, times=1):
        def has_appeared():
            has_exited = self._popen.poll() is not None
            found = self.log.count(text) >= times
            assert found or not has_exited, f"exited without logging {text!r}:\n{self.log}"
            return found

        wait_for(has_appeared, f"{text!r} in {self._log_path}")

    def descendants(self):
        return [child for child in self.process.children(recursive=True) if not is_gone(child)]

    def terminate(self):
        """Sends SIGTERM, and returns the exit status."""
        self._popen.terminate()
        return self._popen.wait(timeout=60)

    def interrupt(self):
        """Ctrl-C, which a terminal sends to every process of the command. Returns the status."""
        for process in [self.process, *self.descendants()]:
            process.send_signal(signal.SIGINT)
        return self._popen.wait(timeout=60)

    def kill(self):
        """kill -9 of this process alone."""
        self._popen.kill()
        self._popen.wait()

    def close(self):
        """Prints the log, which pytest shows if the test failed."""
        if self._popen.poll() is None:
            descendants = self.descendants()
            self.kill()
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        print(self.log)
