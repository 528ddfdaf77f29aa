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
    shown_job,
    visit,
)
from tests.support.processes import wait_for
from tests.support.service import ok
from tests.support.watches import CHEAP_MODEL, Live


def build_again(page):
    """Quicker than waiting for the page's next look."""
    page.evaluate("dispatchEvent(new Event('hashchange'))")


def test_a_watch_is_started_followed_changed_and_deleted(page, service):
    bars = trending_walk(1400, seed=5)
    live = Live(service, "followed", bars)
    service.http.delete("/watches/followed")
    page.goto("/#/watch")
    choose(page, "Model", "followed")
    expect(label(page, "Dataset")).to_have_value('"followed"')
    label(page, "Retrain every").fill("60")
    button(page, "Watch").click()
    expect(page.locator("main")).to_contain_text("Nothing is settled yet")

    live.send(30)
    build_again(page)
    expect(page.locator("main")).to_contain_text("came late")
    live.feed(40)
    wait_for(lambda: live.get()["challenger"], "the challenger")
    build_again(page)
    expect(page.locator(".facts").first).to_contain_text("ChallengerVersion 2")
    expect(card(page, "Journal").get_by_role("status")).to_contain_text(f"of {live.get()['bars']}")
    total = live.get()["report"]["trades"]["total_bps"]
    assert plotted(page, "Equity and drawdown", "y")[-1] == pytest.approx(total)
    expect(card(page, "Retraining")).to_be_visible()
    lines = downloaded(page, "Download journal").path().read_text().splitlines()
    assert len(lines) - 1 == len(live.journal())

    journal = card(page, "Journal")
    button(journal, "Next").press("Enter")
    live.send()
    expect(journal.get_by_role("status")).to_have_text(f"11–20 of {live.get()['bars']}")
    expect(button(journal, "Next")).to_be_focused()

    # A challenger starts from the active version's clusters, which a walk-forward cannot.
    page.goto("/#/walk-forward?model=followed@2")
    label(page, "Folds").fill("2")
    button(page, "Walk forward").click()
    assert shown_job(page, service)["state"] == "succeeded"

    visit(page, "watches/followed", "followed")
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
        page.goto("/#/")
        expect(card(page, "Watches").locator("tr", has_text="alarmed")).to_contain_text("failed")
        page.locator("#sidebar a", has_text="1 alarm").click()
        expect(page.locator(".notice.error")).to_contain_text("Retraining failed, since")

        page.refusals = {409}
        follow(page, "Add bars")
        expect(label(page, "This name exists")).to_have_value("true")
        visit(page, "datasets/alarmed", "alarmed")
        button(page, "Delete").click()
        answer_dialog(page, "Delete")
        expect(page.locator("main > [role=alert]")).to_contain_text("Delete the watch alarmed")
    finally:
        service.http.delete("/watches/alarmed")
