"""Versions of a photo stay together, other photos do not, and the audit finds the versions by itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from helpers import TO_MANIFESTS, all_rows, picture, read, stages
from shiftset import ShiftsetError
from shiftset.benchmark.audit.twins import find_twins
from shiftset.corpus.clean.families import LARGEST_GROUP
from shiftset.corpus.clean.matching import Matcher, poses_of
from shiftset.corpus.clean.relatives import PhotoSet, find_relatives
from shiftset.corpus.clean.stems import namesakes
from shiftset.io.images import PhotoFile
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace
from small import draw_source, small_settings
from test_clean import SIZE, camera_frame, groups, removals, saved


def blanked(image, corner=(130, 80)):
    image = image.copy()
    ImageDraw.Draw(image).rectangle([*corner, corner[0] + 60, corner[1] + 50], "black")
    return image


def tilted(image, angle, **options):
    return image.rotate(angle, Image.Resampling.BILINEAR, **options)


EDITS = [
    lambda image: image.transpose(Image.Transpose.ROTATE_90),
    ImageOps.flip,
    lambda image: tilted(image, 12),
    lambda image: tilted(image, -30, expand=True, fillcolor="white"),
    lambda image: image.convert("L"),
    lambda image: Image.merge("RGB", image.split()[::-1]),
    lambda image: image.crop((90, 20, 280, 170)),
    blanked,
    lambda image: blanked(tilted(ImageOps.mirror(image), 100)).convert("L"),
]


def with_versions():
    originals = [picture(seed, SIZE) for seed in range(len(EDITS))]
    return originals + [edit(image) for edit, image in zip(EDITS, originals)]


def twins(findings, tested, cleared=None):
    """What the audit's search finds, as the row of a training photo for each tested row."""
    photos, evidence = findings.photos, findings.evidence
    rows = photos[["path"]].assign(row=photos.index, manifest=np.where(photos.index.isin(tested), "val", "train"))
    features = {"embedding": evidence.embedding, "pixels": evidence.pixels}
    found = find_twins(rows, photos, features, evidence.root, cleared)
    return {int(path[:4]): int(twin[:4]) for path, twin in zip(found["path"], found["twin"])}


def test_versions_stay_and_stay_with_their_own_original(tmp_path):
    findings = saved(tmp_path, with_versions())
    assert removals(findings) == {}
    assert groups(findings).tolist() == [*range(len(EDITS))] * 2


@settings(max_examples=15)
@given(st.floats(0, 360), st.booleans())
def test_the_pose_is_the_turn_that_was_made(angle, mirrored):
    image = picture(0, (64, 64)).convert("L")
    turned = tilted(ImageOps.mirror(image) if mirrored else image, angle)
    matches = Matcher(np.eye(2), np.stack([image, turned])).match(pd.DataFrame({"a": [0], "b": [1], "likely": True}))
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    due = np.diag([1, -1 if mirrored else 1]) @ [[cos, sin], [-sin, cos]]  # from the turned photo's places
    assert poses_of(matches)[0] == pytest.approx(np.c_[due.T if matches["moving"].item() else due, [0, 0]], abs=0.02)


def test_any_number_of_versions_stay_together_whatever_their_labels(tmp_path):
    count = 2 * LARGEST_GROUP
    turned = [tilted(picture(0, SIZE), 15 * number) for number in range(count)]
    patched = [blanked(picture(1, SIZE), (10 * number, 35 * (number % 5))) for number in range(count)]
    findings = saved(tmp_path, turned + patched, **{"class": ["a", "b"] * count})
    assert groups(findings).tolist() == [0] * count + [count] * count


def site():
    """Eight visits of three frames each, every other one by night."""
    spots = [(80 + 45 * (visit % 4), 70 + 60 * (visit // 4)) for visit in range(8)]
    return [camera_frame(x + 6 * step, y, 30, night=n % 2) for n, (x, y) in enumerate(spots) for step in range(3)]


def test_a_fixed_cameras_turned_frames_are_versions_of_their_own_frame_alone(tmp_path):
    frames = site()[::3]
    findings = saved(tmp_path, frames + [tilted(frame, 90) for frame in frames], **{"class": [*"abcdefgh"] * 2})
    assert groups(findings).tolist() == [*range(8)] * 2


@pytest.mark.parametrize(
    "pattern",
    [
        "{x}_jpg.rf.{n}f{n}c{x}0.jpg",
        "{x}_aug{n}.jpg",
        "aug_{n}_{x}.png",
        "{x} ({n}).jpg",
        "rot{n}/{x}.JPG",
        "IMG_{x}-{n}",
    ],
)
def test_names_that_share_a_stem_are_proposed_and_no_others(pattern):
    paths = pd.Series([pattern.format(x=f"{x:04}", n=n) for x in range(120) for n in range(3)])
    assert namesakes(paths).to_numpy().tolist() == [
        [first + a, first + b] for first in range(0, 360, 3) for a, b in [(0, 1), (0, 2), (1, 2)]
    ]


def test_a_stem_finds_what_the_neighbours_miss_but_only_where_the_content_agrees(tmp_path, monkeypatch):
    nobody = pd.DataFrame({"a": [], "b": []}, dtype=int).assign(likely=False)
    monkeypatch.setattr(Matcher, "neighbours", lambda *_: nobody)
    (tmp_path / "other").mkdir()
    names = ["IMG_0001.jpg", "other/IMG_0001.jpg", "frame_1.jpg", "frame_2.jpg", "x.jpg", "x_aug3.jpg", "y.jpg"]
    pictures = [picture(seed, SIZE) for seed in range(5)] + [tilted(picture(4, SIZE), angle) for angle in (20, 90)]
    assert groups(saved(tmp_path, pictures, path=names)).tolist() == [0, 1, 2, 3, 4, 4, 6]


def test_the_audit_finds_each_kind_of_version_and_a_plain_copy(tmp_path):
    count = len(EDITS)
    findings = saved(tmp_path, [*with_versions(), picture(0, SIZE).resize((200, 150)), picture(99, SIZE)])
    assert twins(findings, range(count, 2 * count + 2)) == {count + n: n for n in range(count)} | {2 * count: 0}


def test_the_audit_aligns_no_pair_again_that_it_has_cleared_and_forgets_no_twin(tmp_path, monkeypatch):
    findings = saved(tmp_path, [*(picture(seed, SIZE) for seed in range(8)), picture(0, SIZE).resize((200, 150))])
    tried, match = [], Matcher.match
    monkeypatch.setattr(Matcher, "match", lambda self, pairs: tried.append(set(pairs["a"])) or match(self, pairs))
    found = [twins(findings, tested, tmp_path / "cleared") for tested in ([0, 6, 7, 8], [6, 7, 8], [6, 7, 8])]
    assert found == [{}, {8: 0}, {8: 0}]
    assert (tried[0], tried[2]) == ({0, 6, 7, 8}, {8})


def test_the_audit_accepts_a_fixed_cameras_other_visits(tmp_path):
    assert twins(saved(tmp_path, site()), [*range(6, 12), *range(21, 24)]) == {}


def test_versions_across_the_split_fail_the_audit_and_its_cure_works(tmp_path, tiny_clip):
    work = Workspace(tmp_path / "work")
    source = draw_source(work.root / "photos")
    for file in (source / "north/red").glob("*.jpg"):
        Image.open(file).rotate(90).save(file.with_stem(f"turned{file.stem}"))
    create(work.root, source, small_settings(tiny_clip) | {"split.train_environments": ["north"], "split.held_out": []})

    def leaked():
        red = all_rows(work).query("path.str.startswith('north/red')")
        original, trained = red["path"].str.replace("turned", ""), red["manifest"] == "train"
        return set(red["path"][~trained & original.isin(original[trained])])

    stages(work, *TO_MANIFESTS)
    assert not leaked()

    pairs = pd.read_parquet(work.pairs)
    pairs[:0].to_parquet(work.pairs)
    with pytest.raises(ShiftsetError, match="version of a training photo") as refusal:
        stages(work, "split", "audit")
    drops = work.scratch / "versions.csv"
    assert set(read(drops)["path"]) == leaked() != set()
    assert any(path in str(refusal.value) for path in leaked())
    assert f"{drops} to review.csv" in str(refusal.value)

    work.review.write_bytes(drops.read_bytes())
    stages(work, "clean", "cluster")
    pairs[:0].to_parquet(work.pairs)
    assert "passed" in stages(work, "split", "audit")
    assert not leaked()

    photos = work.read_photos()["path"]
    upright, turned = (np.flatnonzero(photos.str.match(f"north/red/{name}[0-4].jpg")) for name in ("", "turned"))
    found = find_relatives(PhotoSet.of_workspace(work, turned), PhotoSet.of_workspace(work, upright))
    assert found.tolist() == [0, 1, 2, 3, 4]


def test_relatives_are_found_in_another_set_of_files(tmp_path, tiny):
    count = len(EDITS)
    files = [PhotoFile(str(tmp_path / f"{number}.jpg")) for number in range(2 * count + 3)]
    for file, image in zip(files, [*with_versions(), picture(99, SIZE)]):
        image.save(file.path)
    (tmp_path / f"{2 * count + 1}.jpg").write_text("no picture")  # and the last is missing
    known = PhotoSet.of_files([*files[-2:], *files[:count]], tiny)
    new = PhotoSet.of_files([*files[count:], files[3], replace(files[4], box="0.2 0.1 0.6 0.8")], tiny)
    assert known.problems == ["not an image", "cannot be opened", *[""] * count]
    assert find_relatives(new, known).tolist() == [*range(2, count + 2), -1, -1, -1, 5, 6]
    for nothing in (PhotoSet.of_files([], tiny), PhotoSet.of_files(files[-2:], tiny)):
        assert set(find_relatives(new, nothing)) == {-1}
        assert find_relatives(nothing, known).tolist() == [-1] * len(nothing.hashes)
