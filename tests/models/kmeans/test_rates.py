import numpy as np

from barlens.market.table import Table
from tests.support.models import fit


def test_small_clusters_borrow_their_neighbours_rows(numpy_compute):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 4000)
    table = Table({"x": x, "buy": 1.0 * (rng.random(len(x)) < x)})
    model = fit(table, numpy_compute, "kmeans", buy="buy", holdout=0)
    forecast, _ = model.pipeline.forecast(x[:, None], numpy_compute)
    # A cluster's own 20 rows would miss by 0.09.
    assert np.sqrt(np.mean((forecast[:, 0] - x) ** 2)) < 0.04
