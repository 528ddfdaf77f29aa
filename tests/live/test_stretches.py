"""Part of a journal is settled as the whole is, and a backfill keeps no other writer waiting."""

import numpy as np
import pytest

from barlens.compute.backend import open_compute
from barlens.compute.devices import choose_device
from barlens.datasets import Datasets
from barlens.live import feed, forecasts
from barlens.live.feed import Arrival
from barlens.live.journal import blank_entries, with_entries
from barlens.live.review import Resources
from barlens.live.scores import JournalQuery
from barlens.live.service import Watches
from barlens.live.watch import WatchRequest
from barlens.market.files import Reading
from barlens.market.synthetic import random_walk
from barlens.market.times import in_microseconds
from barlens.models.file import dump_model
from barlens.serving.cache import ModelCache
from tests.support.models import fit
from tests.support.watches import CHEAP_MODEL

BARS, HISTORY = random_walk(4000, seed=5), 1000
EVERYTHING = JournalQuery()


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/barlens.db"


def watched(store, rows, **terms):
    """A watch `w` from bar `HISTORY` on, of a dataset `d` that has `rows` bars."""
    compute, datasets = open_compute(choose_device("numpy", None), "numpy", 1), Datasets(store)
    model = fit(BARS.take(slice(HISTORY)), compute, **CHEAP_MODEL | terms)
    store.models.add("m", dump_model(model), model.info.model_dump(mode="json"), True)
    watches = Watches(Resources(store, datasets, ModelCache(store.models, 1 << 26), compute, None))
    datasets.put("d", Reading(BARS.take(slice(HISTORY)), []))
    watches.put("w", WatchRequest(model="m", dataset="d"))
    datasets.put("d", Reading(BARS.take(slice(rows)), []))
    return watches


@pytest.mark.parametrize(
    ("label", "share", "most_settled"),
    [("barrier", 1, 300), ("return", 0.7, 300), ("return", 0.1, 300), ("return", 1, 3000)],
)
def test_any_stretch_has_the_trades_of_the_whole_journal(store, label, share, most_settled):
    watches = watched(store, len(BARS), label={"type": label, "horizon": 7, "atr_multiple": 2})
    rng, entries = np.random.default_rng(0), blank_entries(in_microseconds(BARS.time[HISTORY:]))
    entries["side"] = rng.choice([-1, 0, 1], len(entries), p=[share / 2, 1 - share, share / 2])
    entries["buy"], entries["sell"], entries["version"] = 0.3, 0.3, 1
    with store.watches.edit() as edit:
        edit.add_pages(with_entries("w", b"", entries)[1])
        edit.update([{"watch": "w", "bars": len(entries)}])
    whole = watches.journal("w", EVERYTHING, lambda _: None).columns()["net_bps"]

    settled = []
    for limit in (1, 2, 3, *range(40, 48)):
        stretch = watches.journal("w", JournalQuery(limit=limit), settled.append)
        np.testing.assert_array_equal(stretch.columns()["net_bps"], whole[-limit:])
        if limit > 7:
            assert stretch.report().trades.total_bps == pytest.approx(np.nansum(whole[-limit:-7]))
    assert max(settled) <= most_settled


@pytest.mark.parametrize("is_changed_meanwhile", [False, True])
def test_a_backfill_is_forecast_while_others_can_write(store, monkeypatch, is_changed_meanwhile):
    watches, forecast, others = watched(store, HISTORY), forecasts.loaded_rows, Datasets(store)
    written = []

    def write_and_forecast(request, *rest):
        if not (request.latest or written):
            name = "d" if is_changed_meanwhile else "other"
            written.append(others.put(name, Reading(BARS.take(slice(HISTORY - 3)), [])))
        return forecast(request, *rest)

    monkeypatch.setattr(feed, "_MOST_QUICK_FORECASTS", 100)
    monkeypatch.setattr(forecasts, "loaded_rows", write_and_forecast)
    sent = Reading(BARS.take(slice(HISTORY, 2000)), [])
    watches.append(Arrival("d", sent.table, lambda each: each.append("d", sent))).result()

    journal = watches.journal("w", EVERYTHING, lambda _: None)
    resources = journal.resources
    now = forecasts.Forecaster(resources.models, resources.compute, others, "d")
    late = now.earlier("m", 1, in_microseconds(sent.table.time[:-1]))()
    assert (len(written), len(journal.entries)) == (1, 1000)
    assert journal.entries[:-1].tobytes() == late.tobytes()
