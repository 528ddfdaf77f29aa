"""Real workers, each with its training process."""

import sys
from contextlib import suppress

import psutil

from tests.support.processes import Process, is_gone, wait_for

_MAIN = """
import logging
from barlens.compute.devices import choose_device
from barlens.jobs.worker import run_worker
from barlens.settings import Settings

logging.basicConfig(level="INFO")
settings = Settings()
run_worker(settings, choose_device(settings.backend, settings.device))
"""

# At idle priority, a training on a busy test machine would hardly run.
_QUICK_SETTINGS = {"backend": "numpy", "training_priority": "normal"}


class Worker(Process):
    def __init__(self, database_url, log_path, **settings):
        settings = _QUICK_SETTINGS | settings
        super().__init__(
            [sys.executable, "-c", _MAIN], log_path, database_url=database_url, **settings
        )

    def wait_until_warm(self):
        self.wait_for_log("The training process is ready")

    def trainer(self):
        return trainer_of(self.process)


def trainer_of(worker):
    """The training process of this psutil process, waiting for one if it is being replaced."""

    def find():
        for child in worker.children():
            with suppress(psutil.NoSuchProcess):
                if "--multiprocessing-fork" in child.cmdline() and not is_gone(child):
                    return child
        return None

    return wait_for(find, "a training process")


def wait_for_state(jobs, job, *states, attempts=None):
    """Fails at once if the job ends in another state."""

    def reached():
        now = jobs.get(job.id)
        assert now.state in states or not now.is_finished, now
        return now.state in states and attempts in (None, now.attempts) and now

    return wait_for(reached, f"job {job.id} to be {states}")
