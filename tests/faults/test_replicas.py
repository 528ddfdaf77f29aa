"""Two replicas and a worker, on one database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import traps as at
from tests.faults.calls import ROW, finish, kmeans, predict, submit, train, versions
from tests.support.jobs import labelled_csv
from tests.support.processes import wait_for
from tests.support.service import ok, refused


@pytest.fixture(scope="module")
def replicas(shared_site):
    """All three processes start together, on an empty database."""
    shared_site.worker()
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(shared_site.serve, ["--no-trainer"] * 2))


def test_replicas_that_start_together_share_one_database(replicas, name):
    train(replicas[0], name)
    assert ok(predict(replicas[1], name)) == ok(predict(replicas[0], name))
    for replica in replicas:
        assert [record for record in replica.records() if record["level"] != "info"] == []


def test_each_change_reaches_the_other_replica_unasked(replicas, name):
    writer, reader = replicas

    def served_version():
        return predict(reader, name).json().get("version")

    train(writer, name)
    assert served_version() == 1
    train(writer, name)
    wait_for(lambda: served_version() == 2, "the new version")
    ok(writer.http.post(f"/models/{name}/activate", json={"version": 1}))
    wait_for(lambda: served_version() == 1, "the rollback")
    writer.http.delete(f"/models/{name}")
    wait_for(lambda: served_version() is None, "the deletion")
    refused(predict(reader, f"{name}@1"), 404, "model_not_found")


def test_under_50_retrainings_and_rollbacks_each_reply_is_wholly_of_its_version(
    replicas, name, in_background
):
    done = threading.Event()

    def ask_until_done(replica):
        replies = []
        while not done.wait(0.005):
            replies.append(replica.ask("softmax", name, features=ROW))
        return replies

    def activate(replica, version):
        ok(replica.http.post(f"/models/{name}/activate", json={"version": version}))
        assert ok(predict(replica, name))["version"] == version

    train(replicas[0], name)
    clients = [in_background(ask_until_done, replica) for replica in replicas * 2]
    try:
        for version in range(2, 52):
            one, other = replicas[version % 2], replicas[1 - version % 2]
            train(one, name, activate=False, params={"clusters": version + 2})
            activate(one, version)
            activate(other, version - 1)
    finally:
        done.set()

    expected = {v: ok(predict(replicas[0], f"{name}@{v}")) for v in versions(replicas[0], name)}
    assert [len(reply["softmax"]) for reply in expected.values()] == list(range(3, 54))
    for replies in (client.result() for client in clients):
        assert all(reply == expected[reply["version"]] for reply in replies)
        assert len({reply["version"] for reply in replies}) > 10


def test_one_idempotency_key_sent_to_both_replicas_trains_once(replicas, name, in_background):
    request = {"json": kmeans(name), "headers": {"Idempotency-Key": name}}
    sent = [in_background(each.http.post, "/models?wait=200", **request) for each in replicas * 4]
    assert [ok(reply.result(), 201)["version"] for reply in sent] == [1] * 8
    assert versions(replicas[0], name) == [1]


def test_replacing_or_deleting_a_dataset_does_not_change_a_queued_job(replicas, traps, name):
    one, other = replicas
    with traps.at(at.FITTING):
        submit(one, f"{name}-ahead")
        traps.caught()
        datasets, jobs = [], []
        for rows in (100, 200):
            datasets.append(ok(other.http.put(f"/datasets/{name}", content=labelled_csv(rows))))
            jobs.append(submit(one, name, dataset=name))
        assert other.http.delete(f"/datasets/{name}").status_code == 204
    for dataset, job in zip(datasets, jobs, strict=True):
        model = ok(one.http.get(f"/models/{name}@{finish(one, job)['version']}"))
        assert model["training"]["rows"] == dataset["rows"]
        assert model["data"]["sha256"] == dataset["sha256"]
