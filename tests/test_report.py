"""The report in a browser: what it says, and how it can be read."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect

from browsing import chromium_only, opened, paths_in, press, reviewed, save, whole_gallery
from helpers import TO_MANIFESTS, all_rows, read, stages
from shiftset import Benchmark
from shiftset.corpus.history import take_in
from shiftset.project.create import create
from shiftset.project.trained import choose_filter
from shiftset.schema.workspace import Workspace

pytest_plugins = ["browsing"]

HOSTILE = "=<img src=x onerror=document.title='run'>$\\alpha_$</script>"
A4_TEXT_WIDTH = 703  # pixels between margins of 12 mm


def test_the_first_screen_answers_with_figures_that_the_tables_have(context, demo, monkeypatch):
    page = opened(context, demo.report)
    assert page.locator("#answer").bounding_box()["height"] < 900
    answer = page.inner_text("#answer") + page.inner_text("#advice")
    cost = read(demo.effects).query("task == 'binary' and model == 'clip' and effect == 'kinds'")["estimate"].item()
    assert f"For clip, new kinds cost {100 * cost:.1f} points" in answer
    monkeypatch.chdir(demo.root)
    chosen = choose_filter(None, None)
    assert f"use {chosen.folder.name} with {chosen.detector}" in answer
    figure = r"−?\d+\.\d+|\d+%"
    in_tables = set(re.findall(figure, " ".join(page.locator("td").all_text_contents())))
    assert set(re.findall(figure, answer)) - in_tables <= {"95%", "1%", "0.5", "0.005"}  # these are no results
    header = page.inner_text("header")
    assert all(text in header for text in ("synthetic", "Aves (birds)", Benchmark(demo.root).id))
    assert page.locator("#shortcut").count() == 0
    assert "Zero-shot needs no training" in page.inner_text("#methods")
    for link in page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))"):
        assert (
            page.locator(link.partition("?")[0]).count()
            if link.startswith("#")
            else (demo.report.parent / link).exists()
        )


def test_the_version_to_pass_on_has_no_photo_and_no_path(context, demo):
    page, text = opened(context, demo.report_no_photos), demo.report_no_photos.read_text()
    assert page.locator("img").count() == 0
    assert page.locator("svg").count() > 10
    assert not any(private in text for private in ("image/jpeg", ".jpg", "file:", str(demo.root)))


def test_every_photo_can_be_reached_and_filtered(context, demo):
    page, rows = opened(context, demo.report), all_rows(demo)
    page.get_by_text("Go through them all").click()
    assert sorted(whole_gallery(page)) == sorted(read(demo.removed)["path"])
    page.locator("#manifests tr", has_text="seen kinds in other environments").first.get_by_role("link").click()
    da = rows[rows["manifest"] == "da"]
    assert sorted(whole_gallery(page)) == sorted(da["path"])
    page.select_option("[name=class]", "Aves (birds)")
    page.select_option("[name=environment]", label="snow")
    wanted = da[(da["class"] == "Aves") & (da["environment_name"] == "snow")]["path"]
    assert sorted(whole_gallery(page)) == sorted(wanted) != []
    page.fill("[name=text]", wanted.iloc[0])
    assert whole_gallery(page) == [wanted.iloc[0]]

    members = read(demo.environments).merge(pd.read_parquet(demo.photos)[["path", "sha256"]]).query("environment == 0")
    assert paths_in(page, "#environments article:first-of-type") == list(members.sort_values("sha256")["path"][:18])


def test_mistakes_and_misses_come_in_order(context, demo):
    page = opened(context, demo.report)
    scores = pd.read_parquet(demo.scores).merge(all_rows(demo)[["path", "label"]]).set_index("path")
    tested = scores.query("model == 'resnet' and manifest not in ['train', 'val']")
    wrong = tested[tested["prediction"] != tested["label"]]
    page.select_option("[name=view]", "mistakes/resnet")
    shown = whole_gallery(page)
    assert sorted(shown) == sorted(wrong.index)
    assert (wrong["probability"][shown] - 0.5).abs().is_monotonic_decreasing

    errors = scores.query("model == 'vae' and manifest not in ['train', 'val']")
    page.select_option("[name=view]", "flagged/vae")
    assert paths_in(page, "#gallery")[0] == errors["reconstruction"].idxmax()
    assert re.search(r"Scored stranger than \d+% of id_test\.", page.content())
    page.select_option("[name=view]", "missed/vae")
    assert paths_in(page, "#gallery")[0] == errors.query("manifest not in ['id_test', 'da']")["reconstruction"].idxmin()


def test_a_photo_is_enlarged_from_its_original_and_decided_by_keyboard(context, demo, tmp_path):
    page = opened(context, demo.report)
    page.select_option("[name=view]", "removed/duplicate")
    first, second, third = paths_in(page, "#gallery")[:3]
    page.locator("#gallery .card").first.focus()
    page.keyboard.press("Enter")
    image = page.locator("#viewer img").first
    assert image.evaluate("image => image.decode().then(() => image.src)") == (demo.source_root() / first).as_uri()
    assert image.bounding_box()["height"] > 450
    this, other = page.locator("#viewer figcaption").all_inner_texts()
    assert all(text in this for text in ("This photo", first, "Removed"))
    assert pd.read_parquet(demo.verdicts).query("path == @first")["other"].iloc[0] in other
    page.keyboard.press("z")
    assert image.bounding_box()["height"] > 1350
    press(page, "k", "d", "k", "ArrowLeft", "u", "Escape")
    expect(page.locator("#gallery .card").nth(2)).to_be_focused()
    assert read(save(page, tmp_path)).set_index("path")["decision"].to_dict() == {
        first: "keep",
        second: "drop",
        third: "",
    }


def test_tables_sort_filter_and_keep_their_headings(context, demo):
    page = opened(context, demo.report_no_photos)
    table, results = page.locator("#classification .table"), pd.read_csv(demo.classification)
    table.locator("input").fill("resnet_smooth ood_da")
    wanted = results.set_index("name")["balanced_accuracy"]["resnet_smooth/ood_da"]
    assert table.locator("tbody tr:visible td:nth-child(3)").inner_text().startswith(f"{wanted:.2f}")
    table.locator("input").fill("")
    tested = sorted(results.query("manifest not in ['train', 'val']")["balanced_accuracy"].dropna())
    for expected in (tested[::-1], tested):
        table.get_by_role("button", name="Balanced accuracy").click()
        values = table.locator("td:nth-child(3)").evaluate_all("cells => cells.map(cell => Number(cell.dataset.value))")
        assert values[: len(tested)] == pytest.approx(expected)

    box = page.locator("#detectors .scroll").first
    box.scroll_into_view_if_needed()
    assert box.evaluate("box => (box.scrollTop = 150) && box.scrollTop") > 0
    assert box.locator("th").first.bounding_box()["y"] == pytest.approx(box.bounding_box()["y"], abs=2)
    assert page.locator("nav").bounding_box()["y"] == 0


@chromium_only
def test_a_narrow_dark_window_and_paper(context, demo, tmp_path):
    page = opened(context, demo.report)
    page.set_viewport_size({"width": 500, "height": 900})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 500
    label = page.locator(".chart text").first
    assert label.bounding_box()["height"] >= 10
    assert label.evaluate("label => getComputedStyle(label).fill") == "rgb(227, 231, 236)"

    page.locator("#classification input").first.fill("no such row")
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    lost = "cells => cells.filter(cell => !cell.checkVisibility() || cell.getBoundingClientRect().right > innerWidth)"
    assert page.eval_on_selector_all("th, td", f"cells => ({lost})(cells).length") == 0
    assert label.evaluate("label => getComputedStyle(label).fill") == "rgb(34, 39, 46)"
    if shutil.which("pdftotext"):
        printed = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
        intervals = set(page.locator("td small").all_text_contents())
        assert {text for text in intervals if text not in " ".join(printed.split())} == set()


@chromium_only
def test_a_shortcut_and_a_method_get_their_sections(context, work):
    changes = {"split.shortcut": 0.95, "study.splits": 0, "evaluate.draws": 100, "train.models": "clip, robust"}
    changes["train.robust"] = {"kind": "probe", "method": "groupdro"}
    stages(work, "split", "audit", "train@clip", "train@robust", "evaluate", "study", "report", changes=changes)
    page = opened(context, work.report_no_photos)
    gap = pd.read_csv(work.classification).set_index("name")["shortcut_gap"]["robust/id_test"]
    assert f"it loses {100 * gap:.1f} points" in page.inner_text("#answer")
    assert page.locator("#shortcut table").last.locator("tbody tr").count() == len(read(work.groups)) == 12
    assert page.locator("#methods tbody tr").count() == read(work.methods)["model"].nunique() == 3
    assert page.locator("#study").count() == 0


@chromium_only
def test_another_question_from_a_table_with_hostile_names(context, demo, truth, tmp_path):
    """Mammalia against the rest, with the user's own environments, as far as the report."""
    (tmp_path / "source").mkdir()
    names = [f"=<b>'{number}\" $(x), é.jpg" for number in range(len(truth))]
    for name, path in zip(names, truth["path"]):
        shutil.copy(demo.root / "synthetic/val" / path, tmp_path / "source" / name)
    ranks = truth["path"].str.split("_", expand=True)
    table = pd.DataFrame(
        {"path": names, "phylum": ranks[2], "class": ranks[3], "order": ranks[4].replace("Anura", HOSTILE)}
    )
    table = table.assign(site=truth["background"].replace("grass", HOSTILE), rights_holder="@holder")
    table.to_csv(tmp_path / "source/photos.csv", index=False, sep=";")
    work = Workspace(tmp_path / "work")
    changes = {"split.target": "Mammalia", "split.seen_target": "Carnivora", "source.environment_column": "Site"}
    create(
        work.root,
        tmp_path / "source/photos.csv",
        changes | {"evaluate.draws": 100, "train.models": "clip", "study.splits": 4},
    )
    assert ": 0 photos embedded" in stages(work, *TO_MANIFESTS, "train@clip", "evaluate", "study", "report")

    rows = Benchmark(work.root).rows()
    assert set(rows.query("manifest == 'train' and label == 1")["order"]) == {"Carnivora"}
    assert set(rows.query("manifest == 'train'")["environment_name"]) >= {HOSTILE, "foliage"}
    assert all((tmp_path / "source" / path).exists() for path in all_rows(work)["path"])
    for path in work.data.rglob("*.csv"):
        assert not read(path).select_dtypes("str").stack().astype("str").str.match(r"[=+@]|-\D").any()
    assert "<img" not in work.datasheet.read_text().replace("\\<", "")
    page = opened(context, work.report)
    assert HOSTILE in page.inner_text("#classification")
    assert page.title() == "shiftset: Mammalia"
    page.locator("#gallery .shot").first.click()
    expect(page.locator("#viewer .frame").first).to_have_attribute("data-source", "original")
    page.wait_for_function("document.querySelector('#viewer img').naturalWidth > 64")
    path = page.get_attribute("#viewer .card", "data-path")
    page.locator("#viewer").get_by_label("class", exact=True).select_option(label="Amphibia (amphibians)")
    page.locator("#viewer").get_by_label("order", exact=True).select_option(label=HOSTILE)
    page.locator("#viewer").focus()
    press(page, "d", "Escape")
    save(page, work.root)
    take_in(work)
    assert reviewed(work) == {path: "drop"}
    assert read(work.review)["order"].tolist() == [f"'{HOSTILE}"]
    assert "1 relabelled" in stages(work, "clean")
    assert str(tmp_path) not in work.report_no_photos.read_text()
