"""Shortcut benchmarks, and the parts of da.csv and ood_da.csv, on corpora without photos."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from made_up import benchmark_of, corpus_of, photos_of, wildlife
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.audit.checks import find_leaks
from shiftset.benchmark.scoring.groups import worst_interval
from shiftset.models.training import shortcut_environments
from shiftset.schema.manifests import sealed, write_manifests

TWO_SITES = [
    ("Aves", "Passeriformes", [200, 60]),
    ("Aves", "Strigiformes", [20, 20]),
    ("Mammalia", "Rodentia", [40, 300]),
    ("Mammalia", "Primates", [20, 20]),
]


def grouped(corpus, seed):
    """The corpus with random pairs of photos that belong together, across species and environments."""
    links = np.random.default_rng(seed).integers(len(corpus.photos), size=(2, len(corpus.photos) // 5))
    return replace(corpus, links=corpus.links | {"group": links})


def agreeing(rows, design):
    usual = {name: design.shortcut.sides[side] for name, side in design.shortcut.usual_side.items()}
    return pd.Series([row.environment in usual[design.classes[row.label]] for row in rows.itertuples()], rows.index)


def faults(rows, corpus, design):
    return {name for name, found in find_leaks(rows, corpus, design).items() if found}


def opened(rows, design, folder):
    write_manifests(folder, rows, sealed(design, rows))
    return Benchmark(folder)


def test_two_sites_by_hand(tmp_path):
    corpus = corpus_of(photos_of(TWO_SITES), names=["sky", "ground"], given=True)
    rows, design = benchmark_of(corpus, shortcut=0.9)
    assert design.side_name(design.shortcut.usual_side["Aves"]) == "sky"
    counts = rows.groupby(["manifest", "class", "environment_name"]).size()
    assert counts["id_test"].to_dict() == {
        **{("Aves", "sky"): 30, ("Aves", "ground"): 30},
        **{("Mammalia", "sky"): 20, ("Mammalia", "ground"): 20},
    }
    assert counts["train", "Aves", "sky"] == counts["train", "Mammalia", "ground"]
    assert counts["train", "Aves", "sky"] / counts["train", "Aves"].sum() == pytest.approx(0.9, abs=0.005)
    assert "da" not in set(rows["manifest"])
    assert not faults(rows, corpus, design)
    assert opened(rows, design, tmp_path).design.shortcut == design.shortcut


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("seed", range(3))
def test_any_share_is_met_with_one_test_set_of_like_species(task, seed):
    corpus, tests = grouped(wildlife(seed, orders=4, each=120, liking=1), seed), []
    for share in (0.5, 0.95, 1):
        rows, design = benchmark_of(corpus, seed, task=task, shortcut=share)
        assert not faults(rows, corpus, design)
        assert agreeing(rows[rows["manifest"] == "train"], design).mean() == pytest.approx(share, abs=0.02)
        val = rows[rows["manifest"] == "val"]
        assert agreeing(val, design).groupby(val["label"]).mean().tolist() == [0.5] * len(design.classes)
        tested = rows[rows["manifest"] == "id_test"]
        agrees = agreeing(tested, design)
        assert (agrees.groupby([tested["order"], tested["species"]]).mean() == 0.5).all()
        assert tested.groupby(["label", agrees]).size().min() >= 10
        assert (rows["manifest"] == "da").any()
        tests.append(set(tested["path"]))
    assert tests[0] == tests[1] == tests[2]


def test_stored_manifests_with_a_skewed_val_still_open_and_score(tmp_path):
    rows, design = benchmark_of(wildlife(0, each=120), shortcut=0.95)
    val = rows[rows["manifest"] == "val"]
    rows = rows.drop(val.index[~agreeing(val, design)][1:])
    scores = opened(rows, design, tmp_path).score(rows[["path"]].assign(prediction=rows["label"]), draws=100)
    assert scores.classification["worst_group_accuracy"].dropna().tolist() == [1]


def test_v_rexs_environments_differ_in_how_far_the_shortcut_holds():
    rows, design = benchmark_of(wildlife(0, each=120), shortcut=0.9)
    train = rows[rows["manifest"] == "train"]
    halves = pd.Series(shortcut_environments(train, design), train.index)
    assert agreeing(train, design).groupby(halves).mean().tolist() == pytest.approx([0.8, 1], abs=0.01)
    assert halves.groupby(train["label"]).mean().tolist() == pytest.approx([0.5, 0.5], abs=0.01)


def test_the_audit_notices_another_share():
    corpus = wildlife(0, each=120)
    rows, design = benchmark_of(corpus, shortcut=0.8)
    train = rows[rows["manifest"] == "train"]
    assert faults(rows.drop(train.index[~agreeing(train, design)][::2]), corpus, design) == {
        "shortcut of another share"
    }


@pytest.mark.parametrize(
    ("counts", "choices", "message"),
    [
        ([("Aves", "Passeriformes", [200, 4]), *TWO_SITES[1:]], {}, "10 photos of a class on each side.*Aves has 2"),
        (TWO_SITES, {"train_environments": "0"}, "two different scenes"),
    ],
)
def test_a_shortcut_that_cannot_be_tested_is_refused(counts, choices, message):
    with pytest.raises(ShiftsetError, match=message):
        benchmark_of(corpus_of(photos_of(counts)), shortcut=0.95, **choices)


@pytest.mark.parametrize("gap", [0, 0.3])
def test_the_gap_is_found_only_where_a_model_follows_the_background(gap, tmp_path):
    rows, design = benchmark_of(wildlife(1, each=200), shortcut=0.95)
    benchmark, rows = opened(rows, design, tmp_path), rows[rows["manifest"] == "id_test"]
    agrees, random = agreeing(rows, design), np.random.default_rng(0)
    hard_species = rows["species"].map({"s0": 0.3}).fillna(0)
    right = random.random(len(rows)) < 0.9 - hard_species - gap * ~agrees
    scores = benchmark.score(rows[["path"]].assign(prediction=rows["label"].where(right, 1 - rows["label"])), draws=300)
    by_hand = right.groupby([rows["label"], agrees]).mean()
    row = scores.classification.iloc[0]
    assert scores.groups["accuracy"].tolist() == pytest.approx(by_hand.tolist())
    assert row["worst_group_accuracy"] == pytest.approx(by_hand.min())
    assert row["shortcut_gap"] == pytest.approx(by_hand[:, True].mean() - by_hand[:, False].mean())
    assert row["shortcut_gap_low"] < gap < row["shortcut_gap_high"]
    assert (row["shortcut_gap_low"] > 0) == (gap > 0)


@pytest.mark.parametrize("truth", [[0.8] * 20, [0.95, 0.7] * 10, [0.99, 0.99, 0.99, 0.6]])
def test_the_worst_groups_interval_covers_the_truth_and_is_of_use(truth):
    random, photos, covered, widths = np.random.default_rng(0), np.full(len(truth), 30), [], []
    for _ in range(200):
        observed = random.binomial(30, truth)[:, None] / 30
        low, high = worst_interval(np.hstack([observed, random.binomial(30, observed, (len(truth), 100)) / 30]), photos)
        covered.append(low <= min(truth) <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.95
    assert np.mean(widths) < 0.5


def test_a_class_of_many_kinds_keeps_some_when_its_photos_are_capped():
    counts = [("Aves", f"order {number}", [30, 30]) for number in range(16)]
    counts += [(name, "only", [40, 40]) for name in ("Mammalia", "Reptilia", "Amphibia")]
    corpus, choices = corpus_of(photos_of(counts)), {"task": "multiclass", "rank": "class", "held_out": []}
    low, high = (benchmark_of(corpus, shortcut=share, **choices)[1] for share in (0.5, 0.9))
    assert set(low.seen_kinds["Aves"]) >= set(high.seen_kinds["Aves"]) != set()


def test_flawless_answers_leave_the_gap_and_the_differences_uncertain(tmp_path):
    rows, design = benchmark_of(corpus_of(photos_of(TWO_SITES)), shortcut=0.9)  # it tests on 100 photos
    flawless = rows[["path"]].assign(prediction=rows["label"])
    scores = opened(rows, design, tmp_path).score({"one": flawless, "other": flawless}, draws=100)
    assert scores.classification["shortcut_gap_high"].dropna().tolist() == pytest.approx([3 / 50] * 2)
    assert scores.differences.query("manifest == 'id_test'")["low"].to_numpy() == pytest.approx(-3 / 100)


@pytest.mark.parametrize("seed", range(3))
def test_parts_keep_groups_whole_and_the_audit_checks_it(seed):
    corpus = grouped(wildlife(seed), seed)
    rows, design = benchmark_of(corpus, seed)
    away = rows["manifest"].isin(["da", "ood_da"])
    assert set(rows["part"][away]) == {"adapt", "test"}
    assert set(rows["part"][~away]) == {""}
    assert 0.4 < (rows["part"][away] == "adapt").mean() < 0.55
    assert (rows["part"] == "adapt").groupby(rows["group"]).nunique().max() == 1
    assert not faults(rows, corpus, design)
    paired = rows.index[(rows["part"] == "adapt") & rows["group"].duplicated()]
    rows.loc[paired[0], "part"] = "test"
    assert faults(rows, corpus, design) == {"misplaced part"}


def test_models_are_compared_on_the_test_part_if_one_has_only_that(tmp_path):
    rows, design = benchmark_of(wildlife(0))
    benchmark = opened(rows, design, tmp_path)
    wrong_on_adapt = rows[["path"]].assign(prediction=rows["label"].mask(rows["part"] == "adapt", 1 - rows["label"]))
    tested = wrong_on_adapt[rows["part"] != "adapt"]

    def on_da(tables):
        scored = benchmark.score(tables, draws=100).classification.query("manifest == 'da'")
        return scored[["part", "n", "accuracy"]].to_numpy().tolist()

    parts = rows["part"][rows["manifest"] == "da"]
    assert on_da(wrong_on_adapt) == [["all", len(parts), pytest.approx((parts == "test").mean())]]
    assert on_da({"whole": wrong_on_adapt, "adapted": tested}) == [["test", (parts == "test").sum(), 1]] * 2
    with pytest.raises(ShiftsetError, match="paths are missing"):
        benchmark.score(wrong_on_adapt.drop(parts.index[parts == "adapt"][0]))
