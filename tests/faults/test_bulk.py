"""Heavy requests run in bulk processes, which can be stopped or lost without harm to the rest."""

import gzip
import json
import signal
from concurrent.futures import as_completed
from contextlib import suppress

import httpx
import numpy as np
import psutil
import pytest

from barlens.market.synthetic import random_walk
from tests.faults import traps as at
from tests.faults.calls import ROW, kmeans, predict, train
from tests.support.bars import as_csv
from tests.support.processes import is_gone, wait_for
from tests.support.service import ok, refused
from tests.support.workers import bulk_processes_of, worker_of

pytestmark = pytest.mark.parametrize("shared_site", ["sqlite"], indirect=True)

PENDING = 4
ROWS = np.random.default_rng(0).normal(size=(40_000, 3)).tolist()
BATCH = json.dumps({"model": "model", "rows": ROWS})
PACKED = gzip.compress(b"a\n1\n")
FEW = {"clusters": 2}


@pytest.fixture(scope="module")
def served(shared_site):
    settings = {"bulk_processes": 1, "spare_bulk_processes": 1, "max_pending_requests": PENDING}
    service = shared_site.serve(**settings)
    train(service, "model")
    worker_of(service)
    ok(service.http.put("/datasets/long", content=b"1,2,3\n" * 150_000))
    return service


@pytest.fixture
def bulk(served):
    ok(served.http.put("/datasets/packed", content=PACKED))
    (process,) = bulk_processes_of(served)
    yield process
    with suppress(psutil.NoSuchProcess):
        process.resume()


def test_heavy_requests_wait_their_turn_and_light_ones_do_not(served, bulk, name, in_background):
    http = served.http
    bulk.suspend()
    heavy = [
        in_background(http.post, "/softmax", content=BATCH),
        in_background(http.get, "/softmax?model=model&dataset=long&format=csv"),
        in_background(http.put, f"/datasets/{name}", content=PACKED),
        in_background(http.post, "/models?wait=300", json=kmeans(name, rows=ROWS, params=FEW)),
        in_background(http.get, "/models/model/export"),
    ]
    heavy.remove(one_too_many := next(as_completed(heavy, timeout=90)))
    refused(one_too_many.result(), 429, "too_many_requests")
    ok(predict(served, "model"))
    ok(http.get("/softmax?model=model&dataset=long&latest=true"))
    ok(http.post("/softmax", json={"model": "model", "rows": ROWS[:100]}))
    ok(http.post(f"/datasets/{name}-light/rows", content=b"a\n1\n"))
    assert not any(request.done() for request in heavy)
    bulk.resume()
    assert [request.result().is_success for request in heavy] == [True] * PENDING


def test_a_short_period_of_a_long_dataset_needs_no_turn(served, bulk):
    bars = random_walk(70_000, seed=0)
    ok(served.http.put("/datasets/years", content=as_csv(bars)))
    served.train("years", "kmeans", dataset="years", to=str(bars.time[999]), params=FEW)
    bulk.suspend()
    period = {"dataset": "years", "from": str(bars.time[-50]), "to": str(bars.time[-11])}
    assert len(served.ask("softmax", "years", **period)["time"]) == 40
    assert len(ok(served.http.post("/features", json=period))["time"]) == 40
    assert len(ok(served.http.get(f"/datasets/years/bars?from={period['from']}"))["time"]) == 50


def test_an_unknown_model_is_refused_without_a_turn(served, bulk):
    bulk.suspend()
    for url, body in [("/softmax", '{"model": "nothing", '), ("/softmax?model=nothing", "")]:
        refused(served.http.post(url, content=body + "?" * 300_000), 404, "model_not_found")


def test_a_client_that_waits_for_its_job_keeps_no_bulk_process(served, traps, name, in_background):
    body = kmeans(name, rows=ROWS, params=FEW)
    with traps.at(at.SAVING):
        waiting = in_background(served.http.post, "/models?wait=300", json=body)
        traps.caught()
        ok(served.http.post("/softmax", content=BATCH))
    assert ok(waiting.result(), 201)["training"]["rows"] == len(ROWS)


def test_both_processes_see_a_change_of_version_at_once(served, name):
    exported = served.http.get("/models/model/export").content
    for version in (1, 2):
        ok(served.http.post(f"/models/{name}/import", content=exported))
        assert ok(predict(served, name))["version"] == version
    for version in (1, 2, 1):
        ok(served.http.post(f"/models/{name}/activate", json={"version": version}))
        assert served.ask("softmax", name, rows=[ROW] * 20_000)["version"] == version


def test_a_killed_process_fails_one_request_and_changes_nothing(served, traps, name, in_background):
    with traps.at(at.STORING):
        upload = in_background(served.http.put, f"/datasets/{name}", content=gzip.compress(b"b\n7"))
        traps.caught().kill()
        refused(upload.result(), 503, "bulk_process_ended")
    refused(served.http.get(f"/datasets/{name}"), 404, "dataset_not_found")
    ok(served.http.put(f"/datasets/{name}", content=PACKED), 201)


def test_a_parser_that_crashes_blames_the_file(served, traps, name, in_background):
    with traps.at(at.PARSING):
        upload = in_background(served.http.put, f"/datasets/{name}", content=PACKED)
        traps.caught().send_signal(signal.SIGUSR1)
        assert "damaged" in refused(upload.result(), 422, "bad_file")
    ok(served.http.put(f"/datasets/{name}", content=PACKED), 201)


def test_a_process_that_dies_while_idle_is_replaced(served, bulk):
    bulk.kill()
    wait_for(lambda: is_gone(bulk) and bulk.num_threads() == 1, "the end of all its threads")
    ok(served.http.post("/softmax", content=BATCH))


def test_a_reply_that_breaks_off_does_not_look_whole(served, traps, in_background):
    with traps.at(at.REPLYING):
        reply = in_background(served.http.get, "/softmax?model=model&dataset=long&format=csv")
        traps.caught().kill()
        with pytest.raises(httpx.TransportError):
            reply.result()
