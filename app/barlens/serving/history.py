"""The bars behind a prediction: enough sound ones, and the features of the rows asked for."""

from collections.abc import Sequence

import numpy as np

from barlens.arrays import Indices, Rows
from barlens.datasets import Datasets, Part
from barlens.market.features.recipe import Recipe
from barlens.market.quality import Judgement, judge
from barlens.market.table import Table
from barlens.models.inputs import complete_rows, feature_rows, history_rows
from barlens.serving.request import DatasetPart

# Even where the features need fewer, a bar is judged against this many.
_FEWEST_BARS_BEFORE = 100


def load_part(
    part: DatasetPart,
    recipe: Recipe | None,
    datasets: Datasets,
    pauses: Sequence[int] | None = None,
) -> tuple[Part, range, Judgement]:
    """The dataset's wanted rows with the history that they need, and which rows those are."""
    assert part.dataset is not None
    needed = history_rows(recipe)
    history = max(needed, _FEWEST_BARS_BEFORE) if recipe else 0
    while True:
        if part.latest and not (part.start or part.end):
            loaded = datasets.tail(part.dataset, history + 1)
        else:
            loaded = datasets.load(part.dataset, part.start, part.end, history)
        wanted = part.rows_of(loaded.table)[-1 if part.latest else 0 :]
        spacing = loaded.info.spacing_seconds
        if not loaded.first_row or not recipe:
            return loaded, wanted, judge_window(loaded.table, recipe, spacing, pauses)
        judged = judge(loaded.table, spacing, pauses)
        if judged.sound_rows(range(wanted.start + 1)).stop > needed:
            return loaded, wanted, judged
        # Bars that are left out do not count.
        history *= 2


def judge_window(
    bars: Table, recipe: Recipe | None, spacing: int | None, pauses: Sequence[int] | None = None
) -> Judgement:
    """For bars that have no more history to be had."""
    judged = judge(bars, spacing, pauses)
    # Without a recipe, each row has features of its own, as they were stored.
    if recipe is None:
        return Judgement(bars, judged.faults)
    return judged if len(judged.sound) >= recipe.bars_needed else judged.restored()


def judged_features(
    judged: Judgement, names: Sequence[str], recipe: Recipe | None, wanted: range
) -> tuple[Indices, Rows]:
    """The wanted rows that have features, and those. A left-out bar has the one's before it."""
    numbers = np.arange(wanted.start, wanted.stop)
    places = judged.places(numbers)
    sound = range(max(0, places[0]), places[-1] + 1)
    features = feature_rows(judged.sound, names, recipe, sound)
    complete = complete_rows(judged.sound, names, recipe, sound)
    complete = complete[features.defined(complete)]
    if judged.kept is None:
        return complete, features.at(complete)
    is_complete = np.isin(places, complete)
    return numbers[is_complete], features.at(places[is_complete])
