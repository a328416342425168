"""A method is recommended only where its interval bears it out, with the seeds and the other methods allowed for."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from made_up import benchmark_of, wildlife
from shiftset.benchmark.scoring.predictions import Predictions
from shiftset.benchmark.scoring.results import score_models
from shiftset.evaluate.methods import with_seeds
from shiftset.evaluate.study.tables import as_tables
from shiftset.evaluate.summary import method_table
from shiftset.params import Train
from shiftset.params.models import METHODS
from shiftset.project.compare import markdown
from shiftset.report.methods import judge, method_tables, recommendations, study_recommendations

MANY = ["balance", "groupdro", "vrex", "dfr", "batch_norm", "coral", "dann", "self_training"]
NO_STUDY = as_tables([])["methods"]


def row(method, difference, margin=0.02, figure="da", **other):
    on_shortcut = figure in ("worst_group_accuracy", "shortcut_gap")
    return {
        **{"model": "net" if method == "plain" else f"net_{method}", "plain": "net", "method": method},
        **{"manifest": "id_test" if on_shortcut else figure, "metric": figure if on_shortcut else "balanced_accuracy"},
        **{"value": 0.3 + np.nan_to_num(difference), "difference": difference},
        **{"low": difference - margin, "high": difference + margin, "seeds": 3, "seed_sd": 0.0, "beats_chance": 1},
    } | other


def advice(*rows):
    return " ".join(recommendations(pd.DataFrame(rows)))


def test_a_clear_gain_is_recommended_with_its_cost_and_the_others_are_not():
    said = advice(row("coral", 0.1), row("coral", -0.05, figure="id_test"), row("dann", 0.01), row("vrex", -0.1))
    assert said == (  # 2 points × 2.13 / 1.96, for three methods
        "For new surroundings, use CORAL (net_coral) in place of net: it raises the balanced accuracy on da by 10.0 "
        "points (interval 7.8 to 12.2). It loses 5.0 points on id_test. For net, DANN and V-REx are not shown to help."
    )


@pytest.mark.parametrize(
    "rows",
    [
        [row("coral", 0.022), *(row(name, 0) for name in MANY[:5])],
        [row("coral", 0.022, seed_sd=0.02)],
        [row("coral", 0.5, seeds=1, seed_sd=np.nan)],
        [row("coral", 0.022, beats_chance=0)],
        [row("oracle", 0.5)],
        [row("coral", 0.5, figure="id_test")],
    ],
    ids=["one of many", "seeds disagree", "one seed", "at chance", "the oracle", "without a shift"],
)
def test_a_gain_that_would_do_by_itself_is_not_recommended(rows):
    assert "use CORAL" in advice(row("coral", 0.022))
    assert " use " not in advice(*rows)


@pytest.mark.parametrize(("gap", "worst", "shown"), [(-0.2, 0.01, True), (-0.2, -0.01, False), (-0.7, 0.01, False)])
def test_a_narrower_gap_counts_unless_it_is_reversed_or_the_worst_group_falls(gap, worst, shown):
    said = advice(row("dfr", gap, figure="shortcut_gap"), row("dfr", worst, figure="worst_group_accuracy"))
    assert ("Against the shortcut, use DFR (net_dfr) in place of net: it narrows" in said) == shown


def test_of_several_that_help_the_best_that_loses_nothing_is_the_one_to_use():
    said = advice(row("dann", 0.1), row("coral", 0.2), row("vrex", 0.3), row("vrex", -0.1, figure="id_test"))
    assert (said.count(" use "), said.count("use CORAL"), said.count("helps too")) == (1, 1, 2)


def test_a_trained_model_is_said_to_beat_zero_shot_only_where_it_does():
    said = advice(*(row("zero_shot", gain, figure=name) for name, gain in (("id_test", -0.1), ("da", -0.01))))
    assert said == "Zero-shot needs no training. net beats it on id_test, and is not shown to beat it on da."


def test_the_interval_is_welchs():
    (found,) = judge(pd.DataFrame([row("coral", 0.1, margin=1.96 * 0.02, seed_sd=0.03)])).itertuples()
    variance = 0.02**2 + 0.03**2 / 3
    expected = stats.t.interval(0.95, variance**2 / ((0.03**2 / 3) ** 2 / 2), 0.1, variance**0.5)
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("luck", [0, 0.03, 0.08])
def test_useless_methods_are_seldom_recommended(luck, count):
    """Each of 1,000 models has `count` methods that differ from it by the test photos and by the seeds alone."""
    random, models = np.random.default_rng(0), 1000
    runs = random.normal(0, luck, (models, 1 + count, 3)) + random.normal(0, 0.02 / 2**0.5, (models, 1 + count, 1))
    differences = (runs[:, 1:] - runs[:, :1]).reshape(-1, 3)
    table = pd.DataFrame(
        row(MANY[number % count], own.mean(), 1.96 * 0.02, seed_sd=own.std(ddof=1), plain=str(number // count))
        for number, own in enumerate(differences)
    )
    if luck:  # the intervals of methods.csv would not do
        assert (table["low"] > 0).groupby(table["plain"]).any().mean() > 0.08
    assert judge(table).groupby("plain")["helps"].any().mean() < 0.065


def test_the_spread_between_seeds_by_hand():
    rows, design = benchmark_of(wildlife(0, orders=2, each=20, environments=4))
    labels, random = rows["label"].to_numpy(), np.random.default_rng(0)
    seeds = {"resnet": 3, "net_coral": 3, "clip": 1, "clip_coral": 1, "resnet_smooth": 1, "once": 1}
    answers = {name: np.where(random.random((n, len(rows))) < 0.8, labels, 1 - labels) for name, n in seeds.items()}
    sections = {"net_coral": {"kind": "classifier"}, "clip_coral": {"kind": "probe"}}
    sections["once"] = {"kind": "classifier", "alpha": 0.9}
    train = Train.model_validate({name: section | {"method": "coral"} for name, section in sections.items()})
    models, baselines = [Predictions(*each) for each in answers.items()], train.baselines(list(seeds))
    scores = score_models(rows, design, models, {"id_test": ""}, 100, 1, list(baselines.items()))
    scores.classification = scores.classification.assign(method="coral", chosen_by="")
    table = with_seeds(method_table(scores, baselines), rows, design, models, train)

    in_da = (rows["manifest"] == "da").to_numpy()
    gained = (answers["net_coral"] == labels).astype(int) - (answers["resnet"] == labels)
    by_hand = pd.DataFrame(gained.T[in_da]).groupby(labels[in_da]).mean().mean().std()
    found = table.query("manifest == 'da'").set_index("model")
    assert found["seeds"].to_dict() == seeds
    assert found["seed_sd"].dropna().to_dict() == pytest.approx({"net_coral": by_hand, "clip_coral": 0}, abs=1e-6)


def test_the_table_of_every_method_fits_on_a_screen_and_shades_what_is_recommended():
    gains = dict.fromkeys(METHODS, 0.0) | {"plain": np.nan, "dfr": 0.1}
    rows = [row(name, gain, figure=figure) for name, gain in gains.items() for figure in ("id_test", "da", "ood")]
    (table,) = method_tables(pd.DataFrame(rows), NO_STUDY)
    assert (len(table.rows), list(table.columns)) == (len(METHODS), ["Model", "id_test", "da", "ood"])
    assert [each["Model"].text for each in table.rows if each["da"].shaded] == ["net_dfr"]
    assert "| net | 30.0 | 30.0 | 30.0 |" in markdown(table)
    assert "| net_dfr | 40.0 (+10.0: 7.1 to 12.9) |" in markdown(table)


def test_without_methods_nothing_is_said():
    nothing = with_seeds(method_table(None, {}), None, None, [], Train.model_validate({}))
    assert recommendations(nothing) == study_recommendations(NO_STUDY) == method_tables(nothing, NO_STUDY) == []
