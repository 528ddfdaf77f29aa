"""A watch, from its form to its journal, challenger and alarms."""

import pytest
from playwright.sync_api import expect

from barlens.market.synthetic import random_walk, trending_walk
from tests.support.browser import (
    answer_dialog,
    button,
    card,
    choose,
    downloaded,
    expect_title,
    follow,
    label,
    plotted,
)
from tests.support.processes import wait_for
from tests.support.service import ok
from tests.support.watches import CHEAP_MODEL, Live


def test_a_watch_is_started_followed_changed_and_deleted(page, service):
    bars = trending_walk(1400, seed=5)
    live = Live(service, "followed", bars)
    service.http.delete("/watches/followed")
    page.goto("/#/models/followed")
    follow(page, "Watch it live")
    label(page, "Retrain every").fill("60")
    button(page, "Watch").click()
    expect(page.locator("main")).to_contain_text("Nothing is settled yet")

    live.feed(70)
    wait_for(lambda: live.get()["challenger"], "the challenger")
    expect(page.locator(".facts").first).to_contain_text("ChallengerVersion 2")
    expect(card(page, "Journal").get_by_role("status")).to_contain_text(f"of {live.get()['bars']}")
    total = live.get()["report"]["trades"]["total_bps"]
    assert plotted(page, "Equity and drawdown", "y")[-1] == pytest.approx(total)
    expect(card(page, "Retraining")).to_be_visible()
    lines = downloaded(page, "Download journal").path().read_text().splitlines()
    assert len(lines) - 1 == len(live.journal())

    follow(page, "Change the settings")
    choose(page, "Promote", "never")
    button(page, "Save").click()
    expect_title(page, "followed")
    assert (live.get()["promote"], live.get()["retrain_every"]) == ("never", 60)
    button(page, "Delete").click()
    answer_dialog(page, "Delete")
    expect_title(page, "Overview")
    assert service.http.get("/watches/followed").status_code == 404


def test_an_alarm_shows_on_the_watch_and_in_the_lists(page, service):
    bars = random_walk(1100, seed=6)
    live = Live(service, "alarmed", bars)
    service.upload("gone", random_walk(1000, seed=7))
    service.train("alarmed", datasets=["alarmed", "gone"], **CHEAP_MODEL)
    try:
        ok(live.put(retrain_every=2))
        service.http.delete("/datasets/gone")
        live.feed(3)
        wait_for(live.alarms, "the alarm")
        page.goto("/")
        expect(card(page, "Watches").locator("tr", has_text="alarmed")).to_contain_text("failed")
        page.locator("#sidebar a", has_text="1 alarm").click()
        expect(page.locator(".notice.error")).to_contain_text("Retraining failed, since")
    finally:
        service.http.delete("/watches/alarmed")
