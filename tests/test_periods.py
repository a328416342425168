"""Environments that are ordered in time, and photos without an environment, in the split, the audit and the study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from made_up import benchmark_of, corpus_of, pool_of, wildlife
from shiftset import ShiftsetError
from shiftset.benchmark.audit.checks import find_leaks
from shiftset.benchmark.split.preflight import try_split
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.evaluate.study.plans import plan_splits
from shiftset.params import Params

LEVELS = ("class", "order", "family", "species")


def yearly(seed, years):
    photos = wildlife(seed, environments=years, liking=2).photos
    photos = photos.assign(date=[f"{2010 + n}-06-{row % 30 + 1:02}" for row, n in photos["environment"].items()])
    return replace(corpus_of(photos, LEVELS, names=[str(2010 + number) for number in range(years)]), ordered=True)


def training_comes_first(rows):
    trained = rows["date"][rows["manifest"].isin(["train", "val"])]
    return trained.max() < rows["date"][rows["manifest"].isin(["da", "ood_da"]) | rows["borrowed"]].min()


@pytest.mark.parametrize("years", [2, 3, 10])
def test_the_benchmark_trains_in_the_earliest_periods(years):
    corpus = yearly(0, years)
    rows, design = benchmark_of(corpus)
    assert design.train_environments == list(range(len(design.train_environments)))
    assert len(design.train_environments) <= max(years // 2, min(2, years - 1))
    assert training_comes_first(rows)
    assert not any(find_leaks(rows, corpus, design).values())


def test_periods_before_a_pinned_one_are_left_out_and_counted():
    corpus = yearly(0, 6)
    rows, design = benchmark_of(corpus, train_environments=["2011", "2013"])
    assert training_comes_first(rows)
    assert [count for why, count in design.left_out.items() if "older" in why] == [
        corpus.photos["environment"].isin([0, 2]).sum()
    ]


def test_the_audit_finds_a_test_photo_that_is_older_than_training():
    corpus = yearly(0, 6)
    rows, design = benchmark_of(replace(corpus, ordered=False), train_environments=["2012", "2013"])
    older = (rows["manifest"].isin(["da", "ood_da"]) | rows["borrowed"]) & (rows["date"] < "2012")
    assert len(find_leaks(rows, corpus, design)["tested before training"]) == older.sum() > 0


@pytest.mark.parametrize("years", [2, 4, 10])
def test_every_split_of_the_study_trains_before_it_tests(years):
    corpus = yearly(1, years)
    pool, lasts = pool_of(corpus), []
    for split in plan_splits(pool, 12, 0):
        dealt = as_benchmark(pool, split.deal, "")
        assert training_comes_first(dealt.rows)
        assert not any(find_leaks(dealt.rows.assign(row=dealt.rows.index), corpus, dealt.design).values())
        lasts.append(max(split.deal.plan.environments))
    assert len(set(lasts)) >= (years - 1) * 2 / 3


def test_photos_without_an_environment_are_left_out_and_counted():
    photos = wildlife(0).photos
    unplaced = photos.index % 7 == 0
    rows, design = benchmark_of(corpus_of(photos.assign(environment=photos["environment"].mask(unplaced, -1)), LEVELS))
    assert not unplaced[rows["row"]].any()
    assert [count for why, count in design.left_out.items() if "lacks" in why] == [unplaced.sum()]
    assert not any("lacks" in why for why in benchmark_of(wildlife(0))[1].left_out)


@pytest.mark.parametrize("features", ["place", "season", "year"])
def test_a_source_without_the_value_is_refused_before_embedding(features):
    photos, params = (
        wildlife(0).photos.drop(columns="environment"),
        Params(cluster={"features": features, "size_min": 9}),
    )
    for lacking in (photos, photos.assign(date="unknown", latitude=np.nan, longitude=3.0)):
        with pytest.raises(ShiftsetError, match="no photo has a"):
            try_split(lacking, list(LEVELS), True, params)
    days = pd.date_range("2010-01-01", periods=len(photos)).strftime("%Y-%m-%d")
    try_split(photos.assign(date=days, latitude=photos.index / 100, longitude=3.0), list(LEVELS), True, params)


@pytest.mark.parametrize("seed", range(3))
def test_many_small_kinds_are_not_cut_below_what_can_be_learnt(seed):
    corpus = wildlife(seed, orders=40, species=2, each=8, environments=8, liking=0.3)
    pool = pool_of(corpus)
    for split in plan_splits(pool, 6, seed):
        dealt = as_benchmark(pool, split.deal, "")
        assert not any(find_leaks(dealt.rows.assign(row=dealt.rows.index), corpus, dealt.design).values())
