"""A new review reuses the rules' verdicts, and nothing else does."""

import shutil

import pytest
from PIL import Image, ImageOps

from helpers import read, stages
from shiftset.corpus.clean import rules
from shiftset.io import kept
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace
from small import draw_source, small_settings

MIRRORED = "north/red/mirrored.jpg"


@pytest.fixture(scope="module")
def cleaned_once(tmp_path_factory, tiny_clip):
    work = Workspace(tmp_path_factory.mktemp("again") / "work")
    source = draw_source(work.root / "photos")
    ImageOps.mirror(Image.open(source / "north/red/0.jpg")).save(source / MIRRORED, quality=95)
    (source / "north/red/cut.jpg").write_bytes((source / "north/red/1.jpg").read_bytes()[:200])
    create(work.root, source, small_settings(tiny_clip))
    stages(work, "fetch", "scan", "embed", "clean")
    return work


@pytest.fixture
def cleaned(cleaned_once, tmp_path):
    work = Workspace(shutil.copytree(cleaned_once.root, tmp_path / "work"))
    stages(work, "clean")
    return work


@pytest.fixture
def judgements(monkeypatch):
    calls, apply_rules = [], rules.apply_rules
    monkeypatch.setattr(rules, "apply_rules", lambda *arguments: calls.append(1) or apply_rules(*arguments))
    return calls


def outputs(work):
    return [path.read_bytes() for path in (work.status, work.pairs, work.verdicts, work.removed)]


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:99])])
def test_a_review_reuses_the_verdicts_and_gives_the_same_bytes(cleaned, judgements, spoil):
    assert MIRRORED in set(read(cleaned.removed)["path"])
    cleaned.review.write_text(f"path,decision\n{MIRRORED},keep\nwest/blue/3.jpg,drop\n")
    stages(cleaned, "clean")
    reused, removed = outputs(cleaned), read(cleaned.removed).set_index("path")["reason"]
    assert not judgements
    assert (removed["west/blue/3.jpg"], removed["north/red/cut.jpg"]) == ("review", "unreadable")
    assert MIRRORED not in removed

    spoil(*cleaned.shelf("clean").folder.iterdir())
    stages(cleaned, "clean")
    assert len(judgements) == 1
    assert outputs(cleaned) == reused


def test_new_parameters_photos_or_code_are_judged_afresh(cleaned, judgements, monkeypatch):
    stages(cleaned, "clean", changes={"clean.duplicate_threshold": 1})
    assert MIRRORED not in set(read(cleaned.removed)["path"])
    stages(cleaned, "clean")
    assert MIRRORED in set(read(cleaned.removed)["path"])

    (cleaned.root / "photos" / MIRRORED).unlink()
    stages(cleaned, "scan", "embed", "clean")
    assert "duplicate" not in set(read(cleaned.removed)["reason"])

    monkeypatch.setattr(kept, "installation", lambda: {"shiftset": "edited"})
    stages(cleaned, "clean")
    assert len(judgements) == 4
