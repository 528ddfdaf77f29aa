"""Headless Chromium, a page that notes whatever goes wrong in it, and tests' common steps."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import missing

# The deadline only ends a failing test.
_PATIENCE_MS = 90_000
PHONE = {"width": 360, "height": 740}
_OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or missing("Chromium")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE_FLAGS)


def new_page(browser, url):
    page = browser.new_page(base_url=url, permissions=["clipboard-read", "clipboard-write"])
    page.set_default_timeout(_PATIENCE_MS)
    return page


@contextmanager
def watched(page, url):
    """Fails on a console error, an alert or a call to another host.

    Chromium logs each refused request. A test lists those it means to cause in `page.refusals`.
    """
    faults, refused, hosts = [], set(), set()
    page.refusals = set()

    def note(message):
        if not message.text.startswith("Failed to load resource: the server responded"):
            faults.append(message.text)

    listeners = {
        "console": note,
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "response": lambda reply: reply.status >= 400 and refused.add(reply.status),
        "request": lambda request: hosts.add(urlsplit(request.url).netloc),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield page
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    assert faults == [], faults
    assert refused == page.refusals, refused
    assert hosts <= {"", urlsplit(url).netloc}


@contextmanager
def watched_page(browser, url):
    with new_page(browser, url) as page, watched(page, url):
        yield page


def clear(page):
    """Leaves a page as a new one would be, but for its loaded scripts."""
    page.unroute_all()
    page.emulate_media(color_scheme="light")
    page.goto("/#/cleared")
    expect_title(page, "This page cannot be shown")
    page.evaluate(
        """() => {
            document.querySelector("dialog")?.close();
            document.querySelectorAll("main > *, #news > *").forEach((each) => each.remove());
        }"""
    )
    page.set_viewport_size({"width": 1280, "height": 720})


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


def expect_to_fit(page):
    """Nothing makes the page, or a dialog on it, scroll sideways."""
    too_wide = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert page.locator("html, dialog").evaluate_all(too_wide) == 0


def chart(page, name):
    found = page.get_by_role("img", name=name)
    expect(found.locator(".cartesianlayer")).to_be_attached()
    return found


def plotted(page, name, field, trace=0):
    return chart(page, name).locator(".js-plotly-plot").evaluate(f"p => p.data[{trace}].{field}")


def label(page, name):
    return page.get_by_label(name, exact=True)


def choose(page, name, choice):
    label(page, name).select_option(label=choice)


def unfold(page, section):
    page.locator("details", has=page.get_by_text(section, exact=True)).evaluate(
        "d => d.open = true"
    )


def visit(page, address, title):
    page.goto(f"/#/{address}")
    expect_title(page, title)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title))


def shown_job(page, service):
    """Waits for the result of the job that a form has sent."""
    expect(page.get_by_role("link", name="Change the settings")).to_be_visible()
    return service.http.get(f"/jobs/{page.url.rpartition('/')[2]}").json()


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value
