"""The settings of a rule search."""

from typing import Literal

from pydantic import Field

from barlens.schema import Schema

MAX_SECTIONS = 255
MAX_LENGTH = 10

Binning = Literal["uniform", "quantile"]


class RuleParams(Schema):
    sections: int = Field(default=10, ge=2, le=MAX_SECTIONS)
    """How many ranges each feature is cut into, at most."""

    binning: Binning = "uniform"
    """`uniform`: equal widths. `quantile`: nearly equal counts, never splitting a tie."""

    min_support: float = Field(default=0.03, gt=0, le=1)
    """The least share of training rows that meet a rule's conditions and have its label."""

    min_confidence: float = Field(default=0.3, ge=0, le=1)
    """Of the rows that meet a rule's conditions, the least share that have its label."""

    max_length: int = Field(default=3, ge=1, le=MAX_LENGTH)
    """The most conditions in a rule."""

    prune: bool = True
    """Keep only rules that clearly beat the base rate and their shorter rules, and decide a row."""

    max_rules: int = Field(default=5000, ge=1, le=1_000_000)
    """For each side. With `prune`, the best are kept; without it, finding more is an error."""
