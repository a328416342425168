"""The one rule for what is stale."""

import ast
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from packaging.utils import canonicalize_name
from PIL import Image, ImageOps

from helpers import REPOSITORY, picture, read, stages
from shiftset.io.kept import PACKAGE, Shelf, installation
from shiftset.params import Cluster
from shiftset.project import settings
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace
from small import small_settings

EVERY_STAGE = ("scan", "embed", "clean", "cluster", "split", "audit", "train@clip", "train@net", "evaluate", "study")


@dataclass
class Result:
    frame: pd.DataFrame
    array: np.ndarray
    arrays: dict
    names: list
    nothing: None = None


def given(folder):
    torch.manual_seed(0)
    (folder / "store").mkdir(exist_ok=True)
    (folder / "store/a.npy").write_text("features")
    return {
        "frame": pd.DataFrame({"path": ["a", "b"], "box": ["", "0 0 1 1"]}),
        "network": torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)),
        "array": np.arange(4),
        "section": Cluster(n_clusters=3, size_min=1),
        "names": {"x", "y", "z"},
        "store": folder / "store",
    }


CHANGES = {
    "a cell": lambda given: given["frame"].replace("", "0 0 0.5 1", inplace=True),
    "the index": lambda given: given.update(frame=given["frame"].rename(index={0: 7})),
    "a weight": lambda given: given["network"][0].bias.data.add_(1e-6),
    "a layer's setting": lambda given: setattr(given["network"][1], "momentum", 0.5),
    "an array's shape": lambda given: given.update(array=given["array"].reshape(2, 2)),
    "a parameter": lambda given: setattr(given["section"], "features", "embedding"),
    "a file in a folder": lambda given: (given["store"] / "a.npy").write_text("others.."),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_to_what_is_given_changes_the_key(tmp_path, change):
    shelf, changed = Shelf(tmp_path / "shelf", tmp_path / "hashes"), given(tmp_path)
    before = shelf.file_for(given(tmp_path))
    assert shelf.file_for(changed) == before
    CHANGES[change](changed)
    assert shelf.file_for(changed) != before


def key_in(folder):
    return Shelf(Path(folder, "shelf"), Path(folder, "hashes")).file_for(given(Path(folder))).name


def test_the_key_is_the_same_in_another_process(tmp_path):
    script = "import sys, test_kept; print(test_kept.key_in(sys.argv[1]))"
    there = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=REPOSITORY / "tests", text=True)
    assert there.strip() == key_in(tmp_path)


def test_work_is_done_once_comes_back_whole_and_is_done_again_if_damaged(tmp_path):
    shelf, calls = Shelf(tmp_path / "shelf", tmp_path), []

    def work(number):
        calls.append(number)
        return Result(pd.DataFrame({"a": ["x", None]}, [5, 3]), np.eye(number), {"b": np.ones(2)}, ["é"])

    first, again = shelf.keep(Result, work, 2), shelf.keep(Result, work, 2)
    pd.testing.assert_frame_equal(first.frame, again.frame)
    np.testing.assert_equal(
        [again.array, again.arrays, again.names, again.nothing], [np.eye(2), {"b": [1, 1]}, ["é"], None]
    )
    shelf.keep(Result, work, 3)
    (file,) = shelf.folder.iterdir()
    file.write_bytes(file.read_bytes().replace(b"NUMPY", b"numpy"))
    shelf.keep(Result, work, 3)
    assert calls == [2, 3, 3]


@pytest.mark.parametrize("file", ["params/__init__.py", "models/neural.py", "report/templates/page.css", "io/new.py"])
def test_any_file_of_the_package_counts(tmp_path, file):
    package = shutil.copytree(PACKAGE, tmp_path / "shiftset", ignore=shutil.ignore_patterns("__pycache__"))
    assert installation.__wrapped__(package) == installation()
    with (package / file).open("a") as source:
        source.write("\n")
    assert installation.__wrapped__(package) != installation()


def test_every_library_that_shiftset_imports_counts():
    imported = set()
    for node in (node for file in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            imported |= {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    counted = set(map(canonicalize_name, installation()))
    # Dask only carries photos to workers, and pydantic pins its own core.
    libraries = imported - sys.stdlib_module_names - {"shiftset", "distributed", "pydantic_core"}
    assert not [name for name in libraries if counted.isdisjoint(map(canonicalize_name, providers.get(name, [name])))]
    assert installation()["pandas"] == pd.__version__


def draw(root, site, colour, kind, number):
    (folder := root / site / colour / kind).mkdir(parents=True, exist_ok=True)
    drawn = picture([*f"{site}{colour}{kind}".encode(), number], (72, 48))
    Image.blend(drawn, Image.new("RGB", drawn.size, colour), 0.25).save(folder / f"{number}.jpg")


def some_photo(work, random):
    photos = sorted((work.root / "photos").rglob("*.jpg"))
    return photos[random.integers(len(photos))]


def correct_a_kind(work, random):
    photo = some_photo(work, random)
    photo.rename(photo.parents[1] / ("a" if photo.parent.name != "a" else "b") / f"moved {random.integers(10**6)}.jpg")


def retouch(work, random):
    photo = some_photo(work, random)
    ImageOps.invert(Image.open(photo)).save(photo)


def review(work, random):
    dropped, relabelled, moved = read(work.manifests / "train.csv").sample(3, random_state=random).itertuples()
    thing = "red" if relabelled.thing == "blue" else "blue"
    site = "s" if moved.environment_name == "n" else "n"
    lines = [f"{dropped.path},drop,,", f"{relabelled.path},,{thing},", f"{moved.path},,,{site}"]
    work.review.write_text("\n".join(["path,decision,thing,environment", *lines]))


SETTINGS = [
    ("source.crop", "whole"),
    ("seed", 1),
    ("clean.duplicate_threshold", 0.5),
    ("train.head", "binary"),
    ("train.clip.strengths", [0.1]),
    ("train.net.alpha", 0.7),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_after_any_changes_a_run_gives_what_a_new_workspace_gives(tmp_path, tiny_clip, seed):
    random, work = np.random.default_rng(seed), Workspace(tmp_path / "used")
    for cell in np.ndindex(3, 2, 3, 18):
        draw(work.root / "photos", "nsew"[cell[0]], ["red", "blue"][cell[1]], "abc"[cell[2]], cell[3])
    network = {"kind": "classifier", "backbone": "local-dir:" + str(tiny_backbone(tmp_path)), "epochs": 1, "size": 64}
    chosen = {"source.ranks": ["environment", "thing", "kind"], "split.held_out": [], "study.splits": 4}
    chosen |= {"train.net": network, "train.models": ["clip", "net"], "study.tasks": "multiclass"}
    create(work.root, work.root / "photos", small_settings(tiny_clip) | chosen)
    stages(work, "fetch", *EVERY_STAGE)

    changes = [*SETTINGS[seed::2], correct_a_kind, retouch, review]
    for step, number in enumerate(random.permutation(len(changes))):
        if callable(change := changes[number]):
            change(work, random)
        else:
            work.params.write_text(settings.dump(settings.change(settings.read_yaml(work.params), dict([change]))))
        stages(work, *EVERY_STAGE)
        new = Workspace(
            shutil.copytree(work.root, tmp_path / f"new {step}", ignore=shutil.ignore_patterns("data", ".shiftset"))
        )
        stages(new, "fetch", *EVERY_STAGE)
        assert results(work) == results(new), change


def tiny_backbone(folder):
    from test_embed import saved_by_timm

    (folder / "backbone").mkdir()
    saved_by_timm(folder / "backbone", "test_resnet")
    return folder / "backbone"


def results(work):
    files = (file for folder in (work.manifests, work.models, work.data / "results") for file in folder.rglob("*.*"))
    return {work.name_of(file): file.read_bytes() for file in files}


def test_a_network_that_holds_its_own_method_has_a_key(tmp_path):
    network = torch.nn.Linear(1, 1)
    network.chosen_forward = network.forward
    shelf = Shelf(tmp_path, tmp_path)
    first = shelf.file_for(network)
    network.chosen_forward = network.extra_repr
    assert shelf.file_for(network) != first
