from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_ood.metrics import functional
from scipy.stats import norm
from sklearn import metrics

from made_up import benchmark_of, wildlife
from shiftset.benchmark.scoring.bootstrap import Draws, interval, rate_interval
from shiftset.benchmark.scoring.classification import (
    Counts,
    calibration_error,
    classification_metrics,
    drops,
    worst_group,
)
from shiftset.benchmark.scoring.detection import Ranked, auroc, detection_metrics, threshold
from shiftset.benchmark.scoring.predictions import Predictions
from shiftset.benchmark.scoring.results import score_models


def fpr95(truth, scores, weights=None):
    fpr, tpr, _ = metrics.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    return fpr[np.argmax(tpr >= 0.95 - 1e-12)]


@settings(max_examples=60)
@given(
    st.integers(0, 10**6), st.sampled_from([1, 7, 20, 300, 700]), st.sampled_from([1, 20, 40, 600]), st.integers(0, 4)
)
def test_detection_metrics_with_ties_and_weights(seed, n_in, n_out, digits):
    random, ood = np.random.default_rng(seed), np.arange(n_in + n_out) >= n_in
    scores, units = (random.normal(size=len(ood)) + ood).round(digits), np.arange(len(ood))
    exact = detection_metrics(Ranked(scores[~ood]), Ranked(scores[ood]))
    theirs = torch.tensor(scores), torch.tensor(-ood.astype(int))
    assert exact["auroc"][0] == pytest.approx(functional.auroc(*theirs).item(), abs=1e-6)
    assert exact["fpr95_ood_positive"][0] == pytest.approx(functional.fpr_at_tpr(*theirs).item(), abs=1e-6)

    weights = random.integers(3, size=(len(ood), 2)).astype(np.float32)
    weights[[0, -1]] = 1
    drawn = detection_metrics(*(Ranked(scores[side], units[side], weights) for side in (~ood, ood)))
    for draw, weight in enumerate(weights.T):
        assert {key: values[draw] for key, values in drawn.items()} == pytest.approx(
            {
                "auroc": metrics.roc_auc_score(ood, scores, sample_weight=weight),
                "aupr_out": metrics.average_precision_score(ood, scores, sample_weight=weight),
                "aupr_in": metrics.average_precision_score(~ood, -scores, sample_weight=weight),
                "fpr95_ood_positive": fpr95(ood, scores, weight),
                "fpr95_id_positive": fpr95(~ood, -scores, weight),
            },
            abs=1e-5,
        )


def test_a_constant_scorer_is_at_chance():
    result = detection_metrics(Ranked(np.zeros(90)), Ranked(np.zeros(10)))
    assert [result[key][0] for key in ("auroc", "aupr_out", "aupr_in")] == pytest.approx([0.5, 0.1, 0.9])


def test_full_spectrum_is_against_the_union():
    assert auroc([Ranked(np.array([1.0])), Ranked(np.array([2.0, 4, 6]))], Ranked(np.array([4.0])))[0] == 2.5 / 4


def test_the_threshold_keeps_at_least_its_share():
    assert [threshold(np.arange(1.0, 21), keep) for keep in (0.95, 0.951, 0.01, 1)] == [19, 20, 1, 20]


@pytest.mark.parametrize("count", [2, 5])
def test_classification_metrics(count):
    random, rows = np.random.default_rng(0), np.arange(200)
    labels, predicted = random.integers(count, size=(2, 200))
    draws = Draws(random.integers(20, size=200), random.integers(4, size=(20, 1)).astype(np.float32))
    ours = classification_metrics(Counts.of(draws, rows, labels, predicted, count), binary=count == 2)
    for column, weights in enumerate([None, draws.weights[draws.units, 0]]):
        given = {"y_true": labels, "y_pred": predicted, "sample_weight": weights}
        assert ours["f1"][column] == pytest.approx(
            metrics.f1_score(**given, average="binary" if count == 2 else "macro")
        )
        assert ours["balanced_accuracy"][column] == pytest.approx(metrics.balanced_accuracy_score(**given))
        assert ours["accuracy"][column] == pytest.approx(metrics.accuracy_score(**given))


def test_calibration_and_the_worst_group_by_hand():
    right, confidence = np.array([True, False, True, True]), np.array([0.91, 0.91, 1.0, 1.0])
    assert calibration_error(right, confidence, 2) == pytest.approx(0.41 / 2)
    groups = pd.Series(["a"] * 10 + ["b"] * 10 + ["tiny"])
    assert worst_group(groups, np.array([1] * 16 + [0] * 5)) == ("b", 0.6)


def test_no_drop_moves_with_the_share_of_each_label():
    def counts(negatives, positives, recall_0=0.9, recall_1=0.8):
        actual = np.array([[negatives], [positives]])
        right = actual * np.array([[recall_0], [recall_1]])
        return Counts(actual, right + (actual - right)[::-1], right)

    assert drops(counts(100, 100), counts(900, 10), True) == pytest.approx({"balanced_accuracy_drop": 0, "f1_drop": 0})
    lost = drops(counts(100, 100), counts(900, 10, recall_1=0.5), True)
    assert (lost["balanced_accuracy_drop"], lost["f1_drop"]) == pytest.approx((0.15, 1.6 / 1.9 - 1 / 1.6))


def scored(rows, design, **right):
    models = [Predictions(name, np.where(each, rows["label"], 1 - rows["label"])[None]) for name, each in right.items()]
    return score_models(rows, design, models, {"id_test": ""}, 300, 0.95, pairs=list(combinations(right, 2)))


def test_the_matched_drop_sees_surroundings_and_not_a_change_of_species():
    rows, design = benchmark_of(wildlife(0, each=100))
    away = rows["manifest"].isin(["da", "ood_da"])
    lives_away = away.groupby([rows["order"], rows["species"]]).transform("mean") > 0.7
    table = scored(
        rows, design, species=~lives_away, surroundings=~away, both=rows["manifest"] != "ood_da"
    ).classification
    table = table.set_index(["model", "manifest"])
    assert table.loc[("species", "da"), "balanced_accuracy_drop"] > 0.1
    assert table.loc[("species", "da"), "matched_drop"] == pytest.approx(0)
    assert 0.01 < table.loc[("species", "da"), "matched_drop_high"] < 0.15
    assert table.loc["surroundings", "matched_drop"][["da", "ood", "ood_da"]].tolist() == pytest.approx([1, 0, 1])
    assert table.loc["both", "matched_drop"][["da", "ood", "ood_da"]].tolist() == pytest.approx([0, 0, 1])


def test_the_matched_drop_covers_the_truth_when_one_species_of_each_label_is_matched():
    rows, design = benchmark_of(wildlife(0))
    species, random = rows["order"] + rows["species"], np.random.default_rng(0)
    on_both_sides = pd.crosstab([rows["label"], species], rows["manifest"])[["id_test", "da"]].min(axis=1)
    matched = [name for _, name in on_both_sides.groupby(level=0).idxmax()]
    rows["typical"] = species.isin(matched) | (rows["manifest"] != "da")
    right = {f"trial {trial}": random.random(len(rows)) < 0.7 for trial in range(40)}
    models = [Predictions(name, np.where(each, rows["label"], 1 - rows["label"])[None]) for name, each in right.items()]
    da = score_models(rows, design, models, {"id_test": ""}, 100, 0.95).classification.query("manifest == 'da'")
    assert ((da["matched_drop_low"] < 0) & (da["matched_drop_high"] > 0)).mean() >= 0.9


def test_only_typical_photos_speak_for_an_environment():
    rows, design = benchmark_of(wildlife(0))
    rows["typical"] = np.arange(len(rows)) % 3 > 0
    right = rows["typical"] | (rows["manifest"] != "da")
    da = scored(rows, design, m=right).classification.set_index("manifest").loc["da"]
    assert (da["matched_drop"], da["worst_environment_accuracy"]) == (0, 1)
    assert da["balanced_accuracy"] < 0.75


def test_paired_differences_are_narrower_than_either_interval():
    rows, design = benchmark_of(wildlife(0))
    random, species = np.random.default_rng(0), pd.factorize(rows["order"] + rows["species"])[0]
    first, lots = (random.random(species.max() + 1) < 0.7)[species], random.random(len(rows))
    scores = scored(rows, design, first=first, worse=first & (lots > 0.1), alike=first ^ (np.arange(len(rows)) == 0))
    pairs = scores.differences.query("manifest == 'ood_da' and metric == 'balanced_accuracy' and model == 'first'")
    worse, alike = pairs.set_index("other").loc[["worse", "alike"]].itertuples()
    own = scores.classification.query("manifest == 'ood_da'").set_index("model")
    assert worse.difference == pytest.approx(own["balanced_accuracy"]["first"] - own["balanced_accuracy"]["worse"])
    assert (worse.differs, alike.differs) == (1, 0)
    assert own["balanced_accuracy_low"]["first"] < own["balanced_accuracy"]["worse"]


def test_restored_photos_change_only_the_restored_figures():
    rows, design = benchmark_of(wildlife(0))
    rows["restored"] = (rows["manifest"] == "da") & (rows.groupby(["manifest", "label"]).cumcount() < 20)
    da = scored(rows, design, m=~rows["restored"]).classification.set_index("manifest").loc["da"]
    sizes = rows.query("manifest == 'da'")["label"].value_counts()
    assert (da["balanced_accuracy"], da["n_restored"], da["n"]) == (1, 40, sizes.sum() - 40)
    assert da["balanced_accuracy_restored"] == pytest.approx(1 - (20 / sizes).mean())


@pytest.mark.parametrize(("species", "shift"), [(12, 1.0), (60, 1.0), (30, 3.0)])
def test_intervals_cover_the_truth_when_photos_of_a_species_are_alike(species, shift):
    random, trials, covered, widths = np.random.default_rng(0), 300, 0, []
    names = np.repeat(np.arange(2 * species), random.integers(4, 16, size=2 * species))
    ood = names >= species
    draws = Draws.make(pd.Series(ood), pd.Series(names), pd.Series(names), 500)
    units, points = min(draws.effective_units(np.flatnonzero(side)) for side in (~ood, ood)), []
    for _ in range(trials):
        scores = (
            random.normal(size=2 * species)[names] * 0.5**0.5 + random.normal(size=len(names)) * 0.5**0.5 + shift * ood
        )
        inside, outside = (Ranked(scores[side], draws.units[side], draws.weights) for side in (~ood, ood))
        low, high = rate_interval(auroc([inside], outside), units, min(ood.sum(), (~ood).sum()))
        covered += low <= norm.cdf(shift / 2**0.5) <= high
        widths.append(high - low)
        points.append(auroc([Ranked(scores[~ood])], Ranked(scores[ood]))[0])
    assert 0.91 <= covered / trials <= 0.995
    assert np.mean(widths) < 1.4 * 2 * 1.96 * np.std(points)


def test_a_flawless_sample_is_not_certain():
    assert interval(np.ones(100), 50) == (1, 1)
    assert rate_interval(np.ones(100), 50, 200) == (0.985, 1)
    assert rate_interval(np.full(100, 0.5), 50, 200) == pytest.approx((0.485, 0.515))
