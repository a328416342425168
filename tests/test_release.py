"""A benchmark as another team receives it: a folder of manifests, and the photos somewhere else."""

import errno
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL.Image import Image

from helpers import REPOSITORY, cli, command, read
from made_up import corpus_of, photos_of, pool_of
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.export.formats import export_benchmark
from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.writing import Provenance, as_benchmark
from shiftset.io.hashes import sha256
from shiftset.params import Split
from shiftset.schema.records import Clustering, Scanned
from test_metadata import PLACE, located

COUNTS = [
    ("Aves", "Passeriformes", [25, 25, 10]),
    ("Aves", "Strigiformes", [4, 4, 6]),
    ("Aves", "Anseriformes", [3, 3, 6]),
    ("Mammalia", "Rodentia", [25, 25, 10]),
    ("Mammalia", "007", [5, 5, 8]),
]
SITES = {"given": True, "features": "site", "size_min": 0, "ordered": False, "stability": None}
FACTS = Provenance(
    Scanned(root=".", layout="nested", include=""), Clustering(**SITES, names=[], scenes=[], distances=[]), "", {}, 0
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, photos = tmp_path_factory.mktemp("release"), photos_of(COUNTS)
    photos["path"] = photos["order"] + "/é" + photos["path"] + [".jpg", ".png", ".gif"] * 55
    for number, path in enumerate(photos["path"]):
        (folder / "photos" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "photos" / path).write_bytes(located(["JPEG", "PNG", "GIF"][number % 3], seed=number))
    photos["sha256"] = [sha256(folder / "photos" / path) for path in photos["path"]]
    pool = pool_of(corpus_of(photos, names=["01", "02", "03"]))
    as_benchmark(pool, choose_split(pool, Split(ood_min=1), 0), "terms").write(folder / "manifests", FACTS)
    return folder


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def opened(folder):
    return Benchmark(folder / "manifests", folder / "photos")


def predictions(folder):
    paths = pd.concat([read(path) for path in sorted(folder.glob("manifests/*.csv"))])["path"]
    return pd.DataFrame({"path": paths, "probability": np.random.default_rng(0).random(len(paths))})


def test_a_sound_copy_is_verified_without_torch_or_dvc(original):
    arguments = "verify", "--benchmark", "manifests", "--photos", "photos"
    output = command(sys.executable, "-X", "importtime", "-m", "shiftset", *arguments, cwd=original)
    benchmark = opened(original)
    assert f"are benchmark {benchmark.id}. All 165 photos are there" in output
    assert " torch" not in output
    assert " dvc" not in output
    assert "were not checked" in Benchmark(original / "manifests").verify()
    assert (original / "manifests/DATASHEET.md").read_text().count(benchmark.id) == 2
    assert set(benchmark.score(predictions(original), draws=100).classification["benchmark_id"]) == {benchmark.id}


def test_a_spreadsheet_does_not_change_the_id(original, copy):
    for path in copy.glob("manifests/*.csv"):
        rows = pd.read_csv(path, dtype="str", keep_default_na=False)
        rows = rows.replace({"environment_name": {"01": "1", "02": "2"}, "order": {"007": "7"}})
        rows = rows.assign(typical=rows["typical"] + ".0", label=rows["label"] + ".0")
        rows = rows.assign(borrowed=rows["borrowed"] == "1", path=rows["path"].str.normalize("NFD"))
        rows[::-1][rows.columns[::-1]].to_csv(path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    assert opened(copy).id == opened(original).id


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows.query("order != 'Strigiformes'"), "ood.csv has 8 fewer of Aves/Strigiformes"),
        (lambda rows: rows.assign(label=rows["label"].mask(rows.index == 0, 1 - rows["label"])), "edited or swapped"),
        (lambda rows: rows.assign(sha256=rows["sha256"].mask(rows.index == 0, "0" * 64)), "edited or swapped"),
    ],
)
def test_an_edited_manifest_is_refused_until_it_is_adopted(original, copy, edit, message):
    edit(pd.read_csv(path := copy / "manifests/ood.csv", dtype={"order": "str"}, keep_default_na=False)).to_csv(
        path, index=False
    )
    for attempt in (lambda it: it.score(predictions(copy)), Benchmark.verify, lambda it: it.dataset("ood")):
        with pytest.raises(ShiftsetError, match=f"(?s){message}.*verify --adopt"):
            attempt(opened(copy))
    assert "cannot be compared" in Benchmark(copy / "manifests").adopt()
    adopted = opened(copy)
    assert adopted.design.derived_from == opened(original).id != adopted.id
    assert adopted.score(predictions(copy), draws=100).classification["benchmark_id"][0] == adopted.id
    notice, _, sheet = (copy / "manifests/DATASHEET.md").read_text().partition("\n\n")
    assert opened(original).id in notice
    assert (sheet.count(adopted.id), sheet.count(opened(original).id)) == (2, 0)  # one of them is the citation
    assert "Nothing has changed" in Benchmark(copy / "manifests").adopt()


def test_an_edited_design_is_noticed(copy):
    (path := copy / "manifests/benchmark.json").write_text(path.read_text().replace('"not Aves"', '"Mammalia"'))
    assert "benchmark.json has been edited" in cli("verify", "--benchmark", "manifests", cwd=copy, ok=False)
    assert "now benchmark" in cli("verify", "--benchmark", "manifests", "--adopt", cwd=copy)


def test_a_swapped_or_missing_photo_is_named(copy):
    swapped, missing, sound = opened(copy).manifest("val")["path"][:3]
    shutil.copy(copy / "photos" / sound, copy / "photos" / swapped)
    dataset = opened(copy).dataset("val")
    assert sorted(dataset[2][0].size) == [24, 40]
    for attempt in (lambda: dataset[0], lambda: export_benchmark(opened(copy), "openood", copy / "out", False)):
        with pytest.raises(ShiftsetError, match=r"changed"):
            attempt()
    (copy / "photos" / missing).unlink()
    with pytest.raises(
        ShiftsetError, match=f"(?s)1 photos are missing: {missing} of val.*1 photos have changed: {swapped}"
    ):
        opened(copy).verify()
    with pytest.raises(ShiftsetError, match="have changed"):
        opened(copy).adopt()


@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("name", ["openood", "domainbed", "imagefolder"])
def test_an_export_stands_in_for_the_photos(original, tmp_path, name, copied):
    export_benchmark(opened(original), name, tmp_path, copied)
    received, index = Benchmark(original / "manifests", tmp_path), read(tmp_path / "index.csv")
    assert index["sha256"].tolist() == [sha256(tmp_path / file) for file in index["file"]]
    assert index["original_sha256"].tolist() == [sha256(original / "photos" / path) for path in index["path"]]
    assert any(PLACE in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()) != copied
    assert index["file"].str.endswith(".gif").any() != copied
    assert f"export's {len(index)} photos are unchanged" in received.verify()
    assert ("no photos of far_ood" in received.verify()) == (name == "domainbed")
    for dataset in (Benchmark.dataset, Benchmark.unlabelled):
        assert list(dataset(received, "da", Image.tobytes)) == list(dataset(opened(original), "da", Image.tobytes))
    for listing in tmp_path.glob("*/metadata.jsonl"):
        for line in map(json.loads, listing.read_text().splitlines()):
            assert line["sha256"] == sha256(listing.parent / line["file_name"])


def test_a_changed_copy_and_a_copy_of_another_photo_are_refused(original, tmp_path):
    export_benchmark(opened(original), "openood", out := tmp_path / "out", True)
    received, index = Benchmark(original / "manifests", out), read(out / "index.csv")
    export_benchmark(received, "openood", tmp_path / "again", True)
    pd.testing.assert_frame_equal(read(tmp_path / "again/index.csv"), index)

    shutil.copy(out / index["file"][1], out / index["file"][0])
    with pytest.raises(ShiftsetError, match=f"1 photos have changed: {index['file'][0]} of train"):
        received.verify()
    with pytest.raises(ShiftsetError, match="has changed"):
        received.dataset("train")[0]
    index.loc[0, ["sha256", "original_sha256"]] = index.loc[1, ["sha256", "original_sha256"]]
    index.to_csv(out / "index.csv", index=False)
    with pytest.raises(ShiftsetError, match=f"1 photos are missing: {index['path'][0]} of train"):
        received.verify()


def test_a_sources_own_index_is_not_taken_for_an_exports(copy):
    (copy / "photos/index.csv").write_text("name,notes\nmine,of another kind\n")
    assert "All 165 photos are there" in opened(copy).verify()


def test_a_link_that_cannot_be_made_names_copy(original, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    with pytest.raises(ShiftsetError, match=r"Operation not permitted.*--copy"):
        export_benchmark(opened(original), "openood", tmp_path / "out", False)
    assert not any(tmp_path.iterdir())
    assert "copies of 165 photos" in export_benchmark(opened(original), "openood", tmp_path / "out", True)


@pytest.mark.parametrize("root", ["/data/my photos/", "C:\\Users\\x\\", "//server/share/"])
def test_absolute_paths_from_any_machine(original, root):
    benchmark, mine = Benchmark(original / "manifests"), predictions(original)
    absolute = mine.assign(path=root + mine["path"])
    pd.testing.assert_frame_equal(*(benchmark.score(table, draws=100).classification for table in (mine, absolute)))
    stray = pd.concat([absolute, absolute[:1].assign(path="/elsewhere/" + mine["path"].iloc[0])])
    with pytest.raises(ShiftsetError, match="in no manifest"):
        benchmark.score(stray)


def test_format_1_has_no_id_to_check_and_can_be_given_one(tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/stored/1/scored/manifests", tmp_path / "m")
    before = Benchmark(folder)
    assert "records no id" in before.verify()
    Benchmark(folder).adopt()
    assert Benchmark(folder).design.id == before.id
