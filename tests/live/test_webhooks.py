"""Events reach a receiver on loopback, signed, and nobody else learns of its address."""

import threading
from contextlib import closing

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from barlens.live.webhooks import new_secret
from tests.faults.calls import metric
from tests.support.markets import turning_walk
from tests.support.processes import wait_for
from tests.support.service import KEY, READ_KEY, Service, ok, refused
from tests.support.watches import CHEAP_MODEL, Live, receiving

BARS = turning_walk(1200, seed=3)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"api_key": KEY, "read_key": READ_KEY, "log_level": "debug"}
    with closing(Service(tmp_path_factory.mktemp("hooks"), **settings)) as service:
        yield service


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


def wait_until_delivered(live):
    def waiting():
        return metric(live.service, "barlens_watch_undelivered_events", watch=live.name)

    wait_for(lambda: not waiting(), "the last delivery")


def test_signals_and_promotions_come_once_in_order_and_signed(service, name, receiver):
    live = Live(service, name, BARS, webhook=receiver.url, retrain_every=3, promote="always")
    signals = live.feed(3)
    live.trained()
    signals += [live.send(3)]
    ok(live.post(BARS.take(slice(1006))))

    (promotion,) = receiver.wait_for("promotion", 1)
    wait_until_delivered(live)
    assert (promotion["watch"], promotion["version"], promotion["previous"]) == (name, 2, 1)
    assert receiver.wait_for("signal", 4) == signals
    assert len({headers["webhook-id"] for _, headers, *_ in receiver.calls}) == len(receiver.calls)
    for _, headers, body, _ in receiver.calls:
        assert (
            Webhook(live.created["webhook_secret"]).verify(body, headers)["data"]["watch"] == name
        )
        with pytest.raises(WebhookVerificationError):
            Webhook(new_secret()).verify(body, headers)


@pytest.mark.parametrize("status", [500, 307])
def test_a_refused_event_comes_again_with_its_id_and_no_redirect_is_followed(
    service, name, receiver, status
):
    receiver.answer = lambda event: status if len(receiver.calls) < 2 else 200
    live = Live(service, name, BARS, webhook=receiver.url)
    signals = live.feed(2)

    assert [each["time"] for each in receiver.wait_for("signal", 2)] == [s["time"] for s in signals]
    assert {path for path, *_ in receiver.calls} == {"/hook-with-token"}
    ids = [headers["webhook-id"] for _, headers, *_ in receiver.calls]
    assert ids[0] == ids[1] == ids[2] != ids[3]


def test_a_receiver_that_hangs_holds_up_no_append_training_or_other_watch(service, name, receiver):
    reached, released = threading.Event(), threading.Event()

    def hang(event):
        if event["data"]["watch"] == name:
            reached.set()
            released.wait(300)
        return 204

    receiver.answer = hang
    live = Live(service, name, BARS, webhook=receiver.url)
    try:
        live.send()
        assert reached.wait(90)
        live.feed(3)
        Live(service, f"{name}-other", BARS, webhook=receiver.url).send()
        assert [each["watch"] for each in receiver.wait_for("signal", 1)] == [f"{name}-other"]
        assert metric(service, "barlens_watch_undelivered_events", watch=name) == 4
    finally:
        released.set()
    wait_until_delivered(live)
    assert len(receiver.events("signal")) == 5


def test_waiting_events_go_to_a_corrected_address_and_neither_is_shown_or_logged(
    service, name, receiver
):
    with receiving() as gone:
        pass
    live = Live(service, name, BARS, webhook=gone.url)
    live.send()
    service.wait_for_log(f"The webhook of watch {name} did not take")
    secret = ok(live.put(webhook=receiver.url))["webhook_secret"]
    receiver.wait_for("signal", 1)

    assert secret == live.created["webhook_secret"]
    assert live.get()["webhook"] == receiver.url
    reader = {"headers": {"X-API-Key": READ_KEY}}
    paths = ("/watches", f"/watches/{name}", f"/watches/{name}?limit=99999", "/metrics", "/jobs")
    shown = "".join(service.http.get(path, **reader).raise_for_status().text for path in paths)
    for hidden in ("hook-with-token", f":{gone.server_port}", secret.removeprefix("whsec_")):
        assert hidden not in shown + service.log
    body = {"model": name, "dataset": name, "webhook": receiver.url}
    refused(service.http.put(f"/watches/{name}", json=body, **reader), 403, "read_only_key")


def test_a_dead_feed_is_told_of_unasked_and_the_alarm_clears(service, name, receiver):
    seconds = BARS.time[0] + (BARS.time - BARS.time[0]).argsort().astype("timedelta64[s]")
    bars, secret = type(BARS)(BARS.columns, seconds), new_secret()
    live = Live(service, name, bars, train=CHEAP_MODEL, webhook=receiver.url, webhook_secret=secret)

    (alarm,) = receiver.wait_for("alarm", 1)
    assert alarm["code"] == "stale"
    assert metric(service, "barlens_watch_alarm", watch=name, code="stale") == 1
    live.send()
    assert receiver.wait_for("alarm_cleared", 1)[0]["since"] == alarm["since"]
    _, headers, body, _ = receiver.calls[0]
    assert Webhook(secret).verify(body, headers)["type"] == "alarm"
    service.http.delete(f"/watches/{name}")
