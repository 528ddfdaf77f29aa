"""A trained model."""

from dataclasses import dataclass

from barlens.market.spacing import require_spacing
from barlens.market.table import Table
from barlens.models.footprint import Footprint
from barlens.models.holdout import HoldoutSample
from barlens.models.info import ModelInfo
from barlens.models.inputs import require_bars
from barlens.models.pipeline import Pipeline
from barlens.models.report.baseline import Baseline


@dataclass(frozen=True)
class Model:
    info: ModelInfo
    pipeline: Pipeline
    footprint: Footprint
    baseline: Baseline | None
    """What its forecasts are scored against."""
    holdout: HoldoutSample | None

    def require_spacing(self, table: Table) -> None:
        """Refuses bars of another length than those that the features were built from."""
        if self.info.recipe:
            time = require_bars(table)
            if self.info.data.spacing_seconds:
                require_spacing(time, self.info.data.spacing_seconds)
