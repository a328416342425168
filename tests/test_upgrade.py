"""Workspaces of earlier releases. The stored files are the first release's demo's, and are never regenerated."""

import os
import re
import shutil
import sys

import pytest

from helpers import REPOSITORY, cli, command, picture
from shiftset import ShiftsetError
from shiftset.project import settings
from shiftset.project.stages import read_stages
from shiftset.project.upgrade import SHIPPED, plan_upgrade, require_current
from shiftset.schema.workspace import Workspace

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


def whole_files(work):
    return {name: text for name, text in files(work).items() if ".partial" not in name}


def states_during_upgrade(work):
    """The files after each call to the operating system, which is what a kill at that moment would leave."""
    planned, states = plan_upgrade(work, {}), [whole_files(work)]

    def watch(frame, event, function):
        is_system_call = event == "c_return" and function.__module__ in (os.name, "io", "_io")
        if is_system_call and (now := whole_files(work)) != states[-1]:
            states.append(now)

    sys.setprofile(watch)
    try:
        said = "\n".join(planned.apply())
    finally:
        sys.setprofile(None)
    return states, said


def restored(state, folder):
    for name, text in state.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)
    return Workspace(folder)


@pytest.mark.parametrize("release", ["first", "later"])
def test_an_upgrade_that_is_killed_at_any_point_is_taken_up_again(old, tmp_path, monkeypatch, release):
    if release == "later":  # it takes a dependency out of the list that the user adds to
        upgrade(old)
        later, template = LATEST.replace("      - data/embed/scenes.parquet\n", "", 1), settings.template
        monkeypatch.setattr(settings, "template", lambda name: later if name == "dvc.yaml" else template(name))
        edit(old.params, ("  keep: 0.95", "  # gone"))
    else:
        edit(old.pipeline, ("[resnet, resnet_smooth, vae, clip]", "[clip]"))
    added = "      - data/code/cluster\n"
    edit(
        old.pipeline, (added, f"{added}      - notes.txt  # my reason\n"), ("  report:", "  mine: {cmd: ls}\n  report:")
    )
    edit(old.pipeline, ("      - data/code/audit\n", "      - data/code/audit\n      - rules.txt\n"))

    (*unfinished, finished), said = states_during_upgrade(old)
    assert all(words in finished["dvc.yaml"] for words in (b"notes.txt", b"rules.txt", b"mine:"))
    assert "# my reason" in said
    assert len(unfinished) >= 8
    for number, state in enumerate(unfinished):
        killed = restored(state, tmp_path / f"killed-{number}")
        assert upgrade(killed) == said, number
        assert files(killed) == finished, number


def test_an_edit_after_a_killed_upgrade_is_kept_too(old, tmp_path):
    states, _ = states_during_upgrade(old)
    replaced = next(number for number, state in enumerate(states) if state["dvc.yaml"] != states[0]["dvc.yaml"])
    for number in (replaced - 1, replaced):
        killed = restored(states[number], tmp_path / f"killed-{number}")
        edit(killed.pipeline, ("    cmd: shiftset audit\n", "    cmd: shiftset audit\n    frozen: true\n"))
        edit(killed.params, ("seed: 0", "seed: 7"))
        assert "before-upgrade-1." in upgrade(killed)
        assert settings.read_yaml(killed.pipeline)["stages"]["audit"]["frozen"]
        assert settings.load(killed.params).seed == 7
        assert files(killed)["before-upgrade-1/params.yaml.bak"] == states[0]["params.yaml"]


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


@pytest.mark.slow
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
