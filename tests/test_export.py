import json

import pytest
from PIL import Image

from helpers import all_rows, cli, read
from shiftset import Benchmark, ShiftsetError
from shiftset.core.files import sha256
from shiftset.core.manifests import LABELLED
from shiftset.export.write import export_benchmark


def export(demo, name, folder, copy=False):
    export_benchmark(Benchmark(demo.root), name, folder, copy)
    return all_rows(demo)


def test_openood_lists_in_pytorch_ood(demo, tmp_path):
    from pytorch_ood.dataset.img import ImageListDataset

    rows = export(demo, "openood", tmp_path)
    for name, labels in (("train", rows.query("manifest == 'train'")["label"].tolist()), ("far_ood", [-1] * 56)):
        dataset = ImageListDataset(str(tmp_path / "images"), str(tmp_path / f"{name}.txt"))
        assert [int(label) for _, label in dataset] == labels
        assert (
            dataset[0][0].tobytes()
            == Image.open(demo.root / "synthetic/val" / rows.query("manifest == @name")["path"].iloc[0]).tobytes()
        )
    assert all(path.is_symlink() for path in (tmp_path / "images").iterdir())


def test_domainbed_folders_in_torchvision(demo, tmp_path):
    from torchvision.datasets import ImageFolder

    cli("export", "DomainBed", tmp_path / "out", "--copy", cwd=demo.root)
    assert {path.name for path in (tmp_path / "out").iterdir() if path.is_dir()} == set(LABELLED)
    for name in LABELLED:
        expected = read(demo.manifests / f"{name}.csv").set_index("sha256")["label"].to_dict()
        assert {sha256(file): label for file, label in ImageFolder(tmp_path / "out" / name).samples} == expected
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_imagefolder_in_datasets(demo, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    rows = export(demo, "imagefolder", tmp_path / "out")
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert set(loaded) == set(rows["manifest"])
    for name, split in loaded.items():
        assert (
            dict(zip(split["path"], split["label"]))
            == rows[rows["manifest"] == name].set_index("path")["label"].to_dict()
        )
    first = loaded["ood"][0]
    assert first["image"].tobytes() == Image.open(demo.root / "synthetic/val" / first["path"]).tobytes()


def test_croissant_in_mlcroissant(demo, tmp_path):
    import mlcroissant

    rows = export(demo, "croissant", tmp_path).query("manifest == 'ood'")
    records = list(mlcroissant.Dataset(tmp_path / "croissant.json").records("ood"))
    assert [(r["ood/path"].decode(), r["ood/label"]) for r in records] == list(zip(rows["path"], rows["label"]))
    assert "may not be redistributed" in json.loads((tmp_path / "croissant.json").read_text())["license"]


def test_export_replaces_nothing_and_leaves_nothing_half_made(demo, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(ShiftsetError, match="not empty"):
        export(demo, "openood", tmp_path)
    with pytest.raises(ShiftsetError, match="photos are missing"):
        export_benchmark(Benchmark(demo.manifests, photos=tmp_path), "openood", tmp_path / "out", False)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
