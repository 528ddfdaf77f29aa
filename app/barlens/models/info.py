"""Everything about a model that is not an array."""

from pydantic import Field

from barlens.arrays import Times
from barlens.errors import InvalidInputError
from barlens.market.spacing import closing_times
from barlens.market.table import Table
from barlens.models.plan import Plan
from barlens.models.report.report import Report
from barlens.models.stages.base import Route
from barlens.schema import Schema


class Source(Schema):
    """The data that a job works on."""

    dataset: str | None
    sha256: str
    symbol: str | None
    spacing_seconds: int | None
    set_aside: list[str] = Field(default_factory=list)
    """The file's time and text columns."""

    def usable_from(self, table: Table) -> Times | None:
        """When each row's bar had closed. Nothing says when a plain table's row became known."""
        if table.time is None or table.kind != "bars":
            return None
        return closing_times(table.time, self.spacing_seconds)

    def require_symbol(self, symbol: str | None) -> None:
        if symbol and self.symbol and symbol.casefold() != self.symbol.casefold():
            raise InvalidInputError(
                "wrong_symbol",
                f"The symbol is {symbol!r}, but {self.symbol!r} is expected. Send that symbol's "
                f"data, or train a model for {symbol!r}.",
            )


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


class ModelInfo(Plan):
    serves: list[Route]
    bars_needed: int | None
    trained_from: str | None
    trained_until: str | None
    """The newest bar or row that the fit saw, labels included."""
    data: Source
    training: TrainingFacts
    report: Report | None
    warnings: list[str]
