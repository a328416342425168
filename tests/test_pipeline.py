"""The workspace as a whole: DVC, receipts, and other sources."""

import json
import re
import shutil

import pytest

from helpers import REPOSITORY, TO_MANIFESTS, all_rows, cli, command, manifest_bytes, picture, plant, stages
from shiftset import ShiftsetError
from shiftset.demo.sample import SETTINGS, make_demo
from shiftset.io import images
from shiftset.project import git, settings
from shiftset.project.create import create
from shiftset.project.stages import read_stages, write_code_files
from shiftset.project.trained import choose_filter
from shiftset.schema.workspace import Workspace
from small import draw_source, small_settings

pytest_plugins = ["small"]


def ran(*arguments, cwd):
    return set(re.findall(r"^([\w@]+) \([\d.]+ s\):", cli("run", *arguments, cwd=cwd), re.MULTILINE)) - {
        "fetch",
        "scan",
    }


@pytest.mark.slow
def test_a_change_reruns_what_it_affects_and_nothing_else(small):
    assert ran(cwd=small.root) == set()
    before = manifest_bytes(small)
    assert "Did you mean red" in cli("run", "split", "--set", "split.held_out=rad", cwd=small.root, ok=False)
    assert manifest_bytes(small) == before
    assert ran("--set", "split.held_out=null", "--set", "train.clip.strengths=5", "train", cwd=small.root) == {
        "train@clip"
    }
    assert settings.load(small.params).train.sections["clip"].strengths == [5]
    small.review.write_text(f"path,decision\n{all_rows(small)['path'][0]},drop\n")
    assert ran("clean", cwd=small.root) == {"clean"}
    picture(999).save(small.root / "my photos/north/red/new.jpg")
    assert "1 photos embedded, 240 from the cache" in cli("run", "embed", cwd=small.root)


@pytest.mark.slow
def test_models_come_and_go(small, tiny_clip, tmp_path):
    encoder = shutil.copytree(tiny_clip.removeprefix("local-dir:"), tmp_path / "encoder")
    other = f"train.other={{kind: probe, encoder: 'local-dir:{encoder}'}}"
    added = ran("--set", other, "--set", "train.models=clip, OTHER", cwd=small.root)
    assert added - {"study"} == {"embed", "train@other", "evaluate", "report"}
    assert ran("--set", "train.models=clip", cwd=small.root) - {"study"} == {"embed", "evaluate", "report"}
    assert (small.models / "other").exists()
    assert json.loads(small.evaluation.read_text())["models"] == ["clip"]
    for stage in ("train", "evaluate", "report"):
        cli(stage, cwd=small.root)
    assert "4 classes" in command("dvc", "repro", "-f", "-s", "../dvc.yaml:split", cwd=small.data)


def test_the_code_files_follow_the_installation_encoders_and_outside_files(tmp_path, monkeypatch):
    work, chosen, last = Workspace(tmp_path), {}, {}
    shutil.copy(REPOSITORY / "dvc.yaml", tmp_path)

    def affected(**changes):
        chosen.update({key.replace("__", "."): value for key, value in changes.items()})
        write_code_files(work, settings.load(REPOSITORY / "params.yaml", chosen))
        before = dict(last)
        last.update({file.name: file.read_text() for file in work.code.iterdir()})
        return {name for name in last if last[name] != before.get(name)}

    every_stage = affected()
    assert affected() == set()
    assert affected(train__dino__size=112) == {"embed", "train@dino", "study"}
    assert affected(train__clip__strengths=3) == {"train@clip", "study"}
    assert affected(clean__second_opinion=None) == {"embed", "clean"}
    monkeypatch.setattr("shiftset.project.stages.installation", lambda: {"timm": "99"})
    assert affected() == every_stage

    affected(train__dino__pretrained="weights.pt", train__vae__backbone="local-dir:mine")
    (tmp_path / "weights.pt").write_text("other weights")
    assert affected() == {"embed", "train@dino", "study"}
    plant(tmp_path, "mine/model.safetensors")
    assert affected() == {"train@vae"}
    affected(train__ours={"kind": "predictions", "file": "ours {split}.csv"}, train__models=["clip", "ours"])
    (tmp_path / "ours main.csv").write_text("other answers")
    assert affected() == {"train@ours"}


@pytest.mark.slow
def test_dvc_shares_no_photo_and_a_clone_can_filter(small, tmp_path):
    def dvc(*arguments, cwd=small.root):
        return command("dvc", *arguments, cwd=cwd)

    dvc("remote", "add", "--default", "store", tmp_path / "remote")
    dvc("config", "core.autostage", "true")
    command("git", "add", "-A", cwd=small.root)
    command("git", "commit", "-m", "Run", cwd=small.root)
    dvc("push")
    pushed = {file.read_bytes() for file in (tmp_path / "remote").rglob("*") if file.is_file()}
    assert small.detection.read_bytes() in pushed
    pictures = [
        small.photos,
        small.report,
        small.review_page,
        small.features / "pixels.npy",
        *small.outputs.rglob("*.safetensors"),
    ]
    assert not pushed & {file.read_bytes() for file in pictures}

    command("git", "clone", small.root, clone := tmp_path / "clone", cwd=tmp_path)
    dvc("pull", cwd=clone)
    assert manifest_bytes(Workspace(clone)) == manifest_bytes(small)
    assert "of 20 photos accepted by clip" in cli("filter", small.root / "my photos/north/red", cwd=clone)
    dvc("get", small.root, "data/manifests/da.csv", cwd=tmp_path)
    assert (tmp_path / "da.csv").read_bytes() == (small.manifests / "da.csv").read_bytes()

    dvc("plots", "show", "--out", tmp_path / "plots")
    assert "clip/knn/da" in (tmp_path / "plots/index.html").read_text()
    dvc("exp", "run", "-S", "train.clip.strengths=0.001")
    assert "clip" in dvc("metrics", "diff", "--all")
    ever = command("git", "rev-list", "--all", "--objects", cwd=small.root) + command("git", "ls-files", cwd=small.root)
    assert not re.search(r"\.(jpg|npy|html|safetensors)", ever)

    command("git", "checkout", "HEAD", "--", "dvc.lock", "params.yaml", cwd=small.root)
    dvc("checkout")  # the model goes back, and its uncached outputs do not
    with pytest.raises(ShiftsetError, match="train@clip is stale"):
        stages(small, "evaluate")


@pytest.mark.parametrize("own_gitignore", [False, True])
def test_git_takes_no_photo_from_inside_a_workspace(tmp_path, tiny_clip, own_gitignore):
    work, source = Workspace(tmp_path), draw_source(tmp_path / "all [1]")
    if own_gitignore:
        (tmp_path / ".gitignore").write_text("*.log")
    (source / "clip.mov").write_text("a film")
    files = sorted(source.rglob("*"))
    create(tmp_path, source, small_settings(tiny_clip))
    assert sorted(source.rglob("*")) == files
    plant(tmp_path, "later/a/1.JPG", "strangers/2.jpeg", "cache/tiny/photos-1.npz")
    table = [f"blobs/{n},{'ab'[n % 2]}" for n in range(8)]
    plant(tmp_path, *(line.partition(",")[0] for line in table))
    (tmp_path / "table.csv").write_text("\n".join(["path,thing", *table]))
    stages(work, "scan", changes={"source.path": "table.csv", "source.ranks": "thing"})
    command("git", "add", "-A", cwd=tmp_path)
    added = {name for name in command("git", "ls-files", cwd=tmp_path).split() if not name.startswith(".")}
    assert added == {"dvc.yaml", "params.yaml", "review.csv", "table.csv"}
    assert {suffix[1:] for suffix in images.SUFFIXES} <= set(git.SUFFIXES)


def test_git_takes_no_zipped_export_and_nothing_from_its_root(small):
    plant(small.root, "export.zip", "frames/1.CR2")
    git.ignore_photos(small, settings.load(small.params, {"source.path": "export.zip", "source.root": "frames"}))
    assert command("git", "check-ignore", "export.zip", "frames/1.CR2", cwd=small.root).count("\n") == 2


def test_stages_by_hand_refuse_missing_and_stale_inputs(small, capsys, monkeypatch):
    monkeypatch.chdir(small.root)
    before = manifest_bytes(small)
    with pytest.raises(ShiftsetError, match="Did you mean red"):
        stages(small, "split", changes={"split.held_out": "rad"})
    assert manifest_bytes(small) == before
    assert choose_filter(None, None).folder == small.models / "clip"
    stages(small, "clean", changes={"clean.unclear_fraction": 0.2})
    stages(small, "cluster")
    assert "clean ran with other values of clean" in capsys.readouterr().err
    small.review.write_text(f"path,decision\n{all_rows(small)['path'][0]},drop\n")
    with pytest.raises(ShiftsetError, match=r"clean is stale: review.csv.*shiftset clean"):
        stages(small, "evaluate")
    stages(small, "clean", "cluster")
    with pytest.raises(ShiftsetError, match=r"split is stale.*shiftset split"):
        stages(small, "evaluate")
    stages(small, "split", "audit")
    with pytest.raises(ShiftsetError, match=r"stale.*shiftset train clip`"):
        stages(small, "report")
    with pytest.raises(ShiftsetError, match=r"stale.*shiftset train clip`"):
        choose_filter("clip", None)
    shutil.rmtree(small.data)
    assert "Run `shiftset scan` first" in cli("cluster", cwd=small.root, ok=False)


def test_the_same_photos_give_the_same_bytes_elsewhere(demo, tmp_path):
    for photo in sorted(demo.root.glob("synthetic/val/*/*"), reverse=True):
        (folder := tmp_path / "val" / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, folder / photo.name)
    files = sorted((tmp_path / "val").rglob("*"))
    create(tmp_path / "work", tmp_path / "val", SETTINGS)
    stages(work := Workspace(tmp_path / "work"), *TO_MANIFESTS)
    assert manifest_bytes(work) == manifest_bytes(demo)
    assert sorted((tmp_path / "val").rglob("*")) == files


def test_another_part_of_the_tree_from_nested_folders(demo, truth, tmp_path):
    """The target is an order here, so families are seen and unseen."""
    for row in truth.itertuples():
        _, _, phylum, group, order, *_ = row.path.split("_")
        folder = tmp_path / "tree" / ("Insecta" if phylum == "Chordata" else "Other") / f"O{group}" / f"F{order}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(demo.root / "synthetic/val" / row.path, folder)
    changes = {
        "source.ranks": "class,order,family",
        "source.include": "Animalia/Arthropoda/Insecta",
        "split.target": "OAves",
    }
    create(tmp_path / "work", tmp_path / "tree", changes)
    stages(work := Workspace(tmp_path / "work"), *TO_MANIFESTS, "train@clip")
    rows = all_rows(work)
    assert set(rows.query("manifest == 'ood' and label == 1")["family"]) == {"FColumbiformes", "FCoraciiformes"}
    assert set(rows.query("manifest == 'far_ood'")["class"]) == {"Other"}


def test_init_scales_the_minimum_and_replaces_nothing(demo, tmp_path):
    (tmp_path / "review.csv").write_text("mine")
    (tmp_path / ".gitignore").write_text("mine")
    assert "size_min is 0.08" in cli("init", ".", "--source", demo.root / "synthetic/val", cwd=tmp_path)
    assert (tmp_path / "dvc.yaml").read_text() == (REPOSITORY / "dvc.yaml").read_text()
    assert (tmp_path / "review.csv").read_text() == (tmp_path / ".gitignore").read_text() == "mine"
    assert command("git", "check-ignore", "data/embed", ".shiftset/x", cwd=tmp_path).count("\n") == 2
    assert "replaces nothing" in cli("init", ".", "--source", demo.root / "synthetic/val", cwd=tmp_path, ok=False)
    with pytest.raises(ShiftsetError, match="replaces nothing"):
        make_demo(tmp_path)
    with pytest.raises(ShiftsetError, match="inside the source"):
        create(demo.root / "synthetic/val/w", demo.root / "synthetic/val", {})


def test_init_understands_sites_and_classes_and_refuses_the_impossible(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, ranks = draw_source(tmp_path / "photos"), {"source.ranks": "environment, thing"}
    with pytest.raises(ShiftsetError, match="Did you mean north"):
        create(tmp_path / "work", source, ranks | {"split.train_environments": "nort"})
    assert not (tmp_path / "work").exists()
    said = "\n".join(create(tmp_path / "work", source, ranks | {"source.extra_ood": {"odd": "strangers"}}))
    assert all(words in said for words in ("240 photos", "3 environments", "north (80)", "multiclass", "4 classes"))
    assert "refused" not in said
    assert settings.load(tmp_path / "work/params.yaml").source.extra_ood == {"odd": str(tmp_path / "strangers")}


def test_dvc_yaml_and_the_workspace_name_the_same_files():
    work = Workspace(REPOSITORY)
    named = [path for path in vars(work).values() if path.is_relative_to(work.data)]
    for stage in read_stages(work, ["clip"]).values():
        for file in (path for path in [*stage.outs, *stage.deps] if path.is_relative_to(work.data)):
            assert file in named or file.parent in named[1:] or any(path.parent == file for path in named), file


def test_help_and_version_load_nothing_heavy(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert not re.search(r" (torch|pandas|numpy|dvc)\n", cli("--help", cwd=tmp_path))
    assert re.search(r"^shiftset \d+\.\d+", cli("--version", cwd=tmp_path))
    assert "shiftset init" in cli("scan", cwd=tmp_path, ok=False)
