"""FREL's settings."""

from typing import Self

from pydantic import Field, field_validator

from barlens.errors import InvalidInputError, LimitError
from barlens.schema import Schema

# Two classes of two rows: the least that gives every row a neighbour of each sort.
MIN_ROWS = 4
MIN_PERMUTATIONS = 20

_DEFAULT_BOOTSTRAP_SIZE = 2000
_DEFAULT_BOOTSTRAPS = 10

# Work is counted in differences a pass: pairs of rows times features, plus these overheads for
# each pair and each fit. The limit is some tens of minutes on two cores with OpenCL.
_PAIR_WORK = 20
_FIT_WORK = 10**8
_MOST_WORK = 10**13


class FrelParams(Schema):
    target_bins: int = Field(2, ge=2, le=1000)
    """How many classes of nearly equal count `target` is cut into."""

    regularization: float = Field(0.0, ge=0, le=1e6)
    """The factor on the sum of squared weights. More makes the weights more even."""

    bootstraps: int | None = Field(None, ge=1, le=1000)
    """How many subsamples are fitted. Default: 10, or 1 if a subsample holds every row."""

    bootstrap_size: int | None = Field(None, ge=MIN_ROWS, le=1_000_000)
    """Rows in each subsample, drawn without replacement. Default: all, up to 2,000."""

    permutations: int = Field(0, ge=0, le=10_000)
    """Reruns on a shuffled target, which give p-values: 0, or at least 20."""

    @field_validator("permutations")
    @classmethod
    def _can_reach_significance(cls, permutations: int) -> int:
        if 0 < permutations < MIN_PERMUTATIONS:
            raise ValueError(
                f"use 0 or at least {MIN_PERMUTATIONS}: with fewer, no p-value can be below 0.05"
            )
        return permutations

    def resolved(self, rows: int, features: int = 1) -> Self:
        """A copy with its defaults filled in, if it suits a training matrix of this shape."""
        if rows < MIN_ROWS:
            raise InvalidInputError(
                "too_few_rows", f"FREL needs at least {MIN_ROWS} rows and has {rows}. Send more."
            )
        size = self.bootstrap_size or min(rows, _DEFAULT_BOOTSTRAP_SIZE)
        if size > rows:
            raise InvalidInputError(
                "bootstrap_size_too_large",
                f"bootstrap_size is {size}, but there are {rows} training rows and subsamples are "
                f"drawn without replacement. Use at most {rows}, or leave it out.",
            )
        bootstraps = self.bootstraps or (1 if size == rows else _DEFAULT_BOOTSTRAPS)
        self._require_affordable(1 if size == rows else bootstraps, size, features)
        return self.model_copy(update={"bootstraps": bootstraps, "bootstrap_size": size})

    def _require_affordable(self, bootstraps: int, size: int, features: int) -> None:
        fits = bootstraps * (1 + self.permutations)
        work = fits * (size**2 * (features + _PAIR_WORK) + _FIT_WORK)
        if work > _MOST_WORK:
            raise LimitError(
                "frel_too_costly",
                f"bootstrap_size {size}, bootstraps {bootstraps} and permutations "
                f"{self.permutations} ask for {work / _MOST_WORK:,.1f} times the most work that "
                "FREL takes on. Lower one of them: the work grows with the square of "
                "bootstrap_size, and in proportion to the other two and to the features.",
            )
