"""A look at data without a model: its prices for a chart, and the features of a recipe."""

from pydantic import Field

from barlens.arrays import blocks
from barlens.datasets import Datasets
from barlens.errors import InvalidInputError
from barlens.market.features.recipe import warm_up_allowance
from barlens.market.period import Period
from barlens.market.sent_bars import bars_from_json
from barlens.market.spacing import table_spacing
from barlens.market.table import PRICE_COLUMNS
from barlens.market.times import iso_times
from barlens.models.inputs import complete_rows, require_bars
from barlens.schema import Schema
from barlens.serving.history import judge_window, judged_features, load_part
from barlens.serving.reply import Reply, require_reply_size
from barlens.serving.request import FeaturesRequest
from barlens.writers import write_json


class BarsQuery(Period):
    limit: int = Field(500, ge=1, le=100_000)


class RecentBars(Schema):
    time: list[str]
    open: list[float]
    high: list[float]
    low: list[float]
    close: list[float]


def recent_bars(datasets: Datasets, name: str, query: BarsQuery) -> bytes:
    """`RecentBars`, as JSON."""
    bars = datasets.newest(name, query.start, query.end, query.limit)
    time = iso_times(require_bars(bars))
    return write_json({"time": time} | {price: bars.columns[price] for price in PRICE_COLUMNS})


def show_features(request: FeaturesRequest, datasets: Datasets, max_numbers: int | None) -> Reply:
    if (request.bars is None) == (request.dataset is None):
        raise InvalidInputError("no_input", "Send either `dataset` or `bars`.")
    if request.bars is None:
        info = datasets.describe(request.dataset or "")
        if info.kind != "bars":
            require_bars(datasets.tail(info.name, 1)[1])
        recipe = request.recipe.settled(info.spacing_seconds, warm_up_allowance(info.rows))
        (_, bars, _), wanted, judged = load_part(request, recipe, datasets)
    else:
        bars = bars_from_json(request.bars, names=request.columns)
        recipe = request.recipe.settled(table_spacing(bars), len(bars))
        if recipe.extra_columns:
            bars = bars_from_json(request.bars, None, recipe.extra_columns, request.columns)
        wanted = request.rows_of(bars)[-1 if request.latest else 0 :]
        judged = judge_window(bars, recipe, table_spacing(bars))
    if max_numbers is not None:
        count = len(complete_rows(bars, recipe.names, recipe, wanted))
        require_reply_size(count * len(recipe.names), max_numbers)
    numbers, rows = judged_features(judged, recipe.names, recipe, wanted)
    time = require_bars(bars)[numbers]
    batches = ({"time": iso_times(time[part]), "rows": rows[part]} for part in blocks(*rows.shape))
    return Reply({"names": recipe.names}, batches, False, ("time", "rows"), recipe.names)
