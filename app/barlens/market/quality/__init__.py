"""The one place that judges data, for uploads, appends, predictions and training alike."""

from barlens.market.quality.appends import (
    repairs,
    require_same_history,
    spacing_after_append,
    without_copies,
)
from barlens.market.quality.clock import still_forming, usual_pauses
from barlens.market.quality.columns import looking_ahead
from barlens.market.quality.fault import Fault
from barlens.market.quality.judgement import (
    Doubts,
    Judgement,
    all_warnings,
    broken_bar_warnings,
    fault_warnings,
    judge,
    require_possible,
)

__all__ = [
    "Doubts",
    "Fault",
    "Judgement",
    "all_warnings",
    "broken_bar_warnings",
    "fault_warnings",
    "judge",
    "looking_ahead",
    "repairs",
    "require_possible",
    "require_same_history",
    "spacing_after_append",
    "still_forming",
    "usual_pauses",
    "without_copies",
]
