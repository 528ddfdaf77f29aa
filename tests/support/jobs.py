"""Small requests, and a migrated database to send them to."""

import json
from contextlib import closing, contextmanager

import numpy as np

from barlens.jobs.queue import migrate
from barlens.jobs.submit import Jobs
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.models.request import TrainingRequest
from barlens.research.request import EvaluationRequest
from barlens.settings import Settings
from barlens.store.database import Store
from tests.support.bars import as_csv
from tests.support.tables import at_minutes

ROWS = np.random.default_rng(0).normal(size=(60, 3)).tolist()


def training(name="model", **fields):
    data = {} if "dataset" in fields else {"rows": ROWS}
    body = {"name": name, "kind": "kmeans"} | data | fields
    return TrainingRequest.model_validate_json(json.dumps(body))


def endless_training(name="endless"):
    """Far outlasts a test, in little memory, and reports progress as it goes."""
    rows = np.random.default_rng(0).normal(size=(2000, 20))
    params = {"bootstraps": 100, "bootstrap_size": 1500, "permutations": 100}
    return training(
        name, kind="frel", rows=rows.tolist(), target=rows[:, 0].tolist(), params=params
    )


def evaluation(**fields):
    return EvaluationRequest.model_validate_json(json.dumps(fields))


def labelled_table(rows=600, seed=0):
    """`up` and `down` follow from `x`, and `coin` from nothing."""
    x, y, chance = np.random.default_rng(seed).normal(size=(3, rows))
    columns = {"x": x, "y": y, "up": x > 0.5, "down": x < -0.5, "coin": chance > 0}
    as_floats = {name: values.astype(float) for name, values in columns.items()}
    return Reading(Table(as_floats, at_minutes(60 * np.arange(rows))), [])


def labelled_csv(rows=600, seed=0):
    return as_csv(labelled_table(rows, seed).table)


@contextmanager
def migrated(database_url):
    """The store and its jobs."""
    with closing(Store(database_url)) as store:
        migrate(store)
        with closing(Jobs(store, Settings())) as jobs:
            yield store, jobs
