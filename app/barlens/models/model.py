"""A trained model: what is said of it, and its arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from barlens.market.labels import BarrierLabel
from barlens.market.series import Source
from barlens.market.spacing import require_spacing
from barlens.market.table import Table
from barlens.models.footprint import Footprint
from barlens.models.inputs import require_bars
from barlens.models.plan import Plan
from barlens.models.report.baseline import Baseline
from barlens.models.report.schema import Report
from barlens.models.report.signals import Signal, SignalRule
from barlens.models.report.trading import TradeList
from barlens.models.stages.pipeline import Pipeline, Route
from barlens.models.stages.sides import Sides
from barlens.schema import Schema


class TrainingFacts(Schema):
    rows: int
    """Those that the served model was fitted on."""
    rows_left_out: int
    """For an empty feature or label."""
    seconds: float
    backend: str
    device: str | None
    mean_squared_distance: float | None = None
    iterations: int | None = None
    frel_loss: float | None = None
    selected: list[str] | None = None
    rules: int | None = None
    direction_trust: float | None = None
    """The share of the lead of buy over sell that validation rows supported, from 0 to 1."""


class ModelInfo(Plan):
    serves: list[Route]
    trained_from: str | None
    trained_until: str | None
    """The newest bar or row that the fit saw, labels included."""
    data: Source
    training: TrainingFacts
    report: Report | None
    warnings: list[str]
    request: dict[str, Any] | None = None
    """As it was sent, with [] for inline data. Null in a model from release 0.1."""

    @property
    def barrier(self) -> BarrierLabel | None:
        """Trades that were scored by the user's `returns` were held to the horizon."""
        return super().barrier if (self.request or {}).get("returns") is None else None

    @property
    def symbols(self) -> list[str | None]:
        """What each series' trades are listed under."""
        return [source.label for source in self.data.datasets or (self.data,)]


class HoldoutSample(Schema):
    """The newest holdout rows as the first fit forecast them. A refitted model would flatter."""

    row: list[int]
    time: list[str] | None
    close: list[float] | None
    buy: list[float]
    sell: list[float]
    signal: list[Signal]


@dataclass(frozen=True)
class Model:
    info: ModelInfo
    pipeline: Pipeline
    footprint: Footprint
    baseline: Baseline | None
    """What its forecasts are scored against."""
    holdout: HoldoutSample | None
    trades: TradeList | None
    """The holdout's."""

    @cached_property
    def signal_rule(self) -> SignalRule:
        assert self.baseline is not None
        return self.info.signal_rule(self.baseline.base_rates, self.pipeline.find(Sides))

    def is_proven(self, threshold: float | None) -> bool:
        """Its report says nothing of another threshold than its own."""
        report = self.info.report
        return report is not None and report.proven and threshold in (None, self.info.threshold)

    def require_spacing(self, table: Table) -> None:
        """Refuses bars of another length than those that the features were built from."""
        if self.info.recipe:
            time = require_bars(table)
            if self.info.data.spacing_seconds:
                require_spacing(time, self.info.data.spacing_seconds)
