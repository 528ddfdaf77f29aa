"""Clients that stop sending or reading lose their connections, and cost the others nothing."""

import select
import time

import pytest

from tests.faults.calls import ROW, predict, train
from tests.support.processes import wait_for
from tests.support.service import KEY, ok
from tests.support.sockets import open_request, read_to_end

pytestmark = pytest.mark.parametrize("shared_site", ["sqlite"], indirect=True)

STALL_SECONDS, CONNECTIONS, ROWS = 2, 40, 150_000
KEYED = f"X-API-Key: {KEY}\r\n"
LONG_CSV = f"GET /softmax?model=wide&dataset=long&format=csv\n{KEYED}\r\n"
STALLS = {
    "nothing": "",
    "half of the headers": "GET /health\nX-",
    "half of the second headers": "GET /health\n\r\nGET /hea",
    "a byte of a body": f"POST /softmax\n{KEYED}Content-Length: 9\r\n\r\n{{",
    "a byte of a keyless body": "POST /softmax\nContent-Length: 9\r\n\r\n{",
    "a byte of a probe's body": "GET /health\nContent-Length: 9\r\n\r\n{",
    "a chunk of an upload": f"PUT /datasets/x\n{KEYED}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
}


@pytest.fixture(scope="module")
def served(shared_site):
    service = shared_site.serve(
        api_key=KEY,
        stall_seconds=STALL_SECONDS,
        max_connections=CONNECTIONS,
        max_pending_requests=3,
        bulk_processes=1,
    )
    train(service, "model")
    train(service, "wide", params={"clusters": 20})
    ok(service.http.put("/datasets/long", content=b"1,2,3\n" * ROWS))
    return service


def clients_of(service):
    return {each.raddr for each in service.process.net_connections() if each.raddr}


def test_a_client_that_stops_sending_is_dropped(served):
    stalled = {stall: open_request(served, head) for stall, head in STALLS.items()}
    ok(predict(served, "model"))
    replies = {stall: read_to_end(connection) for stall, connection in stalled.items()}
    assert replies["a byte of a body"].startswith(b"HTTP/1.1 408")
    assert b"Content-Length." in replies["a chunk of an upload"]
    assert served.http.get("/datasets/x").status_code == 404


@pytest.mark.parametrize("stall", ["half of the headers", "a byte of a body"])
def test_a_byte_now_and_then_does_not_keep_a_connection(served, stall):
    with open_request(served, STALLS[stall].replace("9", "9999")) as connection:
        for _ in range(600):
            if select.select([connection], [], [], 0.1)[0]:
                return
            connection.send(b"x")
    pytest.fail("it was never dropped")


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
def test_a_reply_that_is_only_a_head_is_not_held_back(served, connection):
    head = f"HEAD /softmax?model=model&dataset=long&latest=true\n{KEYED}Connection: {connection}"
    with open_request(served, f"{head}\r\n\r\n") as opened:
        assert opened.recv(1000).startswith(b"HTTP/1.1 200")


def test_a_slow_upload_and_an_idle_connection_are_no_stalls(served, name):
    def slowly():
        for _ in range(8):
            time.sleep(STALL_SECONDS / 4)
            yield b"1,2,3\n" * 4000

    with open_request(served, "GET /health\n\r\n") as idle:
        assert ok(served.http.put(f"/datasets/{name}", content=slowly()))["rows"] == 32_000
        idle.sendall(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_to_end(idle).count(b"HTTP/1.1 200") == 2


@pytest.mark.parametrize("head", [*STALLS.values(), "GET /health\n\r\n"], ids=[*STALLS, "idle"])
def test_stalled_clients_make_room_for_others(served, head):
    stalled = [open_request(served, head) for _ in range(3 * CONNECTIONS)]
    body = b'{"model":"model","rows":[%b]}' % str(ROW).encode()
    asking = f"POST /softmax\n{KEYED}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    assert read_to_end(open_request(served, asking, body)).startswith(b"HTTP/1.1 200")
    assert len(clients_of(served)) <= CONNECTIONS
    for connection in stalled:
        connection.close()


def test_endless_headers_and_pipelines_are_cut_short(served):
    endless = open_request(served, "GET /health\nX-Long: ", b"x" * 200_000)
    assert read_to_end(endless).startswith(b"HTTP/1.1 431")
    pipelined = open_request(served, "", b"GET /health HTTP/1.1\r\n\r\n" * 5000)
    assert read_to_end(pipelined).count(b"HTTP/1.1 200") < 100


def test_clients_that_stop_reading_hold_little_and_are_dropped(served):
    whole = served.http.get(LONG_CSV.split()[1]).content
    assert (whole.count(b"\n"), len(whole) > 30e6) == (ROWS + 1, True)
    before, stalled = served.process.memory_info().rss, []
    for _ in range(4):
        stalled.append(open_request(served, LONG_CSV))
        assert stalled[-1].recv(12) == b"HTTP/1.1 200"
        assert served.process.memory_info().rss - before < len(whole)
    ours = {connection.getsockname() for connection in stalled}
    wait_for(lambda: not ours & clients_of(served), "the readers to be dropped")
    assert all(len(read_to_end(connection)) < len(whole) for connection in stalled)
    assert served.http.get(LONG_CSV.split()[1]).content == whole


def test_a_slow_reader_gets_the_whole_reply(served):
    with served.http.stream("GET", LONG_CSV.split()[1]) as reply:
        lines = 0
        for number, block in enumerate(reply.iter_bytes(500_000)):
            lines += block.count(b"\n")
            time.sleep(STALL_SECONDS / 5 if number < 10 else 0)
    assert lines == ROWS + 1
