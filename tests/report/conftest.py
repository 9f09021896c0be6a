import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.machine import lacking

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def browse():
    """Opens a file, and afterwards demands that it raised no error, opened no dialog and fetched nothing."""
    if not CHROMIUM:
        lacking("Chromium is not installed")
    surprises = []
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:

        def open_file(path):
            page = browser.new_page()
            for event in ("pageerror", "dialog", "console"):
                page.on(event, lambda what: surprises.append(str(what)))
            page.on("request", lambda request: request.url == path.as_uri() or surprises.append(request.url))
            page.goto(path.as_uri())
            return page

        yield open_file
    assert not surprises
