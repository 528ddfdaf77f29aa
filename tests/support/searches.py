"""Searching without a service."""

from functools import cached_property

import numpy as np

from barlens.errors import BarlensError
from barlens.market.series import Series, Source
from barlens.market.spacing import table_spacing
from barlens.market.synthetic import random_walk
from barlens.market.table import Table
from barlens.models.memo import Memo, digest
from barlens.research.searches.conclusion import Judge, Tried
from barlens.research.searches.plan import plan_search
from barlens.research.searches.request import SearchRequest
from barlens.research.searches.result import failed_trials
from barlens.research.searches.trials import run_fit
from tests.support.models import no_progress

QUICK = {
    "kind": "kmeans",
    "dataset": "market",
    "label": {"type": "return", "horizon": 1, "atr_multiple": 0},
    "recipe": {"base": "none", "add": {"move": "(close - open) / atr(14)"}},
    "select": None,
    "params": {"clusters": 8},
    "cost_bps": 0,
}
"""Fits in milliseconds."""


def hinted_walk(bars, seed, size=0.0004):
    """A random walk with columns `w` to `z` of noise, but `y` foretells part of the next move."""
    hints = np.random.default_rng([seed, 3]).normal(size=(4, bars))
    walk = random_walk(bars, seed, size * np.append(0, hints[2, :-1]))
    return Table(walk.columns | dict(zip("wxyz", hints, strict=True)), walk.time)


def as_series(name, table):
    sha256 = digest(table.time, *table.columns.values()).hex()
    spacing = table_spacing(table)
    return Series(table, Source(dataset=name, sha256=sha256, symbol=None, spacing_seconds=spacing))


class Search:
    """Checked when made. `datasets` is a table called `market`, or tables by name."""

    def __init__(self, datasets, compute, train=QUICK, memo=None, earlier=(), **fields):
        datasets = datasets if isinstance(datasets, dict) else {"market": datasets}
        self._loaded = []
        self._tools = compute, no_progress, memo or Memo(1 << 27)
        self._earlier = [search.conclusion.opening.marks for search in earlier]
        self.request = SearchRequest.model_validate({"train": train, **fields})

        def load(name):
            self._loaded.append(as_series(name, datasets[name]))
            return self._loaded[-1]

        self.fits = plan_search(self.request, load, 10**9)

    def data_of(self, fit):
        return [self._loaded[place] for place in fit.places]

    def run(self, fit):
        try:
            return Tried(fit, *run_fit(self.request, fit, self.data_of(fit), *self._tools))
        except BarlensError as error:
            values = [trial.values for trial in fit.trials]
            return Tried(fit, failed_trials(values, error.code, error.detail), None)

    @cached_property
    def tried(self):
        return [self.run(fit) for fit in self.fits]

    @cached_property
    def conclusion(self):
        return Judge(self.request, self.data_of, self._earlier, *self._tools).conclude(self.tried)

    @property
    def result(self):
        return self.conclusion.result
