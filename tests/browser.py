"""A real browser that can reach files and this machine's loopback, and nothing else."""

import shutil
from contextlib import contextmanager

import pytest

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def page(width=1280, height=900):
    """A Playwright page in the Chromium on PATH. Skips the test where either is absent."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=_FLAGS)
        try:
            opened = browser.new_page(viewport={"width": width, "height": height})
            opened.set_default_timeout(60_000)
            # MLflow's chat panel would have its server look for a language model on another port.
            opened.route("**/mlflow/assistant/**", lambda route: route.abort())
            yield opened
        finally:
            browser.close()
