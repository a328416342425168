import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_ood.metrics import functional
from scipy.stats import norm
from sklearn import metrics

from shiftset.scoring.bootstrap import Draws, interval, rate_interval
from shiftset.scoring.classification import calibration_error, classification_metrics, worst_group
from shiftset.scoring.detection import Ranked, auroc, detection_metrics, threshold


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


def test_classification_metrics():
    random = np.random.default_rng(0)
    labels, chance, weights = (
        random.integers(2, size=200),
        random.random(200),
        random.integers(4, size=(20, 1)).astype(float),
    )
    units = random.integers(20, size=200)
    ours, given = classification_metrics(labels, chance, units, weights), {"sample_weight": weights[units, 0]}
    assert ours["f1"][0] == pytest.approx(metrics.f1_score(labels, chance >= 0.5, **given))
    assert ours["balanced_accuracy"][0] == pytest.approx(
        metrics.balanced_accuracy_score(labels, chance >= 0.5, **given)
    )
    assert ours["recall_0"][0] == pytest.approx(metrics.recall_score(labels, chance >= 0.5, pos_label=0, **given))
    assert calibration_error(np.array([1, 0, 0, 0]), np.array([0.91, 0.91, 0.0, 0.0])) == pytest.approx(0.41 / 2)
    groups = pd.Series(["a"] * 10 + ["b"] * 10 + ["tiny"])
    assert worst_group(groups, np.array([1] * 16 + [0] * 5)) == ("b", 0.6)


@pytest.mark.parametrize(("species", "shift"), [(12, 1.0), (60, 1.0), (30, 3.0)])
def test_intervals_cover_the_truth_when_photos_of_a_species_are_alike(species, shift):
    random, trials, covered, widths = np.random.default_rng(0), 300, 0, []
    names = np.repeat(np.arange(2 * species), random.integers(4, 16, size=2 * species))
    ood = names >= species
    draws = Draws.make(pd.Series(ood), pd.Series(names), 500)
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
