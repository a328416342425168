import json
import shutil

import pandas as pd
import pytest

from helpers import TO_MANIFESTS, all_rows, read, stages
from shiftset import Benchmark
from shiftset.core.workspace import Workspace
from shiftset.project.create import create

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"
HOSTILE = "=<img src=x onerror=document.title='run'>$\\alpha_$</script>"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


def opened(browser, path):
    page, trouble = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda request: request.url.startswith(("data:", "blob:", path.as_uri())) or trouble.append(request)
    )
    page.goto(path.as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= 1200")
    assert trouble == []
    return page


def test_the_page_shows_this_runs_findings(browser, demo):
    page = opened(browser, demo.report)
    balanced = pd.read_csv(demo.classification).set_index("name")["balanced_accuracy"]
    for name in ("id_test", "da", "ood", "ood_da"):
        text = page.inner_text(f".cell.{name}")
        assert f"{len(read(demo.manifests / f'{name}.csv'))} photos" in text
        assert f"balanced accuracy {balanced[f'resnet/{name}']:.2f}" in text
    assert json.loads((demo.study / "findings.json").read_text())["findings"][0] in page.inner_text("#study")
    assert page.locator(".strip img").count() == 200
    assert "synthetic" in page.inner_text("header")


def test_the_version_to_pass_on_has_no_photo(browser, demo):
    assert opened(browser, demo.report_no_photos).locator("img").count() == 6
    assert "image/jpeg" not in demo.report_no_photos.read_text()


def test_ticking_saves_a_review_that_the_pipeline_follows(browser, work):
    page = opened(browser, work.report)
    case = page.locator(".case", has_text="looks like").first
    path = case.get_attribute("data-path")
    case.get_by_label("drop").check()
    case.get_by_label("keep").check()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(work.review)
    assert read(work.review).to_numpy().tolist() == [[path, "keep"]]
    assert path in set(read(work.removed)["path"])
    stages(work, "clean")
    assert path not in set(read(work.removed)["path"])


def test_another_question_from_a_table_with_hostile_names(browser, demo, truth, tmp_path):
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
    assert set(rows.query("manifest == 'train'")["environment_name"]) == {HOSTILE, "foliage"}
    assert all((tmp_path / "source" / path).exists() for path in all_rows(work)["path"])
    for path in work.data.rglob("*.csv"):
        assert not read(path).select_dtypes("str").stack().str.match(r"[=+@]|-\D").any()
    assert "<img" not in work.datasheet.read_text().replace("\\<", "")
    page = opened(browser, work.report)
    assert HOSTILE in page.inner_text("header")
    assert page.title() == "shiftset: Mammalia"
