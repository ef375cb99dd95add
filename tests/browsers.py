"""A headless Chromium for tests."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def open_browser_page():
    """Yield a page that reaches only files and loopback. `page.refused` lists other requests."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE_FLAGS)
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.refused, page.errors = [], []
        page.route(
            lambda url: not url.startswith(("file:", "http://127.0.0.1:")),
            lambda route: (page.refused.append(route.request.url), route.abort()),
        )
        page.on("pageerror", lambda error: page.errors.append(error))
        expect.set_options(timeout=30_000)
        yield page
        browser.close()
