"""Chromium, kept to one loopback server."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@contextmanager
def page_at(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(120_000)
        origin = "/".join(url.split("/")[:3]) + "/"
        page.route(lambda address: not address.startswith(origin), lambda route: route.abort())
        page.goto(url)
        yield page
        browser.close()


def send(page, message):
    """Type into ADK's chat, and wait for the turn to end."""
    box = page.get_by_placeholder("Type a message")
    box.fill(message)
    with page.expect_request_finished(lambda request: "run_sse" in request.url):
        box.press("Enter")
