"""Appends that share a transaction, and bars that stay loose, give what plain appends give."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from barlens.datasets import Datasets
from barlens.datasets.chunks import rows_per_chunk
from barlens.market.files import Reading
from barlens.market.synthetic import random_walk
from barlens.market.table import Table
from tests.support.service import ok, refused
from tests.support.watches import Live

CHUNK = rows_per_chunk(5)
BARS = random_walk(CHUNK + 400, seed=2)


def assert_same_rows(part, other):
    assert (part.first_row, part.info.sha256) == (other.first_row, other.info.sha256)
    np.testing.assert_array_equal(part.table.time, other.table.time)
    np.testing.assert_equal(part.table.columns, other.table.columns)


def test_a_live_feed_holds_the_same_as_plain_appends_whatever_it_sends(store):
    rng, fed, plain, newest = np.random.default_rng(0), Datasets(store), Datasets(store), CHUNK - 70
    for name in ("fed", "plain"):
        plain.put(name, Reading(BARS.take(slice(newest)), []))
    loose = 0
    for _ in range(90):
        step = rng.choice(["next", "overlap", "correct", "early", "delete"], p=[0.6] + [0.1] * 4)
        if step == "delete":
            newest -= 1
            for name in ("fed", "plain"):
                plain.delete_rows(name, BARS.time[newest], None)
            continue
        start = {"next": newest, "overlap": newest - 90, "correct": newest - 2, "early": 5}[step]
        newest += int(rng.integers(1, 4)) * (step in ("next", "overlap"))
        sent = BARS.take(slice(start, 6 if step == "early" else newest))
        if step in ("correct", "early"):
            sent = Table(sent.columns | {"volume": rng.uniform(size=len(sent))}, sent.time)
        plain.append("plain", Reading(sent, []))
        with store.watches.edit() as edit:
            fed.within(edit).append("fed", Reading(sent, []))

        with store.datasets.view("fed") as view:
            loose += bool(view.loose_rows)
        for reader in (fed, Datasets(store)):
            assert_same_rows(reader.tail("fed", 300), plain.tail("plain", 300))
        assert_same_rows(*(fed.load(name, BARS.time[CHUNK - 99]) for name in ("fed", "plain")))
        assert fed.snapshot("fed")[1] == plain.snapshot("plain")[1]
    assert (newest > CHUNK + 20, loose > 40) == (True, True)


def test_an_append_that_is_refused_does_not_harm_those_that_came_with_it(service, name):
    live = Live(service, name, BARS)
    for number in range(12):
        service.upload(f"{name}-{number}", BARS.take(slice(1000)))
        body = {"model": name, "dataset": f"{name}-{number}"}
        ok(service.http.put(f"/watches/{name}-{number}", json=body))
    bar = [live.times[1000], *(BARS.columns[each][1000] for each in BARS.columns)]

    def send(number):
        sent = [bar[0], *np.multiply(bar[1:], 5).tolist()] if number % 4 == 1 else bar
        return service.http.post(f"/datasets/{name}-{number % 12}/rows", json=[sent])

    with ThreadPoolExecutor(24) as threads:
        replies = list(threads.map(send, range(24)))

    expected = live.send()["buy"]
    for number, reply in enumerate(replies):
        journal = ok(service.http.get(f"/watches/{name}-{number % 12}/signals"))
        if number % 4 == 1:
            refused(reply, 409, "rewrites_history")
            assert journal == []
        else:
            assert [each["buy"] for each in ok(reply)["signals"] + journal] == [expected] * 2
