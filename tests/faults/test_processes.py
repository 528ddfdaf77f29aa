"""`serve` as a family of processes: what they add up to, and how they end."""

import httpx
import psutil
import pytest

from tests.faults import traps as at
from tests.faults.calls import ROW, finish, kmeans, look_up, metric, train, versions
from tests.support.processes import is_gone, wait_until_gone
from tests.support.service import Service, ok

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def connect(service):
    """A client that keeps its one connection, and the API process at the other end."""
    client = httpx.Client(base_url=service.url, timeout=300, trust_env=False)
    request_id = client.get("/jobs").headers["X-Request-Id"]
    service.wait_for_log(request_id)
    (pid,) = (r["pid"] for r in service.records() if r.get("request_id") == request_id)
    return client, psutil.Process(pid)


def connect_to_other(service, process):
    process.suspend()
    other = connect(service)
    process.resume()
    return other


def wait_for_both(service):
    """`/ready` needs only one API process, and Ctrl-C during the other's imports is not quiet."""
    first, process = connect(service)
    first.close()
    connect_to_other(service, process)[0].close()


@only_sqlite
def test_metrics_add_up_and_a_killed_api_process_is_replaced(site, name):
    service = site.serve("--workers=2")
    train(service, name)
    first, survivor = connect(service)
    second, killed = connect_to_other(service, survivor)
    cached = []
    for client in (first, second):
        for _ in range(5):
            ok(client.post("/softmax", json={"model": name, "features": ROW}))
        # Answered after the predictions before it have been counted.
        client.get("/health")
        client.close()
        cached.append(metric(service, "barlens_model_cache_bytes"))
    assert cached[1] == 2 * cached[0] > 0
    assert metric(service, "barlens_jobs", state="succeeded") == 1
    assert metric(service, "barlens_workers") == 1

    killed.kill()
    service.wait_for_log(f"API process {killed.pid} ended")
    third, replacement = connect_to_other(service, survivor)
    third.close()
    assert replacement not in (killed, survivor)
    assert metric(service, "barlens_model_cache_bytes") == cached[0]
    assert metric(service, "barlens_request_seconds_count", route="/softmax", status="200") == 10

    family = service.descendants()
    service.kill()
    wait_until_gone(family)


def test_after_kill_9_of_serve_nothing_is_left_and_a_restart_finishes_the_job(site, name):
    with site.traps.at(at.FITTING):
        service = site.serve()
        job = ok(service.http.post("/models", json=kmeans(name)))
        site.traps.caught()
        family = service.descendants()
        service.kill()
        wait_until_gone(family)
    service = site.serve()
    finish(service, job)
    assert versions(service, name) == [1]


@pytest.mark.parametrize(
    ("database_url", "stop", "workers"),
    [
        ("sqlite", Service.interrupt, 1),
        ("sqlite", Service.terminate, 2),
        ("postgres", Service.terminate, 1),
        ("postgres", Service.interrupt, 2),
    ],
    indirect=["database_url"],
)
def test_a_clean_shutdown_answers_a_waiting_client_and_hands_its_job_back(
    site, name, stop, workers, in_background
):
    with site.traps.at(at.FITTING):
        service = site.serve(f"--workers={workers}")
        if workers == 2:
            wait_for_both(service)
        waiting = in_background(service.http.post, "/models?wait=3600", json=kmeans(name))
        trainer, family = site.traps.caught(), service.descendants()
        assert stop(service) == 0
        assert is_gone(trainer)
    job = ok(waiting.result(), 202)
    wait_until_gone(family)
    assert "Traceback" not in service.log
    assert [record for record in service.records() if record["level"] != "info"] == []
    assert list(site.folder.glob("barlens-metrics-*")) == []

    handed_back = look_up(site.serve("--no-trainer"), job)
    assert (handed_back["state"], handed_back["attempts"]) == ("queued", 0)
