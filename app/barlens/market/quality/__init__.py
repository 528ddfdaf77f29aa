"""The one place that judges data, for uploads, appends, predictions and training alike."""

from barlens.market.quality.appends import (
    require_same_history,
    spacing_after_append,
    without_copies,
)
from barlens.market.quality.clock import usual_pauses
from barlens.market.quality.columns import looking_ahead
from barlens.market.quality.fault import Fault
from barlens.market.quality.judgement import Doubts, Judgement, judge, require_possible

__all__ = [
    "Doubts",
    "Fault",
    "Judgement",
    "judge",
    "looking_ahead",
    "require_possible",
    "require_same_history",
    "spacing_after_append",
    "usual_pauses",
    "without_copies",
]
