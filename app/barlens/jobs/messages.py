"""What passes between a worker and its training process, besides jobs and their outcomes."""

from dataclasses import dataclass
from multiprocessing.connection import Connection

from barlens.compute.devices import DeviceChoice
from barlens.jobs.confinement import end_with_parent
from barlens.settings import Backend


@dataclass(frozen=True)
class ChildSetup:
    choice: DeviceChoice
    backend: Backend
    log_level: str
    is_low_priority: bool


@dataclass(frozen=True)
class Progressed:
    stage: str
    share: float


def run_child(pipe: Connection, setup: ChildSetup) -> None:
    """The process's entry point. Importing here keeps the fitting code out of the worker."""
    end_with_parent()
    from barlens.jobs.child import serve

    serve(pipe, setup)
