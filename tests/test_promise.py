"""The filter's promise, on scores and features whose true distribution is known."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

from shiftset.evaluate.detectors import fit_detector
from shiftset.evaluate.promise import Aim, Population, from_reference, promise
from shiftset.evaluate.recommend import recommend
from shiftset.evaluate.tolerance import Calibration, clusters_needed
from shiftset.models.linear import Labelled, apply_head, fit_head
from shiftset.models.stored import Card, Reference

TRIALS = 400


def within_chance(broken, confidence):
    """Whether so many broken promises are plausible at this confidence."""
    return binom.sf(np.sum(broken) - 1, len(broken), 1 - confidence) > 0.01


def draw_species(random, species, between):
    """Standard normal scores, of whose variance `between` lies between species. Species have 1 to 30 photos."""
    clusters = np.repeat(np.arange(species), random.integers(1, 31, species))
    shared, own = random.normal(size=species)[clusters], random.normal(size=len(clusters))
    return Calibration(np.sqrt(between) * shared + np.sqrt(1 - between) * own, clusters)


@pytest.mark.parametrize(("photos", "keep", "confidence"), [(62, 0.95, 0.95), (300, 0.95, 0.95), (150, 0.8, 0.7)])
def test_the_promise_holds_where_the_plain_quantile_breaks_it(photos, keep, confidence):
    samples = np.random.default_rng(0).normal(size=(TRIALS, photos))
    kept = norm.cdf([Calibration(scores, np.arange(photos)).threshold(keep, confidence) for scores in samples])
    assert within_chance(kept < keep, confidence)
    assert kept.mean() < keep + 0.05
    assert not within_chance(norm.cdf(np.quantile(samples, keep, axis=1)) < keep, confidence)


def test_photos_of_one_species_are_not_taken_for_independent():
    random = np.random.default_rng(0)
    samples = [draw_species(random, 80, between=0.9) for _ in range(TRIALS)]
    assert within_chance(norm.cdf([each.threshold(0.95, 0.95) for each in samples]) < 0.95, 0.95)
    as_photos = [Calibration(each.scores, np.arange(len(each.scores))) for each in samples]
    assert not within_chance(norm.cdf([each.threshold(0.95, 0.95) for each in as_photos]) < 0.95, 0.95)


def test_it_needs_about_as_many_photos_as_wilks_tolerance_limit():
    assert 59 <= clusters_needed(0.95, 0.95) <= 62  # 0.95 ** 59 is the first power below 0.05
    assert 299 <= clusters_needed(0.99, 0.95) <= 302
    assert clusters_needed(1, 0.95) == np.inf


@pytest.mark.parametrize("between", [0, 0.5, 1])
def test_with_too_few_species_it_promises_less_and_keeps_that(between):
    random, broken = np.random.default_rng(0), []
    for _ in range(150):
        promised = promise([Population(draw_species(random, 20, between), "new species", "species")], Aim(), [])
        assert promised.lines[0].startswith("It cannot promise to keep 95% of new species: it has 20 species")
        broken.append(norm.cdf(promised.threshold) < int(re.findall(r"at least (\d+)%", promised.lines[0])[0]) / 100)
    assert within_chance(broken, 0.95)
    enough = promise([Population(draw_species(random, 62, between), "new species", "species")], Aim(), [])
    assert enough.lines == ["With 95% confidence it keeps at least 95% of new species, going by 62 species."]


def test_tied_scores_and_keeping_everything():
    tied = Calibration.of(np.array([1.0] * 200 + [2.0] * 20 + [np.nan]), np.arange(221))
    assert (len(tied), tied.threshold(0.95, 0.95), tied.threshold(0.8, 0.95)) == (220, 2, 1)
    everything = promise([Population(tied, "them", "photos")], Aim(keep=1), [])
    assert everything.threshold == 2
    assert "no number is enough" in everything.lines[0]


def animals(random, species, each):
    """Features of two kinds, whose species lie farther from each other than one species' photos do."""
    kinds, numbers = np.arange(species) * 2 // species, np.repeat(np.arange(species), each)
    middles = 12 * np.eye(48)[kinds] + random.normal(size=(species, 48))
    return middles[numbers] + random.normal(0, 0.5, (len(numbers), 48)), kinds[numbers], numbers


def probe_promise(folder, random, species, aim, **card):
    """The promise of a probe on `animals`, and the share that it truly keeps of new species."""
    features, kinds, numbers = animals(random, species, 8)
    parts = {"train": np.arange(len(kinds)) % 4 > 0, "val": np.arange(len(kinds)) % 4 == 0}
    head, _ = fit_head(*(Labelled(features[part], kinds[part]) for part in parts.values()), [1.0])
    reference = Reference(*(apply_head(head, features[at]) | {"classes": kinds[at]} for at in parts.values()), head)
    units = {
        name: {"kind": kinds[at], "species": numbers[at], "group": np.flatnonzero(at)} for name, at in parts.items()
    }
    card = Card("probe", {"strengths": [1.0]}, {}, "", "binary", ["a", "b"], ["a", "b"], [0, 1], [[0.1]], [], **card)
    scorer = fit_detector("mahalanobis_pp", reference)
    promised = from_reference(folder, card, reference, units, "mahalanobis_pp", scorer, aim)
    return "\n".join(promised.lines), np.mean(
        scorer(apply_head(head, animals(random, 2000, 1)[0])) <= promised.threshold
    )


def test_new_species_are_kept_although_val_has_none(tmp_path):
    random = np.random.default_rng(0)
    texts, kept = zip(*(probe_promise(tmp_path, random, 70, Aim()) for _ in range(8)))
    assert "keeps at least 95% of an average new species of the seen kinds" in texts[0]
    assert 0.95 <= min(kept) < 1
    text, kept = probe_promise(tmp_path, random, 70, Aim(new_species=False))
    assert kept < 0.6
    assert "new species" not in text
    assert "Nothing is promised for other species" in text


def test_no_promise_about_new_species_without_the_means(tmp_path):
    random = np.random.default_rng(0)
    assert "cannot promise to keep 95% of an average new species" in probe_promise(tmp_path, random, 12, Aim())[0]
    assert "Nothing is promised for other species" in probe_promise(tmp_path, random, 2, Aim())[0]
    (tmp_path / "weights-0.safetensors").touch()  # a network, whose features have learnt every species
    assert "Nothing is promised for other species" in probe_promise(tmp_path, random, 70, Aim())[0]


@pytest.mark.parametrize("boxes", [True, False])
def test_a_model_of_boxes_promises_nothing_of_whole_frames(tmp_path, boxes):
    text, _ = probe_promise(tmp_path, np.random.default_rng(0), 4, Aim(), boxes=boxes)
    assert ("only for photos that are cropped" in text) == boxes


def study_of(aurocs):
    """From {(model, detector): (AUROC on ood, on far_ood, on da)}."""
    rows = [
        {"task": "binary", "model": model, "detector": detector, "manifest": manifest, "auroc": auroc, "splits": 30}
        for (model, detector), own in aurocs.items()
        for manifest, auroc in zip(("ood", "far_ood", "da"), own)
    ]
    return pd.DataFrame(rows)


def test_the_study_chooses_by_the_sets_that_should_be_rejected():
    aurocs = {("clip", "knn"): (0.8, 1.0, 0.5), ("clip", "mahalanobis_pp"): (0.7, 0.9, 0.5)}
    aurocs |= {("dino", "mahalanobis_pp"): (0.7, 1.0, 0.99), ("dino", "msp"): (0.99,)}
    study, models = study_of(aurocs), ["clip", "dino"]
    best = recommend(study, "binary", models)
    assert (best.model, best.detector) == ("clip", "knn")
    assert "is 0.900, the best of 3" in best.reason
    assert recommend(study, "binary", models, "mahalanobis_pp").model == "dino"
    assert recommend(study, "binary", ["dino"]).detector == "mahalanobis_pp"


def test_a_slight_lead_or_no_study_leaves_the_usual():
    study = study_of({("clip", "knn"): (0.802, 1.0), ("clip", "mahalanobis_pp"): (0.8, 1.0)})
    best = recommend(study, "binary", ["clip"])
    assert best.detector == "mahalanobis_pp"
    assert "within 0.005 of the best" in best.reason
    for lacking, task in [(None, "binary"), (study[:0], "binary"), (study, "multiclass")]:
        usual = recommend(lacking, task, ["resnet", "clip", "dino"])
        assert (usual.model, usual.detector, usual.reason[:8]) == ("dino", None, "No study")
