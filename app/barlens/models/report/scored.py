"""Forecasts beside what happened: all that a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from barlens.arrays import Flags, Float64, Times


@dataclass(frozen=True)
class Scored:
    """Rows in time order. Each (n, 2) array holds buy, then sell."""

    probabilities: Float64
    """(n, 2)"""
    labels: Flags
    """(n, 2)"""
    base_rates: Float64
    """(n, 2): those of the rows that trained the model which made each forecast."""
    naive: Float64
    """(n, 2)"""
    returns: Float64 | None
    """(n,): the price's move over the horizon as a fraction, NaN where unknown."""
    time: Times | None
    """(n,)"""
    in_sample: Flags
    """(n,): whether the model trained on the row."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of consecutive folds as one series."""
        joined: dict[str, Any] = {}
        for field in fields(cls):
            arrays = [getattr(part, field.name) for part in parts]
            joined[field.name] = None if arrays[0] is None else np.concatenate(arrays)
        return cls(**joined)
