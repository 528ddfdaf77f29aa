"""A Postgres that stops, and one that hangs."""

import time
from contextlib import contextmanager, suppress

import psutil
import psycopg
import pytest

from tests.faults import traps as at
from tests.faults.calls import ROW, finish, kmeans, metric, predict, submit, train, versions
from tests.support.processes import wait_for, wait_until_gone
from tests.support.service import ok, refused

pytestmark = pytest.mark.parametrize("shared_site", ["postgres"], indirect=True)


@contextmanager
def stopped(postgres, _url):
    postgres.stop()
    yield
    postgres.start()


@contextmanager
def frozen(_postgres, url):
    with psycopg.connect(url) as connection:
        server = psutil.Process(connection.info.backend_pid).parent()
    server.suspend()
    family = server.children()
    try:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in [*family, server]:
            with suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.fixture(params=[stopped, frozen])
def outage(request, postgres, shared_site):
    return lambda: request.param(postgres, shared_site.database_url)


def wait_until_ready(service):
    wait_for(lambda: service.http.get("/ready").is_success, "the recovery")


def test_cached_models_answer_writes_get_503_and_all_recovers(
    served, outage, postgres, traps, name, in_background
):
    train(served, name), train(served, f"{name}-unused")
    before = ok(predict(served, name)), served.ask("softmax", name, rows=[ROW] * 3)
    processes = served.descendants()
    with traps.at(at.FITTING):
        waiting = in_background(served.http.post, "/models?wait=200", json=kmeans(name))
        trainer = traps.caught()
        trainer.suspend()

    with outage():
        trainer.resume()
        # More than the API has threads, so a prediction that needed one would wait with them.
        writes = [in_background(served.http.post, "/models", json=kmeans(name)) for _ in range(60)]
        assert (ok(predict(served, name)), served.ask("softmax", name, rows=[ROW] * 3)) == before
        replies = [write.result() for write in writes]
        replies += [predict(served, f"{name}-unused"), served.http.get("/ready")]
        for reply in replies:
            assert postgres.password not in refused(reply, 503, "database_unavailable")
            assert reply.headers["Retry-After"]
        assert (ok(predict(served, name)), served.ask("softmax", name, rows=[ROW] * 3)) == before
        assert ok(served.http.get("/health"))["status"] == "ok"
        assert metric(served, "barlens_model_cache_bytes") > 0

    assert ok(waiting.result(), 201)["version"] == 2
    wait_until_ready(served)
    assert train(served, name)["version"] == 3
    assert versions(served, name) == [1, 2, 3]
    assert served.descendants() == processes
    assert postgres.password not in served.log


def test_a_hung_database_holds_up_no_prediction(shared_site, served, postgres, name, in_background):
    train(served, name)
    ok(predict(served, name))
    with frozen(postgres, shared_site.database_url):
        stuck = in_background(served.http.get, "/jobs")
        answered = 0
        while not stuck.done():
            ok(predict(served, name))
            answered += 1
        refused(stuck.result(), 503, "database_unavailable")
    assert answered > 10
    wait_until_ready(served)


def test_a_wait_for_a_lock_is_not_taken_for_a_hang(served, traps, name, in_background):
    with traps.at(at.SAVING):
        job = submit(served, name)
        traps.caught()
        blocked = in_background(submit, served, name)
        with pytest.raises(TimeoutError):
            blocked.result(timeout=3)
    assert [finish(served, each)["version"] for each in (job, blocked.result())] == [1, 2]


def test_the_queue_does_not_back_off_during_an_outage(served, postgres, traps, name):
    with traps.at(at.SAVED):
        submit(served, name)
        traps.caught()
        postgres.stop()
    # Left to itself, DBOS would by now be in the second of its ever longer sleeps.
    time.sleep(2)
    postgres.start()
    wait_until_ready(served)
    assert train(served, name)["version"] == 2
    assert "(attempt 2)" not in served.log


def test_sigterm_ends_a_service_whose_database_is_away(shared_site, outage):
    service = shared_site.serve()
    service.wait_for_log(" started")
    children = service.descendants()
    with outage():
        service.wait_for_log("waiting for the database")
        assert service.terminate() == 0
        wait_until_gone(children)
