import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import all_rows, manifest_bytes, read, stages, taxa
from made_up import benchmark_of, corpus_of, named, photos_of, wildlife
from shiftset import ShiftsetError
from shiftset.benchmark.audit import checks
from shiftset.benchmark.split.pins import check_pin, pinned_environments
from shiftset.benchmark.split.preflight import try_split
from shiftset.params import Params
from shiftset.schema.manifests import LABELLED, MANIFESTS, REQUIRED

#         class, order, photos in environments 0 to 3
COUNTS = [
    ("Aves", "Passeriformes", [50, 40, 100, 5]),
    ("Aves", "Anseriformes", [4, 3, 30, 30]),
    ("Mammalia", "Rodentia", [30, 20, 3, 60]),
    ("Amphibia", "Anura", [10, 10, 2, 10]),
    ("Mammalia", "Carnivora", [6, 6, 4, 200]),
    ("Reptilia", "Squamata", [1, 2, 3, 4]),
]
DISTANCES = np.array([[0, 1, 9, 2], [1, 0, 9, 9], [9, 9, 0, 9], [2, 9, 9, 0]])


def split(photos=None, seed=0, scenes=None, **choices):
    corpus = corpus_of(photos_of(COUNTS) if photos is None else photos, scenes=scenes, distances=DISTANCES)
    return benchmark_of(corpus, seed, **choices)


def sizes(rows):
    return {name: (own["label"].sum(), (own["label"] == 0).sum()) for name, own in rows.groupby("manifest")}


def faults(rows, corpus, design):
    found = checks.find_leaks(rows, corpus, design) | {"label": checks.wrong_labels(rows, corpus, design)}
    return {kind: lines for kind, lines in found.items() if lines}


def test_automatic_choices_by_hand():
    rows, design = split(ood_min=10)
    assert (design.train_environments, design.negatives) == ([0, 1], ["Mammalia", "Amphibia"])
    assert (design.seen_target, design.seen_negatives) == (["Passeriformes"], ["Rodentia", "Anura"])
    assert sizes(rows) == {
        "train": (54, 42),
        "val": (18, 14),
        "id_test": (18, 14),
        "da": (105, 75),
        "ood": (10, 12),
        "ood_da": (57, 204),
        "near_ood": (0, 10),
        "far_ood": (0, 1),
    }
    borrowed = rows[rows["borrowed"]]
    assert (borrowed["environment"].tolist(), set(borrowed["label"])) == ([3] * 3, {1})


def test_ood_is_never_mostly_borrowed():
    ood = split(ood_min=50)[0].query("manifest == 'ood'")
    assert ood.groupby("label")["borrowed"].agg(["size", "sum"]).to_numpy().tolist() == [[23, 11], [13, 6]]
    no_ducks_at_home = [*COUNTS[:1], ("Aves", "Anseriformes", [0, 0, 30, 30]), *COUNTS[2:]]
    with pytest.raises(ShiftsetError, match=r"ood\.csv would have no photo of label 1"):
        split(photos_of(no_ducks_at_home), train_environments=[0, 1])


def test_pinned_choices_in_any_letter_case():
    pins = {"target": "mammalia", "seen_target": "rodentia", "negatives": "AVES", "seen_negatives": "anseriformes"}
    rows, design = split(**pins, train_environments=["Place 3"])
    assert design.train_environments == [3]
    train = rows.query("manifest == 'train'")
    assert train.groupby("order")["label"].agg(["size", "max"]).to_numpy().tolist() == [[18, 0], [24, 1]]
    assert set(rows.query("manifest == 'near_ood'")["class"]) == {"Amphibia", "Reptilia"}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"target": "Avs"}, "Did you mean Aves"),
        ({"target": "Reptilia"}, "one to keep unseen"),
        ({"seen_target": "Paseriformes"}, "Did you mean Passeriformes"),
        ({"train_environments": [7]}, "no environment"),
        ({"train_environments": [0, 1, 2, 3]}, r"(?s)da\.csv would have no photo.*place 2 +109 +100 +9"),
        ({"train_environments": [2], "seen_negatives": "Anura"}, "needs 5 photos in train.csv, and Anura has 1"),
        ({"task": "multiclass", "held_out": "Anora"}, "Did you mean Anura"),
        ({"task": "multiclass", "rank": "colour"}, "no level for split.rank"),
    ],
)
def test_refusals_say_why(choices, message):
    with pytest.raises(ShiftsetError, match=message):
        split(**choices)


def test_a_kind_with_too_few_training_photos_is_unseen():
    rare_cats = [*COUNTS[:3], ("Mammalia", "Carnivora", [7, 7, 90, 90]), ("Mammalia", "Primates", [2, 2, 4, 200])]
    rows, design = split(photos_of(rare_cats), train_environments=[0, 1])
    assert design.seen_negatives == ["Rodentia"]
    assert set(rows.query("order == 'Carnivora'")["manifest"]) == {"ood", "ood_da"}


SCENES = ["foliage"] * 3 + ["ground"] * 2 + ["grass", "sky", "water", "hand", "underwater"]
WILD = [
    ("Aves", "Passeriformes", [1400, 1300, 1200, 450, 400, 550, 1000, 100, 80, 20]),
    ("Aves", "Anseriformes", [400, 400, 400, 500, 500, 500, 900, 2000, 100, 300]),
    ("Mammalia", "Rodentia", [250, 200, 200, 90, 80, 60, 10, 10, 20, 0]),
    ("Mammalia", "Primates", [150, 150, 150, 10, 10, 10, 5, 0, 0, 0]),
    ("Mammalia", "Carnivora", [60, 60, 60, 100, 100, 120, 5, 80, 0, 10]),
    ("Mammalia", "Artiodactyla", [50, 50, 50, 50, 50, 300, 5, 20, 0, 0]),
    ("Mammalia", "Lagomorpha", [30, 30, 30, 30, 30, 70, 0, 0, 0, 0]),
    ("Amphibia", "Anura", [20, 20, 20, 400, 400, 60, 0, 100, 200, 30]),
    ("Amphibia", "Caudata", [0, 0, 0, 150, 150, 10, 0, 20, 90, 20]),
]


def test_a_tree_of_mostly_birds_trains_every_class_on_a_thousand_balanced_photos():
    corpus = corpus_of(photos_of(WILD), scenes=SCENES)
    rows, design = benchmark_of(corpus)
    train = rows.query("manifest == 'train'")
    assert 0.4 <= train["label"].mean() <= 0.6
    assert len(train) >= 1000
    assert set(train["class"]) == {"Aves", *design.negatives} == {"Aves", "Mammalia", "Amphibia"}
    assert not design.not_trained
    assert not faults(rows, corpus, design)


def test_the_surplus_of_the_larger_label_is_tested_on():
    rows, design = benchmark_of(corpus_of(photos_of(WILD), scenes=SCENES), train_environments=[0, 1, 2])
    negatives = round(0.6 * (650 + 450 + 180 + 60))
    assert design.seen_negatives == ["Rodentia", "Primates", "Carnivora", "Anura"]
    assert sizes(rows)["train"] == (int(negatives / 0.42) - negatives, negatives)
    assert sum(sizes(rows)[name][0] for name in ("train", "val", "id_test")) == 3900


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(4, 20), st.booleans())
def test_any_sites_give_a_balanced_task_that_names_what_it_trains(seed, sites, mostly_birds):
    random = np.random.default_rng(seed)
    abundance = {"Aves": 200 if mostly_birds else 15, "Mammalia": 15 if mostly_birds else 200, "Amphibia": 10}
    counts = [
        (group, f"{group}{order}", random.poisson(mean * random.exponential(size=sites)))
        for group, mean in abundance.items()
        for order in range(3)
    ]
    corpus = corpus_of(photos_of(counts), given=True)
    rows, design = benchmark_of(corpus, seed)
    train = rows.query("manifest == 'train'")
    assert 0.4 <= train["label"].mean() <= 0.6 or len(train) == 40
    assert set(train["class"]) == {"Aves", *design.negatives}
    assert not faults(rows, corpus, design)


def test_training_goes_to_the_one_site_of_a_class():
    frogs = ("Amphibia", "Anura", [0] * 14 + [30])
    others = [(group, order, [*range(60, 46, -1), 10]) for group, order, _ in WILD[:4]]
    _, design = benchmark_of(corpus_of(photos_of([*others, frogs]), given=True))
    assert design.title == "Aves against Mammalia and Amphibia"
    assert 14 in design.train_environments


def test_a_class_that_cannot_be_trained_is_not_named_and_the_reason_is_given():
    rare_frogs = [*COUNTS[:3], ("Amphibia", "Anura", [1, 1, 1, 1]), *COUNTS[4:]]
    rows, design = split(photos_of(rare_frogs))
    assert (design.title, design.held_out) == ("Aves against Mammalia", ["Amphibia", "Reptilia"])
    assert set(rows.query("order == 'Anura'")["manifest"]) == {"near_ood"}
    assert design.why_not_trained() == [
        "Held out for near_ood.csv, since they are neither split.target nor among split.negatives: Reptilia.",
        "Held out for near_ood.csv, since the training environments have too few of their photos: Amphibia.",
    ]
    assert "Amphibia" not in " ".join(split()[1].why_not_trained())


def test_a_class_that_is_not_trained_stays_in_ood_if_label_0_has_no_other_unseen_kind():
    rows, design = split(photos_of(COUNTS[:4]))
    assert design.title == "Aves against Mammalia"
    assert set(rows.query("manifest == 'ood' and label == 0")["class"]) == {"Amphibia"}
    assert design.why_not_trained()[0].startswith("Not trained")


def test_many_small_sites_are_pooled_or_refused():
    corpus = wildlife(0, orders=3, each=60, environments=200, liking=50)
    rows, design = benchmark_of(corpus)
    assert len(design.train_environments) >= 40
    assert (rows["manifest"] == "train").sum() >= 100
    with pytest.raises(ShiftsetError, match=r"change split\.n_train_environments"):
        benchmark_of(corpus, n_train_environments=2)
    with pytest.raises(ShiftsetError, match="No valid split"):
        benchmark_of(wildlife(0, orders=3, each=4, environments=200, liking=50))


def test_one_scene_is_never_on_both_sides():
    scenes = ["foliage", "sky", "water", "foliage"]
    assert split(scenes=scenes)[1].train_environments == [0, 1, 3]
    rows, design = split(scenes=scenes, train_environments=[0, 1], ood_min=1)
    assert set(rows.query("manifest in ['da', 'ood_da']")["environment"]) == {2}
    assert design.left_out == {"its environment shows the same scene as a training one": 305}


def test_the_seed_decides_and_row_order_or_one_photo_hardly_does():
    def train(photos, seed=0):
        return set(split(photos, seed)[0].query("manifest == 'train'")["path"])

    photos = photos_of(COUNTS)
    assert train(photos) == train(photos[::-1]) != train(photos, seed=1)
    assert len(train(photos) ^ train(photos[1:])) <= 4


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("seed", range(4))
def test_a_review_moves_no_other_photo(task, seed):
    random, photos = np.random.default_rng(seed), wildlife(seed).photos
    photos["passed"] = photos["kept"] = random.random(len(photos)) > 0.05
    photos["group"] = np.where(random.random(len(photos)) < 0.3, (photos.index // 3).astype(str), "")
    reviewed = random.random(len(photos)) < 0.01
    levels = ("class", "order", "family", "species")
    before, design = benchmark_of(corpus_of(photos, levels), task=task)
    corpus = corpus_of(photos.assign(kept=photos["kept"] ^ reviewed), levels)
    after, design_after = benchmark_of(corpus, task=task)
    assert (design.seen_kinds, design.train_environments) == (design_after.seen_kinds, design_after.train_environments)
    others = [rows.loc[~reviewed[rows.index], ["manifest", "label", "borrowed"]] for rows in (before, after)]
    pd.testing.assert_frame_equal(*others)
    assert not faults(after, corpus, design_after)


def test_bursts_and_look_alikes_stay_on_one_side():
    photos = photos_of([(group, order, [4 * count for count in each]) for group, order, each in COUNTS])
    number = photos.groupby(["order", "environment"]).cumcount()
    start = pd.Timestamp("2020-06-01") + pd.to_timedelta(pd.factorize(photos["order"])[0], "h")
    photos["date"] = (start + pd.to_timedelta(number // 4, "D") + pd.to_timedelta(number % 4, "s")).astype("str")
    look_alikes = np.array([np.arange(0, 200, 8), np.arange(400, 600, 8)])  # in a training environment, and in another
    rows, design = benchmark_of(corpus_of(photos, links={"look-alike": look_alikes}), train_environments=[0, 1])
    trained = rows["manifest"] == "train"
    burst = rows["order"] + rows["environment"].astype("str") + rows["date"].str[:10]
    assert not set(burst[trained]) & set(burst[~trained])
    in_train, elsewhere = (np.isin(look_alikes, rows.index[side]) for side in (trained, ~trained))
    assert in_train[0].any()
    assert not (in_train[0] & elsewhere[1]).any()
    assert not set(rows["group"][trained]) & set(rows["group"][~trained])
    assert sum(design.left_out.values()) == 4 * in_train[0].sum()


def test_a_multiclass_task_by_hand():
    counts = [
        *((order, f"{order} large", [40, 30, 20]) for order in "ABCD"),
        *((order, f"{order} small", [10, 10, 5]) for order in "ABC"),
        ("E", "", [20, 20, 20]),
        ("F", "F rare", [1, 1, 50]),
    ]
    corpus = corpus_of(photos_of(counts))
    rows, design = benchmark_of(
        corpus, task="multiclass", rank="Class", held_out="d", train_environments=[0, 1], ood_min=1
    )
    assert (design.classes, design.held_out, design.kind_rank) == (["A", "B", "C", "E"], ["D"], "order")
    assert design.seen == ["A large", "B large", "C large"]
    table = pd.crosstab(rows["manifest"], rows["label"]).loc[list(MANIFESTS)]
    assert table.to_numpy().tolist() == [
        [0, 42, 42, 42, 24],
        [0, 14, 14, 14, 8],
        [0, 14, 14, 14, 8],
        [0, 20, 20, 20, 20],
        [0, 20, 20, 20, 0],
        [0, 5, 5, 5, 0],
        [90, 0, 0, 0, 0],
        [1, 0, 0, 0, 0],
    ]
    assert design.left_out == {"its class has too few photos in the training environments": 52}
    assert not faults(rows, corpus, design)


@pytest.mark.parametrize(("held_out", "count"), [(None, 2), ([], 0), (0, 0), (0.3, 3), (["7"], 1)])
def test_leaving_one_domain_out(held_out, count):
    photos = named(taxa([{"thing": str(n % 10), "environment": n // 10 % 4} for n in range(1200)]))
    corpus = corpus_of(photos, ["thing"], ["art", "cartoon", "photo", "sketch"], given=True)
    chosen = {"task": "multiclass", "held_out": held_out}
    rows, design = benchmark_of(corpus, **chosen, train_environments=["art", "cartoon", "photo"])
    assert (len(design.held_out), len(design.classes)) == (count, 10 - count)
    assert design.held_out == benchmark_of(corpus, **chosen, train_environments=["art", "sketch"])[1].held_out
    assert set(rows.query("manifest == 'da'")["path"]) == set(
        photos.query("environment == 3 and thing in @design.classes")["path"]
    )
    assert not rows["manifest"].isin(["ood", "ood_da"]).any()
    assert not faults(rows, corpus, design)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from(["binary", "multiclass"]), st.integers(30, 400))
def test_any_taxonomy_with_enough_photos_passes_the_audit(seed, task, holders):
    random = np.random.default_rng(seed)
    orders = [
        (group, f"{group}{n}" if n else "")
        for group in ("Aves", "Mammalia", "Reptilia")
        for n in range(random.integers(3, 7))
    ]
    photos = photos_of([(*order, random.integers(25, 70, size=4)) for order in orders])
    photos["rights_holder"] = random.integers(holders, size=len(photos)).astype(str)
    photos["date"] = random.choice(["2020-01-01", "2020-01-02", *[""] * 6], len(photos))
    photos["passed"], photos["kept"] = random.random((2, len(photos))) > 0.03
    originals = random.choice(len(photos) - 1, 20, replace=False)
    corpus = corpus_of(photos, links={"copy": np.array([originals, originals + 1])})
    rows, design = benchmark_of(corpus, seed, task=task, rank="class")
    assert not faults(rows, corpus, design)
    assert len(rows) + sum(design.left_out.values()) == photos["kept"].sum()


def test_sites_that_are_numbers_are_pinned_by_name():
    sites = pd.DataFrame({"name": [f"{number:02}" for number in range(1, 13)]})
    assert pinned_environments(["1", "02"], sites, given=True) == [0, 1]
    with pytest.raises(ShiftsetError, match="no environment"):
        pinned_environments(["0"], sites, given=True)
    assert pinned_environments(["1", "río"], pd.DataFrame({"name": ["Río", "b"]}), given=True) == [0, 1]


def test_a_pin_whose_meaning_has_changed_stops_the_run():
    photos = photos_of(COUNTS)
    rows, design = split(photos, train_environments=[0, 1])
    nudged = photos.assign(environment=photos["environment"].mask(photos.index < 5, 2))
    check_pin(["0", "1"], corpus_of(nudged), design, rows)
    renumbered = corpus_of(photos.assign(environment=photos["environment"].replace({0: 3, 3: 0})))
    with pytest.raises(ShiftsetError, match=r"The closest now are \[1, 3\]"):
        check_pin(["0", "1"], renumbered, design, rows)
    check_pin(["1", "3"], renumbered, design, rows)


def test_what_a_listing_rules_out_is_refused_from_the_listing():
    photos = photos_of(COUNTS)
    sites, unsited = (
        photos.assign(environment=photos["environment"].map(dict(enumerate("abcd")))),
        photos.drop(columns="environment"),
    )

    def attempt(listing, **split):
        return try_split(listing, ["class", "order"], True, Params(split=split))

    assert attempt(sites).classes == attempt(unsited).classes == ["not Aves", "Aves"]
    with pytest.raises(ShiftsetError, match="Anura has 1"):
        attempt(sites, train_environments="c", seen_negatives="Anura")
    with pytest.raises(ShiftsetError, match="from 0 to 9"):
        attempt(unsited, train_environments=[3, 10])
    with pytest.raises(ShiftsetError, match="Did you mean Anura"):
        attempt(unsited, seen_negatives="Anora")


@pytest.mark.parametrize(("each", "refused"), [(20, True), (36, True), (40, False)])
def test_too_few_photos_are_refused_from_the_listing_with_advice_that_helps(each, refused):
    listing = named(taxa([{"thing": name, "included": True} for name in ("cup", "pen") for _ in range(each)]))
    params = Params(split={"task": "multiclass"})
    if not refused:
        assert try_split(listing, ["thing"], False, params).classes == ["cup", "pen"]
        return
    with pytest.raises(ShiftsetError, match=r"too few photos.*at least 74 photos.*Add photos\.$"):
        try_split(listing, ["thing"], False, params)


def test_the_demos_manifests(demo, truth):
    rows = all_rows(demo)
    assert set(rows["manifest"]) == set(MANIFESTS)
    assert not set(rows["path"]) & set(read(demo.removed)["path"])
    for name in LABELLED:
        manifest = read(demo.manifests / f"{name}.csv")
        assert tuple(manifest) == (*REQUIRED, "group", "typical", "part")
        assert manifest["path"].is_monotonic_increasing
        assert set(manifest["label"]) == {0, 1}
        assert f"`{name}.csv` | {MANIFESTS[name]} | {manifest['label'].sum()} |" in demo.datasheet.read_text()
    rows = rows.merge(truth).query("borrowed == 0 and typical == 1")
    assert set(rows.query("manifest in ['train', 'ood']")["background"]) == {"foliage", "grass"}
    assert set(rows.query("manifest == 'ood'")["figure"]) == {"kingfisher", "pigeon", "rabbit", "bat"}


def test_a_review_of_the_demo_keeps_its_pin_and_every_other_row(work):
    pin = {"split.train_environments": [0, 1]}
    stages(work, "split", changes=pin)
    before = all_rows(work).set_index("path")
    dropped = before.index[:: len(before) // 7][:7]
    work.review.write_text("path,decision\n" + "".join(f"{path},drop\n" for path in dropped))
    stages(work, "clean", "cluster", "split", "audit", changes=pin)
    pd.testing.assert_frame_equal(all_rows(work).set_index("path"), before.drop(dropped))

    written = manifest_bytes(work)["train.csv"]
    with pytest.raises(ShiftsetError, match="environments have changed"):
        stages(work, "cluster", "split", changes=pin | {"cluster.n_clusters": 3})
    assert manifest_bytes(work)["train.csv"] == written
