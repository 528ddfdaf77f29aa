"""How a fit says how far it has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Takes the share of one step that is done, from 0 to 1."""

StageProgress = Callable[[str, float], None]
"""Takes the running stage's name and the share of the whole job that is done."""


def part_of_step(progress: Progress, part: int, parts: int) -> Progress:
    """Reports one of several equal parts of a step."""
    return lambda share: progress((part + share) / parts)


def part_of_job(progress: StageProgress, prefix: str, part: int, parts: int) -> StageProgress:
    """Reports one of several equal parts of a job."""
    return lambda stage, share: progress(f"{prefix}{stage}", (part + share) / parts)
