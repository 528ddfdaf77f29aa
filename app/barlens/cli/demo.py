"""Synthetic markets with an edge and without, and models of them, to have something to try."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import typer

from barlens.datasets import Datasets
from barlens.jobs.submit import Jobs
from barlens.market.files import Reading
from barlens.market.synthetic import random_walk, trending_walk
from barlens.market.table import Table
from barlens.models.kinds import KINDS
from barlens.models.request import TrainingRequest
from barlens.settings import Settings
from barlens.store.database import Store

# Few enough for FREL to need one run, so that the service starts in seconds.
_BARS = 2200
_NO_EDGE, _EDGE = "demo-synthetic", "demo-synthetic-edge"
_MARKETS: dict[str, tuple[Callable[..., Table], str]] = {
    _NO_EDGE: (
        random_walk,
        "These bars are a generated random walk, not a market. Nothing in them can be traded.",
    ),
    _EDGE: (
        trending_walk,
        "These bars are generated, not a market. Trends were planted in them, far stronger than "
        "any real market's, to show what a proven model looks like.",
    ),
}
_MONEY_QUESTION: dict[str, Any] = {
    "kind": "perceptron",
    "label": {"type": "barrier", "horizon": 4, "atr_multiple": 1.5},
    "cost_bps": 1,
    # By the default rule, the model without an edge would make no trades to look at.
    "threshold": 0.4,
    "holdout": 0.4,
}
_TRAININGS = [
    {"name": "demo-edge", "dataset": _EDGE, **_MONEY_QUESTION},
    {"name": "demo-no-edge", "dataset": _NO_EDGE, **_MONEY_QUESTION},
    *({"name": f"demo-{kind}", "dataset": _NO_EDGE, "kind": kind} for kind in KINDS),
]


def load_demo(settings: Settings, wait: bool) -> None:
    with closing(Store(settings.database_url)) as store, closing(Jobs(store, settings)) as jobs:
        datasets = Datasets(store)
        for name in _MARKETS.keys() - {dataset.name for dataset in datasets.list()}:
            walk, note = _MARKETS[name]
            datasets.put(name, Reading(walk(_BARS, seed=0), [note]))
        requests = map(TrainingRequest.model_validate, _TRAININGS)
        under_way = {job.model: job for job in jobs.list() if not job.is_finished}
        stored = store.models.catalogue().versions
        missing = [request for request in requests if request.name not in stored]
        for job in [under_way.get(request.name) or jobs.train(request) for request in missing]:
            typer.echo(f"Demo:     training {job.model}")
            while wait and not jobs.get(job.id).is_finished:
                time.sleep(0.1)
