"""A synthetic dataset and a model of each kind, so that there is something to try at once."""

import time
from contextlib import closing

import typer

from barlens.datasets import Datasets
from barlens.jobs.submit import Jobs
from barlens.market.files import Reading
from barlens.market.synthetic import random_walk
from barlens.models.kinds import KINDS
from barlens.models.request import TrainingRequest
from barlens.settings import Settings
from barlens.store.database import Store

_DATASET = "demo-synthetic"
# Few enough for FREL to need one run, so that the service starts in seconds.
_BARS = 2200
_NOTE = "These bars are a generated random walk, not a market. Nothing in them can be traded."


def load_demo(settings: Settings, wait: bool) -> None:
    with closing(Store(settings.database_url)) as store, closing(Jobs(store, settings)) as jobs:
        datasets = Datasets(store)
        if _DATASET not in {dataset.name for dataset in datasets.list()}:
            datasets.put(_DATASET, Reading(random_walk(_BARS, seed=0), [_NOTE]))
        requests = [TrainingRequest(name=f"demo-{k}", kind=k, dataset=_DATASET) for k in KINDS]
        under_way = {job.model: job for job in jobs.list() if not job.is_finished}
        stored = store.models.catalogue().versions
        missing = [request for request in requests if request.name not in stored]
        for job in [under_way.get(request.name) or jobs.train(request) for request in missing]:
            typer.echo(f"Demo:     training {job.model} on {_DATASET}")
            while wait and not jobs.get(job.id).is_finished:
                time.sleep(0.1)
