"""Each bar is journalled once, each retraining starts once and no event is lost, whoever dies."""

from contextlib import closing

import httpx
import pytest

from tests.faults.calls import metric
from tests.support.markets import turning_walk
from tests.support.processes import wait_for, wait_until_gone
from tests.support.service import ok
from tests.support.watches import Live, receiving
from tests.support.workers import worker_of

BARS = turning_walk(1200, seed=3)

JOURNALLING = "sql INSERT INTO watch_events"
REPLYING = "log request"
STEPS_OF_A_WORKER = {
    "deciding": "sql UPDATE model_names SET active_version",
    "decided": "log Watch %s: %s",
    "submitting": "sql INSERT INTO job_chunks",
    "recording": "sql UPDATE watch_reviews SET revision",
    "dispatching": "sql UPDATE watches SET courier",
    "delivered": "sql DELETE FROM watch_events",
}


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


def assert_each_once(live, receiver, rounds):
    watch, times = live.trained(), live.times[1000 : live.sent]
    assert [entry["time"] for entry in live.journal()] == times
    jobs = [job for job in ok(live.http.get("/jobs")) if job["model"] == live.name]
    assert [job["state"] for job in jobs] == ["succeeded"] * (1 + rounds)
    assert (watch["version"], live.versions()) == (rounds, list(range(1, rounds + 2)))
    assert [signal["time"] for signal in receiver.wait_for("signal", len(times))] == times
    promotions = receiver.wait_for("promotion", rounds - 1)
    assert [promotion["version"] for promotion in promotions] == list(range(2, rounds + 1))


def watched(service, name, receiver):
    """With a challenger, one bar before its verdict and the next retraining."""
    live = Live(service, name, BARS, retrain_every=3, promote="always", webhook=receiver.url)
    live.feed(3)
    live.trained()
    live.feed(2)
    receiver.wait_for("signal", 5)
    return live


def test_two_replicas_that_get_each_bar_twice_journal_it_once(
    shared_site, served, name, receiver, in_background
):
    with closing(shared_site.serve()) as replica:
        live = Live(served, name, BARS, retrain_every=5, promote="always", webhook=receiver.url)
        for row in range(1000, 1010):
            bar, clients = BARS.take(slice(row, row + 1)), [served.http, replica.http] * 2
            sent = [in_background(live.post, bar, http) for http in clients]
            looks = [in_background(http.get, f"/watches/{name}") for http in clients]
            first, *others = (ok(reply.result())["signals"] for reply in sent)
            assert others == [first] * 3
            assert all(look.result().is_success for look in looks)
            live.sent += 1
            live.trained()
        assert_each_once(live, receiver, rounds=2)
        replica.terminate()


@pytest.mark.parametrize("point", [JOURNALLING, REPLYING], ids=["journalling", "replying"])
def test_an_append_to_a_killed_api_can_be_repeated(
    shared_site, served, traps, name, receiver, point, in_background
):
    replica, live = shared_site.serve("--no-trainer"), watched(served, name, receiver)
    with traps.at(point):
        sent = in_background(live.post, BARS.take(slice(1005, 1006)), replica.http)
        assert traps.caught() == replica.process
        replica.kill()
    if point == JOURNALLING:
        assert isinstance(sent.exception(), httpx.TransportError)
    stored = 5 + (point == REPLYING)
    assert len(live.journal()) == ok(served.http.get(f"/datasets/{name}"))["rows"] - 1000 == stored

    assert live.send()["version"] == 1
    assert_each_once(live, receiver, rounds=2)


@pytest.mark.parametrize("step", STEPS_OF_A_WORKER)
def test_a_killed_worker_loses_and_repeats_nothing(
    served, traps, name, receiver, step, in_background
):
    live, worker = watched(served, name, receiver), worker_of(served)
    wait_for(lambda: not metric(served, "barlens_watch_undelivered_events"), "the deliveries")
    live.get()
    with traps.at(STEPS_OF_A_WORKER[step]):
        sent = in_background(live.send)
        assert traps.caught() == worker
        children = worker.children(recursive=True)
        worker.kill()
        wait_until_gone([worker, *children])
    sent.result()

    worker_of(served)
    assert_each_once(live, receiver, rounds=2)
