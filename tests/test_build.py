"""A benchmark from Python: `shiftset.build`, and what a `Benchmark` gives a notebook."""

import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import shiftset
from helpers import manifest_bytes, picture, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.encoders.embedder import Embedder
from shiftset.io import console
from shiftset.params import Embed
from shiftset.project import settings
from shiftset.project.build import TO_MANIFESTS
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace
from small import small_settings

pytest_plugins = ["small"]


def frame_of(finished):
    files = sorted((finished.root / "my photos").rglob("*.jpg"))
    return pd.DataFrame([(file, *file.parts[-3:-1]) for file in files], columns=["Path", "environment", "thing"])


def test_a_folder_gives_the_command_lines_benchmark_without_git_or_dvc(finished, tiny_clip, tmp_path):
    built = shiftset.build(str(finished.root / "my photos"), tmp_path / "b", small_settings(tiny_clip))
    assert built.id == Benchmark(finished.root).id
    assert manifest_bytes(Workspace(tmp_path / "b")) == manifest_bytes(finished)
    assert not {".git", ".dvc", "dvc.lock"} & {path.name for path in (tmp_path / "b").iterdir()}
    assert "photos are there and unchanged" in built.verify()
    with pytest.raises(ShiftsetError, match="No model has been scored"):
        built.results()


def test_a_frame_gives_what_its_csv_file_does(finished, tiny_clip, tmp_path, monkeypatch):
    frame, chosen = frame_of(finished), small_settings(tiny_clip)
    frame.to_csv(tmp_path / "photos.csv", index=False)
    create(tmp_path / "typed", tmp_path / "photos.csv", chosen)
    stages(Workspace(tmp_path / "typed"), *TO_MANIFESTS)
    wanted, before = Benchmark(tmp_path / "typed").id, frame.copy()
    assert shiftset.build(frame, tmp_path / "b", chosen).id == wanted
    pd.testing.assert_frame_equal(frame, before)
    with pytest.raises(ShiftsetError, match="Did you mean seed"):
        shiftset.build(frame.head(), tmp_path / "b", {"sead": 1})
    assert "240 photos" in stages(Workspace(tmp_path / "b"), "scan")

    monkeypatch.chdir(root := finished.root / "my photos")
    relative = frame.assign(Path=[file.relative_to(root) for file in frame["Path"]]).astype({"thing": "category"})
    assert (
        shiftset.build(relative.sample(frac=1, random_state=0).set_index("Path"), tmp_path / "b", chosen).id == wanted
    )


def test_a_cell_can_be_run_again_with_other_settings(finished, tiny_clip, tmp_path):
    source, chosen = finished.root / "my photos", small_settings(tiny_clip)
    first = shiftset.build(source, tmp_path, chosen).id
    held = shiftset.build(source, tmp_path, chosen | {"split": {"held_out": ("red",)}, "seed": np.int64(3)})
    assert held.id != first
    assert set(held.manifest("near_ood")["thing"]) == {"red"}
    assert settings.load(tmp_path / "params.yaml").seed == 3
    assert shiftset.build(source, tmp_path, chosen).id == first


@pytest.mark.parametrize(
    ("source", "chosen", "message"),
    [
        ([1, 2], None, "a path or a DataFrame, and is a list"),
        ("nowhere", None, "There is nothing at"),
        ("nowhere", {"cluster.n_cluster": 3}, "Did you mean cluster.n_clusters"),
        ("nowhere", ["seed=1"], "must be a mapping"),
        (pd.DataFrame({"nr": ["1"], "label": ["a"]}), None, "source.columns.path"),
        (pd.DataFrame({"image": [{"bytes": b"\xff"}], "label": ["a"]}), None, "photos embedded"),
        (pd.DataFrame(columns=["path", "label"]), None, "lists no photo"),
        (pd.DataFrame([["a", "b"]], columns=["path", "path"]), None, "two columns called path"),
    ],
)
def test_bad_input_is_named_and_no_settings_are_written(tmp_path, source, chosen, message):
    with pytest.raises(ShiftsetError, match=message):
        shiftset.build(source, tmp_path / "b", chosen)
    assert not (tmp_path / "b/params.yaml").exists()


def test_a_workspace_of_the_users_is_not_replaced(small):
    before = small.params.read_bytes()
    with pytest.raises(ShiftsetError, match="replaces only what it wrote"):
        shiftset.build(frame_of(small), small.root)
    assert small.params.read_bytes() == before
    assert not small.frames.exists()
    with pytest.raises(ShiftsetError, match=r"given a DataFrame.*shiftset\.build"):
        Benchmark(frame_of(small))


def test_embeddings_follow_the_rows_and_results_are_the_files(finished, tiny_clip, tmp_path):
    benchmark = Benchmark(finished.root)
    da = benchmark.manifest("da")
    files = dict(zip(da["sha256"], (str(benchmark.photos / path) for path in da["path"])))
    anew = Embedder(Embed(model=tiny_clip, device="cpu", cache=str(tmp_path))).collect(files, list(files))[0]
    np.testing.assert_allclose(benchmark.embeddings("DA"), anew["embedding"], atol=1e-2)
    in_da = (benchmark.rows()["manifest"] == "da").to_numpy()
    np.testing.assert_array_equal(benchmark.embeddings(model="clip")[in_da], benchmark.embeddings("da"))
    tables = benchmark.results()
    assert tables["detection"]["auroc"].tolist() == read(finished.detection)["auroc"].tolist()
    assert {"classification", "scores", "effects", "study/detectors"} <= tables.keys()
    with pytest.raises(ShiftsetError, match="holds no embeddings"):
        Benchmark(shutil.copytree(finished.manifests, tmp_path / "copy")).embeddings()


def test_stale_results_and_embeddings_are_refused(small):
    stages(small, "split", changes={"split.held_out": "red"})
    assert len(Benchmark(small.root).embeddings("near_ood")) == 60
    with pytest.raises(ShiftsetError, match="stale"):
        Benchmark(small.root).results()
    picture(999).save(small.root / "my photos/north/blue/0 first.jpg")
    stages(small, "scan")
    with pytest.raises(ShiftsetError, match="stale"):
        Benchmark(small.root).embeddings()


def test_the_summary_counts_the_manifests_and_shows_names_as_text(finished):
    benchmark = Benchmark(finished.root)
    train = read(finished.manifests / "train.csv")
    assert benchmark.summary().loc["train"].tolist()[:4] == [len(train), 4, 4, train["environment"].nunique()]
    assert benchmark.summary().loc["far_ood", "photos"] == 0
    benchmark.rows()
    benchmark.design = replace(benchmark.design, sides=[side | {"name": "<i>x"} for side in benchmark.design.sides])
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := benchmark._repr_html_())
    assert benchmark.id in page
    assert "&lt;i&gt;x" in page
    assert "table" in tags
    assert "i" not in tags


def test_a_notebook_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(console.console, "is_jupyter", True)
    with console.progress("Embedding", 10, 3) as advance:
        advance(7)
    assert "10/10" in capsys.readouterr().err
