"""Slices, on failures that are planted where kinds and environments go together."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from failing import habitats, slices_of, trial
from shiftset.report.collect import what_to_photograph
from shiftset.report.slices import blame_sentences, failures


def flagged(table):
    return set(table.index[table["verdict"] == "fails"])


def every(rows, chosen, nth):
    """Every nth of the chosen photos."""
    return chosen & (chosen.cumsum() % nth == 0)


def said(table):
    table = table.reset_index()
    return " ".join([*blame_sentences(table), *map(str, failures(table))])


@pytest.mark.parametrize("planted", ["order 0", "place 9"])
def test_a_planted_failure_is_flagged_and_its_partner_is_not(planted):
    random = np.random.default_rng(0)
    tables = [trial(random, planted, base=0.03, excess=0.25) for _ in range(40)]
    assert np.mean([planted in flagged(table) for table in tables]) >= 0.9
    assert np.mean([bool(flagged(table) & {"place 0", "order 1"}) for table in tables]) <= 0.05


@pytest.mark.parametrize("base", [0.01, 0.3])
def test_even_errors_are_seldom_flagged(base):
    random = np.random.default_rng(0)
    tables = [trial(random, "", base) for _ in range(50)]
    assert sum(table["flagged"].any() for table in tables) <= 4
    assert "No kind or environment is shown to fail" in said(tables[0])
    assert "A random sample serves" in what_to_photograph(tables[0].reset_index())


def test_uneven_species_are_not_put_down_to_their_environments():
    random, blamed = np.random.default_rng(0), 0
    for _ in range(30):
        rows = habitats(random)
        species = pd.factorize(rows["species"])[0]
        home = random.integers(10, size=species.max() + 1)[species]
        places = np.where(random.random(len(rows)) < 0.8, home, random.integers(10, size=len(rows)))
        rows["environment_name"] = [f"place {number}" for number in places]
        rates = random.beta(0.5, 3, species.max() + 1)[species]
        blamed += any(name.startswith("place") for name in flagged(slices_of(rows, random.random(len(rows)) < rates)))
    assert blamed <= 2


def test_counts_intervals_and_order_by_hand():
    rows = habitats(np.random.default_rng(0))
    few, many = rows["order"] == "order 0", rows["order"] == "order 1"
    table = slices_of(rows, every(rows, few, 2) | every(rows, many, 3))
    assert table.index[:2].tolist() == ["order 1", "order 0"]  # by the mistakes, and not by the accuracy
    assert table.loc["order 1", ["photos", "mistakes", "accuracy"]].tolist() == [100, 33, pytest.approx(0.67)]
    assert table.loc["order 1", ["low", "high"]].tolist() == pytest.approx(binomtest(67, 100).proportion_ci())
    assert flagged(table) == {"order 0", "order 1"}
    assert table.groupby("level")["mistakes"].sum().tolist() == [58] * 5
    assert "33 of 100 wrong, all as “other”" in said(table)
    assert table["verdict"]["place 9"] == "explained"
    assert "“place 9” looks bad" in said(table)
    assert "in this order: order 1" in what_to_photograph(table.reset_index())


def test_the_level_that_fails_is_the_one_that_is_flagged():
    rows = habitats(np.random.default_rng(0))
    noise = np.random.default_rng(1).random(len(rows))
    for level, name, rate in [("species", "species 7", 1), ("order", "order 1", 0.9), ("class", "class 2", 0.3)]:
        assert flagged(slices_of(rows, noise < np.where(rows[level] == name, rate, 0.02))) == {name}


def test_a_kind_that_is_never_elsewhere_cannot_be_told_from_its_environment():
    rows = habitats(np.random.default_rng(0))
    penguins = rows["order"] == "order 1"
    rows.loc[penguins, "environment_name"] = "underwater"
    table = slices_of(rows, every(rows, penguins, 2) | (rows.index % 50 == 0))
    assert flagged(table) == set()
    assert set(table.index[table["verdict"] == "cannot be told apart"]) == {"order 1", "underwater"}
    assert said(table).count("cannot be told apart") == 1
    assert "from underwater" in said(table)


def test_an_environment_in_which_one_failing_kind_does_worse_is_not_flagged_unless_others_do():
    rows = habitats(np.random.default_rng(0))
    penguins, wet = rows["order"] == "order 1", rows["environment_name"] == "place 1"
    wrong = (penguins & wet) | every(rows, penguins, 4)
    table = slices_of(rows, wrong | every(rows, wet & ~penguins, 100))
    assert (flagged(table), table["verdict"]["place 1"]) == ({"order 1"}, "for one kind")
    assert "is mainly one kind, order 1" in said(table)
    both = slices_of(rows, wrong | every(rows, wet, 8))
    assert flagged(both) == {"order 1", "place 1"}
    assert "beyond what their kinds explain: place 1" in said(both)
    assert "mainly one kind" not in said(both)


def test_one_burst_of_mistakes_flags_nothing():
    rows = habitats(np.random.default_rng(0))
    burst = rows["species"] == "species 7"
    rows.loc[burst, "environment_name"] = "place 3"
    assert flagged(slices_of(rows, burst)) == {"species 7"}
    table = slices_of(rows.assign(group=rows["group"].mask(burst, "burst")), burst)
    assert flagged(table) == set()
    assert table["high"]["species 7"] == pytest.approx(0.975)


@pytest.mark.parametrize("wrong", [False, True])
def test_a_model_that_is_always_right_or_always_wrong(wrong):
    rows = habitats(np.random.default_rng(0))
    assert not slices_of(rows, np.full(len(rows), wrong))["flagged"].any()


def test_the_order_of_the_photos_changes_nothing():
    random = np.random.default_rng(0)
    rows = habitats(random)
    wrong = random.random(len(rows)) < 0.05 + 0.4 * rows["order"].isin(["order 1", "order 4"]).to_numpy()
    order = random.permutation(len(rows))
    one, other = slices_of(rows, wrong).sort_index(), slices_of(rows.iloc[order], wrong[order]).sort_index()
    pd.testing.assert_frame_equal(one, other)
