"""A job as the API shows it."""

import logging
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import field_validator

from barlens import errors
from barlens.models.report.schema import current_report
from barlens.research.searches.result import SoFar
from barlens.schema import Schema

log = logging.getLogger(__name__)

JobKind = Literal["training", "evaluation", "walk_forward", "search"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobError(Schema):
    type: str
    """The name of a class in `barlens.errors`."""
    code: str
    detail: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Anything but a BarlensError is a fault of ours, whose traceback goes to the log."""
        if not isinstance(error, errors.BarlensError):
            log.error("A job raised an unexpected error", exc_info=error)
            reason = str(error).partition("\n")[0][:300]
            error = errors.UnavailableError(
                "job_failed",
                f"The job stopped on an unexpected {type(error).__name__}: {reason}. "
                "The worker's log has the traceback.",
            )
        public = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return cls(type=public.__name__, code=error.code, detail=error.detail)


class Job(Schema):
    id: str
    kind: JobKind
    state: JobState
    stage: str | None
    progress: float
    """From 0 to 1."""
    so_far: SoFar | None = None
    """A search's trials so far, the best of them, and the time left."""
    model: str | None
    version: int | None
    """The version that a training made, or that an evaluation scores or is `of`."""
    request: dict[str, Any] | None = None
    """As it was sent, with [] for inline data. Null in a job from release 0.1."""
    result: dict[str, Any] | None
    """An evaluation's report, or what a search found."""
    error: JobError | None
    attempts: int
    """Above 1 if a process died while it ran this job."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @field_validator("result")
    @classmethod
    def _in_todays_form(cls, result: dict[str, Any] | None) -> dict[str, Any] | None:
        return current_report(result) if result and "overall" in result else result

    @property
    def is_finished(self) -> bool:
        return self.state not in ("queued", "running")


def data_role(place: int) -> str:
    """What the chunks of one of a job's series are kept under."""
    return f"data-{place}" if place else "data"
