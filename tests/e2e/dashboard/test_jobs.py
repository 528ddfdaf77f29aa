"""Walk-forwards, scores and searches, and following a job."""

import csv
import re

import pytest
from playwright.sync_api import expect

from barlens.market.synthetic import random_walk
from tests.support.browser import (
    button,
    card,
    choose,
    expect_title,
    follow,
    label,
    plotted,
    shown_job,
    visit,
)
from tests.support.service import ok
from tests.support.watches import CHEAP_MODEL


def test_a_default_kmeans_walks_forward_over_many_folds(page, service):
    page.goto("/#/models/kmeans/forecast")
    follow(page, "Walk forward")
    page.get_by_label("Folds").fill("20")
    label(page, "Cost in basis points").fill("1.5")
    button(page, "Walk forward").click()
    expect(page.locator(".records tbody tr")).to_have_count(20)
    report = ok(service.http.get(f"/jobs/{page.url.rpartition('/')[2]}"))["result"]
    assert report["cost_bps"] == 1.5
    gains = [fold["overall"]["gain_over_naive"] for fold in report["folds"]]
    assert plotted(page, "Gain over naive by fold", "y") == gains
    with page.expect_download() as signals:
        button(page, "Download signals").click()
    assert (
        len(list(csv.DictReader(signals.value.path().read_text().splitlines()))) == report["rows"]
    )
    page.goto("/#/models/kmeans/forecast")
    expect(page.get_by_role("link", name="Walk-forward, 20 folds")).to_be_visible()


def test_a_version_shows_only_its_own_tests_however_old(page, service, trends):
    def tests_of(ref):
        visit(page, f"models/{ref}", "tested")
        return card(page, f"More tests of version {ref[-1]}").locator("tbody tr")

    service.train("tested", dataset="trend-a", **CHEAP_MODEL)
    for cost, horizon in (("2", "4"), ("3", "5")):
        visit(page, "walk-forward?model=tested@1", "Walk forward")
        label(page, "Cost in basis points").fill(cost)
        label(page, "Horizon").fill(horizon)
        button(page, "Walk forward").click()
        shown_job(page, service)
    # As if the newest hundred were all other models' jobs.
    page.route(re.compile(r"/jobs(\?(?!.*model=).*)?$"), lambda route: route.fulfill(json=[]))
    expect(tests_of("tested@1")).to_contain_text(["cost 2 bps"])
    expect(tests_of("tested@1")).to_have_count(1)
    service.http.delete("/models/tested")
    service.train("tested", dataset="trend-a", **CHEAP_MODEL)
    expect(tests_of("tested@2")).to_have_count(0)
    expect(card(page, "More tests of version 2")).to_be_visible()


def test_a_stored_model_is_scored_on_other_data_at_another_cost(page, service, trends):
    service.train("scored", dataset="walk", to="2020-02-27", **CHEAP_MODEL)
    service.upload("unseen", random_walk(700, seed=77))
    page.goto("/#/models/scored")
    follow(page, "Score")
    expect(label(page, "From")).to_have_value("2020-02-28")
    label(page, "From").clear()
    choose(page, "Dataset", "unseen")
    expect(label(page, "Cost in basis points")).to_have_value("0.5")
    label(page, "Cost in basis points").fill("4")
    label(page, "Threshold").fill("0.1")
    button(page, "Score").click()
    report = shown_job(page, service)["result"]
    assert (report["cost_bps"], report["threshold"]) == (4, 0.1)
    expect(page.locator(".heading")).to_contain_text("Score of scored@1On unseen")


def test_a_search_is_ranked_against_luck_and_its_best_is_trained(page, service, trends):
    visit(page, "search?model=trends", "Search")
    expect(page.get_by_role("radio", name="FREL")).to_have_count(0)
    page.refusals = {422}
    label(page, "Values to try").last.fill("1,5; 2")
    button(page, "Search").click()
    expect(page.get_by_role("alert")).to_contain_text('(“Horizon” = 4, “ATR multiple” = "1,5")')
    label(page, "Values to try").last.fill("1,2")
    label(page, "Values to try").first.fill("2 4")
    button(page, "Add a setting").click()
    label(page, "Setting to vary").last.select_option(label="Threshold")
    label(page, "Values to try").last.fill("default, 0.99")
    label(page, "Folds").fill("2")
    expect(page.locator("form")).to_contain_text("8 trials")
    button(page, "Search").click()
    result = shown_job(page, service)["result"]
    luck = "The ranking against luck"
    assert {each["values"]["threshold"] for each in result["trials"]} == {None, 0.99}
    expect(card(page, luck)).to_contain_text("4 trials made no trade")
    expect(page.locator("tbody tr").first).to_contain_text("Threshold: Default")
    assert plotted(page, luck, "y") == [result["luck"]["rare_bps"]] * 2
    beyond = [each["trades"]["mean_bps"] for each in result["trials"] if each["p_value"] < 0.05]
    assert plotted(page, luck, "y", trace=2) == beyond != []
    total = result["final"]["trades"]["total_bps"]
    assert plotted(page, "Equity and drawdown", "y")[-1] == pytest.approx(total)

    page.goto("/#/")
    expect(card(page, "Searches").locator("tbody tr").first).to_contain_text("trend-a, trend-b")
    card(page, "Searches").get_by_role("link").first.click()
    follow(page, "Train the best")
    label(page, "Name").fill("best")
    button(page, "Train").click()
    expect_title(page, "best")
    request = ok(service.http.get("/models/best"))["request"]
    assert {name: request.get(name) for name in result["best"]} == result["best"]

    visit(page, "jobs", "Jobs")
    label(page, "Kind").press("End")
    searches = [job for job in ok(service.http.get("/jobs?limit=1000")) if job["kind"] == "search"]
    expect(page.locator("tbody a")).to_have_text(["Search"] * len(searches))
    expect(label(page, "Kind")).to_be_focused()

    # Luck can explain the best of many, though its last test alone looks proven.
    job = ok(service.http.get(f"/jobs/{searches[0]['id']}"))
    job["result"] |= {"proven": False, "final": result["final"] | {"proven": True}}
    page.route(f"**/jobs/{job['id']}", lambda route: route.fulfill(json=job))
    page.locator("tbody a").first.click()
    expect(page.locator(".warning")).to_contain_text("Go by the verdict at the top")


def test_a_long_job_shows_progress_and_is_cancelled(page, service):
    body = {"name": "slow", "kind": "frel", "dataset": "walk", "params": {"permutations": 5000}}
    job = ok(service.http.post("/models", json=body))
    try:
        page.goto("/#/")
        page.get_by_role("link", name="Training of slow").click()
        expect(page.get_by_role("main").get_by_role("status")).to_have_text(
            re.compile(r"\d+% · ranking the features")
        )
        button(page, "Cancel the job").click()
        expect(page.locator("main .badge")).to_have_text("Cancelled")
        assert ok(service.http.get(f"/jobs/{job['id']}"))["state"] == "cancelled"
    finally:
        service.http.post(f"/jobs/{job['id']}/cancel")


def test_the_lists_show_a_job_under_way_behind_newer_ones_and_follow_its_end(page, service):
    def start(name):
        body = {"name": name, "kind": "frel", "dataset": "walk", "params": {"permutations": 5000}}
        return f"/jobs/{ok(service.http.post('/models', json=body))['id']}/cancel"

    cancel = start("buried")
    try:
        for _ in range(20):
            service.http.post(start("newer"))
        page.goto("/#/jobs")
        state = page.locator("tr", has_text="buried").locator(".badge")
        expect(state).to_have_text(re.compile("Running|Queued"))
        expect(page.locator("#sidebar")).to_contain_text("Training of buried")
    finally:
        service.http.post(cancel)
    expect(state).to_have_text("Cancelled")
    expect(page.locator("#sidebar")).not_to_contain_text("buried")


def test_a_failed_job_and_a_wrong_address_say_why_and_the_settings_are_kept(page, service):
    body = {"name": "crowded", "kind": "fptree", "dataset": "walk", "select": None}
    body |= {"params": {"prune": False, "max_rules": 1, "max_length": 1}}
    job = ok(service.http.post("/models", json=body))
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.get_by_role("alert")).to_contain_text("“Max rules”")
    follow(page, "Change the settings")
    expect(label(page, "Max rules")).to_have_value("1")
    expect(label(page, "Name")).to_have_value("crowded")
    expect(label(page, "Feature selection")).to_have_value('"none"')
    visit(page, "models", "Overview")
    page.goto("/#/nowhere")
    expect(page.get_by_role("alert")).to_contain_text("no page at this address")
