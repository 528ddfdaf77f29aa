"""A default training's report, for the benchmarks that judge forecasts."""

from typing import Any

from barlens.compute.backend import Compute
from barlens.market.table import Table
from barlens.models.info import Source
from barlens.models.report.report import Report
from barlens.models.request import Training
from barlens.models.training.train import train

SOURCE = Source(dataset=None, sha256="", symbol=None, spacing_seconds=3600)


def trained_report(bars: Table, compute: Compute, refit: bool = False, **request: Any) -> Report:
    model = train(Training(refit=refit, **request), bars, SOURCE, compute, lambda *_: None)
    return model.info.report
