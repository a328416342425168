"""The workspace as a whole: DVC, receipts, and other sources."""

import re
import shutil

import pytest

from helpers import REPOSITORY, TO_MANIFESTS, all_rows, cli, command, manifest_bytes, picture, stages
from shiftset import ShiftsetError
from shiftset.core.workspace import Workspace
from shiftset.demo.workspace import SETTINGS, make_demo
from shiftset.project import fingerprint, settings
from shiftset.project.create import create
from shiftset.project.receipts import read_steps

ALWAYS = {"code", "fetch", "scan"}


def ran(*arguments, cwd):
    return set(re.findall(r"Running stage '([\w@]+)'", cli("run", *arguments, cwd=cwd))) - ALWAYS


def test_a_change_reruns_what_it_affects_and_nothing_else(work):
    assert ran(cwd=work.root) == set()
    before = manifest_bytes(work)
    assert "Did you mean Aves" in cli("run", "split", "--set", "split.target=Avs", cwd=work.root, ok=False)
    assert manifest_bytes(work) == before
    assert ran("--set", "split.target=aves", "audit", cwd=work.root) == {"split"}
    assert ran("train", "--set", "train.clip.strengths=5", cwd=work.root) == {"train@clip"}
    assert settings.load(work.params).train.clip.strengths == [5]
    work.review.write_text(f"path,decision\n{all_rows(work)['path'][0]},drop\n")
    assert ran("clean", cwd=work.root) == {"clean"}
    picture(1).save(next(work.root.glob("synthetic/val/*")) / "new.jpg")
    assert "1 photos embedded, 768 from the cache" in cli("run", "embed", cwd=work.root)


def test_a_change_of_code_reruns_its_stages(work, tmp_path, monkeypatch):
    package = shutil.copytree(fingerprint.PACKAGE, tmp_path / "copy/shiftset")

    def affected(file):
        before = {stage: fingerprint.fingerprint(stage, package) for stage in fingerprint.STAGES}
        (package / file).write_text((package / file).read_text() + "\n")
        return {stage for stage in before if fingerprint.fingerprint(stage, package) != before[stage]}

    assert affected("split/datasheet.py") == {"split"}
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    assert ran(cwd=work.root) == {"split"}
    assert affected("evaluate/detectors.py") == {"evaluate"}
    assert affected("report/templates/report.css") == {"report"}
    assert affected("cluster/kmeans.py") == {"cluster", "audit"}
    assert affected("train/fit.py") == {"train"}
    assert "embed" in affected("embed/tower.py")
    assert affected("cli.py") == set()


def test_dvc_metrics_plots_experiments_push_and_get(work, tmp_path):
    def dvc(*arguments, cwd=work.root):
        return command("dvc", *arguments, cwd=cwd)

    dvc("remote", "add", "--default", "store", tmp_path / "remote")
    command("git", "add", "-A", cwd=work.root)
    command("git", "commit", "-m", "Run", cwd=work.root)
    dvc("push")
    pushed = {file.parent.name + file.name for file in (tmp_path / "remote").rglob("*") if file.is_file()}
    pictures = [work.report, work.features / "pixels.npy", work.outputs / "vae/reconstructions-0.safetensors"]
    md5 = dict(
        line.split("  ")[::-1] for line in command("md5sum", work.detection, *pictures, cwd=work.root).splitlines()
    )
    assert [digest in pushed for digest in md5.values()] == [True, False, False, False]
    assert not re.search(r"\.(jpg|npy|html)", command("git", "ls-files", cwd=work.root))

    dvc("get", work.root, "data/manifests/ood.csv", cwd=tmp_path)
    assert (tmp_path / "ood.csv").read_bytes() == (work.manifests / "ood.csv").read_bytes()
    dvc("plots", "show", "--out", tmp_path / "plots")
    assert "clip/knn/far_ood" in (tmp_path / "plots/index.html").read_text()
    dvc("exp", "run", "evaluate", "-S", "train.clip.strengths=0.001")
    assert "balanced_accuracy.clip.id_test" in dvc("metrics", "diff")


def test_stages_by_hand_refuse_missing_and_stale_inputs(work, capsys):
    before = manifest_bytes(work)
    with pytest.raises(ShiftsetError, match="Did you mean Aves"):
        stages(work, "split", changes={"split.target": "Avs"})
    assert manifest_bytes(work) == before
    stages(work, "cluster", changes={"cluster.n_clusters": 5})
    with pytest.raises(ShiftsetError, match=r"split is stale.*shiftset split"):
        stages(work, "evaluate")
    stages(work, "split", "audit")
    assert "cluster ran with other values of cluster" in capsys.readouterr().err
    with pytest.raises(ShiftsetError, match=r"stale.*shiftset train resnet`"):
        stages(work, "report")
    shutil.rmtree(work.data)
    assert "Run `shiftset scan` first" in cli("cluster", cwd=work.root, ok=False)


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
    assert set(rows.query("manifest == 'ood' and label == 1")["family"]) == {"FAnseriformes", "FPelecaniformes"}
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


def test_dvc_yaml_and_the_workspace_name_the_same_files():
    work = Workspace(REPOSITORY)
    named = [path for path in vars(work).values() if path.is_relative_to(work.data)]
    for step in read_steps(work).values():
        for file in (REPOSITORY / name for name in step.outs + step.deps if name.startswith("data/")):
            assert file in named or file.parent in named[1:] or any(path.parent == file for path in named), file


def test_help_and_version_load_nothing_heavy(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert not re.search(r" (torch|pandas|numpy|dvc)\n", cli("--help", cwd=tmp_path))
    assert re.search(r"^shiftset \d+\.\d+", cli("--version", cwd=tmp_path))
    assert "shiftset init" in cli("scan", cwd=tmp_path, ok=False)
