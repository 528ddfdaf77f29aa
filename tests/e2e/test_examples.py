"""The curl script and the Python bot, run against a real service."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from barlens.market.times import iso_times
from tests.support.bars import as_csv
from tests.support.metatrader import EXAMPLES
from tests.support.needs import missing
from tests.support.processes import Process
from tests.support.service import KEY, READ_KEY, ok

HISTORY = 1400


@pytest.fixture(params=["no key", "key"])
def target(request):
    """A service, and the key that it needs."""
    if request.param == "key":
        return request.getfixturevalue("keyed_service"), KEY
    return request.getfixturevalue("service"), ""


def run(*command, url, key=""):
    environment = os.environ | {"BARLENS_URL": url, "BARLENS_API_KEY": key, "no_proxy": "*"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


@pytest.fixture
def walkthrough(tmp_path, walk):
    if not shutil.which("curl"):
        missing("curl")
    path = tmp_path / "my bars [1].csv"
    path.write_bytes(as_csv(walk))
    return EXAMPLES / "walkthrough.sh", path


def test_the_walkthrough_uploads_trains_and_asks_each_route(walkthrough, target, walk):
    service, key = target
    result = run(*walkthrough, "curled", url=f"{service.url}/", key=key)

    assert result.returncode == 0, result.stdout + result.stderr
    dataset, model, weights, softmax, probability = map(json.loads, result.stdout.splitlines())
    assert (dataset["rows"], model["name"]) == (len(walk), "curled")
    assert weights == service.ask("weights", "curled")
    assert softmax == service.ask("softmax", "curled", dataset="curled", latest=True)
    assert probability == service.ask("probability", "curled", dataset="curled", latest=True)
    assert probability["proven"] is False
    assert "Not proven" in result.stderr


def test_the_walkthrough_stops_at_an_error_and_shows_it(walkthrough, keyed_service):
    result = run(*walkthrough, url=keyed_service.url, key=READ_KEY)

    assert result.returncode != 0
    assert json.loads(result.stdout)["code"] == "read_only_key"


class Feed:
    """A CSV file of the walk's first bars. `lines[n]` is the bar at `times[n]`."""

    def __init__(self, path, walk):
        header, *self.lines = as_csv(walk).splitlines(keepends=True)
        self.path, self.times = path, iso_times(walk.time)
        self.write(header, *self.lines[:HISTORY])

    def write(self, *parts):
        with self.path.open("ab") as file:
            file.write(b"".join(parts))

    def bot_command(self, dataset, model="perceptron", more=("--allow-unproven",)):
        # -S leaves only the standard library.
        options = [f"--model={model}", f"--dataset={dataset}", "--symbol=WALK", "--poll=0.02"]
        return [sys.executable, "-S", EXAMPLES / "bot.py", self.path, *options, *more]


@pytest.fixture
def feed(tmp_path, walk):
    return Feed(tmp_path / "feed.csv", walk)


@pytest.fixture
def start_bot(feed, tmp_path):
    with ExitStack() as stack:

        def start(dataset, url, key="", **options):
            command = feed.bot_command(dataset, **options)
            bot = Process(command, tmp_path / "bot.log", url=url, api_key=key)
            stack.enter_context(closing(bot)).wait_for_log("Caught up")
            return bot

        yield start


def actions(bot):
    return [json.loads(line) for line in bot.log.splitlines() if line.startswith("{")]


def test_the_bot_acts_once_on_each_new_closed_bar(start_bot, feed, target):
    service, key = target
    bot = start_bot("followed", service.url, key)
    first, second, third = feed.lines[HISTORY : HISTORY + 3]

    feed.write(first, second[:30])
    bot.wait_for_log(f'"time": "{feed.times[HISTORY]}"')
    feed.write(second[30:])
    bot.wait_for_log(f'"time": "{feed.times[HISTORY + 1]}"')
    feed.write(third)
    bot.wait_for_log(f'"time": "{feed.times[HISTORY + 2]}"')

    assert ok(service.http.get("/datasets/followed"))["rows"] == HISTORY + 3
    assert actions(bot) == [
        service.ask("probability", "perceptron", dataset="followed", latest=True, to=time)
        | {"watch": "perceptron-followed", "alarms": []}
        for time in feed.times[HISTORY : HISTORY + 3]
    ]


def test_the_bot_makes_one_call_a_bar_and_its_watch_keeps_the_journal(
    start_bot, feed, gateway, service
):
    bot = start_bot("journalled", gateway.url, more=["--allow-unproven", "--watch=mine"])
    calls = []
    gateway.faults += [lambda: calls.append("call")] * 9
    for bar in range(HISTORY, HISTORY + 3):
        feed.write(feed.lines[bar])
        bot.wait_for_log(f'"time": "{feed.times[bar]}"')

    journal = ok(service.http.get("/watches/mine/signals"))
    assert [entry["buy"] for entry in journal] == [action["buy"] for action in actions(bot)]
    assert len(calls) == len(journal) == 3
    other = run(*feed.bot_command("journalled", "kmeans", ["--watch=mine"]), url=service.url)
    assert "The watch mine is of perceptron@1." in other.stderr


def test_the_bot_acts_by_default_on_a_proven_model(start_bot, feed, service, waves):
    feed.path.unlink()
    feed = Feed(feed.path, waves)
    bot = start_bot("ridden", service.url, model="waves", more=())
    for bar in range(HISTORY, HISTORY + 5):
        feed.write(feed.lines[bar])
        bot.wait_for_log(f'"time": "{feed.times[bar]}"')

    assert [action["proven"] for action in actions(bot)] == [True] * 5
    trade = next(action for action in actions(bot) if action["signal"] != "none")
    assert (trade["stop"] + trade["target"]) / 2 == pytest.approx(trade["close"])
    assert (trade["exit_after"], trade["doubt"]) == (4, None)


@pytest.mark.parametrize(
    "options", [{"more": ()}, {"model": "waves", "more": ["--threshold=0.11"]}], ids=str
)
@pytest.mark.usefixtures("waves")
def test_the_bot_only_logs_what_is_not_proven(start_bot, feed, service, tmp_path, options):
    bot = start_bot(tmp_path.name, service.url, **options)
    feed.write(feed.lines[HISTORY])
    bot.wait_for_log("Not proven, so not acting without --allow-unproven")

    assert actions(bot) == []


def test_a_bar_from_the_future_does_not_silence_the_bot(start_bot, feed, service):
    bot = start_bot("mistyped", service.url)
    feed.write(b"22" + feed.lines[HISTORY][2:])
    bot.wait_for_log("future")
    feed.write(feed.lines[HISTORY], b"22" + feed.lines[HISTORY + 1][2:])
    bot.wait_for_log(f'"time": "{feed.times[HISTORY]}"')

    assert [action["time"] for action in actions(bot)] == [feed.times[HISTORY]]


class Gateway(BaseHTTPRequestHandler):
    """Passes requests on to the service, but for those that the server's `faults` take."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.pop(0)() if self.server.faults else None
        if fault == "hang up":
            return
        if fault:
            (status, retry_after), content = fault, b""
        else:
            reply = self.server.service.http.request(self.command, self.path, content=body)
            status, retry_after, content = reply.status_code, None, reply.content
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.do_POST()

    def do_PUT(self):
        self.do_POST()


@pytest.fixture
def gateway(service):
    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.service, server.faults = service, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("fault", "pause"), [("hang up", 1), ((429, "2"), 2), ((503, None), 1)], ids=str
)
def test_the_bot_waits_out_a_fault_and_skips_the_overtaken_bar(
    start_bot, feed, gateway, service, tmp_path, fault, pause
):
    dataset = tmp_path.name
    bot = start_bot(dataset, gateway.url)

    def fail_as_the_next_bar_closes():
        feed.write(feed.lines[HISTORY + 1])
        return fault

    gateway.faults.append(fail_as_the_next_bar_closes)
    feed.write(feed.lines[HISTORY])
    bot.wait_for_log(f'"time": "{feed.times[HISTORY + 1]}"')

    assert f"Trying again in {pause} s." in bot.log
    assert [action["time"] for action in actions(bot)] == [feed.times[HISTORY + 1]]
    assert ok(service.http.get(f"/datasets/{dataset}"))["rows"] == HISTORY + 2


def test_the_bot_does_not_act_again_on_a_repeated_bar(start_bot, feed, gateway):
    bot = start_bot("repeated", gateway.url)
    feed.write(feed.lines[HISTORY])
    bot.wait_for_log(f'"time": "{feed.times[HISTORY]}"')

    # The next bar closes only once the repeat has been sent on its own.
    gateway.faults.append(lambda: feed.write(feed.lines[HISTORY + 1]))
    feed.write(feed.lines[HISTORY])
    bot.wait_for_log(f'"time": "{feed.times[HISTORY + 1]}"')

    assert [action["time"] for action in actions(bot)] == feed.times[HISTORY : HISTORY + 2]


def test_the_bot_stops_at_an_error_that_waiting_will_not_cure(feed, service):
    result = run(*feed.bot_command("refused", model="frel"), url=service.url)

    assert (result.returncode, result.stdout) == (1, "")
    assert "HTTP 422" in result.stderr
    assert "not_served" in result.stderr


def test_the_bot_shows_a_refusal_that_comes_before_its_upload_ends(feed, keyed_service):
    feed.write(*feed.lines * 300)
    result = run(*feed.bot_command("refused"), url=keyed_service.url, key=READ_KEY)

    assert result.returncode == 1
    assert "read_only_key" in result.stderr
