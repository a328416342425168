"""The pages in a real browser.

Test files both import it and name it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from shiftset.io.tables import read_table

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def context(browser):
    """One user's browser, whose tabs share their storage. No page in it may fail, or ask the network for anything."""
    context, trouble = browser.new_context(viewport={"width": 1200, "height": 900}), []
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on(
        "request", lambda request: request.url.startswith(("data:", "blob:", "file:")) or trouble.append(request)
    )
    yield context
    context.close()
    assert trouble == []


def opened(context, path):
    page = context.new_page()
    page.goto(path.as_uri())
    return page


def save(page, folder):
    """Save as the page says: the file goes into the workspace under the name that it comes with."""
    with page.expect_download() as download:
        page.click("#save")
    file = folder / download.value.suggested_filename
    download.value.save_as(file := file.with_stem(f"{file.stem} (1)") if file.exists() else file)
    return file


def reviewed(work):
    return read_table(work.review).set_index("path")["decision"].to_dict()
