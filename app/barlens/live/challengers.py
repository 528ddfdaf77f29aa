"""The request that makes a challenger, and whether it has earned the active version's place."""

from typing import Any

import numpy as np

from barlens.arrays import Float64
from barlens.errors import InvalidInputError
from barlens.live.alarms import excess_error, long_run_spread
from barlens.live.journal import Entries, iso_time
from barlens.live.settlement import Settled
from barlens.live.watch import Promotion
from barlens.models.kinds import KINDS
from barlens.models.model import ModelInfo
from barlens.models.report.doubts import is_about_data
from barlens.models.request import INLINE_FIELDS, Terms
from barlens.serving.cache import ServedModel

# In standard errors. An equally good challenger is then turned down about one time in 30.
_CLEARLY = 2
_FEWEST_BARS, _FEWEST_HORIZONS = 20, 4
_DESCRIBED = {"kind", "recipe", "label", "scale", "select", "params", "holdout", "refit", "seed"}


def challenger_request(active: ServedModel, dataset: str, time: int) -> dict[str, Any]:
    """The active version's request, on the watched dataset up to the bar at `time`."""
    info = active.model.info
    request = dict(info.request or _described_request(info))
    if inline := [name for name in INLINE_FIELDS if request.get(name) == []]:
        raise InvalidInputError(
            "cannot_retrain",
            f"{active.name}@{active.version} cannot be retrained, since its `{inline[0]}` came as "
            "a list in the request. Train it on a dataset, with any labels as columns.",
        )
    if pool := request.get("datasets"):
        # A trade filter has a list of trades for each of its datasets, and for no other.
        request["datasets"] = pool if dataset in pool or info.trades else [*pool, dataset]
    else:
        request["dataset"] = dataset
    if "start_from" in KINDS[info.kind].params.model_fields and not info.trades:
        start_from = f"{active.name}@{active.version}"
        request["params"] = request.get("params", {}) | {"start_from": start_from}
    return request | {"name": active.name, "to": iso_time(time), "activate": False}


def _described_request(info: ModelInfo) -> dict[str, Any]:
    """Release 0.1 kept no request, so what its defaults came to stands in for them."""
    request = info.model_dump(mode="json", include={*_DESCRIBED, *Terms.model_fields})
    request |= {"from": info.trained_from, **info.outcome_columns}
    if info.recipe is None:
        request["columns"] = info.features
    if info.label is None:
        request["horizon"] = info.horizon
    if info.data.dataset is None:
        request["rows"] = []
    elif info.label is None and not info.outcome_columns.keys() - {"returns"}:
        request["buy"] = []
    return request


def verdict(
    promote: Promotion, active: ModelInfo, challenger: ModelInfo, shadow: "Shadow"
) -> tuple[bool, str]:
    """Whether to promote it, and why."""
    if promote != "unless_worse":
        return promote == "always", f"`promote` is {promote}. {shadow}"
    doubts = filter(is_about_data, challenger.report.doubts if challenger.report else ())
    if doubt := next(doubts, None):
        return False, f"It has a doubt about its data ({doubt.code}). {doubt.detail}"
    if shadow.is_clearly_worse:
        return False, str(shadow)
    was_proven, report = active.report and active.report.proven, challenger.report
    if was_proven and not (report and report.proven):
        words = report.verdict if report else "It has no report."
        return False, f"It would replace a proven model with an unproven one. {words}"
    return True, str(shadow)


class Shadow:
    """A challenger's forecasts against the journal's, on bars that came after its training."""

    def __init__(self, settled: Settled | None, own: Entries) -> None:
        self._bars = self._missed = 0
        self._excess, self._errors = 0.0, 0.0
        if settled is None:
            return
        rival, is_missing = settled.entries, np.isnan(own["buy"])
        self._missed = int((settled.is_scored & is_missing).sum())
        both, horizon = settled.is_scored & ~is_missing, settled.material.plan.horizon
        excess = excess_error(_pairs(own[both]), _pairs(rival[both]), settled.labels()[both] == 1)
        self._bars = len(excess)
        if self._bars >= max(_FEWEST_BARS, _FEWEST_HORIZONS * horizon):
            self._excess = float(excess.mean())
            spread = long_run_spread(excess, horizon)
            self._errors = self._excess * np.sqrt(self._bars) / spread if spread else 0

    @property
    def is_clearly_worse(self) -> bool:
        return self._missed > self._bars or self._errors > _CLEARLY

    def __str__(self) -> str:
        if self._missed > self._bars:
            return f"It could not forecast {self._missed:,} bars that the active version did."
        if not self._errors:
            return f"The {self._bars:,} bars since its training show no difference in accuracy."
        how = "worse" if self._excess > 0 else "better"
        clearly = "clearly" if abs(self._errors) > _CLEARLY else "not clearly"
        return (
            f"On {self._bars:,} bars since its training it was {clearly} {how} than the active "
            f"version: its squared error differed by {self._excess:+.4f} a bar."
        )


def _pairs(entries: Entries) -> Float64:
    return np.column_stack([entries["buy"], entries["sell"]])
