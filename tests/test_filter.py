"""`filter` on camera-trap frames whose animal is a coloured patch at the edge, where the centre square lacks it."""

import re
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import TO_MANIFESTS, all_rows, cli, filtered, picture, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.export.formats import export_benchmark
from shiftset.models.photos import Store, StoredPhotos
from shiftset.models.stage import list_inputs
from shiftset.models.stored import Card
from shiftset.params import Embed
from shiftset.project.create import create
from shiftset.project.trained import choose_filter
from shiftset.schema.workspace import Workspace

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
PATCH = (0, 0, 24, 48)  # the left quarter of a frame
TO_SCORES = (*TO_MANIFESTS, "train@clip", "evaluate")


def draw(file, seed, colour):
    frame = picture(seed, (96, 48))
    frame.paste(Image.blend(frame.crop(PATCH), Image.new("RGB", PATCH[2:], colour), 0.8), PATCH)
    file.parent.mkdir(parents=True, exist_ok=True)
    frame.save(file)


def draw_folder(folder, seeds, colour="red"):
    for seed in seeds:
        draw(folder / f"{seed}.png", seed, colour)
    return folder


@pytest.fixture(scope="module")
def traps(tmp_path_factory, tiny_clip):
    folder = tmp_path_factory.mktemp("traps")
    rows = pd.DataFrame(product(("north", "south", "west"), COLOURS, range(40)), columns=["site", "label", "number"])
    rows = rows.assign(path=[f"frames/{number}.png" for number in rows.index], box="0 0 24 48")
    for row in rows.itertuples():
        draw(folder / row.path, row.Index, row.label)
    rows.to_csv(folder / "frames.csv", index=False)
    settings = {"embed.model": tiny_clip, "clean.second_opinion": None, "train.models": "clip", "evaluate.draws": 100}
    settings |= {"source.environment_column": "site", "source.crop": "whole", "split.held_out": ["yellow"]}
    create(folder / "work", folder / "frames.csv", settings | {"study.splits": 4})
    stages(Workspace(folder / "work"), *TO_SCORES, "study")
    return Workspace(folder / "work")


def screen(work, folder, good=None, detector="knn", **aim):
    return filtered(folder, work.models / "clip", detector, good, **aim)


def test_whole_frames_get_the_pipelines_scores_and_the_costs_are_true(traps):
    rows, summary = screen(traps, traps.source_root() / "frames", keep=0.7)
    rows = rows.set_index("frames/" + rows["path"])
    stored = pd.read_parquet(traps.scores).query("model == 'clip'").set_index("path")["knn"]
    np.testing.assert_allclose(rows["ood_score"][stored.index], stored, rtol=1e-2, atol=1e-4)
    listed = all_rows(traps).set_index("path")
    shares = (rows["decision"][listed.index] == "accept").groupby(listed["manifest"]).mean()
    printed = dict(re.findall(r"(\w+) (\d+)%", summary.partition("it would accept:")[2].splitlines()[0]))
    assert printed == {name: f"{100 * shares[name]:.0f}" for name in ("id_test", "da", "near_ood")}
    assert shares["near_ood"] < 0.2 < 0.7 < shares["id_test"]
    assert "trained on boxes" not in summary


def test_calibrating_keeps_photos_that_were_rejected(traps, tmp_path):
    new = draw_folder(tmp_path / "new", range(1000, 1060), "green")
    rows, summary = screen(traps, new)
    assert (rows["decision"] == "accept").mean() < 0.5
    assert re.search(r"far more than the 5% expected.*--calibrate", summary)

    good = draw_folder(tmp_path / "good", range(2000, 2069), "green")
    for seed, file in enumerate([good / "wrong.png", *(new / f"foreign {number}.png" for number in range(20))]):
        picture(seed, (96, 48)).point(lambda value: value // 4).save(file)  # a frame by night
    rows, summary = screen(traps, new, good, detector=None)
    accepted = (rows["decision"] == "accept").groupby(rows["path"].str.startswith("foreign")).mean()
    assert accepted[True] < 0.2 < 0.9 <= accepted[False]
    assert "by clip/neighbours" in summary
    assert "Only wrong.png" in summary


def test_calibrating_on_foreign_photos_is_refused(traps, tmp_path):
    good = draw_folder(tmp_path / "good", range(2000, 2030), "yellow")
    with pytest.raises(ShiftsetError, match=r"next to nothing.*20\d\d\.png set the threshold"):
        screen(traps, good, good, detector=None, keep=1)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_prediction_is_a_name_in_every_task(traps, tmp_path, task):
    model = shutil.copytree(traps.models / "clip", tmp_path / "model")
    replace(Card.load(model), task=task).save(model)
    draw(tmp_path / "new/a.png", 1000, "blue")
    (tmp_path / "new/b.png").write_bytes(b"x")
    draw(tmp_path / "new/c.png", 1001, "red")
    rows = filtered(tmp_path / "new", model)[0]
    assert rows["prediction"].fillna("").tolist() == ["blue", "", "red"]
    assert (rows["probability"] > 0.5).tolist() == [task != "binary", False, True]  # binary: that of label 1


def test_good_photos_or_a_few_strangers_raise_no_alarm(traps, tmp_path):
    assert "far more" not in screen(traps, draw_folder(tmp_path / "good", range(1000, 1060)))[1]
    rows, summary = screen(traps, draw_folder(tmp_path / "one", [1000], "green"))
    assert (rows["decision"].tolist(), "far more" in summary) == (["reject"], False)


def test_copies_training_photos_and_broken_files_do_not_count_for_calibration(traps, tmp_path):
    good = tmp_path / "good"
    good.mkdir()
    for path in read(traps.manifests / "train.csv")["path"][:3]:
        shutil.copy(traps.source_root() / path, good)
    (good / "broken.jpg").write_bytes(b"x")
    with pytest.raises(ShiftsetError, match="good photos that the model has not seen"):
        screen(traps, good, good)
    draw_folder(good, range(1000, 1010))
    for number in range(70):
        shutil.copy(good / "1000.png", good / f"copy {number}.png")
    summary = screen(traps, good, good)[1]
    assert "cannot promise" in summary
    assert int(re.search(r"it has (\d+) different photos", summary)[1]) <= 10
    assert re.search(r"70 photos of .* are copies", summary)
    assert re.search(r"1 photos of .* are unreadable.*\n3 photos of .* were trained on", summary)


def test_a_folder_of_broken_files_is_all_rejected(traps, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"x")
    rows, summary = screen(traps, tmp_path)
    assert rows[["decision", "problem"]].to_numpy().tolist() == [["reject", "not an image"]]
    assert "1 unreadable" in summary


@pytest.mark.slow
def test_the_command_takes_its_detector_from_the_study(traps, tmp_path, monkeypatch):
    work = Workspace(shutil.copytree(traps.root, tmp_path / "work"))
    study = read(work.study / "detectors.csv")
    study.assign(auroc=np.where(study["detector"] == "energy", 0.9, 0.6)).to_csv(work.study / "detectors.csv")
    new, good = draw_folder(tmp_path / "new", range(1000, 1003)), draw_folder(tmp_path / "good", range(2000, 2020))
    printed = cli("filter", new, "--keep", "0.8", "--confidence", "0.9", "--out", "out.csv", cwd=work.root)
    assert all(text in printed for text in ("by clip/energy", "With 90% confidence it keeps at least 80%", "is 0.900"))
    assert len(read(work.root / "out.csv")) == 3
    printed = cli("filter", new, "--calibrate", good, cwd=work.root)
    assert ("by clip/neighbours" in printed, "AUROC" in printed) == (True, False)
    monkeypatch.chdir(work.root)
    assert (choose_filter("clip", "KNN").detector, choose_filter("clip", "knn").reasons) == ("knn", [])
    (work.study / "detectors.csv").unlink()
    assert choose_filter(None, None).reasons[0].startswith("No study")


def test_boxes_reach_the_manifests_training_datasets_and_the_promise(traps, tmp_path):
    work = Workspace(shutil.copytree(traps.root, tmp_path / "work"))
    stages(work, *TO_SCORES[:-1], changes={"source.crop": "box"})
    for each, box, red_columns in [(traps, "0 0 1 1", 1 / 4), (work, "0 0 0.25 1", 1)]:
        benchmark = Benchmark(each.root)
        assert set(benchmark.rows()["box"]) == {box}
        red = benchmark.manifest("train")["source_label"].tolist().index("red")
        inputs = StoredPhotos(list_inputs(each, benchmark.design), [Store.open(each, Embed(), None)]).take(
            np.array([red])
        )
        for pixels in (np.array(benchmark.dataset("train")[red][0]), inputs.pixels(64)[0], inputs.pixels(40)[0]):
            near_red = np.abs(pixels.astype(int) - COLOURS["red"]).max(axis=2) < 60
            assert near_red.mean() == pytest.approx(red_columns, abs=0.04)
        assert Card.load(each.models / "clip").boxes == (each is work)
        assert ("not cropped" in export_benchmark(benchmark, "openood", tmp_path / box, False)) == (each is work)
    assert Benchmark(work.root).id != Benchmark(traps.root).id
