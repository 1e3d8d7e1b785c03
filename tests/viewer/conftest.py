"""A real browser, or a reason to skip."""

import contextlib
import importlib.util
import os
import shutil

import pytest
from viewer_page import PATIENCE_SECONDS, Page

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # WebGL in software.
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
]


# Not for the session, since Playwright keeps an event loop running on this thread.
@pytest.fixture(scope="module")
def browser(with_viser, lacking):
    if importlib.util.find_spec("playwright") is None:
        lacking("playwright is not installed: install the test extra")
    chromium = shutil.which(os.environ.get("JAX_SPLAT_CHROMIUM", "chromium"))
    if chromium is None:
        lacking("chromium is not on PATH: install it, or set JAX_SPLAT_CHROMIUM to the program")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextlib.contextmanager
def pages(browser):
    """Opens tabs, none of which may hit an error in a script or ask another host for anything."""
    context = browser.new_context()
    context.set_default_timeout(1000 * PATIENCE_SECONDS)
    problems, requests = [], []
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda request: requests.append(request.url))
    yield lambda url: Page(context.new_page(), url)
    context.close()
    assert not problems
    assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in requests)


@pytest.fixture
def open_page(browser):
    with pages(browser) as open_page:
        yield open_page


@pytest.fixture(scope="class")
def class_page(browser, viewer):
    """One tab for a class of tests. Loading it takes seconds, and an idle one keeps drawing."""
    with pages(browser) as open_page:
        yield open_page(viewer.url)
