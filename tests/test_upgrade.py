"""Workspaces of earlier releases. The stored files are the first release's demo's, and are never regenerated."""

import re
import shutil
from pathlib import Path

import pytest

from helpers import REPOSITORY, cli, command, picture
from shiftset import ShiftsetError
from shiftset.core.workspace import Workspace
from shiftset.project import settings
from shiftset.project.stages import read_stages
from shiftset.project.upgrade import SHIPPED, plan_upgrade, require_current

STORED = REPOSITORY / "tests/stored/1"
LATEST = (REPOSITORY / "dvc.yaml").read_text()


@pytest.fixture
def old(tmp_path):
    work = Workspace(tmp_path / "old")
    shutil.copytree(STORED / "manifests", work.manifests)
    shutil.copy(STORED / "review.csv", work.review)
    for name in ("dvc.yaml", "params.yaml", ".gitignore"):
        shutil.copy(STORED / "workspace" / f"{name.lstrip('.')}.stored", work.root / name)
    return work


def edit(path, *replacements):
    text = path.read_text()
    for before, after in replacements:
        assert before in text
        text = text.replace(before, after, 1)
    path.write_text(text)


def upgrade(work):
    return "\n".join(plan_upgrade(work, {}).apply())


def files(work):
    return {
        path.relative_to(work.root).as_posix(): path.read_bytes() for path in work.root.rglob("*") if path.is_file()
    }


def test_an_upgrade_keeps_settings_and_a_backup_and_happens_once(old):
    before, said = files(old), upgrade(old)
    assert all(
        word in said for word in ("before-upgrade-1", "embed.decoder", "train.models", "new stages: review, study")
    )
    assert "NOT kept" not in said
    assert "Your own" not in said
    assert old.pipeline.read_text() == LATEST
    params, after = settings.load(old.params), files(old)
    assert (params.source.path, params.cluster.size_min) == ("synthetic/val", 0.05)
    assert (params.split.n_seen_negatives, params.split.n_train_environments) == (3, 2)
    assert set(settings._keys(settings.read_yaml(old.params))) == set(settings._keys(params.model_dump()))
    assert after["review.csv"] == before["review.csv"]
    assert after["before-upgrade-1/manifests/train.csv"] == before["data/manifests/train.csv"]
    assert all(after[f"before-upgrade-1/{name}.bak"] == before[name] for name in ("params.yaml", "dvc.yaml"))
    assert upgrade(old) == ""
    assert files(old) == after


@pytest.mark.parametrize(
    ("recipe", "expected"), [("null", (4, 16, 0.001, 0, True)), ("paper", (4, 16, 0.01, 40, False))]
)
def test_networks_train_as_they_did(old, recipe, expected):
    """The first release let the recipe replace a value only if it was the default."""
    edit(old.params, ("recipe: null", f"recipe: {recipe}"))
    upgrade(old)
    resnet = settings.load(old.params).train.sections["resnet"]
    assert (resnet.epochs, resnet.batch_size, resnet.learning_rate, resnet.halve_every, resnet.augment) == expected


def test_comments_stay_with_their_keys(old):
    edit(
        old.params,
        ("  # pillow or device\n", "  # my card was slower\n  # on scenes\n"),
        ("    size: 64\n", "    size: 64  # on size\n"),
        ("\ncluster:", "\n# on clusters\ncluster:"),
        ("  seeds: 1", "  # on seeds\n  seeds: 1"),
        ("\nevaluate:", "\n# on evaluating\nevaluate:"),
    )
    upgrade(old)
    text = old.params.read_text()
    for comment, key in [("scenes", "scenes"), ("clusters", "cluster"), ("seeds", "seeds"), ("evaluating", "evaluate")]:
        assert re.search(rf"# on {comment}\n *{key}:", text)
    assert re.search(r"size: null +# on size", text)
    assert "# my card was slower" in text
    assert "null is a cosine decay" not in text


def test_a_short_file_in_flow_style(old):
    old.params.write_text("embed: {decoder: device, device: cpu}\ntrain: {vae: {epochs: 12}}\n")
    upgrade(old)
    params = settings.load(old.params)
    assert (params.embed.device, params.train.sections["vae"].epochs) == ("cpu", 12)
    assert params.split.n_train_environments == 2


def test_a_users_edits_to_the_pipeline_are_kept_or_named(old):
    edit(
        old.pipeline,
        ("[resnet, resnet_smooth, vae, clip]", "[vae, clip]"),
        ("      - data/code/cluster\n", "      - data/code/cluster\n      - notes.txt  # my reason\n"),
        ("    cmd: shiftset audit\n", "    cmd: shiftset audit\n    frozen: true\n"),
        ("      - data/clean/thresholds.json\n", ""),
    )
    mine = "  mine:\n    foreach: [a, b]\n    do:\n      cmd: echo ${item}  # says it\n"
    old.pipeline.write_text(old.pipeline.read_text() + mine + "plots:\n  - my.csv\n")
    said = upgrade(old)
    now = settings.read_yaml(old.pipeline)
    assert mine in old.pipeline.read_text()
    assert (now["plots"], now["stages"]["audit"]["frozen"]) == (["my.csv"], True)
    assert {"notes.txt", "data/code/cluster"} <= set(now["stages"]["cluster"]["deps"])
    assert settings.load(old.params).train.models == ["vae", "clip"]
    assert re.search("NOT kept.*stages.audit.deps.*# my reason", said)
    assert {"study", "train@vae"} <= read_stages(old, ["vae"]).keys()
    assert upgrade(old) == ""


@pytest.mark.parametrize("renames", range(4))
def test_an_interrupted_upgrade_is_taken_up_again(old, tmp_path, monkeypatch, renames):
    edit(old.pipeline, ("[resnet, resnet_smooth, vae, clip]", "[clip]"), ("  report:", "  mine: {cmd: ls}\n  report:"))
    upgrade(whole := Workspace(shutil.copytree(old.root, tmp_path / "whole")))
    left, replace = list(range(renames)), Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *both: (left.pop(), replace(*both)))
        with pytest.raises(IndexError):
            upgrade(old)
    assert "NOT kept" not in upgrade(old)
    assert files(whole).items() <= files(old).items()


def test_the_next_release_needs_only_new_templates(old, monkeypatch):
    upgrade(old)
    old.pipeline.write_text(LATEST + "  mine:\n    cmd: ls\n")
    require_current(old)
    edit(old.params, ("  keep: 0.95", "  # gone"))
    later, template = LATEST + "  later:\n    cmd: shiftset later\n", settings.template
    monkeypatch.setattr(settings, "template", lambda name: later if name == "dvc.yaml" else template(name))
    with pytest.raises(ShiftsetError, match="shiftset run"):
        require_current(old)
    said = upgrade(old)
    assert all(words in said for words in ("before-upgrade-2", "new stages: later", "evaluate.keep"))
    assert {"mine", "later"} <= settings.read_yaml(old.pipeline)["stages"].keys()
    assert (old.root / SHIPPED).read_text() == later


def test_a_mistake_is_refused_before_anything_is_written(old):
    before = files(old)
    with pytest.raises(ShiftsetError, match="Did you mean seed"):
        plan_upgrade(old, {"sed": 1})
    assert files(old) == before


def test_before_the_upgrade_stages_ask_for_it_and_the_rest_works(old, tmp_path):
    shutil.copytree(STORED / "clip", old.models / "clip")
    command("git", "init", cwd=old.root)
    command("dvc", "init", cwd=old.root)
    before = {name: text for name, text in files(old).items() if not name.startswith(".")}
    assert "Run `shiftset run` once" in cli("split", cwd=old.root, ok=False)
    for targets in ([], ["clean"]):
        assert "Run `shiftset run` once" in command("dvc", "repro", *targets, cwd=old.root, ok=False)
    cli("export", "croissant", tmp_path / "export", cwd=old.root)
    (tmp_path / "new").mkdir()
    picture(0).save(tmp_path / "new/noise.jpg")
    assert "0 of 1 photos accepted" in cli("filter", tmp_path / "new", "--model", "clip", cwd=old.root)
    assert before.items() <= files(old).items()
    assert "Upgraded" in cli("run", "code", cwd=old.root)
    assert "Upgraded" not in cli("run", "code", cwd=old.root)
