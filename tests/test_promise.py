"""The filter's promise, on scores and features whose true distribution is known."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binom, norm

from shiftset import ShiftsetError
from shiftset.evaluate.detectors import fit_detector
from shiftset.evaluate.good_photos import GoodPhotos
from shiftset.evaluate.promise import Aim, Calibration, Population, clusters_needed, from_reference, promise
from shiftset.evaluate.recommend import recommend
from shiftset.evaluate.stored_screen import StoredScreen, calibrated_rule, describe_costs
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
    assert clusters_needed(1 - 1e-9, 0.95) == pytest.approx(-np.log(0.05) * 1e9, rel=1e-3)


def test_doubted_photos_take_as_many_more_as_it_says():
    needed = clusters_needed(0.95, 0.95, lost=3)
    assert binom.cdf(3, needed, 0.05) < 0.05 < binom.cdf(3, needed * 0.7, 0.05)
    for photos in (needed - 1, needed):
        calibration = Calibration(np.arange(photos), np.arange(photos), doubted=3)
        promised = promise([Population(calibration, "them", "photos")], Aim(), [])
        assert promised.threshold == photos - 4
        assert (f"that takes {needed}" in promised.lines[0]) == (photos < needed)


def test_hard_bursts_are_kept_and_the_promise_is_of_an_average_group(tmp_path):
    """2% of the groups are bursts of 40 frames that score far higher. They hold 45% of the photos."""
    random, of_photos, of_groups = np.random.default_rng(0), [], []
    card = Card("theirs", {}, {}, "", "binary", ["a", "b"], ["a", "b"], [0, 1], [[]], [])
    for _ in range(200):
        hard = random.random(400) < 0.02
        groups = np.repeat(np.arange(400), np.where(hard, 40, 1))
        reference = Reference({}, {"ood_score": random.normal(6 * hard[groups])}, {})
        units = {"val": {"group": groups}}
        promised = from_reference(tmp_path, card, reference, units, "", lambda given: given["ood_score"], Aim())
        kept = norm.cdf(promised.threshold, [0, 6])
        of_photos.append(np.average(kept, weights=[0.98, 0.02 * 40]))
        of_groups.append(np.average(kept, weights=[0.98, 0.02]))
    assert "keeps at least 95% of an average group of new photos" in promised.lines[0]
    assert "counts once however large" in promised.lines[1]
    assert within_chance(np.array(of_groups) < 0.95, 0.95)
    assert np.mean(of_photos) > 0.94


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


def probe_promise(folder, random, species, aim, of_species=True, **card):
    """The promise of a probe on `animals`, and the share that it truly keeps of new species."""
    features, kinds, numbers = animals(random, species, 8)
    parts = {"train": np.arange(len(kinds)) % 4 > 0, "val": np.arange(len(kinds)) % 4 == 0}
    head, _ = fit_head(*(Labelled(features[part], kinds[part]) for part in parts.values()), [1.0])
    reference = Reference(*(apply_head(head, features[at]) | {"classes": kinds[at]} for at in parts.values()), head)
    units = {
        name: {"kind": kinds[at], "species": numbers[at], "group": np.flatnonzero(at)} for name, at in parts.items()
    }
    card = Card("probe", {"strengths": [1.0]}, {}, "", "binary", ["a", "b"], ["a", "b"], [0, 1], [[0.1]], [], **card)
    card = replace(card, of_species=of_species)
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


@pytest.mark.parametrize("new_species", [True, False])
def test_only_a_model_of_species_speaks_of_them(tmp_path, new_species):
    for of_species in (True, False):
        aim = Aim(new_species=new_species)
        text, _ = probe_promise(tmp_path, np.random.default_rng(0), 6, aim, of_species, boxes=True)
        assert bool(re.search("species|order|animal", text)) == of_species


def around(random, place, count, spread=0.25):
    """Outputs near one of 32 directions: 0 is training, 1 the user's own photos, and the others are foreign."""
    return {"features": np.eye(32)[place] + random.normal(0, spread, (count, 32)) / 2}


def screen_of(random):
    train, val = (around(random, 0, count) | {"classes": np.arange(count) % 2} for count in (100, 40))
    samples = {"id_test": around(random, 0, 50), "far_ood": around(random, 2, 50)}
    card = Card("probe", {}, {}, "", "binary", ["a", "b"], ["a", "b"], [0, 1], [[0.1]], [])
    return StoredScreen(card, None, Reference(train, val, {}), {}, samples, None)


def rule_of(screen, *parts, detector=None):
    """The photos are called 0.jpg, 1.jpg and so on."""
    features = np.concatenate([part["features"] for part in parts])
    paths = np.array([f"{number}.jpg" for number in range(len(features))])
    return calibrated_rule(screen, detector, GoodPhotos("good", paths, {"features": features}, []), Aim())


def promised_share(rule):
    return int(re.findall(r"at least (\d+)%", rule.promised.lines[0])[0]) / 100


@pytest.mark.parametrize("wrong", [0, 1, 3])
def test_a_few_wrong_photos_do_not_switch_a_calibrated_filter_off(wrong):
    random, kept, promised = np.random.default_rng(0), [], []
    screen = screen_of(random)
    for _ in range(40):
        rule = rule_of(screen, around(random, 3, wrong), around(random, 1, 70 - wrong))
        assert rule.accepts(around(random, 3, 100)).mean() < 0.1
        kept.append(rule.accepts(around(random, 1, 300)).mean())
        promised.append(promised_share(rule))
    assert np.mean(kept) > 0.93
    assert within_chance(np.less(kept, promised), 0.95)
    higher = re.search(r"set the threshold\. Only (.*) scored higher", rule.promised.lines[-1])[1].split(", ")
    assert len(higher) == 3
    assert set(higher[:wrong]) == {f"{number}.jpg" for number in range(wrong)}
    assert "next to nothing" not in " ".join(describe_costs(screen, rule, refuse=True))


def test_a_calibrated_score_is_the_mean_distance_to_the_ten_nearest_others():
    random = np.random.default_rng(0)
    screen, good, new = screen_of(random), around(random, 1, 70), around(random, 1, 5)
    rule, known = rule_of(screen, good), np.concatenate([screen.reference.train["features"], good["features"]])

    def by_hand(outputs, first):
        distances = np.sqrt(2 * cdist(outputs["features"], known, "cosine").clip(0))
        return np.sort(distances)[:, first : first + 10].mean(axis=1)

    np.testing.assert_allclose(rule.scorer(new), by_hand(new, 0))
    fourth = np.argsort(by_hand(good, 1))[-4]
    assert rule.promised.threshold == pytest.approx(by_hand(good, 1)[fourth])
    assert rule.promised.lines[-1].startswith(f"{fourth}.jpg set the threshold")


def test_the_frames_of_a_burst_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    screen, scenes = screen_of(random), around(random, 1, 70)
    frames = scenes["features"].repeat(12, axis=0) + random.normal(0, 0.02, (840, 32))
    rule = rule_of(screen, {"features": frames})
    assert "it has 70 different photos" in rule.promised.lines[0]
    assert rule.promised.lines[1] == "770 photos of good nearly repeat another, and do not count."
    assert rule.accepts(around(random, 1, 300)).mean() > 0.85
    for spread in (0.25, 0.02):  # photos of one fixed camera are all alike, and are no repeats for that
        assert "repeat another" not in " ".join(rule_of(screen, around(random, 1, 70, spread)).promised.lines)


def test_a_threshold_that_rejects_next_to_nothing_is_refused():
    random = np.random.default_rng(0)
    screen = screen_of(random)
    anything = rule_of(screen, {"features": random.normal(size=(70, 32))}, around(random, 2, 15))
    with pytest.raises(ShiftsetError, match=r"next to nothing.*far_ood 100%.*\d+\.jpg set the threshold.*Lower --keep"):
        describe_costs(screen, anything, refuse=True)
    assert "next to nothing" in describe_costs(screen, anything, refuse=False)[-1]

    unadapted = rule_of(screen, around(random, 1, 70), detector="knn")
    with pytest.raises(ShiftsetError, match="Leave out --detector"):
        describe_costs(screen, unadapted, refuse=True)
    assert "no sample of foreign photos" in describe_costs(replace(screen, samples={}), unadapted, refuse=True)[0]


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


def test_a_model_at_chance_is_not_recommended_while_another_beats_it():
    study = pd.DataFrame({"model": ["resnet", "clip"], "auroc": [0.9, 0.7], "beats_chance": [0, 1]})
    study = study.assign(task="binary", detector="knn", manifest="ood", splits=30)
    assert recommend(study, "binary", ["resnet", "clip"]).model == "clip"
    assert recommend(study.assign(beats_chance=1), "binary", ["resnet", "clip"]).model == "resnet"


@pytest.mark.parametrize("guesses", [True, False])
def test_the_filter_says_so_if_its_model_only_guesses(guesses):
    classes = np.arange(40) % 2
    logits = np.eye(2)[np.ones(40, int) if guesses else classes]
    card = SimpleNamespace(name="resnet", labels=[0, 1], label_names=["a", "b"])
    screen = StoredScreen(card, None, Reference({}, {"logits": logits, "classes": classes}, {}), {}, {}, None)
    assert ("not shown to beat chance" in " ".join(screen.chance_notes())) == guesses
