import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import all_rows, read, taxa
from shiftset import ShiftsetError
from shiftset.audit import checks
from shiftset.core.manifests import COLUMNS, LABELLED, MANIFESTS
from shiftset.core.params import Split
from shiftset.core.taxonomy import outings
from shiftset.split.assign import split_photos

#         class, order, photos in environments 0 to 3
COUNTS = [
    ("Aves", "Passeriformes", [50, 40, 100, 5]),
    ("Aves", "Anseriformes", [2, 1, 30, 30]),
    ("Mammalia", "Rodentia", [30, 20, 3, 60]),
    ("Amphibia", "Anura", [10, 10, 2, 10]),
    ("Mammalia", "Carnivora", [6, 6, 4, 200]),
    ("Reptilia", "Squamata", [1, 2, 3, 4]),
]
DISTANCES = np.array([[0, 1, 9, 2], [1, 0, 9, 9], [9, 9, 0, 9], [2, 9, 9, 0]])


def photos_of(counts):
    rows = [
        {"class": group, "order": order, "environment": number, "environment_name": f"place {number}", "included": True}
        for group, order, each in counts
        for number, count in enumerate(each)
        for _ in range(count)
    ]
    photos = taxa(
        [*rows, {"class": "Insecta", "order": "Odonata", "environment": -1, "environment_name": "", "included": False}]
    )
    names = [f"{row:05}" for row in photos.index]
    return photos.assign(path=names, sha256=names, twin=photos.index)


def split(photos=None, seed=0, **choices):
    photos = photos_of(COUNTS) if photos is None else photos
    return split_photos(photos, DISTANCES, Split(**choices), seed, "")


def test_automatic_choices_by_hand():
    manifests, design = split(ood_min=10)
    assert (design.train_environments, design.negatives) == ([0, 1], ["Mammalia", "Amphibia"])
    assert (design.seen_target, design.seen_negatives) == (["Passeriformes"], ["Rodentia", "Anura"])
    sizes = {name: (rows["label"].sum(), len(rows) - rows["label"].sum()) for name, rows in manifests.items()}
    assert sizes == {
        "train": (54, 42),
        "val": (18, 14),
        "id_test": (18, 14),
        "da": (105, 75),
        "ood": (10, 12),
        "ood_da": (53, 204),
        "near_ood": (0, 10),
        "far_ood": (0, 1),
    }
    borrowed = manifests["ood"].query("borrowed == 1")
    assert (borrowed["environment"].tolist(), set(borrowed["label"])) == ([3] * 7, {1})


def test_pinned_choices_in_any_letter_case():
    pins = {"target": "mammalia", "seen_target": "rodentia", "negatives": "AVES", "seen_negatives": "anseriformes"}
    manifests, design = split(**pins, train_environments=["Place 3"])
    assert design.train_environments == [3]
    assert manifests["train"].groupby("order")["label"].agg(["size", "max"]).to_numpy().tolist() == [[18, 0], [36, 1]]
    assert set(manifests["near_ood"]["class"]) == {"Amphibia", "Reptilia"}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"target": "Avs"}, "Did you mean Aves"),
        ({"target": "Reptilia"}, "one to keep unseen"),
        ({"seen_target": "Paseriformes"}, "Did you mean Passeriformes"),
        ({"train_environments": [7]}, "no environment"),
        ({"train_environments": [0, 1, 2, 3]}, r"(?s)da\.csv would have no photo.*place 2 +100 +9"),
    ],
)
def test_refusals_say_why(choices, message):
    with pytest.raises(ShiftsetError, match=message):
        split(**choices)


def test_the_seed_decides_and_row_order_or_one_photo_hardly_does():
    def train(photos, seed=0):
        return set(split(photos, seed)[0]["train"]["path"])

    photos = photos_of(COUNTS)
    assert train(photos) == train(photos[::-1]) != train(photos, seed=1)
    assert len(train(photos) ^ train(photos[1:])) <= 4


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 30), st.sampled_from(["Aves", "Mammalia"]), st.integers(1, 40))
def test_any_taxonomy_passes_the_audit_or_is_refused(seed, most, target, holders):
    random = np.random.default_rng(seed)
    orders = [
        (group, f"{group}{n}" if n else "")
        for group in ("Aves", "Mammalia", "Reptilia")
        for n in range(random.integers(2, 7))
    ]
    photos = photos_of([(*order, random.integers(most + 1, size=4) * (random.random(4) < 0.8)) for order in orders])
    photos["rights_holder"] = random.integers(holders, size=len(photos)).astype(str)
    photos["date"] = random.choice(["2020-01-01 08:00", "2020-01-01 09:00", "2020-01-02", ""], len(photos))
    photos["twin"] = photos["twin"].mask(random.random(len(photos)) < 0.05, photos["twin"] // 2)
    refusal = None
    try:
        manifests, design = split(photos, seed, target=target)
    except ShiftsetError as error:
        refusal = str(error)
    if refusal:
        assert "split." in refusal or "source." in refusal
        return
    rows = pd.concat([part.assign(manifest=name) for name, part in manifests.items()]).astype({"borrowed": bool})
    source = photos.loc[rows.index]
    assert not checks.shared_paths(rows) + checks.shared_outings(rows, source) + checks.lacking_labels(rows)
    assert not checks.misplaced_kinds(rows, source["included"], design) + checks.wrong_labels(rows, source, design)
    assert not checks.misplaced_environments(rows, source["environment"], design)
    assert rows.groupby("twin")["manifest"].nunique().max() == 1
    assert len(rows) + sum(design.left_out.values()) == len(photos)


def test_the_demos_manifests(demo, truth):
    rows = all_rows(demo)
    assert set(rows["manifest"]) == set(MANIFESTS)
    assert sorted([*rows["path"], *read(demo.removed)["path"]]) == list(truth["path"])
    for name in LABELLED:
        manifest = read(demo.manifests / f"{name}.csv")
        assert tuple(manifest) == COLUMNS
        assert manifest["path"].is_monotonic_increasing
        assert set(manifest["label"]) == {0, 1}
        assert f"`{name}.csv` | {MANIFESTS[name]} | {manifest['label'].sum()} |" in demo.datasheet.read_text()
    rows = rows.merge(truth).query("borrowed == 0")
    assert set(rows.query("manifest in ['train', 'ood']")["background"]) == {"foliage", "grass"}
    assert set(rows.query("manifest == 'ood'")["figure"]) == {"duck", "heron", "rabbit"}


def test_an_outing_is_one_however_its_day_is_spelled():
    dates = ["2020-05-03 23:00:00+00:00", "3.5.2020", "5/3/2020 8:15", "3 May 2020", "2020-05-04", "spring", ""]
    keys = outings(taxa({"date": dates, "rights_holder": "a"}))
    assert pd.factorize(keys)[0].tolist() == [0, 0, 0, 0, 1, 2, 3]
    assert keys.iloc[-1] == ""
