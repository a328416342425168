import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from helpers import all_rows, picture, read, stages
from shiftset import ShiftsetError
from shiftset.clean import neighbours
from shiftset.clean.duplicates import connect, find_pairs
from shiftset.clean.labels import doubt_labels
from shiftset.clean.review import read_review
from shiftset.clean.visibility import worst
from shiftset.core import images
from shiftset.core.arrays import unit
from shiftset.core.params import Clean


def matches(pictures):
    """The pairs that the pixels confirm, when every photo is a candidate for every other."""
    pixels, count = np.stack([images.thumbnail(images.square(image, 224)) for image in pictures]), len(pictures)
    others = (np.arange(count)[:, None] + np.arange(1, count)) % count
    pairs = find_pairs(pixels, np.arange(count), np.ones(others.shape), others)
    return pairs.loc[pairs["score"] >= Clean().duplicate_threshold, ["a", "b"]].to_numpy().tolist()


def resaved(image, quality=50):
    image.save(data := BytesIO(), "JPEG", quality=quality)
    return Image.open(data)


@pytest.mark.parametrize(
    "edit",
    [
        resaved,
        ImageOps.mirror,
        lambda image: image.resize((120, 90)),
        lambda image: image.resize((300, 240)),
        lambda image: ImageEnhance.Brightness(image).enhance(1.3),
        lambda image: image.crop((32, 24, 288, 216)),
        lambda image: image.crop((32, 0, 320, 240)),
    ],
)
def test_copies_match_and_other_photos_do_not(edit):
    originals = [picture(seed, (320, 240)) for seed in range(8)]
    assert matches(originals + [edit(image) for image in originals]) == [[n, n + 8] for n in range(8)]


def test_specks_in_one_sky_are_different_photos():
    skies = [Image.new("RGB", (500, 375), (110, 160, 230)) for _ in range(18)]
    for number, sky in enumerate(skies):
        x, y, radius = 235 + 6 * (number % 6), 180 + 7 * (number // 6), 2 + number % 4
        ImageDraw.Draw(sky).ellipse((x - radius, y - radius, x + radius, y + radius), fill="black")
    assert matches([*skies, resaved(skies[3], 90)]) == [[3, 18]]


def test_chains_of_copies_form_one_group():
    assert connect(6, np.array([5, 3]), np.array([3, 1])).tolist() == [0, 1, 2, 1, 4, 1]


def blobs(sizes, seed=0, noise=0.12):
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    centres = unit(random.normal(size=(len(sizes), 48)))
    return unit(centres[labels] + noise * random.normal(size=(len(labels), 48))).astype(np.float32), labels


@pytest.mark.parametrize("count", [300, 6000])
def test_neighbours_agree_with_brute_force(count):
    vectors, _ = blobs([count // 60] * 60)
    cosines = vectors[:300] @ vectors.T
    np.fill_diagonal(cosines, -1)
    assert (neighbours.nearest(vectors, 3)[1][:300] == np.argsort(-cosines, axis=1)[:, :3]).mean() > 0.99


def test_wrong_labels_are_found_and_a_rare_class_survives():
    vectors, labels = blobs([1500, 600, 400, 1], noise=0.15)
    vectors[:20] = unit(vectors[:20] + 0.4 * vectors[-1])  # a rare class that is much like the largest
    labels[:20] = 4
    planted = np.arange(25, 2500, 50)
    labels[planted] = (labels[planted] + 1) % 3
    flagged = doubt_labels(vectors, labels, neighbours.nearest(vectors, 20)[1])[0] > Clean().label_threshold
    assert flagged[planted].mean() >= 0.95
    assert flagged[planted].sum() / flagged.sum() >= 0.82
    assert flagged[:20].sum() <= 5
    assert not flagged[-1]


def test_no_group_is_stripped_of_its_unclear_photos():
    groups = np.repeat([0, 1], [100, 900])
    marked = worst(-np.arange(1000.0), 0.02, [groups])
    assert np.flatnonzero(marked).tolist() == [*range(8), *range(100, 112)]


def test_the_demos_planted_faults_are_removed(demo, truth):
    found = truth.merge(read(demo.removed), how="left").fillna({"reason": ""})
    planted = found[found["fault"] != ""]
    assert (planted["reason"] == planted["fault"]).all()
    assert set(found["reason"][found["fault"] == ""]) == {"", "unclear"}


def test_copies_under_two_taxa_both_go(work, truth):
    first, second = (truth.query(f"figure == '{kind}' and fault == ''")["path"].iloc[5] for kind in ("heron", "turtle"))
    shutil.copy(work.root / "synthetic/val" / first, work.root / "synthetic/val" / second)
    stages(work, "scan", "embed", "clean")
    assert read(work.removed).set_index("path")["reason"][[first, second]].tolist() == ["duplicate", "duplicate"]


def test_review_overrides_every_rule_without_leaking(work, truth):
    kept, dropped = (
        truth.query("fault in ['duplicate', 'label', 'unclear']")["path"],
        read(work.manifests / "da.csv")["path"][0],
    )
    work.review.write_text(text := "Path;Decision\n" + "".join(f"{path};Keep\n" for path in kept) + f"{dropped};drop\n")
    stages(work, "clean", "cluster", "split", "audit")
    removed = read(work.removed).set_index("path")["reason"]
    assert removed[dropped] == "review"
    assert not kept.isin(removed.index).any()
    assert truth.query("fault == 'label'")["path"].isin(all_rows(work)["path"]).all()
    assert work.review.read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,decision\na,kep\n", r"line 2 \('kep'\)"),
        ("path,decision\na,keep\na,drop\n", "both keep and drop for a"),
        ("path,note\na,nice\n", "one column of keep or drop"),
    ],
)
def test_unclear_reviews_are_refused(tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(ShiftsetError, match=message):
        read_review(tmp_path / "r.csv", pd.Series(["a"]))


def test_a_mistyped_review_path_is_named(work):
    work.review.write_text("path,decision\nno/such.jpg,drop\n")
    with pytest.raises(ShiftsetError, match=r"no/such\.jpg"):
        stages(work, "clean")


def test_a_review_can_use_absolute_paths(tmp_path):
    (tmp_path / "r.csv").write_text(f"path,decision\n{tmp_path}/x/a.jpg,drop\n")
    assert read_review(tmp_path / "r.csv", pd.Series(["x/a.jpg"]), tmp_path)[0].to_dict() == {"x/a.jpg": "drop"}
