import shutil
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from threadpoolctl import threadpool_limits

from helpers import all_rows, picture, read, stages
from shiftset import ShiftsetError
from shiftset.corpus.clean import neighbours, rules
from shiftset.corpus.clean.evidence import Evidence
from shiftset.corpus.clean.families import LARGEST_GROUP, first_of_group, in_small_groups
from shiftset.corpus.clean.labels import SAMPLE, fixed_sample
from shiftset.corpus.clean.matching import POSE
from shiftset.corpus.clean.rules import Findings
from shiftset.corpus.clean.unclear import worst
from shiftset.corpus.decisions import checked_review, overruled, read_review
from shiftset.encoders.vocabulary import PROMPTS
from shiftset.io import images
from shiftset.io.arrays import unit
from shiftset.io.hashes import hash_files
from shiftset.models.photos import decode_pixels
from shiftset.params import Clean

SIZE = (320, 240)


def frame_of(count, columns):
    names = [f"{row:04}.jpg" for row in range(count)]
    defaults = {"path": names, "sha256": names, "included": True, "kingdom": "", "class": "a", "order": ""}
    return pd.DataFrame(defaults | columns)


def saved(folder, pictures, **columns):
    """Findings on real files. The embedding is a small grey copy, and all photos are close enough to be candidates."""
    photos = frame_of(len(pictures), columns)
    files = [str(folder / path) for path in photos["path"]]
    for file, image in zip(files, pictures):
        image.save(file, quality=90)
    pixels = decode_pixels(list(map(str, files)), images.THUMBNAIL)[0]
    embedding = unit(pixels[:, ::4, ::4].mean(axis=3).reshape(len(files), -1) + 100).astype(np.float32)
    cues = {"area": np.ones(len(files)), "pixels": pixels}
    evidence = Evidence(embedding, cues, {}, folder, ["class", "order"], False)
    return Findings(photos.assign(sha256=hash_files(files)), evidence, Clean().duplicate_threshold)


def removals(findings, rule=rules.duplicate, **params):
    verdicts = rule(findings.photos, findings, Clean(**params))
    return verdicts["detail"][verdicts["flagged"]].to_dict() if len(verdicts) else {}


def groups(findings):
    return first_of_group(findings.pairs, len(findings.photos))


def resaved(image, quality=50):
    image.save(data := BytesIO(), "JPEG", quality=quality)
    return Image.open(data)


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: image,
        resaved,
        ImageOps.mirror,
        lambda image: image.resize((120, 90)),
        lambda image: image.resize((300, 240)),
        lambda image: ImageEnhance.Brightness(image).enhance(1.3),
        lambda image: image.crop((32, 24, 288, 216)),
        lambda image: image.crop((32, 0, 320, 240)),
    ],
)
def test_copies_go_and_other_photos_stay(tmp_path, edit):
    originals = [picture(seed, SIZE) for seed in range(6)]
    findings = saved(tmp_path, originals + [edit(image) for image in originals])
    assert removals(findings) == {n + 6: f"copy of {n:04}.jpg" for n in range(6)}
    assert findings.pairs.to_numpy().tolist() == [[n, n + 6, True] for n in range(6)]


def test_specks_in_one_sky_are_different_photos(tmp_path):
    skies = [Image.new("RGB", (500, 375), (110, 160, 230)) for _ in range(18)]
    for number, sky in enumerate(skies):
        x, y, radius = 235 + 6 * (number % 6), 180 + 7 * (number // 6), 2 + number % 4
        ImageDraw.Draw(sky).ellipse((x - radius, y - radius, x + radius, y + radius), fill="black")
    assert list(removals(saved(tmp_path, [*skies, resaved(skies[3], 90)]))) == [18]


def camera_frame(x, y, side, night=False):
    frame = picture(0, SIZE)
    ImageDraw.Draw(frame).ellipse((x, y, x + side, y + side), fill=(245, 240, 230))
    return ImageEnhance.Brightness(frame.convert("L")).enhance(0.3).convert("RGB") if night else frame


@pytest.mark.parametrize("night", [False, True])
@pytest.mark.parametrize(("x", "side"), [(150, 40), (150, 10), (3, 10)])  # the last is outside the thumbnail
def test_burst_frames_stay_and_stay_together(tmp_path, x, side, night):
    findings = saved(tmp_path, [camera_frame(x + 4 * step, 100, side, night) for step in range(5)] + [picture(1, SIZE)])
    assert removals(findings) == {}
    assert groups(findings).tolist() == [0, 0, 0, 0, 0, 5]
    assert not findings.pairs["copy"].any()


def test_a_product_in_another_colour_is_no_copy(tmp_path):
    grey = ImageOps.expand(picture(0, (220, 220)).convert("L"), 10, 255)
    findings = saved(tmp_path, [ImageOps.colorize(grey, colour, "white") for colour in ("black", "#000040", "maroon")])
    assert removals(findings) == {}
    assert groups(findings).tolist() == [0, 0, 0]


def test_a_site_divides_into_its_visits(tmp_path):
    spots = [(70 + 45 * (visit % 4), 50 + 50 * (visit // 4)) for visit in range(12)]
    frames = [camera_frame(x + 3 * step, y, 30) for x, y in spots for step in range(3)]
    visits = np.repeat(np.arange(12), 3)
    found = groups(saved(tmp_path, frames))
    assert np.bincount(found).max() <= LARGEST_GROUP
    assert (found == found[visits * 3]).all()

    dates = [f"2024-05-{visit + 1:02} 10:00:00" for visit in visits]
    for told in ({"class": visits.astype(str)}, {"environment": "pond", "date": dates}):
        assert groups(saved(tmp_path, frames, **told)).tolist() == (visits * 3).tolist()


@given(st.sets(st.tuples(st.integers(0, 19), st.integers(20, 39)), max_size=120))
def test_only_groups_that_are_too_large_are_cut(links):
    pairs = pd.DataFrame(sorted(links), columns=["a", "b"], dtype=int).assign(score=0.9)
    whole, cut = (first_of_group(some, 40) for some in (pairs, in_small_groups(pairs, np.arange(40), np.eye(40))))
    small = np.bincount(whole)[whole] <= LARGEST_GROUP
    assert np.bincount(cut).max() <= LARGEST_GROUP
    assert (cut[small] == whole[small]).all()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"class": ["a", "b"]}, {n: f"copy of {1 - n:04}.jpg; the copies' labels conflict" for n in (0, 1)}),
        ({"order": ["Indet", "x"]}, {0: "copy of 0001.jpg"}),
        ({"environment": ["art", "photo"]}, {1: "copy of 0000.jpg, in another environment"}),
    ],
)
def test_which_copy_stays(tmp_path, columns, expected):
    assert removals(saved(tmp_path, [picture(0, SIZE), resaved(picture(0, SIZE))], **columns)) == expected


@pytest.mark.parametrize("sizes", [[(9, 9)], [(1, 1), (2, 1)], [(900, 20), (450, 10), (20, 900)]])
def test_odd_shapes_are_compared(tmp_path, sizes):
    findings = saved(tmp_path, [picture(0, size) for size in sizes])
    assert 0 not in rules.apply_rules(findings, Clean()).query("flagged").index
    assert groups(findings)[0] == 0


def test_a_photo_that_vanished_after_the_scan_is_named(tmp_path):
    findings = saved(tmp_path, [picture(0, SIZE), resaved(picture(0, SIZE))])
    (tmp_path / "0001.jpg").unlink()
    with pytest.raises(ShiftsetError, match=r"0001\.jpg has gone"):
        removals(findings)


def test_chains_of_copies_form_one_group():
    assert first_of_group(pd.DataFrame({"a": [3, 1], "b": [5, 3]}), 6).tolist() == [0, 1, 2, 1, 4, 1]


# In made-up embeddings, the first axis is "an animal, seen clearly" and the second is "scenery".
WIDTH = 48
ANIMAL, SCENERY = np.eye(WIDTH, dtype=np.float32)[:2]


def blobs(labels, seed=0, noise=0.12):
    random = np.random.default_rng(seed)
    vectors = unit(random.normal(size=(labels.max() + 1, WIDTH)))[labels] + noise * random.normal(
        size=(len(labels), WIDTH)
    )
    vectors[:, :2] = 0.3, 0
    return unit(vectors).astype(np.float32)


def embedded(embeddings, taxonomy=False, attention=None, **columns):
    """Findings on made-up embeddings of photos whose thumbnails match nothing."""
    count = len(embeddings[0])
    prompts = {
        name: np.tile(ANIMAL if name in ("animals", "clear") else SCENERY, (len(PROMPTS[name]), 1)) for name in PROMPTS
    }
    pixels = np.zeros((count, 64, 64, 3), np.uint8)
    cues = {"area": np.full(count, 0.3), "pixels": pixels}
    seconds = {"embedding": embeddings[-1], "attention": attention}

    def second_opinion(photos):
        second_opinion.asked.update(photos.index)
        return {name: rows[photos.index] for name, rows in seconds.items() if rows is not None}

    second_opinion.asked = set()
    ask = second_opinion if len(embeddings) > 1 else None
    evidence = Evidence(embeddings[0], cues, prompts, Path(), ["class", "order"], taxonomy, ask)
    findings = Findings(frame_of(count, columns), evidence, 1)
    findings.matches = pd.DataFrame(columns=["a", "b", "score", "moving", "fixed", *POSE], dtype=int).assign(copy=False)
    return findings


@pytest.mark.parametrize("count", [300, 6000])
def test_neighbours_agree_with_brute_force(count):
    vectors = blobs(np.arange(count) % 60)
    cosines = vectors[:300] @ vectors.T
    assert (neighbours.nearest(vectors[:300], vectors, 4) == np.argsort(-cosines, axis=1)[:, :4]).mean() > 0.99


def test_wrong_labels_are_found_and_rare_classes_survive():
    truth = np.repeat(np.arange(4), [1500, 600, 400, 1])
    embeddings, labels, planted = [blobs(truth, seed) for seed in (0, 1)], truth.copy(), np.arange(25, 2500, 50)
    labels[:20] = 4  # a rare class that looks just like the largest
    labels[planted] = (labels[planted] + 1) % 3
    found = removals(embedded(embeddings, **{"class": labels.astype(str)}), rules.label)
    assert found.items() <= {row: f"filed under {labels[row]}, looks like {truth[row]}" for row in planted}.items()
    assert len(found) >= 0.95 * len(planted)
    assert removals(embedded(embeddings, **{"class": labels.astype(str)}), rules.label, label_threshold=1) == {}


def test_the_second_encoder_sees_the_nominees_and_a_sample_that_does_not_grow():
    asked = {}
    for count in (3000, 9000):
        truth = np.arange(count) % 3
        labels = np.where(np.arange(count) % 500 == 7, (truth + 1) % 3, truth)
        findings = embedded([blobs(truth, seed) for seed in (0, 1)], **{"class": labels.astype(str)})
        assert list(removals(findings, rules.label)) == list(range(7, count, 500))
        asked[count] = findings.evidence.second_opinion.asked - set(range(7, count, 500))
        assert SAMPLE - 10 <= len(asked[count]) <= SAMPLE + 10


def test_the_sample_holds_every_class_and_kind_and_goes_by_content():
    classes = np.repeat(["common", "rare"], [5000, 12])
    labels = pd.DataFrame({"class": classes, "kind": np.r_[np.arange(5000) % 100, np.full(12, 100)]})
    hashes = pd.Series(np.random.default_rng(0).permutation(5012).astype(str))
    sampled = fixed_sample(labels, hashes)
    assert sampled.sum() == SAMPLE
    assert sampled[classes == "rare"].all()
    assert labels["kind"][sampled].nunique() == 101
    assert fixed_sample(labels[::-1], hashes[::-1]).sort_index().equals(sampled)


def test_a_kind_that_resembles_another_class_is_told_from_a_misfiled_photo():
    kinds = np.repeat(np.arange(4), [300, 300, 300, 12])  # fishes, snakes, lizards, and eels that look much like snakes
    snakelike = np.where(kinds == 3, 1, kinds)
    embeddings = [unit(blobs(snakelike, seed) + 0.6 * (kinds == 3)[:, None] * np.eye(WIDTH)[2]) for seed in (0, 1)]
    kinds[300] = 3  # a snake among the eels
    columns = {"class": np.array(["fish", "reptile", "reptile", "fish"])[kinds], "order": kinds.astype(str)}
    assert list(removals(embedded(embeddings, **columns), rules.label)) == [300]


def test_a_label_goes_only_if_both_encoders_doubt_it():
    truth = np.arange(900) % 3
    mistaken, columns = np.where(np.arange(900) == 0, 1, truth), {"class": truth.astype(str)}
    for seen, expected in [
        ((mistaken, mistaken), [0]),
        ((mistaken, truth), []),
        ((truth, mistaken), []),
        ((mistaken,), [0]),
    ]:
        findings = embedded([blobs(classes, seed) for seed, classes in enumerate(seen)], **columns)
        assert list(removals(findings, rules.label, label_threshold=0.5)) == expected


def test_a_domain_that_the_encoders_read_poorly_keeps_its_photos():
    truth, sketch = np.arange(1200) % 4, np.arange(1200) >= 1000
    seen = np.where(sketch & (np.arange(1200) % 5 == 0) | (np.arange(1200) == 7), (truth + 1) % 4, truth)
    embeddings, columns = [blobs(seen, seed, noise=0.08) for seed in (0, 1)], {"class": truth.astype(str)}
    assert len(removals(embedded(embeddings, **columns), rules.label)) == 41
    assert list(removals(embedded(embeddings, environment=sketch.astype(str), **columns), rules.label)) == [7]


def with_empty_scenes(rows, encoders=(0, 1), **options):
    """600 photos of three classes. To some encoders, `rows` show scenery of the sort that class 1 lives in."""
    truth = np.arange(600) % 3
    embeddings = [blobs(truth, seed) for seed in (0, 1)]
    for encoder in encoders:
        embeddings[encoder][rows] = unit(SCENERY + blobs(np.where(truth == 2, 2, 1), encoder)[rows])
    attention = np.tile(np.repeat([0.1, 0], [10, 246]), (600, 1))  # on ten patches, or else on the whole frame
    attention[rows if 1 in encoders else []] = 1 / 256
    return embedded(
        embeddings,
        **{"attention": attention, "taxonomy": True, "kingdom": "Animalia", "class": truth.astype(str)} | options,
    )


def test_an_empty_scene_is_unclear_and_not_a_wrong_label():
    rows = [0, 3, 6, 10, 13, 16]
    findings = with_empty_scenes(rows)
    findings.evidence.area[:] = np.random.default_rng(0).uniform(0.2, 0.4, 600)
    flagged = rules.apply_rules(findings, Clean(unclear_fraction=0.1)).query("flagged")
    assert flagged["reason"].to_dict() == dict.fromkeys(rows, "unclear")
    assert not rules.apply_rules(findings, Clean(unclear_fraction=0))["flagged"].any()


@pytest.mark.parametrize(
    "options",
    [{"encoders": ()}, {"encoders": (1,)}, {"kingdom": "Plantae"}, {"kingdom": ""}, {"taxonomy": False}],
)
def test_clear_photos_plants_and_things_are_never_unclear(options):
    assert removals(with_empty_scenes([0, 3, 6, 10], **options), rules.unclear, unclear_fraction=0.1) == {}


def test_a_photo_that_only_the_judge_cannot_read_stays():
    findings = with_empty_scenes([0], encoders=(0,))
    assert removals(findings, rules.unclear, unclear_fraction=0.1) == {}
    alone = replace(findings, evidence=replace(findings.evidence, second_opinion=None))
    assert list(removals(alone, rules.unclear, unclear_fraction=0.1)) == [0]


def test_no_group_is_stripped_of_its_unclear_photos():
    marked = worst(-pd.Series(np.arange(1000.0)), 0.02, [np.repeat([0, 1, 0], [15, 900, 85])])
    assert np.flatnonzero(marked).tolist() == [*range(8), *range(15, 20)]


def test_the_number_of_threads_changes_nothing(monkeypatch):
    truth, results = np.arange(4500) % 9, []
    columns = {"class": (truth % 3).astype(str), "order": truth.astype(str), "kingdom": "Animalia"}
    for count in (1, 3):
        monkeypatch.setattr(neighbours, "cores", lambda count=count: count)
        findings = embedded([blobs(truth, seed, noise=0.3) for seed in (0, 1)], taxonomy=True, **columns)
        with threadpool_limits(count):
            results.append(rules.apply_rules(findings, Clean()))
    pd.testing.assert_frame_equal(*results, check_exact=True)


def test_the_demos_planted_faults_are_removed(demo, truth):
    found = truth.merge(read(demo.removed), how="left").fillna({"reason": ""})
    planted = found[found["fault"] != ""]
    assert (planted["reason"] == planted["fault"]).all()
    assert set(found["reason"][found["fault"] == ""]) <= {"", "unclear"}


def test_copies_under_two_taxa_both_go(work, truth):
    first, second = (
        truth.query(f"figure == '{kind}' and fault == ''")["path"].iloc[5] for kind in ("pigeon", "turtle")
    )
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


def test_a_review_can_use_absolute_paths(tmp_path):
    (tmp_path / "r.csv").write_text(f"path,decision\n{tmp_path}/x/a.jpg,drop\n")
    assert read_review(tmp_path / "r.csv", pd.Series(["x/a.jpg"]), tmp_path)[0].to_dict() == {
        ("x/a.jpg", "decision"): "drop"
    }


KNOWN = pd.Series(
    ["birds/9f3ac1d2.jpg", "birds/77be04aa.jpg", "birds/heron.jpg"]
    + [f"{folder}/frame_{number:04}.jpg" for folder in ("bikes", "mugs") for number in (1, 2, 4)]
)


def review_of(folder, *lines):
    (folder / "birds").mkdir(exist_ok=True)
    (folder / "review.csv").write_text("\n".join(["path,decision", "birds/heron.jpg,keep", *lines]))
    return checked_review(folder / "review.csv", KNOWN, folder).droplevel("about").to_dict()


@pytest.mark.parametrize("decision", ["keep", "drop"])
@pytest.mark.parametrize(
    "gone",
    [["birds/5c01e9b7.jpg"], ["bikes/frame_0003.jpg"], ["birds/heron_1.jpg"], ["cats/a.jpg", "cats/frame_0001.jpg"]],
)
def test_reviewed_photos_may_be_deleted(tmp_path, gone, decision):
    assert review_of(tmp_path, *(f"{path},{decision}" for path in gone)) == {"birds/heron.jpg": "keep"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "birds/9f3ac1d2.jpg") for typed in ("birds/9f3ac1d3.jpg", "birds/9f3a1d2.jpg", "mugs/9f3ac1d2.jpg")),
        *((typed, "birds/heron.jpg") for typed in ("birds/hreon.jpg", "Birds/heron.JPG", "birds/heron", "heron.jpg")),
        *((typed, "bikes/frame_0002.jpg") for typed in ("bikes/frame_002.jpg", "bkies/frame_0002.jpg")),
        ("no/such.jpg", ""),
    ],
)
def test_a_mistyped_review_path_is_named(tmp_path, typed, meant):
    with pytest.raises(ShiftsetError) as error:
        review_of(tmp_path, f"{typed},drop")
    assert (f"{typed} (did you mean {meant}?)" if meant else f"{typed}.") in str(error.value)


def test_a_review_overrules_all_but_unreadable_files():
    flagged = pd.DataFrame({"reason": ["unreadable", "label", "label", "unclear"], "score": 1.0, "detail": ""})
    removed = overruled(flagged, pd.Series(["keep", "keep", "drop", None, "drop", None]))
    assert removed["reason"].to_dict() == {0: "unreadable", 2: "label", 3: "unclear", 4: "review"}
