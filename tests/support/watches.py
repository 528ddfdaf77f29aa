"""A watch on a real service, fed bar by bar, and a receiver for its webhook."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from barlens.market.times import iso_times
from tests.support.bars import as_csv
from tests.support.markets import MOVE_LABELS
from tests.support.processes import wait_for
from tests.support.service import ok

CHEAP_MODEL = {
    "kind": "kmeans",
    "label": MOVE_LABELS["barrier"],
    "recipe": {
        "base": "none",
        "add": {"move": "(close - lag(close, 4)) / atr(14)"},
    },
    "params": {"clusters": 6},
    "select": None,
    "cost_bps": 0.5,
}


class Live:
    """A dataset of the first `history` bars, a model of it and a watch, all called `name`."""

    def __init__(self, service, name, bars, history=1000, train=CHEAP_MODEL, **settings):
        self.service, self.http, self.name = service, service.http, name
        self.bars, self.times, self.sent = bars, iso_times(bars.time), history
        service.upload(name, bars.take(slice(history)))
        self.model = service.train(name, dataset=name, **train)
        self.created = ok(self.put(**settings), 201)

    def put(self, **settings):
        body = {"model": self.name, "dataset": self.name} | settings
        return self.http.put(f"/watches/{self.name}", json=body)

    def post(self, table, http=None, **request):
        path = f"/datasets/{self.name}/rows"
        return (http or self.http).post(path, content=as_csv(table), **request)

    def send(self, count=1):
        """The next bars in one append. Returns the watch's answer."""
        self.sent += count
        (signal,) = ok(self.post(self.bars.take(slice(self.sent - count, self.sent))))["signals"]
        return signal

    def feed(self, count):
        return [self.send() for _ in range(count)]

    def get(self, **query):
        return ok(self.http.get(f"/watches/{self.name}", params=query))

    def journal(self, **query):
        return ok(self.http.get(f"/watches/{self.name}/signals", params=query))

    def alarms(self):
        return [alarm["code"] for alarm in self.get()["alarms"]]

    def steps(self):
        return [(step["event"], step["version"]) for step in self.get()["history"]]

    def trained(self):
        """Waits for the end of any retraining, and returns the watch."""
        return wait_for(lambda: (now := self.get())["job"] is None and now, "the retraining")

    def versions(self):
        return [each["version"] for each in ok(self.http.get(f"/models/{self.name}/versions"))]

    def batch(self, version, first, last):
        """What /probability says of those bars now, as a list of objects."""
        period = {"from": first, "to": last}
        reply = self.service.ask(
            "probability", f"{self.name}@{version}", dataset=self.name, **period
        )
        lists = {field: values for field, values in reply.items() if isinstance(values, list)}
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


class _Receiving(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.answer(json.loads(body))
        self.server.calls.append((self.path, dict(self.headers), body, status))
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}-moved")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """On loopback. `answer` gives each event's status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiving)
        self.url = f"http://127.0.0.1:{self.server_port}/hook-with-token"
        self.calls, self.answer = [], lambda event: 204

    def events(self, *types):
        """Those that were taken, each once, in order."""
        taken = {headers["webhook-id"]: body for _, headers, body, s in self.calls[:] if s < 300}
        return [event for event in map(json.loads, taken.values()) if event["type"] in types]

    def wait_for(self, kind, count):
        wait_for(lambda: len(self.events(kind)) >= count, f"{count} events of type {kind}")
        return [event["data"] for event in self.events(kind)]


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
