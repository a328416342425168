"""The report in a browser: what it says, and how it can be read."""

import re
import shutil
import subprocess
from itertools import product

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from browsing import chromium_only, opened, paths_in, press, reviewed, save, unfolded, whole_gallery
from helpers import TO_MANIFESTS, all_rows, read, stages
from shiftset import Benchmark
from shiftset.corpus.history import take_in
from shiftset.demo.drawing import SCENES
from shiftset.demo.sample import draw_photo
from shiftset.project.create import create
from shiftset.project.trained import choose_filter
from shiftset.schema.workspace import Workspace

pytest_plugins = ["browsing"]

HOSTILE = "=<img src=x onerror=document.title='run'>$\\alpha_$</script>"
A4_TEXT_WIDTH = 703  # pixels between margins of 12 mm


def charted(page, section):
    """The figures of a section's chart, as [estimate, low, high] by row and column."""
    cells = page.eval_on_selector_all(
        f"{section} .estimates [role=row]",
        """([head, ...rows]) => rows.flatMap(row => [...row.children].slice(1).map((cell, place) =>
            [row.querySelector("b"), head.children[place + 1].firstChild, cell].map(each => each.textContent)))""",
    )
    figures = {(row, column): re.findall(r"-?\d+\.\d+", text.replace("−", "-")) for row, column, text in cells}
    return {key: list(map(float, found[:3])) for key, found in figures.items() if found}


def test_the_charts_have_the_figures_of_the_result_files(context, demo):
    page = opened(context, demo.report_no_photos)
    costs = pd.read_csv(demo.effects).query("task == 'binary' and effect == 'kinds'").set_index("model")
    accuracy = pd.read_csv(demo.classification).query("manifest == 'da'").set_index("model")
    for section, row, results, columns in (
        ("#answer", "New kinds", costs, ["estimate", "low", "high"]),
        ("#classification", "New surroundings", accuracy, [f"balanced_accuracy{end}" for end in ("", "_low", "_high")]),
    ):
        expected = 100 * results.loc["clip", columns].to_numpy(float)
        assert charted(page, section)[row, "clip"] == pytest.approx(expected, abs=0.051)

    detection = pd.read_csv(demo.detection).query("manifest == 'ood'")
    shown = {row: figures for (row, column), figures in charted(page, "#detectors").items() if column == "New kinds"}
    shown = {re.sub(r" \(.*\)", "", row): figures[0] for row, figures in shown.items()}
    aurocs = detection.set_index(detection["model"] + " / " + detection["detector"])
    chosen = " / ".join(re.search(r"use (\w+) with (\w+)", page.inner_text("#choice")).groups())
    wanted = aurocs["auroc"][(aurocs["in_paper"] == 1) | (aurocs.index == chosen)]
    assert shown == pytest.approx(wanted.to_dict(), abs=0.00051)
    assert next(iter(shown)) == chosen
    assert page.locator("#all-detectors table").first.locator("tbody tr").count() == len(detection) > len(shown)


def test_a_dot_stands_at_its_figure_on_the_scale_and_is_hollow_if_it_may_be_chance(context, demo):
    page = opened(context, demo.report_no_photos)
    middles = "all => all.map(each => each.getBoundingClientRect()).map(box => box.left + box.width / 2)"
    ticks = page.locator("#detectors .scale > :last-child small")
    scale = ticks.evaluate_all(middles), list(map(float, ticks.all_text_contents()))
    slope, offset = np.polyfit(*scale, 1)
    dots = page.locator("#detectors [role=cell]:last-child .point")
    figures = np.array([each for (_, column), each in charted(page, "#detectors").items() if "Unrelated" in column])
    assert slope * np.array(dots.evaluate_all(middles)) + offset == pytest.approx(figures[:, 0], abs=0.01)
    hollow = dots.evaluate_all("dots => dots.map(dot => dot.matches('.hollow'))")
    rows = zip(hollow, figures[:, 1], figures[:, 2])
    assert all(is_hollow == (low < 0.5 < high) for is_hollow, low, high in rows if 0.5 not in (low, high))


def test_terms_are_explained_once_where_they_first_appear(context, demo):
    page = opened(context, demo.report)
    sections = page.locator("main > section")
    texts = sections.evaluate_all("""sections => sections.map(section => ({
        said: [...section.querySelectorAll(":scope > :not(details, .terms)")].map(each => each.innerText).join(" "),
        explained: [...section.querySelectorAll(":scope > .terms dfn")].map(each => each.innerText),
    }))""")
    for term in ("id_test", "da", "ood", "ood_da", "near_ood", "far_ood", "AUROC", "probe", "kind", "detector"):
        first = next(place for place, text in enumerate(texts) if re.search(rf"\b{term}s?\b", text["said"], re.I))
        assert [place for place, text in enumerate(texts) if term in text["explained"]] == [first]
    assert "guard" not in page.locator("section > .terms dfn").all_text_contents()
    assert all(len(re.findall(r"\d to −?\d", text)) < 2 for text in page.locator("p:visible").all_inner_texts())


def test_links_and_the_keyboard_open_what_is_folded(context, demo):
    page = opened(context, demo.report_no_photos)
    assert page.locator("table:visible").count() == 0
    finding = page.locator("#audit > p").first
    for _ in range(2):  # the second time, the address does not change
        page.locator("#answer").get_by_role("link", name="checks").click()
        expect(finding).to_be_in_viewport()
        page.locator("#audit > summary").press("Enter")
        expect(finding).to_be_hidden()
    page = context.new_page()
    page.goto(f"{demo.report.as_uri()}#all-detectors")
    expect(page.locator("#all-detectors dl")).to_be_in_viewport()
    page.evaluate("location.hash = 'caveats'")
    expect(page.locator("#caveats li").first).to_be_in_viewport()


def test_two_screens_give_the_finding_the_failures_and_what_to_do(context, demo, monkeypatch):
    page = opened(context, demo.report)
    assert page.locator("#slices").bounding_box()["y"] < 900
    assert page.locator("#classification").bounding_box()["y"] < 1800
    monkeypatch.chdir(demo.root)
    chosen = choose_filter(None, None)
    assert f"use {chosen.folder.name} with {chosen.detector}" in page.inner_text("#advice")
    header = page.inner_text("header")
    assert all(text in header for text in ("synthetic", "Aves (birds)", Benchmark(demo.root).id))
    assert page.locator("#shortcut").count() == 0
    assert "were not trained" not in page.inner_text("#detectors")
    assert "Zero-shot needs no training" in page.text_content("#methods")
    for link in page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))"):
        assert (
            page.locator(link.partition("?")[0]).count()
            if link.startswith("#")
            else (demo.report.parent / link).exists()
        )


def test_the_version_to_pass_on_has_no_photo_and_no_path(context, demo):
    page, text = opened(context, demo.report_no_photos), demo.report_no_photos.read_text()
    assert page.locator("img").count() == 0
    assert page.locator("svg").count() == page.locator("svg[role=img][aria-label]").count() > 10
    assert not any(private in text for private in ("image/jpeg", ".jpg", "file:", str(demo.root)))


def test_every_photo_can_be_reached_and_filtered(context, demo):
    page, rows = unfolded(context, demo.report), all_rows(demo)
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
    page = unfolded(context, demo.report_no_photos)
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
    page = unfolded(context, demo.report)
    page.set_viewport_size({"width": 360, "height": 900})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    label = page.locator(".chart text").first
    assert label.bounding_box()["height"] >= 10
    assert label.evaluate("label => getComputedStyle(label).fill") == "rgb(227, 231, 236)"

    page.locator("#classification input").first.fill("no such row")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = false)")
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
    for scene, kind, number in product(SCENES, ["songbird", "cat", "pig", "frog"], range(100, 104)):
        draw_photo(work.source_root(), kind, scene, number)  # the demo alone is too small for a shortcut
    changes = {"split.shortcut": 0.95, "study.splits": 0, "evaluate.draws": 100, "train.models": "clip, robust"}
    changes["train.robust"] = {"kind": "probe", "method": "groupdro"}
    stages(work, "scan", "embed", "clean", "cluster", changes=changes)
    stages(work, "split", "audit", "train@clip", "train@robust", "evaluate", "study", "report", changes=changes)
    page = opened(context, work.report_no_photos)
    gap = pd.read_csv(work.classification).set_index("name")["shortcut_gap"]["robust/id_test"]
    assert charted(page, "#answer")["robust", "Points of accuracy lost"][0] == pytest.approx(100 * gap, abs=0.051)
    expect(page.locator("#methods table")).to_be_visible()
    assert {"clip / softmax", "clip / mahalanobis"} <= {row for row, _ in charted(page, "#detectors")}
    assert "were not trained" in page.inner_text("#detectors")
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
    assert HOSTILE in page.text_content("#classification")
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
