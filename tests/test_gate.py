"""`score --baseline`, on models whose losses are planted."""

import numpy as np
import pytest

from helpers import cli
from made_up import benchmark_of, wildlife
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.scoring.gate import compare_with_baseline, tango
from shiftset.benchmark.scoring.predictions import Predictions

pytest_plugins = ["small"]


@pytest.fixture(scope="module")
def world():
    """Orders of ten species with ten photos each."""
    return benchmark_of(wildlife(0, orders=10, species=10, each=10, liking=2))


def gate(world, new, baseline, max_drop=0.0, scores=({}, {})):
    rows, design = world
    answers = (np.where(right, rows["label"], 1 - rows["label"])[None] for right in (new, baseline))
    models = [Predictions("model", each, scores=own) for each, own in zip(answers, scores)]
    return compare_with_baseline(rows, design, *models, max_drop, 100)


def an_unseen_order(rows):
    counts = rows["order"][rows["manifest"].isin(["ood", "ood_da"])].value_counts()
    return counts.index[0], (rows["order"] == counts.index[0]).to_numpy()


def test_tango_is_mcnemar_at_zero_and_gives_its_papers_figure():
    assert tango(np.array(12), 3, 100, 0) == pytest.approx(9 / np.sqrt(15))
    assert tango(np.array(1), 0, 44, 0.1) == pytest.approx(-1.709, abs=1e-3)  # Tango 1998: two ways to clean lenses


def test_equal_models_seldom_fail(world):
    random, count = np.random.default_rng(0), len(world[0])
    assert sum(not gate(world, *(random.random((2, count)) < 0.85)) for _ in range(40)) <= 3
    same = random.random(count) < 0.85
    assert str(gate(world, same, same)).startswith("**Passed.**")


def test_ten_points_lost_on_one_kind_are_caught_and_named(world):
    rows = world[0]
    name, inside = an_unseen_order(rows)
    baseline = np.random.default_rng(0).random(len(rows)) < 0.9
    new = baseline & ~(inside & ((inside & baseline).cumsum() % 9 == 0))
    found = gate(world, new, baseline, 0.02)
    (row,) = found.table.query("failed == 1 and level == 'order'").to_dict("records")
    assert (row["name"], row["photos"], row["change"]) == (name, 100, pytest.approx(-0.1, abs=0.011))
    assert row["low"] < row["change"] < row["high"] < -0.02
    assert not {"train", "val"} & set(found.table["name"])
    assert gate(world, new, baseline, 0.1).passed
    assert gate(world, baseline, new).passed


def test_slices_that_tie_are_all_listed(world):
    rows = world[0]
    unseen = rows[rows["manifest"].isin(["ood", "ood_da"]) & (rows["species"] == "s0")]
    lost = rows.index.isin(unseen.index[unseen["order"].isin(unseen["order"].unique()[:3])])
    failed = gate(world, ~lost, np.ones(len(rows), bool)).table.query("failed == 1")
    assert failed.query("level == 'species'")["photos"].tolist() == [10, 10, 10]


def test_one_burst_is_one_piece_of_evidence(world):
    rows, design = world
    _, inside = an_unseen_order(rows)
    burst = inside & (inside.cumsum() <= 15)
    assert not gate(world, ~burst, np.ones(len(rows), bool))
    assert gate((rows.assign(group=rows["group"].mask(burst, "burst")), design), ~burst, np.ones(len(rows), bool))


def test_a_worse_detector_fails(world):
    rows, random = world[0], np.random.default_rng(0)
    right = np.ones(len(rows), bool)
    foreign = rows["manifest"].isin(["ood", "ood_da", "far_ood"]).to_numpy()
    good, as_good, poor = ({"ood_score": random.normal(shift * foreign)[None]} for shift in (3, 3, 1))
    assert gate(world, right, right, 0.02, (as_good, good))
    assert set(gate(world, right, right, 0.02, (poor, good)).table.query("failed == 1")["measure"]) == {"AUROC"}
    with pytest.raises(ShiftsetError, match="lack ood_score"):
        gate(world, right, right, 0.02, ({}, good))


def test_the_command_fails_a_coin_flip_and_prints_markdown(small):
    benchmark = Benchmark(small.root)
    rows = benchmark.rows()
    guesses = np.random.default_rng(0).choice(benchmark.design.classes, len(rows))
    for name, answers in {"old": rows["thing"], "coin": guesses}.items():
        rows[["path"]].assign(prediction=answers).to_csv(small.root / f"{name}.csv", index=False)
    rows.query("manifest != 'da'")[["path", "thing"]].to_csv(
        small.root / "less.csv", header=["path", "prediction"], index=False
    )
    against = "--baseline", "old.csv", "--max-drop", "0.02"
    lines = cli("score", "coin.csv", *against, cwd=small.root, ok=False).splitlines()
    assert lines[0].startswith("**Failed.**")
    assert {line.count("|") for line in lines[2:-2]} == {9}
    assert cli("score", "old.csv", *against, cwd=small.root).startswith("**Passed.**")
    assert "lack da.csv" in cli("score", "less.csv", *against, cwd=small.root, ok=False)
    assert "0.02 is two points" in cli("score", "old.csv", *against[:3], "2", cwd=small.root, ok=False)
    plain = cli("score", "old.csv", cwd=small.root)
    assert ("id_test" in plain, " val " in plain, "`shiftset check`" in plain) == (True, False, True)


def test_score_passes_over_removed_photos_and_no_others(small):
    benchmark = Benchmark(small.root)
    answers = benchmark.rows()[["path", "thing"]].rename(columns={"thing": "prediction"})
    (small.manifests / "removed.csv").write_text("path,reason\nnorth/red/gone.jpg,duplicate\n")
    answers.loc[len(answers)] = ["north/red/gone.jpg", "teapot"]
    assert set(Benchmark(small.manifests).score(answers, draws=100).classification["accuracy"]) == {1}
    with pytest.raises(ShiftsetError, match=r"no manifest.*who\.jpg"):
        benchmark.score(answers.replace("north/red/gone.jpg", "who.jpg"))
