"""The pages in a real browser.

Test files both import it and name it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import shutil
import time
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from shiftset.io.tables import read_table

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"
QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.sessionhistory.max_total_viewers": 0,  # Playwright hears of no page that comes back from that cache
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
DOWNLOADS = {}  # Playwright hears of no download in a stock Firefox, so its folder is watched
COMMANDS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}

# For a test of what only Chromium can be made to do, or one that is mostly about the stages.
chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Starts each browser once for a module. A stock Firefox is driven over WebDriver BiDi."""
    DOWNLOADS["firefox"] = tmp_path_factory.mktemp("downloads")

    @cache
    def started(name):
        if not (program := next(filter(None, map(shutil.which, COMMANDS[name])), None)):
            pytest.skip(f"needs {name} on PATH")
        if name == "chromium":
            return playwright.chromium.launch(executable_path=program, args=QUIET.split())
        return playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=program,
            firefox_user_prefs=QUIET_FIREFOX,
            downloads_path=DOWNLOADS["firefox"],
        )

    with sync_playwright() as playwright:
        yield started


@pytest.fixture(params=list(COMMANDS))
def browser(request, launch):
    return launch(request.param)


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


def unfolded(context, path):
    page = opened(context, path)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page


def paths_in(page, where):
    return page.eval_on_selector_all(f"{where} .card", "cards => cards.map(card => card.dataset.path)")


def whole_gallery(page):
    """Every path of the gallery from its present page on."""
    return page.evaluate("""() => {
        const shown = () => [...document.querySelectorAll("#gallery .card")].map((card) => card.dataset.path);
        const [paths, forward] = [shown(), document.querySelector("[data-turn='1']")];
        while (!forward.disabled) {
            forward.click();
            paths.push(...shown());
        }
        return paths;
    }""")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save(page, folder):
    """Save as the page says: the file goes into the workspace under the name that it comes with."""
    if watched := DOWNLOADS.get(page.context.browser.browser_type.name):
        page.click("#save")
        downloaded = watched / page.inner_text("#saved code >> nth=0")
        name = downloaded.name
        deadline = time.monotonic() + 30
        while not (downloaded.exists() and downloaded.stat().st_size) and time.monotonic() < deadline:
            page.wait_for_timeout(50)
    else:
        with page.expect_download() as download:
            page.click("#save")
        downloaded = download.value.path()
        name = download.value.suggested_filename
    file = folder / name
    return shutil.move(downloaded, file.with_stem(f"{file.stem} (1)") if file.exists() else file)


def reviewed(work):
    return read_table(work.review).set_index("path")["decision"].to_dict()
