import json
import shutil

import pytest
from PIL import Image

from helpers import all_rows, cli, command, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.core.files import sha256
from shiftset.core.manifests import LABELLED
from shiftset.core.workspace import Workspace
from shiftset.export.write import export_benchmark
from shiftset.project.create import create
from small import draw_source, small_settings

pytest_plugins = ["small"]


@pytest.fixture(scope="module")
def dozen(tmp_path_factory, tiny_clip):
    """Eleven classes and one held out, with empty manifests, and a class that the unseen site lacks."""
    root = tmp_path_factory.mktemp("dozen")
    shutil.rmtree(draw_source(root / "photos", list("abcdefghijkl")) / "north/c")
    chosen = {"split.held_out": ["l"], "split.train_environments": ["south", "west"]}
    create(root / "work", root / "photos", small_settings(tiny_clip) | chosen)
    stages(work := Workspace(root / "work"), "fetch", "scan", "embed", "clean", "cluster", "split")
    return work


@pytest.fixture(params=["demo", "dozen"])
def either(request):
    return request.getfixturevalue(request.param)


def export(work, name, folder, copy=False):
    export_benchmark(Benchmark(work.root), name, folder, copy)
    return all_rows(work)


def test_openood_lists_in_pytorch_ood(either, tmp_path):
    from pytorch_ood.dataset.img import ImageListDataset

    rows = export(either, "openood", tmp_path)
    train, near = (rows["label"][rows["manifest"] == name].tolist() for name in ("train", "near_ood"))
    for name, labels in (("train", train), ("near_ood", [-1] * len(near))):
        dataset = ImageListDataset(str(tmp_path / "images"), str(tmp_path / f"{name}.txt"))
        assert [int(label) for _, label in dataset] == labels
        assert (
            dataset[0][0].tobytes()
            == Image.open(either.source_root() / rows.query("manifest == @name")["path"].iloc[0]).tobytes()
        )
    assert all(path.is_symlink() for path in (tmp_path / "images").iterdir())


def test_domainbed_folders_in_torchvision(either, tmp_path):
    from torchvision.datasets import ImageFolder

    cli("export", "DomainBed", tmp_path / "out", "--copy", cwd=either.root)
    filled = set(LABELLED) & set(all_rows(either)["manifest"])
    assert {path.name for path in (tmp_path / "out").iterdir() if path.is_dir()} == filled
    for name in filled:
        expected = read(either.manifests / f"{name}.csv").set_index("sha256")["label"].to_dict()
        samples = ImageFolder(tmp_path / "out" / name, allow_empty=True).samples
        assert {sha256(file): label for file, label in samples} == expected
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_imagefolder_in_datasets(either, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    rows = export(either, "imagefolder", tmp_path / "out")
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert set(loaded) == set(rows["manifest"])
    for name, split in loaded.items():
        assert (
            dict(zip(split["path"], split["label"]))
            == rows[rows["manifest"] == name].set_index("path")["label"].to_dict()
        )
    first = loaded["near_ood"][0]
    assert first["image"].tobytes() == Image.open(either.source_root() / first["path"]).tobytes()


def test_croissant_in_mlcroissant(either, tmp_path):
    import mlcroissant

    given = ["--url", "https://example.org/ours", "--creator", "A. Person", "--date", "2026-03-04"]
    assert "Warning" not in cli("export", "croissant", tmp_path, *given, cwd=either.root)
    dataset, rows = mlcroissant.Dataset(tmp_path / "croissant.json"), read(either.manifests / "near_ood.csv")
    records = [(record["near_ood/path"].decode(), record["near_ood/label"]) for record in dataset.records("near_ood")]
    assert records == list(zip(rows["path"], rows["label"]))
    described = dataset.metadata
    assert (described.url, described.creators[0].name) == ("https://example.org/ours", "A. Person")
    assert described.date_published.timetuple()[:3] == (2026, 3, 4)
    assert json.loads((tmp_path / "croissant.json").read_text())["license"] == Benchmark(either.root).design.terms


def test_croissant_is_valid_without_what_only_the_publisher_knows(dozen, tmp_path, capsys):
    import mlcroissant

    export(dozen, "croissant", tmp_path)
    assert "--url and --creator" in capsys.readouterr().err
    assert mlcroissant.Dataset(tmp_path / "croissant.json").metadata.creators[0].name == "Not stated"
    assert str(tmp_path) not in (tmp_path / "croissant.json").read_text()


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("name", ["openood", "domainbed", "imagefolder"])
def test_no_repository_takes_an_exported_photo(dozen, tmp_path, name, copy):
    command("git", "init", cwd=tmp_path)
    export(dozen, name, tmp_path / "exports/ours", copy)
    command("git", "add", "-A", cwd=tmp_path)
    assert any(tmp_path.rglob("*.jpg"))
    assert command("git", "ls-files", cwd=tmp_path) == ""


def test_export_replaces_nothing_and_leaves_nothing_half_made(dozen, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(ShiftsetError, match="not empty"):
        export(dozen, "openood", tmp_path)
    with pytest.raises(ShiftsetError, match="photos are missing"):
        export_benchmark(Benchmark(dozen.manifests, photos=tmp_path), "openood", tmp_path / "out", False)
    with pytest.raises(ShiftsetError, match="among the photos"):
        export(dozen, "croissant", dozen.source_root() / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
