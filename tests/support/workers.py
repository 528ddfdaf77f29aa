"""Real workers, each with its training process."""

from contextlib import suppress

import psutil

from tests.support.processes import Process, is_gone, wait_for
from tests.support.service import BARLENS, QUICK_SETTINGS


class Worker(Process):
    def __init__(self, database_url, log_path, command=BARLENS, **settings):
        settings = QUICK_SETTINGS | settings
        super().__init__([*command, "worker"], log_path, database_url=database_url, **settings)

    def wait_until_warm(self):
        self.wait_for_log("The training process is ready")

    def trainer(self):
        return trainer_of(self.process)


def worker_of(service):
    """The psutil process of the worker that this `serve` started last, once it is warm."""

    def find():
        warm = [r for r in service.records() if r["message"] == "The training process is ready"]
        with suppress(psutil.NoSuchProcess):
            trainer = psutil.Process(warm[-1]["pid"]) if warm else None
            return trainer and not is_gone(trainer) and trainer.parent()

    return wait_for(find, "a warm worker")


def trainers_of(worker):
    """The training processes of this psutil process."""
    found = []
    for child in worker.children():
        with suppress(psutil.NoSuchProcess):
            if "--multiprocessing-fork" in child.cmdline() and not is_gone(child):
                found.append(child)
    return found


def trainer_of(worker):
    """Waits for one if it is being replaced."""
    return wait_for(lambda: trainers_of(worker), "a training process")[0]


def wait_for_state(jobs, job, *states, attempts=None):
    """Fails at once if the job ends in another state."""

    def reached():
        now = jobs.get(job.id)
        assert now.state in states or not now.is_finished, now
        return now.state in states and attempts in (None, now.attempts) and now

    return wait_for(reached, f"job {job.id} to be {states}")


def bulk_processes_of(service):
    """Of a `serve` with one API process: its children but the worker, which has a child itself."""
    found = []
    for child in service.process.children():
        with suppress(psutil.NoSuchProcess):
            if "--multiprocessing-fork" in child.cmdline() and not child.children():
                found.append(child)
    return found
