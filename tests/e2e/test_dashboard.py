"""The dashboard, driven in Chromium as a trader would drive it."""

import csv
import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from barlens.market.table import Table
from tests.support.bars import as_csv
from tests.support.browser import chromium, watched_page
from tests.support.needs import missing
from tests.support.service import KEY, READ_KEY, Service, ok

ODD_NAMES = [
    "<script>",
    "<img src onerror=alert()>",
    "<a href=/x>%{y}&lt;</a>",
    'it\'s $(exit) `a` "b" \\',
]
DAY_OR_MONTH = b"date,open,high,low,close\n01/02/2024,2,3,1,2\n02/02/2024,2,3,1,2.5\n"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, service):
    with watched_page(browser, service.url) as page:
        yield page


@pytest.fixture(scope="module")
def odd_table():
    values = np.random.default_rng(0).normal(size=(len(ODD_NAMES), 400))
    labels = {"up": values[0] + values[1] > 0.5, "down": values[2] + values[3] < -0.5}
    columns = dict(zip(ODD_NAMES, values, strict=True))
    return Table(columns | {name: flags.astype(float) for name, flags in labels.items()})


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def follow(page, link):
    page.get_by_role("main").get_by_role("link", name=link, exact=True).click()


def answer_dialog(page, choice):
    button(page.get_by_role("dialog"), choice).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def expect_title(page, title):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def drop(page, name, content):
    transfer = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [name, content.decode()],
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": transfer})


def chart(page, name):
    found = page.get_by_role("img", name=name)
    expect(found.locator(".cartesianlayer")).to_be_attached()
    return found


def plotted(page, name, field, trace=0):
    return chart(page, name).locator(".js-plotly-plot").evaluate(f"p => p.data[{trace}].{field}")


def run_copied_lines(page, folder, key=None):
    """Copies each curl line, runs it in a shell, and returns the replies."""
    if not shutil.which("curl"):
        missing("curl")
    expect(button(page, "Copy").first).to_be_visible()
    environment = {"PATH": os.environ["PATH"]} | ({"BARLENS_API_KEY": key} if key else {})
    replies = []
    for snippet in page.locator(".snippet").all():
        button(snippet, "Copy").click()
        expect(snippet.get_by_role("status")).to_have_text("Copied")
        line = page.evaluate("navigator.clipboard.readText()")
        assert not key or key not in line
        output = subprocess.check_output(["sh", "-c", line], cwd=folder, env=environment)
        replies.append(json.loads(output))
    return replies


def test_files_are_served_with_a_strict_policy_and_can_be_cached(service):
    policy = service.http.get("/").headers["content-security-policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)
    plotly = service.http.get("/static/plotly.min.js")
    assert plotly.headers["content-type"].startswith("text/javascript")
    assert "max-age" in plotly.headers["cache-control"]
    unchanged = {"If-None-Match": plotly.headers["etag"]}
    assert service.http.get("/static/plotly.min.js", headers=unchanged).status_code == 304
    for path in ("/static/absent.js", "/static/%2e%2e/__init__.py", "/static/%00", "/static/parts"):
        assert service.http.get(path).headers["x-error-code"] == "not_found"


def test_from_an_empty_service_with_keys_to_a_working_curl_line(browser, tmp_path, walk):
    def enter(key):
        page.get_by_label("Key", exact=True).fill(key)
        page.keyboard.press("Enter")

    with (
        closing(Service(tmp_path, api_key=KEY, read_key=READ_KEY)) as service,
        watched_page(browser, service.url) as page,
    ):
        page.refusals = {401, 403}
        assert httpx.get(f"{service.url}/models", trust_env=False).status_code == 401
        page.goto("/")
        enter("wrong-ключ")
        expect(page.get_by_role("alert")).to_have_text("The service refused that key.")
        enter(READ_KEY)
        expect_title(page, "Start with your bars")

        drop(page, "My bars.csv", as_csv(walk))
        button(page, "Upload").click()
        expect(page.get_by_role("alert")).to_contain_text("You are using the read key")
        assert ok(service.http.get("/datasets")) == []
        button(page, "Enter the API key").click()
        enter(KEY)
        expect(page.get_by_role("alert")).to_have_count(0)
        button(page, "Upload").click()
        assert plotted(page, "The newest 120 bars", "close") == list(walk.columns["close"][-120:])

        follow(page, "Train on this")
        page.get_by_role("radio", name="k-means").check()
        button(page, "Train").click()
        expect_title(page, "My-bars-kmeans")
        report = ok(service.http.get("/models/My-bars-kmeans"))["report"]
        expect(page.locator("main h2").first).to_have_text(report["verdict"])
        expect(page.locator("main")).to_contain_text("fractals is not profit")

        follow(page, "Use")
        page.reload()
        latest = service.ask("probability", "My-bars-kmeans", dataset="My-bars", latest=True)
        expect(page.locator("main")).to_contain_text(f"Buy probability{latest['buy']:.1%}")
        (tmp_path / "bars.csv").write_bytes(as_csv(walk))
        from_dataset, from_file = run_copied_lines(page, tmp_path, KEY)
        assert from_dataset == latest
        assert from_file["buy"] == pytest.approx(latest["buy"])

        assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
        button(page, "Forget key").click()
        answer_dialog(page, "Cancel")
        expect(page.get_by_role("alert")).to_contain_text("This service needs a key")


def test_an_ambiguous_file_is_settled_then_replaced_extended_and_deleted(page, service):
    def stored():
        return ok(service.http.get("/datasets/dates"))

    page.refusals = {422}
    page.goto("/#/upload")
    drop(page, "dates.csv", DAY_OR_MONTH)
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("date_order=dmy")
    expect(page.get_by_label("Date order")).to_be_focused()
    page.get_by_label("Date order").select_option(label="dmy")
    button(page, "Upload").click()
    expect_title(page, "dates")
    assert stored()["first_time"] == "2024-02-01T00:00:00"

    follow(page, "Add rows")
    expect_title(page, "Upload data")
    drop(page, "more.csv", b"date,open,high,low,close\n2024-02-03,2,3,1,2\n")
    button(page, "Upload").click()
    expect_title(page, "dates")
    assert stored()["rows"] == 3

    drop(page, "dates.csv", b"x,<b>note</b>\n1,a\n2,b\n")
    button(page, "Upload").click()
    answer_dialog(page, "Cancel")
    assert stored()["rows"] == 3
    button(page, "Upload").click()
    answer_dialog(page, "Replace")
    expect(page.locator(".warning")).to_contain_text("<b>note</b>")

    button(page, "Delete").click()
    page.keyboard.press("Escape")
    assert stored()["kind"] == "table"
    button(page, "Delete").click()
    answer_dialog(page, "Delete")
    expect_title(page, "Overview")
    assert service.http.get("/datasets/dates").status_code == 404


def test_column_names_stay_text_in_forms_charts_and_shells(page, service, odd_table, tmp_path):
    page.refusals = {422}
    service.upload("odd", odd_table, symbol="<i>odd</i>")
    page.goto("/#/train?dataset=odd")
    page.get_by_role("radio", name="Rules").check()
    page.get_by_label("Buy column").select_option(label="<script>")
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("Row 1 of '<script>'")

    page.get_by_label("Buy column").select_option(label="up")
    page.get_by_label("Sell column").select_option(label="down")
    page.get_by_text("Parameters", exact=True).click()
    page.get_by_label("Sections").fill("3")
    page.get_by_label("Feature selection").select_option(label="Keep FREL's best")
    page.get_by_label("Top", exact=True).fill("4")
    page.get_by_label("Permutations").fill("20")
    button(page, "Train").click()
    expect_title(page, "odd-fptree")
    expect(page.locator(".heading")).to_contain_text("<i>odd</i>")
    model = ok(service.http.get("/models/odd-fptree"))
    assert (model["features"], model["params"]["sections"]) == (ODD_NAMES, 3)

    follow(page, "Rules")
    for name in ODD_NAMES:
        expect(page.locator("tbody")).to_contain_text(f"{name} is ")
    follow(page, "Weights")
    ranking = ok(service.http.get("/weights?model=odd-fptree"))
    stars = ["★ " if p < 0.05 else "" for p in ranking["p_values"]]
    labels = [star + name for star, name in zip(stars, ranking["names"], strict=True)]
    weights = chart(page, "Weights, heaviest first")
    expect(weights.locator(".ytick")).to_have_text(labels)
    for bar, name in zip(weights.locator(".point path").all(), ranking["names"], strict=True):
        bar.hover(force=True)
        expect(weights.locator(".hovertext")).to_contain_text(name)
    expect(page.locator("main :is(script, img, i, svg a)")).to_have_count(0)

    follow(page, "Use")
    from_dataset, from_zeros = run_copied_lines(page, tmp_path)
    assert from_dataset == service.ask("probability", "odd-fptree", dataset="odd", latest=True)
    assert from_zeros == service.ask("probability", "odd-fptree", features=[0] * 4)

    service.train("odd-clusters", "kmeans", dataset="odd", columns=ODD_NAMES)
    page.goto("/#/models/odd-clusters")
    shown = chart(page, "The cluster's centre").locator(".ytick").all_text_contents()
    assert sorted(shown) == sorted(ODD_NAMES)
    follow(page, "Use")
    expect(page.locator("main")).to_contain_text("It is not a confidence")


@pytest.mark.parametrize(
    ("kind", "charts_by_tab"),
    [
        ("frel", {"Weights": 2}),
        ("kmeans", {"Clusters": 4}),
        ("fptree", {"Rules": 0, "Versions": 0, "Use": 0}),
        ("perceptron", {"Forecast": 3, "Clusters": 2, "Weights": 2, "Training": 1}),
    ],
)
def test_each_kind_draws_its_pictures_within_a_phone(page, kind, charts_by_tab):
    page.set_viewport_size(PHONE)
    page.goto("/")
    button(page, "Menu").click()
    page.locator(f"#sidebar a[href='#/models/{kind}']").click()
    for tab, charts in charts_by_tab.items():
        follow(page, tab)
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
        expect(page.locator("plotly-chart .cartesianlayer")).to_have_count(charts)
        expect(page.get_by_role("alert")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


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

    page.goto("/#/models/kmeans/clusters")
    clusters = ok(service.http.get("/models/kmeans/clusters"))
    page.get_by_label("Cluster", exact=True).select_option("5")
    page.reload()
    centre = dict(zip(clusters["features"], clusters["centers"][5], strict=True))
    closes = np.cumsum([centre[f"body_{lag}"] for lag in reversed(range(20))])
    assert plotted(page, "The cluster's average window", "close") == pytest.approx(closes)
    expect(page.locator(".facts")).to_contain_text(f"Buy rate{clusters['buy_rates'][5]:.1%}")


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
    page.get_by_label("Side").select_option(label="Sell")
    button(page, "Support").press("Enter")
    expect(button(page, "Support")).to_be_focused()
    page.reload()
    expect(page.get_by_role("status")).to_have_text(f"1–25 of {len(sells):,}")
    first = page.locator("tbody tr").first
    expect(first).to_contain_text(f"{max(rule['support'] for rule in sells):.2%}")
    expect(first).to_contain_text("If the high is above the previous high")
    button(page, "Next").click()
    expect(page.get_by_role("status")).to_contain_text("26–50")
    expect(page.locator("tbody tr")).to_have_count(25)
    page.get_by_label("Search").fill("no such feature")
    expect(page.get_by_role("status")).to_have_text("No rule matches.")


def test_versions_are_compared_activated_exported_imported_and_deleted(page, service, tmp_path):
    def versions():
        listed = ok(service.http.get("/models/twins/versions"))
        return [(each["version"], each["active"]) for each in listed]

    label = {"type": "barrier", "horizon": 3, "atr_multiple": 0.5}
    first = service.train("twins", "kmeans", dataset="walk", label=label, params={"clusters": 4})
    page.goto("/#/models/twins")
    follow(page, "Train again")
    page.get_by_text("Parameters", exact=True).click()
    page.get_by_label("Clusters").fill("6")
    button(page, "Train").click()
    answer_dialog(page, "Replace")
    expect(page.locator(".heading")).to_contain_text("version 2")
    follow(page, "Versions")
    expect(page.locator("table").last.locator("tbody tr")).to_have_text(["params.clusters64"])

    button(page.locator("tbody"), "Activate").click()
    answer_dialog(page, "Activate")
    expect(page.locator(".heading")).to_contain_text("Not active")
    assert versions() == [(1, True), (2, False)]
    button(page, "Delete").click()
    answer_dialog(page, "Delete")
    expect(page.locator(".heading")).to_contain_text("version 1")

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


def test_a_walk_forward_shows_its_folds_and_gives_its_signals(page, service):
    page.goto("/#/models/kmeans")
    follow(page, "Walk forward")
    page.get_by_label("Folds").fill("3")
    page.get_by_label("Cost in basis points").fill("1.5")
    button(page, "Walk forward").click()
    expect(page.locator(".records tbody tr")).to_have_count(3)
    report = ok(service.http.get(f"/jobs/{page.url.rpartition('/')[2]}"))["result"]
    assert report["cost_bps"] == 1.5
    gains = [fold["overall"]["gain_over_naive"] for fold in report["folds"]]
    assert plotted(page, "Gain over naive by fold", "y") == gains
    with page.expect_download() as signals:
        button(page, "Download signals").click()
    assert (
        len(list(csv.DictReader(signals.value.path().read_text().splitlines()))) == report["rows"]
    )
    page.goto("/#/models/kmeans")
    expect(page.get_by_role("link", name="Full report and signals")).to_be_visible()


def test_a_long_job_shows_progress_and_is_cancelled(page, service):
    body = {"name": "slow", "kind": "frel", "dataset": "walk", "params": {"permutations": 5000}}
    job = ok(service.http.post("/models", json=body))
    try:
        page.goto("/")
        page.get_by_role("link", name="Training of slow").click()
        expect(page.get_by_role("status")).to_have_text(re.compile(r"\d+% · \w+"))
        button(page, "Cancel the job").click()
        expect(page.locator("main .badge")).to_have_text("Cancelled")
        assert ok(service.http.get(f"/jobs/{job['id']}"))["state"] == "cancelled"
    finally:
        service.http.post(f"/jobs/{job['id']}/cancel")


def test_a_failed_job_and_a_wrong_address_say_why(page, service):
    body = {"name": "crowded", "kind": "fptree", "dataset": "walk", "select": None}
    body |= {"params": {"prune": False, "max_rules": 1, "max_length": 1}}
    job = ok(service.http.post("/models", json=body))
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.get_by_role("alert")).to_contain_text("max_rules")
    page.goto("/#/nowhere")
    expect(page.get_by_role("alert")).to_contain_text("no page at this address")
