"""Runs a job's fits at once, as far as the cores and memory allow. No result depends on that."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from barlens.models.stages.fitting import StageProgress
from barlens.models.training.examples import Material
from barlens.threads import one_blas_thread, usable_cores

Result = TypeVar("Result")

# Smaller fits spend their time in Python, and threads would only queue for its lock.
_FEWEST_VALUES = 1 << 20
# What the fits that run at once may take together. One that needs more runs alone.
_MOST_BYTES = 512 << 20
_BYTES_A_FIT, _BYTES_A_VALUE = 24 << 20, 8


def side_by_side(
    material: Material,
    fits: Mapping[str, Callable[[Material, StageProgress], Result]],
    progress: StageProgress,
) -> list[Result]:
    """Each fit's result, in order, or the error of the first that has one.

    A fit's key goes in front of its stages' names in the progress.
    """
    material, joint = material.with_rows_built(), _JointProgress(list(fits), progress)

    def run(name: str) -> Result:
        result = fits[name](material, partial(joint.report, name))
        joint.finish(name)
        return result

    with one_blas_thread(), ThreadPoolExecutor(_at_once(material.values)) as threads:
        try:
            return list(threads.map(run, fits))
        finally:
            joint.is_over = True


def _at_once(values: int) -> int:
    affordable = _MOST_BYTES // (_BYTES_A_FIT + _BYTES_A_VALUE * values)
    return 1 if values < _FEWEST_VALUES else max(1, min(usable_cores(), affordable))


class _JointProgress:
    """The share of all the fits that is done, under the stage of the first that has not ended."""

    def __init__(self, names: list[str], progress: StageProgress) -> None:
        self._progress = progress
        self._shares = dict.fromkeys(names, 0.0)
        self._stages = dict.fromkeys(names, "")
        self._lock = threading.Lock()
        self.is_over = False
        """Stops the fits that still run, at their next report."""

    def report(self, name: str, stage: str, share: float) -> None:
        if self.is_over:
            raise CancelledError
        with self._lock:
            self._shares[name], self._stages[name] = share, stage
            first, stage = next(iter(self._stages.items()))
            if stage:
                self._progress(first + stage, sum(self._shares.values()) / len(self._shares))

    def finish(self, name: str) -> None:
        with self._lock:
            self._shares[name] = 1
            del self._stages[name]
