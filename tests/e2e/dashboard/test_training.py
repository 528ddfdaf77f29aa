"""The training form: what it sends, keeps and refuses."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from barlens.market.synthetic import trending_walk
from barlens.market.table import Table
from barlens.market.times import iso_times
from tests.support.browser import (
    answer_dialog,
    button,
    choose,
    drop,
    expect_title,
    follow,
    label,
    plotted,
    shown_job,
    unfold,
    visit,
)
from tests.support.service import ok


def request_of(service, ref):
    return ok(service.http.get(f"/models/{ref}"))["request"]


def test_a_double_click_trains_once(page, service):
    visit(page, "train?dataset=walk", "Train a model")
    page.get_by_role("radio", name="k-means").check()
    label(page, "Name").fill("clicked")
    button(page, "Train").dblclick(delay=120)
    expect_title(page, "clicked")
    assert len(ok(service.http.get("/jobs?model=clicked"))) == 1


def test_own_columns_need_a_label_and_one_column_is_not_both_sides(page, service, walk):
    page.refusals = {422}
    up = 1.0 * (walk.columns["close"] > walk.columns["open"])
    service.upload("labelled", Table(walk.columns | {"fptree": up}, walk.time))
    visit(page, "train?dataset=labelled", "Train a model")
    choose(page, "Labels", "My own columns")
    choose(page, "Target column", "volume")
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose a buy, sell or side column")
    choose(page, "Buy column", "fptree")
    choose(page, "Sell column", "fptree")
    button(page, "Train").click()
    refusal = "'fptree' is both “Buy column” and “Sell column”"
    expect(page.get_by_role("alert")).to_contain_text(refusal)
    assert ok(service.http.get("/jobs?model=labelled-perceptron")) == []


def test_training_again_sends_the_same_request(page, service, walk):
    volume = walk.columns["volume"]
    service.upload("returning", Table(walk.columns | {"return": volume}, walk.time))
    settings = {"target": "return", "to": "2020-02-14", "preset": "article", "seed": 3}
    settings |= {"recipe": {"window": 2, "add": {"a.b c": "close / open"}}, "exclude": ["rsi_1"]}
    first = service.train("again", "frel", dataset="returning", activate=False, **settings)
    visit(page, "train?model=again@1", "Train a model")
    expect(label(page, "To")).to_be_visible()
    expect(page.locator(".warning")).to_have_count(0)
    button(page, "Train").click()
    expect(page.locator(".heading")).to_contain_text("version 2")
    assert request_of(service, "again@2") == first["request"]
    follow(page, "Training")
    expect(page.locator("dt:text-is('Target column') + dd")).to_have_text("return")


def test_settings_outlast_a_change_of_kind_or_dataset_or_are_shown_as_set_aside(page, service):
    service.upload("plain", Table({"x": np.arange(50.0), "buy": np.arange(50.0) % 2}))
    visit(page, "train?dataset=walk", "Train a model")
    label(page, "Horizon").fill("7")
    unfold(page, "Parameters")
    label(page, "Epochs").fill("9")
    page.get_by_role("radio", name="Rules").check()
    choose(page, "Dataset", "plain")
    expect(page.locator(".warning li")).to_have_text(["Horizon: 7", "Epochs: 9"])
    choose(page, "Dataset", "walk")
    page.get_by_role("radio", name="Perceptron").check()
    expect(page.locator(".warning")).to_have_count(0)
    expect(label(page, "Horizon")).to_have_value("7")
    expect(label(page, "Epochs")).to_have_value("9")
    page.locator("#sidebar a[href='#/jobs']").click()
    expect_title(page, "Jobs")
    page.go_back()
    expect(label(page, "Horizon")).to_have_value("7")
    expect(label(page, "Epochs")).to_be_visible()


def test_a_formula_is_previewed_and_trained_on_with_several_symbols(page, service, trends):
    page.refusals = {422}
    visit(page, "train?dataset=trend-a", "Train a model")
    page.get_by_role("radio", name="k-means").check()
    page.get_by_role("checkbox", name="trend-b").check()
    unfold(page, "Features and period")
    choose(page, "Ready-made features", "none")
    button(page, "Add a formula").click()
    label(page, "Formula's name").fill("span")
    label(page, "Formula").fill("high - lwo")
    button(page, "Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("lwo")
    for formula, advice in {"high & low": "Write “and” for &", "macd()": "fast=12"}.items():
        label(page, "Formula").fill(formula)
        button(page, "Preview").click()
        expect(page.get_by_role("alert")).to_contain_text(advice)
    label(page, "Formula").fill("high - low")
    button(page, "Preview").click()
    _, high, low, _ = trending_walk(1500, 0).prices
    assert plotted(page, "Preview of span", "y") == pytest.approx((high - low)[-250:])
    button(page, "List the functions").click()
    expect(page.locator("form table")).to_contain_text("atr(")
    button(page, "Train").click()
    expect(page.locator(".heading")).to_contain_text("trained on trend-a, trend-b")
    recipe = request_of(service, "trend-a-kmeans")["recipe"]
    assert recipe == {"base": "none", "add": {"span": "high - low"}}
    follow(page, "Use")
    expect(page.locator("pre").nth(1)).to_contain_text("&datasets=trend-a,trend-b&latest=true")


def test_a_list_of_trades_becomes_a_filter(page, service, walk, trends):
    opens, times = walk.columns["open"], iso_times(walk.time)
    rows = (f"{times[n]},buy,{opens[n + 2] - opens[n]:.5f}\n" for n in range(400, 1490, 3))
    visit(page, "upload", "Upload data")
    file = "".join(["entry_time,side,profit\n", *rows]).encode()
    drop(page, "strategy.csv", file)
    button(page, "Upload").click()
    follow(page, "Train a filter")
    expect(label(page, "Dataset")).to_have_value("")
    choose(page, "Dataset", "walk")
    page.get_by_role("radio", name="k-means").check()
    expect(label(page, "Name")).to_have_value("strategy-filter")
    label(page, "Name").fill("gate")
    button(page, "Train").click()
    expect_title(page, "gate")
    groups = ok(service.http.get("/models/gate"))["report"]["filter"]
    counts = [str(groups[name]["count"]) for name in ("all", "kept", "skipped")]
    expect(page.locator("table").first.locator("[data-header=Count]")).to_have_text(counts)
    assert plotted(page, "Kept and skipped", "x") == [groups["all"]["mean_profit"]]
    follow(page, "Use")
    expect(page.locator("main")).to_contain_text(re.compile("A long now(Take|Skip) it"))
    expect(button(page, "Download Expert Advisor")).to_have_count(0)

    ok(service.http.put("/datasets/other-strategy", content=file))
    follow(page, "Train again")
    button(page, "Add a symbol").click()
    choose(page, "Another symbol's bars", "trend-b")
    choose(page, "Its list of trades", "other-strategy")
    button(page, "Train").click()
    answer_dialog(page, "Replace")
    expect(page.locator(".heading")).to_contain_text("the trades of strategy, other-strategy")
    follow(page, "Score")
    button(page, "Score").click()
    both = {"datasets": ["walk", "trend-b"], "trades": ["strategy", "other-strategy"]}
    assert shown_job(page, service)["request"].items() >= both.items()


def test_a_version_from_the_first_release_is_shown_and_trained_again(page, service):
    file = Path(__file__).parents[2] / "frozen/schema-0001-format-1/kmeans.barlens"
    ok(service.http.post("/models/elder/import", content=file.read_bytes()))
    visit(page, "models/elder", "elder")
    expect(page.locator(".facts").first).to_contain_text("Return per signal")
    follow(page, "Train again")
    expect(page.locator(".set-aside li")).to_have_text(["Dataset: bars"])
    choose(page, "Dataset", "walk")
    expect(page.locator(".set-aside")).to_have_count(0)
    button(page, "Train").click()
    answer_dialog(page, "Replace")
    expect(page.locator(".heading")).to_contain_text("version 2")
    request = request_of(service, "elder")
    assert (request["recipe"]["window"], request["params"].get("clusters")) == (2, None)
