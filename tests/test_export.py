import json
import re
import shutil

import pytest
from PIL import Image

from helpers import all_rows, cli, command, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.export.formats import export_benchmark
from shiftset.io.hashes import sha256
from shiftset.project.create import create
from shiftset.schema.manifests import LABELLED
from shiftset.schema.workspace import Workspace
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


@pytest.fixture(params=[pytest.param("demo", marks=pytest.mark.slow), "dozen"])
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


def test_domainbed_gets_real_environments_and_cannot_train_on_a_test_photo(either, tmp_path):
    cli("export", "DomainBed", out := tmp_path / "out", "--copy", cwd=either.root)
    rows, domainbed = all_rows(either).set_index("sha256"), {"MultipleDomainDataset": object, "DATASETS": []}
    exec((out / "dataset.py").read_text(), domainbed)
    test_envs = [
        int(number) for number in re.search(r"--test_envs ([\d ]+)", (out / "README.md").read_text())[1].split()
    ]
    loaded = domainbed["Shiftset"](str(out), test_envs, {"data_augmentation": True})
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == loaded.ENVIRONMENTS

    original_of = read(out / "index.csv").set_index("sha256")["original_sha256"]
    trained_environments, exported = [], 0
    for number, dataset in enumerate(loaded.datasets):
        own = rows.loc[[original_of[sha256(file)] for file, _ in dataset.samples]]
        assert own["label"].tolist() == dataset.targets
        assert own["manifest"].isin(["train", "val"]).tolist() == [number not in test_envs] * len(own)
        trained_environments += [] if number in test_envs else own["environment"].unique().tolist()
        exported += len(own)
    assert trained_environments == Benchmark(either.root).design.train_environments
    assert exported == rows["manifest"].isin(LABELLED).sum()
    assert loaded.datasets[-1][0][0].shape == loaded.input_shape
    with pytest.raises(ValueError, match="would train on test photos"):
        domainbed["Shiftset"](str(out), [0], {"data_augmentation": True})
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_domainbed_loads_on_the_torchvision_that_it_pins(dozen, tmp_path, monkeypatch):
    """In 0.8.2, ImageFolder has no `allow_empty`, and passes over an empty class."""
    from torchvision import datasets

    class Pinned(datasets.ImageFolder):
        def __init__(self, root, transform=None, target_transform=None, loader=None, is_valid_file=None):
            super().__init__(root, transform, is_valid_file=is_valid_file, allow_empty=True)

    monkeypatch.setattr(datasets, "ImageFolder", Pinned)
    rows, domainbed = export(dozen, "domainbed", tmp_path), {"MultipleDomainDataset": object, "DATASETS": []}
    exec((tmp_path / "dataset.py").read_text(), domainbed)
    loaded = domainbed["Shiftset"](str(tmp_path), domainbed["Shiftset"].TEST_ENVS, {"data_augmentation": False})
    labels = [label for dataset in loaded.datasets for label in dataset.targets]
    assert sorted(labels) == sorted(rows["label"][rows["manifest"].isin(LABELLED)])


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
