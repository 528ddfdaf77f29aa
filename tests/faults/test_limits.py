"""Each limit, set low: what just fits is taken, and what passes it is refused by name."""

import gzip
import json

import pytest

from tests.faults import traps as at
from tests.faults.calls import ROW, finish, kmeans, metric, predict, submit, train
from tests.support.processes import wait_for
from tests.support.service import ok, refused
from tests.support.sockets import open_request

pytestmark = pytest.mark.parametrize("shared_site", ["sqlite"], indirect=True)

UPLOAD, BODY, MATRIX, REPLY, QUEUED, PENDING, CACHE = 200_000, 50_000, 600, 300, 2, 3, 100_000
VALUES = 6000


@pytest.fixture(scope="module")
def served(shared_site):
    service = shared_site.serve(
        max_upload_bytes=UPLOAD,
        max_body_bytes=BODY,
        max_body_values=VALUES,
        max_matrix_values=MATRIX,
        max_reply_numbers=REPLY,
        max_queued_jobs=QUEUED,
        max_pending_requests=PENDING,
        cache_bytes=CACHE,
    )
    train(service, "model")
    return service


def whole(body):
    return body


def chunked(body):
    return (body[start : start + 1000] for start in range(0, len(body), 1000))


def csv_of_size(size):
    """Its rows are longer as text than as numbers."""
    return (b"a,b\n" + (b"1,2.".ljust(39, b"5") + b"\n") * (size // 40 - 1)).ljust(size, b"\n")


@pytest.mark.parametrize("send", [whole, chunked, gzip.compress])
@pytest.mark.parametrize(("method", "path"), [("PUT", ""), ("POST", "/rows")])
def test_the_upload_limit(served, name, send, method, path):
    url = f"/datasets/{name}{path}"
    too_large = served.http.request(method, url, content=send(csv_of_size(UPLOAD + 1)))
    code = "upload_too_large" if send is gzip.compress else "body_too_large"
    assert "BARLENS_MAX_UPLOAD_BYTES" in refused(too_large, 413, code)
    fitting = ok(served.http.request(method, url, content=send(csv_of_size(UPLOAD))))
    assert fitting["rows"] == UPLOAD // 40 - 1


def test_an_upload_is_also_counted_by_its_values(served, name):
    reply = served.http.put(f"/datasets/{name}", content=b"1,2,3,4,5\n" * (UPLOAD // 30))
    assert "BARLENS_MAX_UPLOAD_BYTES" in refused(reply, 413, "upload_too_large")


@pytest.mark.parametrize("send", [whole, chunked])
def test_a_form_is_held_to_the_upload_limit(served, send):
    form = served.http.build_request("PUT", "/", files={"file": csv_of_size(UPLOAD + 1)})
    headers = {"Content-Type": form.headers["Content-Type"]}
    reply = served.http.put("/datasets/form", content=send(form.read()), headers=headers)
    assert "BARLENS_MAX_UPLOAD_BYTES" in refused(reply, 413, "body_too_large")


@pytest.mark.parametrize("send", [whole, chunked])
def test_the_body_limit(served, send):
    body = json.dumps({"model": "model", "features": ROW}).encode()
    ok(served.http.post("/softmax", content=send(body.ljust(BODY))))
    for path in ("/softmax", "/features", "/models", "/evaluations"):
        reply = served.http.post(path, content=send(body.ljust(BODY + 1)))
        assert "BARLENS_MAX_BODY_BYTES" in refused(reply, 413, "body_too_large")


@pytest.mark.parametrize(
    "start",
    [
        "Content-Length: 1000000000000\r\n\r\n",
        f"Transfer-Encoding: chunked\r\n\r\n{BODY + 1:x}\r\n{' ' * (BODY + 1)}\r\n",
    ],
    ids=["declared", "chunked"],
)
def test_a_body_is_refused_before_it_has_ended(served, start):
    with open_request(served, f"POST /softmax\n{start}") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_the_limit_on_values(served):
    def send(**fields):
        return served.http.post("/softmax?model=model&format=csv", json=fields)

    assert send(rows=[[0, 0, 0]] * (VALUES // 3 - 3)).is_success
    for reply in (send(rows=[[0, 0, 0]] * (VALUES // 3)), send(bars=[[0]] * (VALUES // 6))):
        assert "BARLENS_MAX_BODY_VALUES" in refused(reply, 413, "too_many_values")


def test_a_model_past_the_reply_and_body_limits_is_paged_and_imported(served, name):
    width = MATRIX // 20
    rows = [[number * column % 23 for column in range(width)] for number in range(20)]
    columns = [f"{column}".ljust(1560, "x") for column in range(width)]
    train(served, name, rows=rows, columns=columns, params={"clusters": 20})
    url = f"/models/{name}/clusters"
    assert "`limit`" in refused(served.http.get(url), 413, "reply_too_large")
    pages = [ok(served.http.get(url, params={"limit": 10, "offset": n})) for n in (0, 10, 20)]
    assert [len(page["sizes"]) for page in pages] == [10, 10, 0]
    centers = [[round(value) for value in center] for page in pages for center in page["centers"]]
    assert sorted(centers) == sorted(rows)
    exported = served.http.get(f"/models/{name}/export").content
    assert len(exported) > BODY
    ok(served.http.post(f"/models/{name}/import", content=exported), 201)
    too_large = served.http.post(f"/models/{name}/import", content=bytes(UPLOAD + 1))
    assert "BARLENS_MAX_UPLOAD_BYTES" in refused(too_large, 413, "body_too_large")
    served.http.delete(f"/models/{name}")


def test_the_matrix_limit(served, name):
    rows = [[number, number % 7, 1] for number in range(MATRIX // 3)]
    train(served, name, rows=rows)
    reply = served.http.post("/models", json=kmeans(name, rows=[*rows, ROW]))
    assert "BARLENS_MAX_MATRIX_VALUES" in refused(reply, 413, "matrix_too_large")


def test_the_reply_limit_spares_csv(served):
    request = {"model": "model", "rows": [ROW] * REPLY}
    reply = served.http.post("/softmax", json=request)
    assert "BARLENS_MAX_REPLY_NUMBERS" in refused(reply, 413, "reply_too_large")
    assert served.http.post("/softmax?format=csv", json=request).text.count("\n") == REPLY + 1
    assert len(served.ask("softmax", "model", rows=[ROW] * 10)["softmax"]) == 10


def test_a_full_queue_answers_429_until_a_job_leaves_it(served, traps, name):
    with traps.at(at.FITTING):
        submit(served, name)
        traps.caught()
        queued = [submit(served, name) for _ in range(QUEUED)]
        reply = served.http.post("/models", json=kmeans(name))
        assert "BARLENS_MAX_QUEUED_JOBS" in refused(reply, 429, "queue_full")
        assert int(reply.headers["Retry-After"]) > 0
        ok(served.http.post(f"/jobs/{queued[0]['id']}/cancel"))
        last = submit(served, name)
    assert finish(served, last)["version"] == QUEUED + 1


def test_too_many_waiting_requests_get_429_until_their_clients_leave(served, traps, name):
    with traps.at(at.FITTING):
        job = submit(served, name)
        traps.caught()
        path, pending = f"/jobs/{job['id']}", []
        while (reply := served.http.get(path)).is_success:
            assert len(pending) < 100
            pending.append(open_request(served, f"GET {path}?wait=3600\n\r\n"))
        assert len(pending) >= PENDING
        assert "BARLENS_MAX_PENDING_REQUESTS" in refused(reply, 429, "too_many_requests")
        assert int(reply.headers["Retry-After"]) > 0
        ok(predict(served, "model"))
        ok(served.http.post(f"/datasets/{name}/rows", content=b"a\n1"))
        for connection in pending:
            connection.close()
        wait_for(lambda: served.http.get(path).is_success, "the places to be freed")
    finish(served, job)


def test_the_cache_keeps_to_its_bound_and_every_model_answers(served, name):
    exported, expected = served.http.get("/models/model/export"), ok(predict(served, "model"))
    for _ in range(CACHE // len(exported.content) + 1):
        version = ok(served.http.post(f"/models/{name}/import", content=exported.content))[
            "version"
        ]
        assert ok(predict(served, f"{name}@{version}"))["softmax"] == expected["softmax"]
        assert 0 < metric(served, "barlens_model_cache_bytes") <= CACHE
    assert ok(predict(served, "model")) == expected
