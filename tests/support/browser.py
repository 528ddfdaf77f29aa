"""Headless Chromium, and a page that notes whatever goes wrong in it."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import missing

# The deadline only ends a failing test.
_PATIENCE_MS = 90_000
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


@contextmanager
def watched_page(browser, url):
    """Fails on a console error, an alert or a call to another host.

    Chromium logs each refused request. A test lists those it means to cause in `page.refusals`.
    """
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(base_url=url, permissions=permissions) as context:
        page, faults, refused, hosts = context.new_page(), [], set(), set()
        page.refusals = set()
        page.set_default_timeout(_PATIENCE_MS)

        def note(message):
            if not message.text.startswith("Failed to load resource: the server responded"):
                faults.append(message.text)

        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("response", lambda reply: reply.status >= 400 and refused.add(reply.status))
        context.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
        assert faults == []
        assert refused == page.refusals
        assert hosts - {""} == {urlsplit(url).netloc}
