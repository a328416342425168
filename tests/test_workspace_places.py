"""Workspaces in awkward places: inside a git repository, under an odd name, or where nothing may be written."""

import os
import shutil
import sys

import pytest

from helpers import cli, command, manifest_bytes, plant
from shiftset.project import settings
from shiftset.project.create import create
from shiftset.project.prepare import prepare
from shiftset.schema.workspace import Workspace
from small import draw_source, small_settings

pytest_plugins = ["small"]

SETTINGS = {"source.ranks": ["environment", "thing"]}


def staged(repository):
    command("git", "add", "-A", cwd=repository)
    return set(command("git", "ls-files", "-z", cwd=repository).strip("\0").split("\0"))


@pytest.fixture
def outer(tmp_path):
    plant(tmp_path / "outer", "docs/logo.jpg")
    command("git", "init", cwd=tmp_path / "outer")
    return tmp_path / "outer"


@pytest.mark.parametrize("own_gitignore", [False, True])
@pytest.mark.parametrize("source", ["runs/one/photos", "docs/all [1]"])
def test_an_outer_repository_takes_the_workspace_and_no_photo(outer, source, own_gitignore):
    work = Workspace(outer / "runs/one")
    work.root.mkdir(parents=True)
    if own_gitignore:
        (work.root / ".gitignore").write_text("*.log")
    create(work.root, draw_source(outer / source), SETTINGS | {"embed.cache": "../cache"})
    plant(outer, f"{source}/north/red/later.JPG", "runs/cache/tiny/photos-1.npz", "runs/one/data/embed/pixels.npy")
    assert not (work.root / ".git").exists()
    visible = {name for name in staged(outer) if "/." not in name}
    assert visible == {"docs/logo.jpg", "runs/one/dvc.yaml", "runs/one/params.yaml", "runs/one/review.csv"}


def test_an_outer_worktree_takes_a_table_and_none_of_its_photos(outer, tmp_path):
    command("git", "commit", "--allow-empty", "-m", "Start", cwd=outer)
    command("git", "worktree", "add", tree := tmp_path / "tree", cwd=outer)
    rows = [f"shots/{n % 3}/{n}{'.jpg' if n % 2 else ''},{'ab'[n % 2]}" for n in range(12)]
    plant(tree, "logo.jpg", *(row.partition(",")[0] for row in rows))
    (tree / "table.csv").write_text("\n".join(["path,thing", *rows]))
    create(tree / "work", tree / "table.csv", {"source.ranks": "thing"})
    assert {name for name in staged(tree) if not name.startswith("work/")} == {"logo.jpg", "table.csv"}


@pytest.mark.parametrize(("rule", "own"), [("/runs/", True), ("runs/*", True), ("*", True), ("*.lock", False)])
@pytest.mark.slow
def test_dvc_runs_whatever_an_outer_repository_ignores(outer, rule, own):
    (outer / ".gitignore").write_text(rule)
    create(work := outer / "runs/one", draw_source(outer / "photos"), SETTINGS)
    assert (work / ".git").exists() == own
    cli("run", "fetch", cwd=work)
    assert ("runs/one/dvc.lock" in staged(outer)) != own


@pytest.mark.slow
def test_a_workspace_under_an_odd_name_gives_the_same_benchmark(finished, tiny_clip, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    work = Workspace(tmp_path / """{a} {0} {{ ${x} %s [1] *? #!'"é""" / "{x}")
    create(work.root, draw_source(work.root.parent / "my {photos}"), small_settings(tiny_clip))
    cli("run", "split", cwd=work.root)
    assert manifest_bytes(work) == manifest_bytes(finished)
    command("dvc", "repro", "fetch", cwd=work.root)
    assert len(list(tmp_path.glob("data/shiftset/dvc/*"))) == 1


def test_dvcs_cache_stays_in_a_workspace_without_braces(small):
    prepare(small, settings.load(small.params))
    assert not (small.root / ".dvc/config.local").exists()


def test_commands_that_only_read_work_in_a_read_only_workspace(small, tmp_path):
    """Permissions bind root only once it has given up the right to override them."""
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if bound and not shutil.which("setpriv"):
        pytest.skip("as root, it needs setpriv")
    changes = {"study.splits": 4, "embed.cache": "cache"}
    small.params.write_text(settings.dump(settings.change(settings.read_yaml(small.params, comments=True), changes)))
    paths = [line.partition(",")[0] for line in (small.manifests / "id_test.csv").read_text().splitlines()[1:]]
    (tmp_path / "answers.csv").write_text("\n".join(["path,prediction", *(f"{path},red" for path in paths)]))
    commands = [
        ["filter", "my photos/north/red", "--out", f"{tmp_path}/filtered.csv"],
        ["splits", f"{tmp_path}/splits"],
        ["verify"],
        ["score", f"{tmp_path}/answers.csv", "--draws", "100"],
        ["export", "openood", f"{tmp_path}/export", "--copy"],
    ]
    script = f"from shiftset.cli import app\nfor each in {commands}:\n    app(each, standalone_mode=False)"
    command("chmod", "-R", "a-w", ".", cwd=small.root)
    try:
        command(*bound, "touch", "control", cwd=small.root, ok=False)
        said = command(*bound, sys.executable, "-c", script, cwd=small.root)
    finally:
        command("chmod", "-R", "u+w", ".", cwd=small.root)
    for words in ("of 20 photos accepted", "Wrote 4 splits", "are there and unchanged", "scores are of", "copies of"):
        assert words in said
