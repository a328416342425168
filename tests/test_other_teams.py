"""`score`, `filter` and the Python API, on the demo."""

import shutil
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from helpers import all_rows, cli, command, filtered, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.io.hashes import sha256


def own(work, model="resnet", detector="energy"):
    rows = pd.read_parquet(work.scores).query("model == @model")
    return rows[["path", "probability", detector]].rename(columns={detector: "ood_score"}).reset_index(drop=True)


def test_the_tables_follow_from_the_per_photo_scores(demo):
    rows = all_rows(demo).merge(own(demo))
    detection = (
        pd.read_csv(demo.detection).set_index(["model", "detector", "manifest"]).loc[("resnet", "energy", "ood")]
    )
    pair = rows.query("manifest in ['id_test', 'ood']")
    assert detection["auroc"] == pytest.approx(roc_auc_score(pair["manifest"] == "ood", pair["ood_score"]))
    birds, wide = pair.query("label == 1"), rows.query("manifest in ['id_test', 'da', 'ood']")
    assert detection["auroc_label_1"] == pytest.approx(roc_auc_score(birds["manifest"] == "ood", birds["ood_score"]))
    assert detection["auroc_full_spectrum"] == pytest.approx(
        roc_auc_score(wide["manifest"] == "ood", wide["ood_score"])
    )
    ood = rows.query("manifest == 'ood'").assign(right=lambda rows: (rows["probability"] >= 0.5) == rows["label"])
    kept = ood["ood_score"] <= np.quantile(rows.query("manifest == 'val'")["ood_score"], 0.95, method="inverted_cdf")
    assert detection["accuracy_gain"] == pytest.approx(ood["right"][kept].mean() - ood["right"].mean(), abs=1e-7)
    assert detection["manifest_sha256"] == sha256(demo.manifests / "ood.csv")
    classified = pd.read_csv(demo.classification).set_index(["model", "manifest"])
    assert classified["f1"]["resnet", "ood"] == pytest.approx(f1_score(ood["label"], ood["probability"] >= 0.5))


def test_the_best_is_tied_with_itself_and_chance_is_not(demo):
    rows = pd.read_csv(demo.detection).query("manifest == 'far_ood'")
    assert len(rows) == 3 * 12 + 11 + 1
    rows = rows[rows["beats_chance"] != 0]
    assert rows["auroc"].max() > 0.98
    assert rows["tied_with_best"][rows["auroc"].idxmax()] == 1
    assert not rows["tied_with_best"][rows["auroc_high"] < 0.9].any()


def test_score_reproduces_the_built_in_rows_from_manifests_alone(demo, tmp_path):
    shutil.copytree(demo.manifests, tmp_path / "manifests")
    own(demo)[::-1].to_csv(tmp_path / "mine.csv", index=False, sep=";", decimal=",")
    arguments = "score", "mine.csv", "--benchmark", "manifests", "--out", "out"
    imported = command(sys.executable, "-X", "importtime", "-m", "shiftset", *arguments, cwd=tmp_path)
    assert " torch" not in imported
    assert " dvc" not in imported
    for table, query in (
        (demo.classification, "model == 'resnet'"),
        (demo.detection, "name.str.contains('resnet/energy')"),
    ):
        theirs = pd.read_csv(tmp_path / "out" / table.name)
        only_in_a_workspace = theirs.filter(like="restored").columns
        theirs = theirs.drop(
            columns=["model", "detector", "name", "tied_with_best", *only_in_a_workspace], errors="ignore"
        )
        ours = pd.read_csv(table).query(query)[theirs.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(theirs, ours, check_dtype=False)  # the VAE leaves beats_chance empty
    assert "is not replaced" in cli(*arguments, cwd=tmp_path, ok=False)


def test_faulty_predictions_are_named(demo):
    benchmark, mine = Benchmark(demo.root), own(demo)
    last = mine["path"].iloc[-1]
    for faulty, message in [
        (mine[:-1], f"missing.*{last}"),
        (pd.concat([mine, mine[-1:]]), f"repeated.*{last}"),
        (mine.replace({last: "who.jpg"}), r"no manifest.*who\.jpg"),
        (mine.assign(ood_score=mine["ood_score"].mask(mine["path"] == last)), f"{last}: NaN"),
        (mine.assign(probability=mine["probability"] * 100), "from 0 to 1"),
        (mine[["path"]], "needs a column"),
        (benchmark.manifest("id_test").assign(ood_score=1), "nothing to tell"),
    ]:
        with pytest.raises(ShiftsetError, match=message):
            benchmark.score(faulty)


def test_reversed_and_partial_predictions(demo):
    benchmark, mine = Benchmark(demo.root), own(demo, "clip", "knn")
    assert benchmark.score(mine, draws=100).warnings == []
    turned = mine.assign(probability=1 - mine["probability"], ood_score=-mine["ood_score"])
    assert [note.split()[0] for note in benchmark.score(turned, draws=100).warnings] == ["ood_score", "probability"]
    two = benchmark.rows().query("manifest in ['id_test', 'ood']")[["path"]].merge(mine).drop(columns="probability")
    scores = benchmark.score(two, draws=100)
    assert (scores.detection["manifest"].tolist(), len(scores.classification), len(scores.warnings)) == (["ood"], 0, 4)


def test_a_misspelt_column_and_damaged_manifests(demo, tmp_path):
    misspelt = own(demo).rename(columns={"ood_score": "oodscore"})
    assert "must be called ood_score" in Benchmark(demo.root).score(misspelt, draws=100).warnings[0]
    folder = shutil.copytree(demo.manifests, tmp_path / "m")
    for lines, message in ((3, "listed twice"), (1, "has no rows")):
        (folder / "id_test.csv").write_text("".join((folder / "train.csv").read_text().splitlines(True)[:lines]))
        with pytest.raises(ShiftsetError, match=message):
            Benchmark(folder).score(own(demo))


def test_frames_and_datasets(demo, tmp_path):
    from torch.utils.data import DataLoader
    from torchvision.transforms import Compose, Resize, ToTensor

    benchmark, expected = Benchmark(demo.root), read(demo.manifests / "val.csv")
    assert benchmark.manifest("VAL")["path"].tolist() == expected["path"].tolist()
    images, labels = next(iter(DataLoader(benchmark.dataset("val", Compose([Resize((8, 8)), ToTensor()])), 999)))
    assert (images.shape, labels.tolist()) == ((len(expected), 3, 8, 8), expected["label"].tolist())
    with pytest.raises(ShiftsetError, match="where the photos are"):
        Benchmark(shutil.copytree(demo.manifests, tmp_path / "m")).dataset("val")


@pytest.fixture
def new_photos(demo, tmp_path):
    rows = all_rows(demo).query("manifest in ['val', 'far_ood']")
    (tmp_path / "new").mkdir()
    names = [f"{manifest} {number:03}.jpg" for number, manifest in enumerate(rows["manifest"])]
    for name, path in zip(names, rows["path"]):
        shutil.copy(demo.root / "synthetic/val" / path, tmp_path / "new" / name)
    (tmp_path / "new/=broken.jpg").write_bytes(b"x")
    return rows.assign(name=names).set_index("name")


@pytest.mark.parametrize(
    ("model", "detector"), [("clip", "knn"), ("dino", "knn"), ("resnet", "vim"), ("vae", "reconstruction")]
)
def test_filter_gives_the_pipelines_scores(demo, new_photos, tmp_path, model, detector):
    rows = filtered(tmp_path / "new", demo.models / model, detector, keep=0.8)[0].set_index("path")
    expected = own(demo, model, detector).set_index("path").loc[new_photos["path"]]
    np.testing.assert_allclose(rows.loc[new_photos.index, ["probability", "ood_score"]], expected, rtol=1e-3, atol=1e-3)
    val = rows.loc[new_photos.index[new_photos["manifest"] == "val"]]
    assert (val["decision"] == "accept").mean() > 0.8
    assert rows["ood_score"][rows["decision"] == "accept"].max() < rows["ood_score"][rows["decision"] == "reject"].min()


def test_filter_with_a_copied_model_in_another_folder(demo, new_photos, tmp_path):
    shutil.copytree(demo.models / "clip", tmp_path / "model")
    assert {path.suffix for path in demo.models.rglob("*.*")} == {".json", ".safetensors"}
    before = sorted((tmp_path / "new").iterdir())
    output = cli("filter", "new", "--model", "model", cwd=tmp_path)
    rows = pd.read_csv(StringIO(output), nrows=len(before)).set_index("path")
    assert (rows["decision"][rows.index.str.startswith("far")] == "reject").all()
    assert rows.loc["./=broken.jpg", ["decision", "problem"]].tolist() == ["reject", "not an image"]
    assert sorted((tmp_path / "new").iterdir()) == before


def test_extra_ood_sets_are_scored_and_familiar_ones_pointed_out(work, truth, tmp_path, capsys):
    for name, figure in (("fungi", "mushroom"), ("frogs", "frog")):
        (tmp_path / name).mkdir()
        for path in truth[(truth["figure"] == figure) & (truth["fault"] == "")]["path"][:15]:
            shutil.copy(work.root / "synthetic/val" / path, tmp_path / name)
    shutil.copy(work.root / "synthetic/val" / read(work.manifests / "train.csv")["path"][0], tmp_path / "fungi")
    changes = {f"source.extra_ood.{name}": str(tmp_path / name) for name in ("fungi", "frogs")}
    before, changes = (
        pd.read_csv(work.detection).query("model in ['resnet', 'clip']"),
        changes | {"train.models": "resnet,clip"},
    )
    stages(work, "scan", "embed", "train@resnet", "train@clip", "evaluate", changes=changes)
    after = pd.read_csv(work.detection).set_index("name")
    assert after["auroc"]["clip/knn/fungi"] > 0.95
    assert after["n"]["clip/knn/fungi"] == 15
    np.testing.assert_allclose(after["auroc_low"][before["name"]], before["auroc_low"], atol=2e-3)
    printed = capsys.readouterr().err
    assert "OOD set frogs looks like the training classes" in printed
    assert "OOD set fungi" not in printed
