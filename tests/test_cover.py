"""What to label next, on made-up embeddings."""

import numpy as np
import pandas as pd
import pytest

from shiftset.evaluate.cover import Cover, stand_ins
from shiftset.evaluate.label_curve import label_curve
from shiftset.io.arrays import unit
from shiftset.report.collect import worth_of_picks

WIDTH = 64


def around(random, places, spread=0.1):
    return unit(np.eye(WIDTH)[places] + random.normal(0, spread, (len(places), WIDTH))).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_the_picks_are_those_of_the_plain_greedy_rule(seed):
    random = np.random.default_rng(seed)
    cover = Cover.of(around(random, random.integers(8, size=120)), around(random, [0] * 10))
    covered, expected = cover.covered, []
    for _ in range(15):
        expected.append(np.maximum(cover.similarity, covered).sum(axis=1, dtype=float).argmax())
        covered = np.maximum(covered, cover.similarity[expected[-1]])
    assert cover.picks(15).tolist() == expected
    assert expected[0] not in cover.picks(15, np.arange(120) != expected[0])
    assert sorted(cover.picks(500)) == list(range(120))


def test_large_new_groups_come_first_and_junk_last():
    random = np.random.default_rng(0)
    places = np.repeat([0, 1, 2, 3], [100, 10, 40, 20])
    junk = np.concatenate([around(random, np.arange(10, 20), 0.01), around(random, [30] * 50, 0.001)])
    pool, labelled = np.concatenate([around(random, places), junk]), around(random, [0] * 100)
    picks = Cover.of(pool, labelled).picks(20)
    assert places[picks[:3]].tolist() == [2, 3, 1]
    assert picks.max() < len(places)
    stand_in = stand_ins(pool[: len(places)], picks[:3], labelled)
    assert np.bincount(stand_in + 1).tolist() == [103, 39, 19, 9]


def curve_of(seed, learnable):
    random = np.random.default_rng(seed)
    places = np.r_[np.arange(40) % 2, random.integers(45, size=1200)]
    rows = pd.DataFrame({"manifest": ["train"] * 40 + ["da"] * 1200, "part": [""] * 40 + ["adapt", "test"] * 600})
    rows = rows.assign(label=places if learnable else random.permutation(places), sha256=random.permutation(1240))
    return label_curve("probe", rows, around(random, places, 0.08))


def test_the_picks_are_said_to_beat_random_ones_only_if_they_do():
    curve = curve_of(0, learnable=True)
    assert curve["picked"][0] == curve["random"][0] == pytest.approx(2 / 45, abs=0.005)
    assert "beat every random draw" in worth_of_picks(curve)
    assert sum("not shown to be better" in worth_of_picks(curve_of(seed, False)) for seed in range(12)) >= 10
