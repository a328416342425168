"""When a model is said to beat chance, and a loss to be small."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from made_up import benchmark_of, wildlife
from shiftset.benchmark.scoring.claims import beats_chance, size_of
from shiftset.benchmark.scoring.outside import reversals
from shiftset.benchmark.scoring.predictions import NO_ANSWER, Predictions
from shiftset.benchmark.scoring.results import score_models
from shiftset.evaluate.summary import headline_metrics, method_table, summary
from shiftset.project.compare import markdown
from shiftset.report.methods import method_tables


@pytest.mark.parametrize("sizes", [(8, 7), (13, 2), (14, 1), (1,) * 15, (3, 2)])
def test_a_flawless_model_passes_on_a_tiny_set_and_a_constant_one_does_not(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    assert beats_chance(labels, labels) is True
    assert beats_chance(labels, np.zeros_like(labels)) is False
    assert beats_chance(labels, (labels + 1) % len(sizes)) is False


def test_with_two_labels_it_is_pearsons_test():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(100):
        labels = (random.random(60) < 0.7).astype(int)
        predicted = np.where(random.random(60) < 0.62, labels, 1 - labels)
        table = pd.crosstab(labels, predicted).to_numpy()
        better = np.linalg.det(table) > 0 and chi2_contingency(table, correction=False).pvalue < 0.05
        assert beats_chance(labels, predicted) == better
        verdicts.append(better)
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.parametrize(("sizes", "burst"), [((12, 3), 1), ((100, 20), 1), ((4,) * 20, 1), ((10, 10), 30)])
def test_guesses_seldom_pass_even_if_whole_bursts_get_one_answer(sizes, burst):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    groups = np.repeat(np.arange(len(labels)), burst)
    passed = [beats_chance(labels[groups], random.choice(labels, len(labels))[groups], groups) for _ in range(500)]
    assert np.mean(passed) < 0.06


def test_always_giving_each_splits_commonest_label_does_not_pass():
    labels = np.repeat([0, 1, 1, 0], [90, 10, 90, 10])
    splits = np.repeat([0, 1], 100)
    assert beats_chance(labels, splits, runs=splits) is False
    assert beats_chance(labels, labels, runs=splits) is True


def test_one_label_is_nothing_to_judge_by():
    assert beats_chance(np.ones(20, int), np.ones(20, int)) is None


@pytest.mark.parametrize(
    ("low", "high", "size"),
    [
        (-0.01, 0.02, "small"),
        (0.005, 0.02, "small"),
        (-0.02, 0.17, "inconclusive"),
        (-0.17, 0.02, "inconclusive"),
        (0.01, 0.17, "cost"),
        (-0.2, -0.1, "gain"),
    ],
)
def test_the_size_of_a_loss(low, high, size):
    assert size_of(low, high) == size


@pytest.fixture(scope="module")
def scored():
    """The constant model has the best detector. `unjudged` has no answers on val.csv, and `vae` none at all."""
    rows, design = benchmark_of(wildlife(0))
    labels, random = rows["label"].to_numpy()[None], np.random.default_rng(0)

    def detector(separation):
        return {"d": random.normal(size=labels.shape) + separation * (rows["manifest"] == "ood").to_numpy()}

    models = [
        Predictions("sound", labels, scores=detector(2)),
        Predictions("constant", np.ones_like(labels), scores=detector(9)),
        Predictions("unjudged", np.where(rows["manifest"] == "val", NO_ANSWER, labels)),
        Predictions("two seeds", np.vstack([labels, np.ones_like(labels)])),
        Predictions("vae", scores=detector(0)),
    ]
    scores = score_models(rows, design, models, {"id_test": ""}, 100, 0.95, [("constant", "sound")])
    scores.classification = scores.classification.assign(method="", chosen_by="")
    scores.detection = scores.detection.assign(in_paper=1)
    return scores


def test_the_tables_and_metrics_say_which_model_is_at_chance(scored):
    assert scored.classification.groupby("model")["beats_chance"].max().fillna(-1).to_dict() == {
        "sound": 1,
        "constant": 0,
        "unjudged": -1,
        "two seeds": 1,
    }
    ood = scored.detection.query("manifest == 'ood'").set_index("model")
    assert ood["beats_chance"].fillna(-1).to_dict() == {"sound": 1, "constant": 0, "vae": -1}
    assert ood["tied_with_best"].to_dict() == {"sound": 1, "constant": 0, "vae": 0}
    metrics = headline_metrics(scored)
    assert metrics["auroc"]["best"]["ood"] == pytest.approx(ood["auroc"]["sound"], abs=1e-6)
    assert metrics["beats_chance"] == {"sound": 1, "constant": 0, "two seeds": 1}


def test_what_is_printed_says_so_of_that_model_alone(scored):
    methods = method_table(scored, {"constant": "sound"}).assign(seeds=1, seed_sd=0)
    (table,) = method_tables(methods, pd.DataFrame(columns=["task"]))
    for lines in (summary(scored, "id").splitlines(), reversals(scored, 0.5), markdown(table).splitlines()):
        (line,) = (line for line in lines if "not shown to beat chance" in line)
        assert "constant" in line
    assert "constant/d" not in summary(scored, "id")


def test_only_a_drop_from_itself_has_an_interval_of_no_width(scored):
    for table in (scored.classification.query("manifest != 'id_test'"), scored.detection, scored.differences):
        widths = table.filter(regex="high$").to_numpy(float) - table.filter(regex="low$").to_numpy(float)
        assert np.nanmin(widths) > 0.001
