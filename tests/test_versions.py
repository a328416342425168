"""`shiftset diff`, the warning of a run that replaces manifests, and extending in a workspace and through `build`."""

import json
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import shiftset
from helpers import REPOSITORY, all_rows, cli, command, manifest_bytes, picture, read, stages
from made_up import benchmark_of, wildlife
from shiftset import Benchmark, ShiftsetError
from shiftset.project import settings
from shiftset.project.stages import write_code_files
from shiftset.project.upgrade import plan_upgrade
from shiftset.schema.manifests import sealed, write_manifests
from shiftset.schema.workspace import Workspace
from small import small_settings

pytest_plugins = ["small"]


@pytest.fixture
def edited(tmp_path):
    """Two copies, and the change that was made to each of some photos."""
    rows, design = benchmark_of(wildlife(0, orders=4, liking=2))
    write_manifests(tmp_path / "old", rows, sealed(design, rows))
    train, val, test = (rows.index[rows["manifest"] == name] for name in ("train", "val", "id_test"))
    adapt = rows.index[rows["part"] == "adapt"]
    new = rows.drop(test[0])
    new.loc[train[:2], "manifest"] = "id_test"
    new.loc[val[0], ["manifest", "path"]] = ["train", "=elsewhere.jpg"]
    new.loc[val[1], "manifest"] = "id_test"
    new.loc[adapt[0], "part"] = "test"
    new.loc[test[1], "species"] = "other"
    new.loc[test[2], "species"] = new.loc[test[2], "species"].upper()  # only another spelling
    new.loc[test[3], "environment"] = (new.loc[test[3], "environment"] + 1) % 10
    new.loc[train[2], "sha256"] = "f" * 64
    write_manifests(tmp_path / "new", new, sealed(design, new))
    planted = {
        "crossed": [*train[:2], val[0]],
        "added": [train[2]],
        "removed": [test[0], train[2]],
        "relabelled": [test[1]],
        "moved": [val[1], adapt[0]],
        "environment": [test[3]],
        "renamed": [val[0]],
    }
    paths = new["path"].combine_first(rows["path"])
    return {change: sorted(paths[photos]) for change, photos in planted.items()}


def test_diff_finds_the_planted_changes_and_no_other(edited, tmp_path):
    diff = Benchmark(tmp_path / "old").diff(tmp_path / "new")
    assert diff.changes.groupby("change")["path"].agg(sorted).to_dict() == edited
    assert str(diff).startswith("3 photos changed sides of training: 1 entered train.csv from another manifest, and 2")
    assert "Removed: 2, of which 1 in train, 1 in id_test." in str(diff)

    cli("diff", "old", "new", "--out", "changes.csv", cwd=tmp_path)
    written = pd.read_csv(tmp_path / "changes.csv", dtype="str")
    assert len(written) == sum(map(len, edited.values()))
    assert written.loc[0, ["path", "change"]].tolist() == [edited["crossed"][0], "crossed"]
    assert written.iloc[-1][["path", "new"]].tolist() == ["./=elsewhere.jpg", "'=elsewhere.jpg"]
    assert "diff replaces nothing" in cli("diff", "old", "new", "--out", "changes.csv", cwd=tmp_path, ok=False)
    assert "has no benchmark.json" in cli("diff", "old", "missing", cwd=tmp_path, ok=False)


def test_diff_of_a_copy_from_a_spreadsheet_is_empty_and_needs_neither_torch_nor_dvc(tmp_path):
    old = REPOSITORY / "tests/stored/1/scored/manifests"
    for file in shutil.copytree(old, tmp_path / "saved").glob("*.csv"):
        read(file)[::-1].to_csv(file, sep=";", index=False, encoding="utf-8-sig")
    code = f"import shiftset, sys; print(shiftset.Benchmark({str(old)!r}).diff('saved'), *sys.modules)"
    output = command(sys.executable, "-c", code, cwd=tmp_path)
    assert output.startswith("No photo changed sides of training.\nAdded: 0.\nRemoved: 0.\nRelabelled: 0.")
    assert "Both are benchmark" in output
    assert not {"torch", "dvc"} & set(output.split())


def sides(work):
    return (all_rows(work).set_index("sha256")["manifest"] == "train").to_dict()


def test_a_run_counts_the_photos_that_change_sides_and_its_cure_works(small):
    first, before = Benchmark(small.root).id, sides(small)
    assert "changed sides" not in stages(small, "split")
    assert not small.replaced.exists()

    said = stages(small, "split", changes={"seed": 1})
    crossed = sum(before[photo] != trained for photo, trained in sides(small).items() if photo in before)
    assert f"{crossed} photos changed sides" in said
    cure = re.search(r"`shiftset run --set (\S+)`", said)[1]
    plan_upgrade(small, settings.parse([cure, "seed=1"])).apply()
    assert settings.load(small.params).split.extends == f"versions/{first}"
    with pytest.raises(ShiftsetError, match="Run `shiftset cluster` with the same"):
        stages(small, "split")
    stages(small, "cluster", "split")
    assert sides(small) == before
    assert Benchmark(small.root).design.derived_from == first


def test_the_folder_that_is_replaced_is_copied_and_a_change_to_the_copy_is_noticed(small):
    before = manifest_bytes(small)
    with pytest.raises(ShiftsetError, match="which first copies them"):
        stages(small, "cluster", changes={"split.extends": "data/manifests"})
    assert manifest_bytes(small) == before
    plan_upgrade(small, {"split.extends": "data/manifests/"}).apply()
    params = settings.load(small.params)
    copy = small.locate(params.split.extends)
    assert {file.name: file.read_bytes() for file in copy.iterdir()} == before

    def given():
        write_code_files(small, params)
        return {file.name: file.read_text() for file in small.code.iterdir()}

    then = given()
    (copy / "ledger.csv").unlink()
    assert {stage for stage, text in given().items() if text != then[stage]} == {"cluster", "split"}


def test_build_extends_with_a_new_site_a_new_class_and_a_replaced_photo(finished, tiny_clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = Path(shutil.copytree(finished.root / "my photos", "photos"))
    shutil.copytree(finished.manifests, "v1")
    old = all_rows(finished)
    trained = source / old["path"][old["manifest"] == "train"].iloc[0]
    away = source / old["path"][old["manifest"] == "da"].iloc[0].partition("/")[0] / trained.parent.name
    Image.open(trained).resize((56, 56)).save(away / "smaller.jpg", quality=80)
    trained.unlink()
    for number, folder in enumerate(["attic/red", "north/amber"] * 4):
        (source / folder).mkdir(parents=True, exist_ok=True)
        colour = Image.new("RGB", (64, 64), "red" if "red" in folder else "black")
        Image.blend(picture(5000 + number, (64, 64)), colour, 0.4).save(source / folder / f"{number}.jpg")

    built = shiftset.build(source, "v2", small_settings(tiny_clip) | {"split.extends": "v1"})
    earlier = Benchmark("v1")
    assert earlier.diff(built).changes["change"].value_counts().to_dict() == {"added": 8, "removed": 1}
    assert (built.design.derived_from, built.design.classes) == (earlier.id, earlier.design.classes)
    assert [side["name"] for side in built.design.sides] == ["north", "south", "west", "attic"]
    assert set(built.manifest("near_ood")["thing"]) == {"amber"}
    assert f"It extends benchmark `{earlier.id}`" in (built.folder / "DATASHEET.md").read_text()
    assert json.loads(Workspace(Path("v2")).audit.read_text())["passed"]

    second = built.id
    again = shiftset.build(source, "v2", small_settings(tiny_clip) | {"split.extends": "v2", "seed": 4})
    assert again.id == again.design.derived_from == second
