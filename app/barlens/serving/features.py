"""Exactly what a model with some recipe would see, before scaling."""

from barlens.arrays import blocks
from barlens.datasets import Datasets
from barlens.errors import InvalidInputError
from barlens.market.sent_bars import bars_from_json
from barlens.market.times import iso_times
from barlens.models.inputs import feature_rows, require_bars, warm_up_rows
from barlens.serving.inputs import load_part
from barlens.serving.reply import Reply, require_reply_size
from barlens.serving.request import FeaturesRequest


def show_features(request: FeaturesRequest, datasets: Datasets, max_numbers: int | None) -> Reply:
    recipe = request.recipe
    if (request.bars is None) == (request.dataset is None):
        raise InvalidInputError("no_input", "Send either `dataset` or `bars`.")
    if request.bars is None:
        _, bars, wanted = load_part(request, recipe, datasets)
    else:
        bars = bars_from_json(request.bars)
        wanted = request.rows_of(bars)[-1 if request.latest else 0 :]
    bars = bars.take(slice(wanted.stop))
    rows = feature_rows(bars, recipe.names, recipe)
    warm_up = warm_up_rows(recipe)
    time = require_bars(bars)[warm_up:]
    first, (stop, width) = max(0, wanted.start - warm_up), rows.shape
    if max_numbers is not None:
        require_reply_size((stop - first) * width, max_numbers)
    parts = (slice(first + part.start, first + part.stop) for part in blocks(stop - first, width))
    batches = ({"time": iso_times(time[part]), "rows": rows[part]} for part in parts)
    return Reply({"names": recipe.names}, batches, False, ("time", "rows"), recipe.names)
