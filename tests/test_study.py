import json
import xml.etree.ElementTree as ElementTree
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from helpers import cli, read, stages
from made_up import corpus_of, pool_of, wildlife
from planted import coverage_trials, effects_of, planted_errors, study_of, study_on
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.audit.checks import find_leaks
from shiftset.benchmark.split.pool import Place
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.evaluate.study import trials
from shiftset.evaluate.study.estimates import Estimate, FixedEffects, Observed, Spread
from shiftset.evaluate.study.plans import plan_splits, plan_study, restorable
from shiftset.evaluate.study.tables import COLUMNS, as_tables, detector_rows, task_tables
from shiftset.evaluate.study.trials import DETECTED, Trial, needed_rows
from shiftset.params import Params
from shiftset.report.findings import findings, verdict
from shiftset.report.study import effects_figure, latex_table, markdown_table


@pytest.fixture(scope="module", params=["binary", "multiclass"])
def study(request):
    return study_of(0, request.param)


def test_every_split_is_a_sound_benchmark_of_one_size(study):
    planned, _ = study
    sizes = set()
    for split in planned.splits:
        dealt = as_benchmark(planned.pool, split.deal, "")
        assert not any(find_leaks(dealt.rows.assign(row=dealt.rows.index), planned.pool.corpus, dealt.design).values())
        sizes.add((dealt.rows["manifest"] == "train").sum())
    assert len(sizes) == 1


def test_environments_and_kinds_take_turns_independently(study):
    planned, _ = study
    trained = np.array([np.isin(range(10), split.deal.plan.environments) for split in planned.splits])
    seen = np.array([split.deal.plan.seen for split in planned.splits])
    contested = np.array([split.eligible for split in planned.splits])
    contested &= np.array(
        [planned.pool.by_label(each.astype(int))[planned.pool.kinds["label"]] > 1 for each in contested]
    )
    assert 8 <= trained.sum(axis=0).min() <= trained.sum(axis=0).max() <= 11  # thirty splits of three scenes in ten
    often = contested.sum(axis=0) >= 6
    turns = (seen & contested).sum(axis=0)[often] / contested.sum(axis=0)[often]
    assert 0.25 <= turns.min() <= turns.max() <= 0.75
    at_home = trained @ planned.pool.counts.T  # a kind that is common in the training environments is no likelier seen
    assert abs(np.corrcoef(at_home[contested], seen[contested])[0, 1]) < 0.15


def test_only_typical_photos_speak_and_scenes_stay_whole():
    photos = wildlife(1).photos
    scenes = ["foliage"] * 3 + list("abcdefg")
    corpus = corpus_of(
        photos.assign(typical=photos.index % 5 > 0), ("class", "order", "family", "species"), scenes=scenes
    )
    for split in plan_splits(pool_of(corpus, typical_only=True), 8, 0):
        assert (split.deal.place[::5] == Place.ATYPICAL).all()
        assert len({0, 1, 2} & set(split.deal.plan.environments)) in (0, 3)


def test_a_source_that_is_too_small_is_named():
    corpus = wildlife(0, orders=2, species=1, each=10)
    planned, notes = plan_study(corpus, Params())
    assert (planned, len(notes)) == ([], 1)
    assert "too small" in notes[0]
    with pytest.raises(ShiftsetError, match=r"study\.tasks asks for multiclass"):
        plan_study(corpus, Params(study={"tasks": "multiclass"}))


def test_the_regression_against_plain_least_squares_and_a_jackknife():
    random, count = np.random.default_rng(0), 900
    photos, splits = random.integers(60, size=count), random.integers(8, size=count)
    species = photos // 6
    cells, weights = splits * 10 + species, random.uniform(0.5, 2, count)
    treated = random.random(count) < 0.3 + 0.05 * species
    outcome = 0.2 * treated + random.normal(size=60)[photos] + random.normal(size=80)[cells] + random.normal(size=count)

    def least_squares(rows):
        columns = np.column_stack([treated, np.eye(60)[photos], np.eye(80)[cells]])[rows]
        root = np.sqrt(weights[rows])
        return np.linalg.lstsq(columns * root[:, None], outcome[rows] * root, rcond=None)[0][0]

    one_label = np.zeros(count, dtype=int)
    observed = Observed({"kind": species, "scene": photos % 3}, {"kind": 10, "scene": 3})
    estimate = FixedEffects(treated, photos, cells, one_label, weights).estimate(outcome, observed)
    assert estimate.value == pytest.approx(least_squares(species >= 0), abs=1e-6)
    for name, error in (("kind", 1e-6), ("scene", 0.03)):  # scenes share their cells, so theirs is one step of it
        units = observed.units[name]
        without_each = np.array([least_squares(units != left_out) for left_out in np.unique(units)])
        np.testing.assert_allclose(estimate.value - estimate.spreads[name].influence, without_each, atol=error)
    assert not FixedEffects(photos % 2, photos, cells, one_label, weights).identified
    by_label = [least_squares(species % 2 == label) for label in (0, 1)]
    assert FixedEffects(treated, photos, cells, species % 2, weights).slope(outcome) == pytest.approx(
        np.mean(by_label), abs=1e-5
    )


def test_a_nearly_exact_term_does_not_narrow_an_interval():
    def estimate(value, influence, weights):
        return Estimate(value, {"split": Spread(np.zeros(30), np.ones(30)), "group": Spread(influence, weights)})

    rough = estimate(0.3, np.r_[0.05, -0.05, 0.02, -0.02, np.zeros(16)], np.r_[np.ones(4), np.zeros(16)])
    exact = estimate(0.0, np.full(20, 1e-6), np.ones(20))
    margin = 3.182 * np.sqrt(0.0058)  # Student's t for four groups
    assert (rough - exact).interval() == pytest.approx((0.3 - margin, 0.3 + margin), abs=1e-3)


def test_a_slope_that_rests_on_a_few_answers_claims_nothing():
    def regression(species):
        """Each species has two photos, which are tested at home and away in turn on two splits."""
        photos, splits = np.tile(np.arange(2 * species), 2), np.repeat([0, 1], 2 * species)
        away = (photos + splits) % 2
        fixed = FixedEffects(away, photos, 2 * (photos // 2) + splits, np.zeros_like(away), np.ones(len(away)))
        observed = Observed({"split": splits, "group": photos // 2}, {"split": 2, "group": species})
        return fixed, fixed.estimate(1.0 - away, observed)

    assert not regression(1)[0].identified
    fixed, estimate = regression(10)  # a flawless fit, in which one answer of forty moves the slope by 1 / 20
    assert fixed.identified
    assert estimate.interval() == pytest.approx((-1 - 3 / 20, -1 + 3 / 20))


def test_unequal_costs_are_found_and_covered_and_the_plain_difference_fails(study):
    """benchmarks/coverage.py does the same with enough trials to judge each effect's coverage on its own."""
    trials = coverage_trials(*study, np.random.default_rng(0), 0.1, 60)
    by_effect = trials.groupby("effect").mean()
    assert by_effect["error"].abs().max() < 0.01
    assert by_effect["plain error"]["surroundings"] > 0.025
    assert trials[["covers these", "covers others"]].mean().min() >= 0.93
    assert by_effect["margin"].max() < 0.03 < by_effect["wider margin"].min() < 0.06


def test_two_environments_do_not_speak_for_others():
    study = study_of(0, splits=8, environments=2, liking=5)
    row = effects_of(study[1], m=planted_errors(*study, np.random.default_rng(0), 0.2, 0))["m", "surroundings"]
    assert row["low"] < 0.2 < row["high"]
    assert np.isnan(row["others_low"])


def test_the_shifts_are_compared_on_the_classes_that_have_both_costs():
    """Birds' orders have one family each, and they alone suffer from new surroundings."""
    corpus = wildlife(0, orders=4, each=80, liking=2)
    birds = (corpus.photos["class"] == "Aves").to_numpy()
    photos = corpus.photos.assign(family=corpus.photos["family"].mask(birds, "F0"))
    study = study_on(replace(corpus, photos=photos), task="multiclass")
    tables = tables_of(study, m=trials_of(study, 0, 0.4 * birds, 0.1))
    effects = tables["effects"].set_index("effect").drop("both")
    assert effects["estimate"].to_dict() == pytest.approx(
        {"surroundings": 0.2, "surroundings_same_classes": 0, "kinds": 0.1}, abs=0.03
    )
    assert effects[["classes", "kinds", "environments"]].to_numpy().tolist() == [[8, 12, 10], [4, 8, 10], [4, 8, 10]]
    answer = verdict(tables, "multiclass")
    assert answer.claim == "On the 4 classes with both costs, new kinds hurt more than new surroundings."
    assert answer.details[-1] == "Both costs rest on 8 kinds of 4 classes in 10 environments."
    assert "On 12 kinds of 8 classes in 10 environments, new surroundings cost" in findings(tables)[0]


def test_restored_figures_show_a_cost_that_cleaning_hid():
    """Every fifth photo was removed as unclear, and is wrong in new surroundings. Copies are not put back."""
    corpus = wildlife(0)
    reason = np.array(["unclear", "duplicate", "", "", ""])[corpus.photos.index % 5]
    photos = corpus.photos.drop(columns="basis").assign(reason=reason, passed=reason == "", kept=reason == "")
    planned, _ = study = study_on(corpus_of(photos, corpus.levels), splits=12)
    trials = []
    for dealt in (split.deal for split in planned.splits):
        assert set(reason[restorable(planned.pool, dealt)]) == {"unclear"}
        wrong = np.flatnonzero((reason != "") & np.isin(dealt.place, [Place.DA, Place.OOD_DA]))
        sample = np.flatnonzero(np.isin(dealt.place, [Place.ID_TEST, Place.OOD]))
        scores = np.where(dealt.place[sample] == Place.OOD, np.where(reason[sample] == "", 1.0, -1.0), 0.0)
        trials.append(Trial(wrong, sample, {"d": scores}, has_restored=True))
    tables = tables_of(study, ours=trials, outside=[replace(trial, has_restored=False) for trial in trials])
    costs = tables["effects"].query("effect == 'surroundings'").set_index("model")
    assert costs["estimate"].tolist() == pytest.approx([0, 0])
    assert costs["estimate_restored"].tolist() == pytest.approx([0.25, np.nan], abs=0.04, nan_ok=True)
    assert tables["detectors"].loc[0, ["auroc", "auroc_restored"]].tolist() == pytest.approx([1, 0.75], abs=0.02)
    assert ["put back" in line for line in findings(tables)[:2]] == [True, False]


def test_restored_photos_do_not_change_the_detectors_sample():
    rows = pd.DataFrame({"manifest": "far_ood", "restored": np.arange(3000) >= 2000})
    sampled = needed_rows(rows, 0)
    assert sampled.index[~sampled["restored"]].equals(needed_rows(rows[:2000], 0).index)
    assert sampled["restored"].value_counts().tolist() == pytest.approx([DETECTED, DETECTED / 2], rel=0.25)


def test_the_plain_difference_is_scikit_learns(study):
    layout = study[1]
    wrong = planted_errors(*study, np.random.default_rng(1), 0.1, 0.1)

    def balanced(split, where):
        rows = layout.place[split] == where
        return balanced_accuracy_score(layout.label[rows], np.where(wrong[split, rows], -5, layout.label[rows]))

    with pytest.warns(UserWarning, match="classes not in y_true"):
        drops = [balanced(split, Place.ID_TEST) - balanced(split, Place.DA) for split in range(30)]
    row = effects_of(layout, m=wrong)["m", "surroundings"]
    assert [row["plain"], row["least"], row["greatest"]] == pytest.approx([np.mean(drops), min(drops), max(drops)])


def trials_of(study, seed, surroundings, kinds, **separations):
    """A model with these costs, and detectors whose scores for unseen kinds are higher by so many deviations."""
    layout, random = study[1], np.random.default_rng(seed)
    wrong, trials = planted_errors(*study, random, surroundings, kinds, familiarity=0), []
    for place, errors in zip(layout.place, wrong):
        sample = np.flatnonzero((place >= Place.ID_TEST) & (place <= Place.OOD_DA))
        unseen = place[sample] >= Place.OOD
        scores = {name: random.normal(size=len(sample)) + size * unseen for name, size in separations.items()}
        trials.append(Trial(np.flatnonzero(errors), sample, scores))
    return trials


def tables_of(study, **trials):
    return as_tables([task_tables(study[0], trials)])


def test_detectors_are_ranked_by_their_mean_auroc(study):
    trials = trials_of(study, 0, 0, 0, good=2, twin=2, poor=0.5)
    rows = pd.DataFrame(detector_rows(study[1], {"m": trials})).query("manifest == 'ood'").set_index("detector")
    each = []
    for place, trial in zip(study[1].place, trials):
        pair = np.isin(place[trial.sample], [Place.ID_TEST, Place.OOD])
        each.append(roc_auc_score(place[trial.sample][pair] == Place.OOD, trial.scores["poor"][pair]))
    assert rows.loc["poor", ["auroc", "least", "greatest"]].tolist() == pytest.approx(
        [np.mean(each), min(each), max(each)]
    )
    assert rows.loc["good", "low"] < 0.9214 < rows.loc["good", "high"]  # Φ(2 / √2)
    assert rows.loc[["good", "twin", "poor"], "tied_with_best"].tolist() == [1, 1, 0]
    assert rows.loc["poor", "rank"] == 3


@pytest.mark.parametrize(
    ("surroundings", "kinds", "said", "unsaid"),
    [
        (
            0,
            0,
            ["surroundings is small", "kinds is small", "Neither shift costs"],
            ["hurt more", "gain", "inconclusive"],
        ),
        (0, 0.2, ["new kinds cost", "New kinds hurt more"], ["surroundings hurt more", "kinds is small", "put back"]),
        (0.2, 0, ["New surroundings hurt more", "new surroundings cost"], ["kinds hurt more", "surroundings is small"]),
        (0.1, 0.1, ["new kinds cost", "new surroundings cost"], ["hurt more", "small"]),
        (-0.15, 0, ["new surroundings bring a gain"], ["hurt more"]),
    ],
)
def test_the_sentences_follow_the_planted_truth(study, surroundings, kinds, said, unsaid):
    text = " ".join(findings(tables_of(study, m=trials_of(study, 3, surroundings, kinds))))
    assert [phrase for phrase in said if phrase not in text] == []
    assert [phrase for phrase in unsaid if phrase in text] == []


def test_few_photos_are_inconclusive_and_not_small():
    study = study_of(0, splits=6, orders=3, species=2, each=30, liking=2)
    tables = tables_of(study, m=trials_of(study, 0, 0, 0))
    assert set(tables["effects"]["size"]) == {"inconclusive"}
    assert "surroundings is inconclusive" in findings(tables)[0]
    assert "small" not in findings(tables)[0]


def test_a_model_at_chance_is_not_called_robust_and_its_detector_is_not_ranked(study):
    layout = study[1]

    def answering(predicted, trials):
        val = np.stack([np.arange(len(predicted)), layout.label, predicted])
        return [replace(trial, val=val[:, place == Place.VAL]) for trial, place in zip(trials, layout.place)]

    constant = [replace(trial, wrong=np.flatnonzero(layout.label > 0)) for trial in trials_of(study, 0, 0, 0, d=4)]
    constant = answering(np.zeros_like(layout.label), constant)
    tables = tables_of(study, constant=constant, sound=answering(layout.label, trials_of(study, 0, 0, 0.2, d=2)))
    assert tables["effects"].groupby("model")["beats_chance"].max().to_dict() == {"constant": 0, "sound": 1}
    assert set(tables["effects"].query("model == 'constant'")["size"]) == {"inconclusive"}
    ranked = tables["detectors"].query("manifest == 'ood'")[["model", "rank", "tied_with_best"]]
    assert ranked.fillna(-1).to_numpy().tolist() == [["sound", 1, 1], ["constant", -1, 0]]
    for line in [*findings(tables), *markdown_table(tables["effects"]).splitlines()]:
        assert ("constant" in line) == ("not shown to beat chance" in line)
    assert verdict(tables, "").claim == "For sound, new kinds hurt more than new surroundings."
    assert verdict(tables_of(study, constant=constant), "").claim.startswith("No model is shown to beat chance")


def test_models_and_detectors_are_told_apart_only_if_they_differ(study):
    def text(**trials):
        return " ".join(findings(tables_of(study, **trials)))

    robust = trials_of(study, 0, 0, 0, sharp=2)
    differing = text(frail=trials_of(study, 1, 0.15, 0.15, blind=0), robust=robust)
    assert "robust is more accurate than frail" in differing
    assert "robust/sharp notices unseen kinds" in differing
    alike = text(robust=robust, twin=robust)
    assert "between robust and twin is small" in alike
    assert "cannot be told apart from twin/sharp" in alike
    assert "no detector is shown to notice" in text(m=trials_of(study, 0, 0, 0, blind=0))


def test_the_table_of_environments_shows_a_planted_hard_one(study):
    planned, layout = study
    hard = np.flatnonzero(planned.pool.environment == 3)
    trials = [Trial(hard[place[hard] == Place.DA], hard[:0], {}) for place in layout.place]
    table = tables_of(study, m=trials)["environments"].set_index(["training_environment", "test_environment"])
    accuracy = table["balanced_accuracy"].unstack()
    assert (accuracy.drop(columns="place 3").dropna() == 1).all(axis=None)
    assert accuracy.loc["place 3", "place 3"] == 1 > 0.6 > accuracy["place 3"].drop("place 3").max()


def test_the_table_and_figure_keep_names_as_text():
    row = ["binary", "our_model", "kinds", 0.1234, -0.0004, 0.2, 0.15, -0.01, 0.3, 30, -0.1, 0.4, "inconclusive", 2, 9]
    effects = pd.DataFrame([dict(zip(COLUMNS["effects"], row))]).reindex(columns=COLUMNS["effects"])
    cells = r"binary | our\_model | kinds | 12.3 | 0.0 to 20.0 | −10.0 to 40.0 | 9 |  | 15.0 | −1.0 to 30.0"
    assert f"| {cells} |" in markdown_table(effects)
    assert cells.replace("|", "&").replace("−", "$-$") + r" \\" in latex_table(effects)
    assert "our_model: new kinds" in "".join(ElementTree.fromstring(effects_figure(effects)).itertext())


def test_the_demos_study_and_its_resumption(work, demo, monkeypatch):
    effects = read(demo.effects)
    assert list(effects) == COLUMNS["effects"]
    assert set(effects["model"]) == {"clip", "dino"}
    assert set(effects.query("task == 'binary'")["effect"]) == {"surroundings", "kinds", "both"}
    assert effects["estimate_restored"].notna().all()
    assert set(effects["beats_chance"]) == {1}
    stages(work, "study")  # the copy's photos are in another folder, which counts
    monkeypatch.setattr(trials, "train_and_predict", lambda *_: pytest.fail("ran again"))
    stages(work, "study")
    assert work.effects.read_bytes() == demo.effects.read_bytes()
    assert "no study" in stages(work, "study", "report", changes={"study.splits": 0})
    assert read(work.effects).empty


def test_a_teams_predictions_on_the_written_splits_are_scored_the_same_way(work):
    cli("splits", "splits", "--task", "binary", cwd=work.root)
    listed = read(work.study / "splits.csv").query("task == 'binary'").set_index("split")
    for number in listed.index:
        rows = Benchmark(work.root / f"splits/binary/{number}").rows()
        assert rows["manifest"].value_counts().to_dict() == listed.loc[number, "train":].to_dict()
        answers = rows["label"].mask(rows["manifest"].isin(["ood", "ood_da"]), 1 - rows["label"])  # fails on new kinds
        rows[["path"]].assign(prediction=answers).to_csv(work.root / f"splits/binary/{number}.csv", index=False)
    changes = {"train.ours.kind": "predictions", "study.models": "ours", "study.tasks": "binary"}
    stages(work, "study", changes=changes | {"train.ours.file": "splits/{task}/{split}.csv"})
    assert read(work.effects).set_index("effect")["estimate"].to_dict() == pytest.approx(
        {"surroundings": 0, "kinds": 1, "both": 1}, abs=1e-5
    )
    assert "New kinds hurt more" in json.loads((work.study / "findings.json").read_text())["findings"][0]
    with pytest.raises(ShiftsetError, match="a model for each split"):
        stages(work, "study", changes=changes | {"train.ours.file": "splits/binary/0.csv"})


def test_a_network_joins_on_request(work):
    network = {"backbone": "resnet18.a1_in1k", "kind": "classifier", "epochs": 1, "size": 32}
    changes = {"train.small": network, "study.models": "small,clip", "study.tasks": "binary", "study.splits": 4}
    stages(work, "study", changes=changes)
    assert set(read(work.study / "comparisons.csv")[["model", "other"]].itertuples(index=False)) == {("small", "clip")}
