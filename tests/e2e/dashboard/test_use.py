"""From an empty service to a call: keys, commands, exports, and users' text on the way."""

import json
import os
import shutil
import subprocess
import zipfile
from contextlib import closing

import httpx
import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from barlens.market.table import Table
from tests.support.bars import as_csv
from tests.support.browser import (
    PHONE,
    answer_dialog,
    button,
    chart,
    choose,
    downloaded,
    drop,
    expect_title,
    expect_to_fit,
    follow,
    label,
    plotted,
    watched_page,
)
from tests.support.needs import missing
from tests.support.service import KEY, READ_KEY, Service, ok

ODD_NAMES = [
    "<script>",
    "<img src onerror=alert()>",
    "<a href=/x>%{y}&lt;</a>",
    'it\'s $(exit) `a` "b" \\',
]


@pytest.fixture(scope="module")
def odd_table():
    values = np.random.default_rng(0).normal(size=(len(ODD_NAMES), 400))
    labels = {"up": values[0] + values[1] > 0.5, "down": values[2] + values[3] < -0.5}
    columns = dict(zip(ODD_NAMES, values, strict=True))
    return Table(columns | {name: flags.astype(float) for name, flags in labels.items()})


def run_copied_lines(page, folder, key=None, shell=("sh", "-c")):
    """Copies each curl line, runs it in a shell, and returns the replies."""
    if not shutil.which("curl"):
        missing("curl")
    expect(button(page, "Copy").first).to_be_visible()
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | (
        {"BARLENS_API_KEY": key} if key else {}
    )
    replies = []
    for snippet in page.locator(".snippet").all():
        button(snippet, "Copy").click()
        expect(snippet.get_by_role("status")).to_have_text("Copied")
        line = page.evaluate("navigator.clipboard.readText()")
        assert not key or key not in line
        output = subprocess.check_output([*shell, line], cwd=folder, env=environment)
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
        page.set_viewport_size(PHONE)
        page.goto("/")
        enter("wrong-ключ")
        expect(page.get_by_role("alert")).to_have_text("The service refused that key.")
        expect_to_fit(page)
        enter(READ_KEY)
        expect_title(page, "Start with your bars")

        drop(page, "My bars.csv", as_csv(walk))
        button(page, "Upload").click()
        expect(page.get_by_role("alert")).to_contain_text("You are using the read key")
        assert ok(service.http.get("/datasets")) == []
        button(page, "Enter the API key").click()
        enter("mistyped")
        expect(page.get_by_role("dialog")).to_contain_text("refused that key")
        answer_dialog(page, "Cancel")
        assert page.evaluate("sessionStorage.getItem('barlens-key')") == READ_KEY
        button(page, "Enter the API key").click()
        enter(KEY)
        expect(page.get_by_role("alert")).to_have_count(0)
        button(page, "Upload").click()
        assert plotted(page, "The newest 120 bars", "close") == list(walk.columns["close"][-120:])

        follow(page, "Train on this")
        page.get_by_role("radio", name="k-means").check()
        choose(page, "Labels", "Fractals")
        # The form must outlast a key that has stopped working.
        page.evaluate("sessionStorage.setItem('barlens-key', 'since changed')")
        button(page, "Train").click()
        answer_dialog(page, "Cancel")
        button(page, "Enter the API key").click()
        enter(KEY)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(label(page, "Labels")).to_have_value('"fractal"')
        button(page, "Train").click()
        expect_title(page, "My-bars-kmeans")
        report = ok(service.http.get("/models/My-bars-kmeans"))["report"]
        expect(page.locator("main h2").first).to_have_text(report["verdict"].split(". ")[0] + ".")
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
        expect_to_fit(page)
        button(page, "Forget key").click()
        answer_dialog(page, "Cancel")
        expect(page.get_by_role("alert")).to_contain_text("This service needs a key")


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_commands_work_in_powershell(browser, keyed_service, walk, tmp_path):
    keyed_service.upload("keyed", walk)
    (tmp_path / "bars.csv").write_bytes(as_csv(walk))
    with watched_page(browser, keyed_service.url) as page:
        page.add_init_script(f"sessionStorage.setItem('barlens-key', '{KEY}')")
        page.goto("/#/models/perceptron/use")
        choose(page, "Shell", "PowerShell")
        expect(page.locator("pre").first).to_contain_text("$env:")
        command = ("pwsh", "-NoProfile", "-Command")
        from_dataset, from_file = run_copied_lines(page, tmp_path, KEY, command)
    latest = keyed_service.ask("probability", "perceptron", dataset="keyed", latest=True)
    assert from_dataset == latest
    assert from_file["buy"] == pytest.approx(latest["buy"])


def test_a_model_is_exported_to_run_elsewhere(page):
    page.goto("/#/models/kmeans/use")
    file = downloaded(page, "Download ONNX")
    assert file.suggested_filename == "kmeans-1.onnx"
    assert onnx.load_from_string(file.path().read_bytes()).graph.input[0].name == "bars"
    with zipfile.ZipFile(downloaded(page, "Download Expert Advisor").path()) as bundle:
        assert {name.rpartition(".")[2] for name in bundle.namelist()} >= {"mq5", "onnx"}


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
    expect_title(page, "odd-rules")
    expect(page.locator(".heading")).to_contain_text("<i>odd</i>")
    model = ok(service.http.get("/models/odd-rules"))
    assert (model["features"], model["params"]["sections"]) == (ODD_NAMES, 3)

    expect(page.get_by_role("link", name="Watch it live")).to_have_count(0)
    follow(page, "Rules")
    for name in ODD_NAMES:
        expect(page.locator("tbody")).to_contain_text(f"{name} is ")
    follow(page, "Weights")
    ranking = ok(service.http.get("/weights?model=odd-rules"))
    stars = ["★ " if p < 0.05 else "" for p in ranking["p_values"]]
    labels = [star + name for star, name in zip(stars, ranking["names"], strict=True)]
    weights = chart(page, "Weights, heaviest first")
    expect(weights.locator(".ytick")).to_have_text(labels)
    for bar, name in zip(weights.locator(".point path").all(), ranking["names"], strict=True):
        bar.hover(force=True)
        expect(weights.locator(".hovertext")).to_contain_text(name)
    expect(page.locator("main :is(script, img, i, svg a)")).to_have_count(0)

    follow(page, "Use")
    downloaded(page, "Download request.json").save_as(tmp_path / "request.json")
    from_dataset, from_zeros = run_copied_lines(page, tmp_path)
    assert from_dataset == service.ask("probability", "odd-rules", dataset="odd", latest=True)
    assert from_zeros == service.ask("probability", "odd-rules", features=[0] * 4)

    service.train("odd-clusters", "kmeans", dataset="odd", columns=ODD_NAMES)
    page.goto("/#/models/odd-clusters")
    shown = chart(page, "The cluster's centre").locator(".ytick").all_text_contents()
    assert sorted(shown) == sorted(ODD_NAMES)
    follow(page, "Use")
    expect(page.locator("main")).to_contain_text("It is not a confidence")
