"""Correcting on the pages, and finding one's way through them, in each browser."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from browsing import chromium_only, opened, paths_in, press, save, unfolded, whole_gallery
from helpers import all_rows, read, stages
from shiftset.corpus.history import take_in
from shiftset.report.views import Dataset, removal_views

pytest_plugins = ["browsing"]


def listing(context, file, query):
    page = context.new_page()
    page.goto(f"{file.as_uri()}#photos?{query}")
    return page


def enlarge(page, place=0):
    page.locator("#gallery .shot").nth(place).click()
    return page.locator("#viewer .card")


def decided(page):
    return page.eval_on_selector_all("#gallery .card", "cards => cards.map(card => card.dataset.decision)")


def test_one_key_accepts_a_class_and_the_rest_can_be_chosen(context, work):
    page = listing(context, work.review_page, "view=removed/label")
    misfiled = paths_in(page, "#gallery")
    suggested = read(work.removed).set_index("path")["detail"].str.rpartition(" ")[2][misfiled]
    bird = suggested.tolist().index("Aves")
    card = enlarge(page, bird)
    press(page, "a")
    expect(card).to_contain_text("Corrected to Aves (birds). Choose its order too")
    expect(card).to_contain_text("in after the next run")
    card.get_by_label("order", exact=True).select_option(label="Columbiformes (pigeons and doves)")
    card.get_by_label("environment", exact=True).select_option(label="sky")
    expect(card.locator(".correction")).to_have_text(
        "Corrected to Aves (birds) › Columbiformes (pigeons and doves). Moved to sky."
    )
    press(page, "Escape")
    save(page, work.root)
    take_in(work)
    stages(work, "clean", "cluster", "split", "review")
    row = all_rows(work).set_index("path").loc[misfiled[bird]]
    assert row[["manifest", "label", "class", "order", "species", "environment_name"]].tolist() == [
        *("ood_da", 1, "Aves", "Columbiformes", "", "sky")
    ]

    page = listing(context, work.review_page, "view=corrected")
    assert page.inner_text("#tally") == "1 decided"
    card = enlarge(page)
    expect(card).to_contain_text("Restored, in ood_da.csv · sky")
    press(page, "u", "Escape")
    save(page, work.root)
    assert take_in(work).startswith("Changed review.csv: 2 undone.")
    stages(work, "clean")
    assert read(work.removed).set_index("path")["reason"][misfiled[bird]] == "label"


def test_u_takes_back_the_last_key_and_nothing_else(context, demo):
    page = listing(context, demo.review_page, "view=kept")
    paths = paths_in(page, "#gallery")
    for place in (1, 2):
        page.locator("#gallery .card").nth(place).get_by_label("drop").check()
    card = enlarge(page)
    press(page, "k", "u")
    expect(card).to_have_attribute("data-path", paths[0])
    assert decided(page)[:3] == ["", "drop", "drop"]
    press(page, "k", "k", "u")
    assert decided(page)[:3] == ["keep", "drop", "drop"]
    press(page, "ArrowRight", "u")
    assert decided(page)[:3] == ["keep", "drop", ""]


@chromium_only
def test_a_saved_file_counts_only_once_it_is_in_the_workspace(context, work, tmp_path):
    page = listing(context, work.review_page, "view=kept")
    enlarge(page)
    press(page, "d", "d", "d", "d", "Escape")
    file = save(page, tmp_path)
    page.reload()
    assert page.inner_text("#tally") == "4 decided, 4 are not in the workspace yet"
    take_in(work, [file])
    stages(work, "clean", "cluster", "split", "review")
    page.reload()
    assert page.inner_text("#tally") == "4 decided"


@chromium_only
def test_a_review_outdates_the_report_and_each_count_opens_its_own_photos(context, work):
    reports = (work.report, work.report_no_photos)
    stages(work, "clean", "cluster", "split", "review")
    assert not any('id="outdated"' in file.read_text() for file in reports)

    dropped = all_rows(work)["path"][:2].tolist()
    confirmed = read(work.removed).query("reason == 'unclear'")["path"].tolist()
    work.review.write_text("path,decision\n" + "".join(f"{path},drop\n" for path in dropped + confirmed))
    stages(work, "clean", "cluster", "split", "review")
    for file in reports:
        expect(opened(context, file).locator("#outdated")).to_be_in_viewport()
    page = opened(context, work.review_page)
    assert page.locator("#outdated").count() == 0
    assert set(read(work.removed).set_index("path")["reason"][confirmed]) == {"unclear"}
    page.locator("#removed tr", has_text="Dropped by review").get_by_role("link", name="2").click()
    assert sorted(whole_gallery(page)) == sorted(dropped)


def test_a_list_outlasts_a_reload_a_new_tab_and_back(context, demo):
    page = opened(context, demo.review_page)
    link = page.locator("#manifests tr", has_text="seen kinds in other environments").first.get_by_role("link")
    tab = context.new_page()
    tab.goto(link.evaluate("link => link.href"))
    expect(tab.locator("#filters")).to_be_in_viewport()
    first_page = paths_in(tab, "#gallery")
    tab.close()
    link.click()
    assert paths_in(page, "#gallery") == first_page
    assert set(first_page) <= set(read(demo.manifests / "da.csv")["path"])

    page.select_option("[name=class]", "Aves (birds)")
    page.locator("[data-turn='1']").first.click()
    second_page = paths_in(page, "#gallery")
    page.reload()
    assert paths_in(page, "#gallery") == second_page
    assert page.inner_text("#found").startswith("37 to 48")
    expect(page.locator("#found")).to_be_in_viewport()

    card = enlarge(page)
    press(page, "ArrowRight")
    page.reload()
    expect(card).to_have_attribute("data-path", second_page[1])
    page.evaluate("history.back()")
    expect(page.locator("#viewer")).to_be_hidden()
    assert paths_in(page, "#gallery") == second_page
    page.evaluate("history.forward()")
    expect(card).to_be_visible()
    press(page, "Escape")
    expect(page.locator("#gallery .card").nth(1)).to_be_focused()
    expect(page.locator("#gallery .card").nth(1)).to_be_in_viewport()
    assert "open" not in page.evaluate("location.hash")


def test_closing_the_viewer_shows_where_it_ended(context, demo):
    page = listing(context, demo.review_page, "view=kept")
    card = enlarge(page, 35)
    press(page, "ArrowRight")
    last = card.get_attribute("data-path")
    press(page, "Escape")
    expect(page.locator("#gallery .card:focus")).to_have_attribute("data-path", last)
    page.wait_for_timeout(200)  # for the browser to restore its own idea of the place
    expect(page.locator("#gallery .card:focus")).to_be_in_viewport()


def test_back_closes_a_viewer_that_a_sample_opened(context, demo):
    page = opened(context, demo.review_page)
    sample = page.locator("#environments .shot").first
    sample.click()
    press(page, "ArrowRight")
    page.evaluate("history.back()")
    expect(page.locator("#viewer")).to_be_hidden()
    expect(sample).to_be_in_viewport()


def test_filters_see_every_mistake_and_offer_only_what_a_list_has(context, demo):
    scores = pd.read_parquet(demo.scores).merge(all_rows(demo)[["path", "label"]]).dropna(subset="prediction")
    wrong = scores.query("manifest == 'near_ood' and prediction != label")
    model = wrong["model"].mode()[0]
    page = listing(context, demo.report, f"view=mistakes/{model}")
    page.select_option("[name=manifest]", "near_ood")
    assert sorted(whole_gallery(page)) == sorted(wrong["path"][wrong["model"] == model])
    assert "train" not in page.locator("[name=manifest] option").all_text_contents()
    page.select_option("[name=view]", "removed")
    assert len(whole_gallery(page)) == len(read(demo.removed))

    page.select_option("[name=view]", "kept")
    page.select_option("[name=typical]", "0")
    assert sorted(whole_gallery(page)) == sorted(read(demo.environments).query("typical == 0")["path"]) != []


def test_the_page_to_mail_has_no_dead_link(context, demo, tmp_path):
    page = opened(context, shutil.copy(demo.report_no_photos, tmp_path / "alone.html"))
    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    assert len(links) > 5
    assert [link for link in links if not (link.startswith("#") and page.locator(link).count())] == []
    assert "classification.csv" in page.text_content("#classification")


def test_row_names_stay_on_a_phone(context, demo):
    page = unfolded(context, demo.report_no_photos)
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    tables = page.eval_on_selector_all(
        ".scroll",
        """boxes => boxes.map((box) => {
            const names = [...box.querySelector("tbody tr").querySelectorAll(".naming")];
            const places = () => names.map((cell) => Math.round(cell.getBoundingClientRect().right));
            const before = places();
            box.scrollLeft = 9999;
            return { before, after: places(), scrolled: box.scrollLeft > 0 };
        })""",
    )
    assert sum(table["scrolled"] for table in tables) > 5
    assert all(table["after"] == pytest.approx(table["before"], abs=1) for table in tables)
    assert max(table["after"][-1] for table in tables if table["scrolled"]) < 260
    names = page.locator("#classification tbody tr").first.locator(".naming").all_text_contents()
    assert (names[0].split()[0], names[1].split()[0]) == ("resnet", "id_test")


def test_a_table_is_filtered_by_whole_words_first(context, demo):
    table = unfolded(context, demo.report_no_photos).locator("#classification .table")

    def manifests(typed):
        table.locator("input").fill(typed)
        return {text.split()[0] for text in table.locator("tbody tr:visible td:nth-child(2)").all_text_contents()}

    assert manifests("da") == {"da"}
    assert manifests("OOD") == {"ood"}
    assert manifests("ood_d") == {"ood_da"}
    assert manifests("nea") == {"near_ood"}
    expect(table.locator(".unmatched")).to_be_hidden()
    assert manifests("est (") == set()
    expect(table.locator(".unmatched")).to_contain_text("no match")


@chromium_only
def test_near_misses_are_listed_apart_from_versions(context, work):
    verdicts = pd.read_parquet(work.verdicts)
    paths = all_rows(work).drop_duplicates("order")["path"][:4].tolist()
    pairs = {"path": paths[:2], "other": paths[2:], "score": [0.98, 0.69], "akin": [True, False]}
    planted = pd.DataFrame(pairs).assign(reason="duplicate", flagged=False, detail="resembles it")
    others = verdicts[verdicts["flagged"] | (verdicts["reason"] != "duplicate")]
    pd.concat([others, planted]).to_parquet(work.verdicts)
    data = Dataset.read(work)
    views = removal_views(data)
    assert views["spared/duplicate"].photos == data.numbers(pd.Series([paths[1]]))
    assert views["spared/versions"].photos == data.numbers(pd.Series([paths[0]]))
    assert views["spared/versions"].notes[0]["text"].startswith("Filed under two names.")

    page = listing(context, work.review_page, "view=spared/duplicate")
    matches = re.findall(r"Pixel match (\d\.\d+)", page.inner_text("#gallery"))
    assert 0 < max(map(float, matches)) <= 0.7
    spared = verdicts.query("reason == 'duplicate' and not flagged")
    assert spared["akin"].tolist() == (spared["score"] >= 0.7).tolist()


def test_arrows_cross_pages_and_a_zoomed_photo_pans(context, demo):
    page = listing(context, demo.review_page, "view=kept")
    cards = page.locator("#gallery .card")
    last = paths_in(page, "#gallery")[-1]
    cards.last.focus()
    press(page, "ArrowRight")
    expect(cards.first).to_be_focused()
    assert page.inner_text("#found").startswith("37 to 72")
    press(page, "ArrowUp")
    expect(page.locator("#gallery .card:focus")).to_have_attribute("data-path", last)

    card = enlarge(page)
    image = card.locator("img")
    press(page, "z")
    before = image.bounding_box()
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(540, 300, steps=3)
    page.mouse.up()
    after = image.bounding_box()
    assert [after[key] - before[key] for key in ("x", "y", "width")] == pytest.approx([-60, -100, 0], abs=3)
    press(page, "ArrowUp")
    assert image.bounding_box()["y"] > after["y"] + 100
