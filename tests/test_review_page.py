"""No order of steps in the browser may lose a decision."""

import shutil

import pytest
from playwright.sync_api import expect

from browsing import chromium_only, opened, reviewed, save
from helpers import all_rows, read, stages
from shiftset.corpus.history import take_in
from shiftset.schema.workspace import Workspace

pytest_plugins = ["browsing"]

NO_STORAGE = "Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied'); } })"


def unclear(page):
    return page.locator("#removed article", has_text="Unclear photos").locator(".card")


def tick(page, *places, decision="keep"):
    page.evaluate("document.getElementById('removed').open = true")
    for place in places:
        unclear(page).nth(place).get_by_label(decision).check()
    return {unclear(page).nth(place).get_attribute("data-path"): decision for place in places}


def saved_lines(page, folder):
    return read(save(page, folder)).set_index("path")["decision"].to_dict()


def run(work, *names):
    take_in(work)
    stages(work, *names)


@pytest.mark.parametrize("storage", [True, False])
def test_ticks_outlast_a_reload_and_going_back(context, demo, tmp_path, storage):
    if not storage:
        context.add_init_script(NO_STORAGE)
    page, asked = opened(context, demo.review_page), []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    ticked = tick(page, 0, 1, 2)
    page.click("nav >> text=Environments")
    page.reload()
    expect(unclear(page).locator(":checked")).to_have_count(3)
    assert page.is_visible("#fragile") != storage
    assert asked == ([] if storage else ["beforeunload"])
    page.goto("about:blank")
    page.go_back()
    expect(unclear(page).locator(":checked")).to_have_count(3)
    assert page.inner_text("#tally") == "3 decided, 3 not saved"
    assert saved_lines(page, tmp_path) == ticked


@chromium_only
def test_rounds_add_up_and_a_restored_photo_can_be_undone(context, work):
    page = opened(context, work.report)
    first = tick(page, 0, 1)
    save(page, work.root)
    run(work, "clean")
    assert not first.keys() & set(read(work.removed)["path"])

    typed = {all_rows(work)["path"][0]: "drop"}
    work.review.write_text(work.review.read_text() + f"{next(iter(typed))},drop\n")
    page.evaluate("localStorage.clear()")  # so the stale page knows neither the first round nor the typed line
    page.reload()
    second = tick(page, 2)
    save(page, work.root)
    run(work, "clean", "cluster", "split", "review")
    assert reviewed(work) == first | typed | second

    page.goto(work.review_page.as_uri())
    assert page.inner_text("#tally") == "4 decided"
    restored = unclear(page).first
    assert "Restored" in restored.inner_text()
    restored.get_by_label("keep").uncheck()
    assert "out after the next run" in restored.inner_text()
    undone = restored.get_attribute("data-path")
    save(page, work.root)
    run(work, "clean")
    assert reviewed(work).keys() == (first | typed | second).keys() - {undone}
    assert undone in set(read(work.removed)["path"])


@chromium_only  # Firefox gives each file its own storage
def test_tabs_and_pages_share_decisions_and_workspaces_do_not(context, demo, tmp_path):
    one, other = opened(context, demo.review_page), opened(context, demo.report)
    ticked = tick(one, 0) | tick(other, 1, decision="drop") | tick(one, 2)
    expect(unclear(other).locator(":checked")).to_have_count(3)

    (copy := Workspace(tmp_path / "copy")).review_page.parent.mkdir(parents=True)
    elsewhere = opened(context, shutil.copy(demo.review_page, copy.review_page))
    assert elsewhere.inner_text("#tally") == "0 decided"
    elsewhere.get_by_text("Use them here").click()  # as after moving a workspace
    assert saved_lines(elsewhere, tmp_path) == saved_lines(other, tmp_path) == ticked


def test_without_the_originals_the_page_shows_its_own_copies(context, demo, tmp_path):
    (tmp_path / "page.html").write_text(demo.review_page.read_text().replace("synthetic/val", "gone"))
    page = opened(context, tmp_path / "page.html")
    unclear(page).first.locator(".shot").click()
    expect(page.locator("#viewer .frame")).to_have_attribute("data-source", "preview")
