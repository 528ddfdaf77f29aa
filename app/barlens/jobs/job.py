"""A job as the API shows it."""

from datetime import datetime
from typing import Any, Literal, Self

from barlens import errors
from barlens.schema import Schema

JobKind = Literal["training", "evaluation", "walk_forward"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobError(Schema):
    type: str
    """The name of a class in `barlens.errors`."""
    code: str
    detail: str

    @classmethod
    def of(cls, error: errors.BarlensError) -> Self:
        public = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return cls(type=public.__name__, code=error.code, detail=error.detail)


class Job(Schema):
    id: str
    kind: JobKind
    state: JobState
    stage: str | None
    progress: float
    """From 0 to 1."""
    model: str | None
    version: int | None
    """The version that a training made, or that an evaluation scores."""
    result: dict[str, Any] | None
    """An evaluation's report."""
    error: JobError | None
    attempts: int
    """Above 1 if a process died while it ran this job."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def is_finished(self) -> bool:
        return self.state not in ("queued", "running")


def unexpected(error: Exception) -> JobError:
    """For a fault of ours. The caller logs the traceback."""
    reason = str(error).partition("\n")[0][:300]
    return JobError.of(
        errors.UnavailableError(
            "job_failed",
            f"The job stopped on an unexpected {type(error).__name__}: {reason}. "
            "The worker's log has the traceback.",
        )
    )
