"""Training without a service."""

import numpy as np

from barlens.market.series import Series, Source
from barlens.market.table import Table
from barlens.models import kinds
from barlens.models.checks import checked_plan
from barlens.models.request import Training
from barlens.models.training.train import train

KINDS = list(kinds.KINDS)
FORECASTERS = ["kmeans", "fptree", "perceptron"]
SOURCE = Source(dataset="data", sha256="0", symbol=None, spacing_seconds=3600)


def no_progress(stage, share):
    pass


def fit(table, compute, kind, progress=no_progress, start=None, **fields):
    request = Training.model_validate({"kind": kind, **fields})
    data = [Series(table, SOURCE)]
    return train(request, checked_plan(request, data, 10**9, start), data, compute, progress, start)


def planted(rows=400, features=4, seed=0):
    """Buy where x0 is high, and sell where it is low. The other columns are noise."""
    values = np.random.default_rng(seed).uniform(-1, 1, (features, rows))
    columns = {f"x{number}": column for number, column in enumerate(values)}
    return Table(columns | {"buy": 1.0 * (values[0] > 0.2), "sell": 1.0 * (values[0] < -0.4)})


def with_columns(table, **columns):
    return Table(table.columns | columns, table.time)


def matrix(table, model):
    return np.column_stack([table.columns[name] for name in model.info.features])


def answers(model, rows, compute):
    """Every number that the model would serve for these rows, side by side."""
    results = {"softmax": "softmax", "weights": "scaled", "probability": "probabilities"}
    flows = {route: model.pipeline.run(route, rows, compute) for route in model.info.serves}
    return np.hstack([getattr(flow, results[route]) for route, flow in flows.items()])


def trained_report(bars, compute, refit=False, **request):
    return fit(bars, compute, refit=refit, **request).info.report
