import json
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from helpers import cli, read, stages
from made_up import corpus_of, pool_of, wildlife
from planted import effects_of, planted_errors, study_of
from shiftset import Benchmark, ShiftsetError
from shiftset.audit.checks import find_leaks
from shiftset.core.params import Params
from shiftset.split.benchmark import as_benchmark
from shiftset.split.pool import Place
from shiftset.study import runner
from shiftset.study.estimates import Estimate, Observed
from shiftset.study.findings import findings
from shiftset.study.plans import plan_splits, plan_study
from shiftset.study.publish import effects_figure, latex_table, markdown_table
from shiftset.study.regression import FixedEffects
from shiftset.study.result_rows import COLUMNS, detector_rows, task_tables
from shiftset.study.trials import Trial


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

    estimate = FixedEffects(treated, photos, cells, weights).estimate(outcome, Observed(splits, species, 8, 10))
    assert estimate.value == pytest.approx(least_squares(species >= 0), abs=1e-6)
    without_each = np.array([least_squares(species != left_out) for left_out in range(10)])
    np.testing.assert_allclose(estimate.value - estimate.by_cluster, without_each, atol=1e-6)
    assert not FixedEffects(photos % 2, photos, cells, weights).identified


def test_a_nearly_exact_term_does_not_narrow_an_interval():
    rough = Estimate(0.3, np.zeros(30), np.r_[0.05, -0.05, 0.02, -0.02, np.zeros(16)], np.r_[np.ones(4), np.zeros(16)])
    exact = Estimate(0.0, np.zeros(30), np.full(20, 1e-6), np.ones(20))
    margin = 3.182 * np.sqrt(0.0058)  # Student's t for four clusters
    assert (rough - exact).interval() == pytest.approx((0.3 - margin, 0.3 + margin), abs=1e-3)


def test_a_slope_that_rests_on_a_few_answers_claims_nothing():
    def regression(species):
        """Each species has two photos, which are tested at home and away in turn on two splits."""
        photos, splits = np.tile(np.arange(2 * species), 2), np.repeat([0, 1], 2 * species)
        away = (photos + splits) % 2
        fixed = FixedEffects(away, photos, 2 * (photos // 2) + splits, np.ones(len(away)))
        return fixed, fixed.estimate(1.0 - away, Observed(splits, photos // 2, 2, species))

    assert not regression(1)[0].identified
    fixed, estimate = regression(10)  # a flawless fit, in which one answer of forty moves the slope by 1 / 20
    assert fixed.identified
    assert estimate.interval() == pytest.approx((-1 - 3 / 20, -1 + 3 / 20))


def test_planted_effects_are_found_and_the_plain_difference_fails(study):
    """benchmarks/coverage.py does the same with enough trials to judge each effect's coverage on its own."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        row | {"truth": 2 * cost if row["effect"] == "both" else cost}
        for cost in [0, 0.05, 0.15] * 30
        for row in effects_of(study[1], m=planted_errors(*study, random, cost, cost)).values()
    )
    errors = rows[["estimate", "plain"]].sub(rows["truth"], axis=0).groupby([rows["effect"], rows["truth"]]).mean()
    assert errors["estimate"].abs().max() < 0.01
    assert errors["plain"]["surroundings"].min() > 0.025
    assert rows["truth"].between(rows["low"], rows["high"]).mean() >= 0.92
    assert (rows["high"] - rows["low"]).mean() < 0.08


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
    return {name: pd.DataFrame(rows, columns=COLUMNS[name]) for name, rows in task_tables(study[0], trials).items()}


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
        (0, 0, ["new surroundings cost m cannot be told from zero", "cannot be told apart"], ["hurt more", "gains"]),
        (0, 0.2, ["New kinds cost m", "New kinds hurt more"], ["surroundings hurt more", "two costs cannot"]),
        (0.2, 0, ["New surroundings hurt more", "new kinds cost m cannot be told"], ["kinds hurt more"]),
        (0.1, 0.1, ["two costs cannot be told apart"], ["hurt more", "from zero"]),
        (-0.15, 0, ["m gains"], ["hurt more"]),
    ],
)
def test_the_sentences_follow_the_planted_truth(study, surroundings, kinds, said, unsaid):
    text = " ".join(findings(tables_of(study, m=trials_of(study, 3, surroundings, kinds))))
    assert [phrase for phrase in said if phrase not in text] == []
    assert [phrase for phrase in unsaid if phrase in text] == []


def test_models_and_detectors_are_told_apart_only_if_they_differ(study):
    def text(**trials):
        return " ".join(findings(tables_of(study, **trials)))

    robust = trials_of(study, 0, 0, 0, sharp=2)
    differing = text(frail=trials_of(study, 1, 0.15, 0.15, blind=0), robust=robust)
    assert "robust is more accurate than frail" in differing
    assert "robust/sharp notices unseen kinds" in differing
    alike = text(robust=robust, twin=robust)
    assert "robust and twin cannot be told apart" in alike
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
    effects = pd.DataFrame(
        [["binary", "our_model", "kinds", 0.1234, -0.0004, 0.2, 0.15, -0.01, 0.3, 30]], columns=COLUMNS["effects"]
    )
    assert r"| binary | our\_model | kinds | 12.3 | 0.0 to 20.0 | 15.0 | −1.0 to 30.0 |" in markdown_table(effects)
    assert r"binary & our\_model & kinds & 12.3 & 0.0 to 20.0 & 15.0 & $-$1.0 to 30.0 \\" in latex_table(effects)
    assert "our_model: new kinds" in "".join(ElementTree.fromstring(effects_figure(effects)).itertext())


def test_the_demos_study_and_its_resumption(work, demo, monkeypatch):
    effects = read(demo.effects)
    assert list(effects) == COLUMNS["effects"]
    assert set(effects["model"]) == {"clip", "dino"}
    assert set(effects.query("task == 'binary'")["effect"]) == {"surroundings", "kinds", "both"}
    monkeypatch.setattr(runner, "run_trial", lambda *_: pytest.fail("ran again"))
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
