"""A model's tabs: its pictures, rules, clusters and versions."""

import csv
import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from barlens.market.synthetic import random_walk, trending_walk
from barlens.market.table import Table
from barlens.market.times import iso_times
from tests.support.browser import (
    PHONE,
    answer_dialog,
    button,
    card,
    chart,
    choose,
    downloaded,
    expect_title,
    expect_to_fit,
    follow,
    label,
    plotted,
    unfold,
    visit,
)
from tests.support.service import ok
from tests.support.watches import CHEAP_MODEL


@pytest.mark.parametrize(
    ("kind", "charts_by_tab"),
    [
        ("frel", {"Weights": 2}),
        ("kmeans", {"Clusters": 5, "Forecast": 0}),
        ("fptree", {"Rules": 0, "Versions": 0, "Use": 0}),
        ("perceptron", {"Forecast": 7, "Clusters": 3, "Weights": 2, "Training": 1}),
    ],
)
def test_each_kind_draws_its_pictures_within_a_phone(page, kind, charts_by_tab):
    page.set_viewport_size(PHONE)
    visit(page, "", "Overview")
    button(page, "Menu").click()
    page.locator(f"#sidebar a[href='#/models/{kind}']").click()
    for tab, charts in charts_by_tab.items():
        follow(page, tab)
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
        expect(page.locator("plotly-chart .cartesianlayer")).to_have_count(charts)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect_to_fit(page)


def test_pictures_show_the_services_numbers(page, service):
    page.goto("/#/models/perceptron")
    holdout = ok(service.http.get("/models/perceptron/holdout"))
    shown = list(zip(holdout["close"], holdout["signal"], strict=True))[-120:]
    buys = [close for close, signal in shown if signal == "buy"]
    assert plotted(page, "Signals and probabilities", "y", trace=3) == buys != []

    page.goto("/#/models/frel")
    ranking = ok(service.http.get("/weights?model=frel"))
    body_by_lag = plotted(page, "Weight by feature and lag", "z")[2]
    assert body_by_lag[3] == ranking["weights"][ranking["names"].index("body_3")]

    page.goto("/#/models/kmeans")
    clusters = ok(service.http.get("/models/kmeans/clusters"))
    page.get_by_label("Cluster", exact=True).select_option("5")
    page.reload()
    centre = dict(zip(clusters["features"], clusters["centers"][5], strict=True))
    closes = np.cumsum([centre[f"body_{lag}"] for lag in reversed(range(20))])
    assert plotted(page, "The cluster's average window", "close") == pytest.approx(closes)
    expect(page.locator(".facts")).to_contain_text(f"Buy rate{clusters['buy_rates'][5]:.1%}")
    shares = np.array(clusters["transitions"])
    ticks = chart(page, "What follows what").locator(".xtick").all_text_contents()
    shown = [int(tick) for tick in ticks]
    assert plotted(page, "What follows what", "z") == shares[np.ix_(shown, shown)].tolist()
    assert 5 in shown
    assert np.delete(shares[5], shown).max() <= min(shares[5, n] for n in shown if n != 5)

    bar = chart(page, "Cluster sizes").locator(".point path").first
    expect(bar).to_have_css("fill", "rgb(111, 159, 200)")
    page.emulate_media(color_scheme="dark")
    expect(bar).to_have_css("fill", "rgb(74, 127, 174)")


def test_the_overview_explains_its_terms_and_does_not_judge_a_model_without_labels(page):
    visit(page, "", "Overview")
    expect(page.locator(".meanings dt")).to_contain_text(["bps", "Skill", "Naive forecast"])
    row = page.locator("tr", has=page.get_by_role("link", name="kmeans", exact=True))
    expect(row.locator("[data-header=Verdict]")).to_have_text("Not scored")
    visit(page, "models/kmeans/forecast", "kmeans")
    expect(page.locator(".verdict")).to_contain_text("is not judged as a forecast")
    expect(page.locator("main .card").first.locator(".badge")).to_have_count(0)


def test_a_profit_that_rests_on_a_leak_is_marked_wherever_it_shows(page, service):
    leak = np.random.default_rng(0).normal(size=600) / 1000
    service.upload("leaky", Table({"leak": leak, "up": 1.0 * (leak > 0), "next": leak}))
    outcomes = {"buy": "up", "returns": "next", "cost_bps": 0}
    service.train("leaky", "kmeans", dataset="leaky", params={"clusters": 4}, **outcomes)
    visit(page, "", "Overview")
    expect(card(page, "Models").locator("tr", has_text="leaky")).to_contain_text("Data in doubt")
    card(page, "Models").get_by_role("link", name="leaky").click()
    expect(page.locator(".verdict")).to_have_text("Not proven, and its figures cannot be believed.")


def test_rules_are_scored_on_other_rows(page, service):
    visit(page, "models/fptree/rules", "fptree")
    unfold(page, "Score them on other rows")
    expect(label(page, "From")).not_to_be_empty()
    label(page, "From").clear()
    button(page, "Score the rules").click()
    expect(page.locator(".warning")).to_contain_text("The model trained on")
    service.upload("later", random_walk(600, seed=9), symbol="WALK")
    visit(page, "models/fptree/rules?sort=lift", "fptree")
    expect(page.locator("[aria-sort]")).to_have_text("Lift")
    unfold(page, "Score them on other rows")
    choose(page, "Dataset", "later")
    label(page, "From").fill("2020-01-20")
    button(page, "Score the rules").click()
    button(page, "Rows met").click()
    rules = ok(service.http.get("/models/fptree/rules?dataset=later&from=2020-01-20"))["rules"]
    scores = sorted((rule["scored"] for rule in rules), key=lambda score: -score["rows"])[:25]
    expect(page.locator("[data-header='Rows met']")).to_have_text([str(s["rows"]) for s in scores])
    expect(page.locator("[data-header='Hit rate']").first).to_have_text(
        f"{scores[0]['hit_rate']:.1%}"
    )


def test_thousands_of_rules_are_sorted_filtered_and_paged(page, service):
    params = {"prune": False, "min_confidence": 0, "max_length": 2, "max_rules": 100_000}
    fields = {"dataset": "walk", "select": None, "recipe": {"window": 2}, "holdout": 0}
    service.train("many-rules", "fptree", params=params, **fields)
    rules = ok(service.http.get("/models/many-rules/rules"))["rules"]
    sells = [rule for rule in rules if rule["side"] == "sell"]
    assert len(rules) > 2000
    page.goto("/#/models/many-rules")
    expect(page.locator("main h2").first).to_have_text("Not scored")
    follow(page, "Rules")
    shares = sorted((rule["decides"] for rule in rules), reverse=True)[:25]
    expect(page.locator("[data-header=Decides]")).to_have_text([f"{each:.2%}" for each in shares])
    button(page, "Decides").click()
    expect(page.locator("tbody tr").first).to_contain_text("Never decides")
    expect(page.locator("[data-header=Forecast]").first).to_have_text("–")
    page.get_by_label("Side").select_option(label="Sell")
    button(page, "Support").press("Enter")
    expect(button(page, "Support")).to_be_focused()
    page.reload()
    expect(page.get_by_role("main").get_by_role("status")).to_have_text(f"1–25 of {len(sells):,}")
    first = page.locator("tbody tr").first
    expect(first).to_contain_text(f"{max(rule['support'] for rule in sells):.2%}")
    expect(first).to_contain_text("Sell when the high is above the previous high")
    button(page, "Next").click()
    expect(page.get_by_role("main").get_by_role("status")).to_contain_text("26–50")
    expect(page.locator("tbody tr")).to_have_count(25)
    bound = re.search(r" (-[\d.]+)", " ".join(rule["text"] for rule in sells))[1]
    searches = {"close - open": ["close − open"], bound: [bound], "rsi cci": ["RSI", "CCI"]}
    for typed, terms in searches.items():
        page.get_by_label("Search").fill(typed)
        found = sum(all(term in rule["text"] for term in terms) for rule in sells)
        assert found
        expect(page.locator(".listing [role=status]")).to_contain_text(f"of {found:,}")
    page.get_by_label("Search").fill("no such feature")
    expect(page.get_by_role("main").get_by_role("status")).to_have_text("No rule matches.")


def test_versions_are_compared_activated_exported_imported_and_deleted(page, service, tmp_path):
    def versions():
        listed = ok(service.http.get("/models/twins/versions"))
        return [(each["version"], each["active"]) for each in listed]

    move = {"type": "barrier", "horizon": 3, "atr_multiple": 0.5}
    first = service.train("twins", "kmeans", dataset="walk", label=move, params={"clusters": 4})
    page.goto("/#/models/twins")
    follow(page, "Train again")
    page.get_by_label("Clusters").fill("6")
    button(page, "Train").click()
    answer_dialog(page, "Replace")
    expect(page.locator(".heading")).to_contain_text("version 2")
    follow(page, "Versions")
    expect(page.locator("table").last.locator("tbody tr")).to_have_text(["Clusters64"])

    button(page.locator("tbody"), "Activate").click()
    answer_dialog(page, "Activate")
    expect(page.locator(".heading")).to_contain_text("version 1")
    assert versions() == [(1, True), (2, False)]
    follow(page, "Use")
    expect(page.locator("pre").first).to_contain_text("model=twins&")
    follow(page, "Versions")
    button(page, "Delete").click()
    answer_dialog(page, "Delete")
    expect(page.locator("tbody tr")).to_have_count(1)

    with page.expect_download() as export:
        button(page, "Export").click()
    saved = tmp_path / export.value.suggested_filename
    export.value.save_as(saved)
    page.goto("/#/import")
    page.get_by_label("Drop a file").set_input_files(saved)
    page.get_by_label("Activate").select_option(label="Not yet")
    button(page, "Import").click()
    expect(page.locator(".heading")).to_contain_text("version 3")
    assert versions() == [(1, True), (3, False)]
    assert ok(service.http.get("/models/twins@3"))["report"] == first["report"]

    page.refusals = {404}
    follow(page, "Versions")
    button(page, "Delete the model").click()
    answer_dialog(page, "Delete")
    expect_title(page, "Overview")
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("twins")


def test_trades_are_drawn_as_the_report_counts_them(page, service, trends):
    figures = trends["report"]["trades"]
    page.goto("/#/models/trends")
    expect(page.locator("main .card .badge").first).to_have_text("Proven")
    expect(page.locator("main")).not_to_contain_text(re.compile("null|undefined|NaN|cost_bps"))
    totals, falls = (plotted(page, "Equity and drawdown", "y", trace) for trace in (0, 1))
    assert (len(totals) - 1, totals[-1]) == pytest.approx((figures["count"], figures["total_bps"]))
    assert min(falls) == pytest.approx(-10_000 * figures["max_drawdown"])
    for key in ("hour", "symbol", "threshold"):
        assert plotted(page, f"By {key}", "y") == [
            each["mean_bps"] for each in figures[f"by_{key}"]
        ]
    expect(chart(page, "By symbol").locator(".xtick")).to_have_text(['@A, "<b>"', "B"])
    is_pale = [opacity < 1 for opacity in plotted(page, "By hour", "marker.opacity")]
    assert is_pale == [each["count"] < 30 for each in figures["by_hour"]]

    text = downloaded(page, "Download trades").path().read_text()
    trades = [row for row in csv.DictReader(io.StringIO(text)) if row["symbol"] != "B"]
    sells = [float(row["entry"]) for row in trades if row["side"] == "sell"]
    drawn = plotted(page, "Trades on the chart", "y", trace="p.data.length - 1")
    assert drawn == sells[-len(drawn) :] != []
    label(page, "Move through the trades").press("Home")
    expect(chart(page, "Trades on the chart").locator(".scatterlayer .js-line")).to_have_count(1)
    follow(page, "Training")
    unfold(page, "What the features are")
    expect(page.locator("tbody tr")).to_have_text(["move" + CHEAP_MODEL["recipe"]["add"]["move"]])


def test_trades_are_not_drawn_on_bars_that_have_since_been_replaced(page, service):
    service.upload("swapped", trending_walk(1500, seed=0))
    service.train("swapped", dataset="swapped", **CHEAP_MODEL)
    service.upload("swapped", random_walk(1500, seed=4))
    page.goto("/#/models/swapped")
    expect(card(page, "Trades on the chart")).to_contain_text("no longer holds these trades' bars")


def test_clusters_sort_by_keyboard_and_have_a_picture_with_selected_features(page, service, walk):
    fields = {"select": {"top": 5}, "params": {"clusters": 12}, "recipe": {"window": 3}}
    service.train("picked", "kmeans", dataset="walk", label={"type": "fractal"}, **fields)
    best = int(np.argmax(ok(service.http.get("/models/picked/clusters"))["buy_rates"]))
    page.goto("/#/models/picked/clusters")
    button(page, "Buy rate").press("Enter")
    expect(page.locator("tbody button").first).to_have_text(f"Cluster {best}")
    page.locator("tbody button").first.press("Enter")
    rows = service.ask("softmax", "picked", dataset="walk")
    members = np.isin(iso_times(walk.time), np.array(rows["time"])[np.equal(rows["cluster"], best)])
    expect(page.locator("main")).to_contain_text(f"over {members.sum()} bars of walk")
    recipe = {"base": "none", "add": {"open": "(lag(open, 1) - close) / atr(14)"}}
    opens = ok(service.http.post("/features", json={"dataset": "walk", "recipe": recipe}))["rows"]
    mean = np.mean(opens, where=members[-len(opens) :, None])
    assert plotted(page, "The cluster's average window", "open")[1] == pytest.approx(mean)


def test_versions_differ_by_their_columns_and_their_data(page, service):
    def train(seed, *columns):
        values = np.random.default_rng(seed).normal(size=(3, 60))
        service.upload("differing", Table(dict(zip("abc", values, strict=True))))
        return service.train("differing", "kmeans", dataset="differing", columns=columns)

    checksums = [train(0, "a", "b")["data"]["sha256"], train(1, "a", "c")["data"]["sha256"]]
    page.goto("/#/models/differing/versions")
    expect(card(page, "What differs").locator("tbody tr")).to_have_text(
        [f"The data's checksum{checksums[1][:8]}{checksums[0][:8]}", "Features2, with c2, with b"]
    )
