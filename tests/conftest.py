import math
import shutil

import hypothesis
import pytest
from playwright.sync_api import sync_playwright

from timsah.numerics import dispatch

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

hypothesis.settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(params=["numpy", "compiled"])
def both_ways(request, monkeypatch):
    """Run a test with the kernels in NumPy, and again compiled."""
    price = math.inf if request.param == "numpy" else 0.0
    monkeypatch.setattr(dispatch, "SECONDS_TO_LOAD", (price, price))
    monkeypatch.setattr(dispatch, "SECONDS_TO_COMPILE", (price, price))


@pytest.fixture
def visit(tmp_path):
    """Opens a result's page; afterwards, checks that nothing was fetched and nothing failed."""
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    path, requests, errors = tmp_path / "page.html", [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))

        def open_page(result, **options):
            result.report(path, **options)
            page.goto(path.as_uri())
            return page

        yield open_page
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert ({url for url in requests if not url.startswith("data:")}, errors) == (
        {path.as_uri()},
        [],
    )
