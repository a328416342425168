from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from shiftset.io.dates import iso_texts, read_dates
from shiftset.schema.groups import together


def dates(*texts):
    return iso_texts(read_dates(pd.Series(texts, dtype="str"))).fillna("").tolist()


def groups(way, **columns):
    """The photos' keys as numbers in order of appearance, with -1 for none."""
    keys = together(pd.DataFrame({"class": "fox", **columns}), ["class"])[way]
    return pd.factorize(keys.mask(keys == ""))[0].tolist()


def at(*times):
    return [f"2020-06-01 {time}" for time in times]


@pytest.mark.parametrize(
    "text",
    [
        *("2020-12-31 22:15:00", "2020-12-31T22:15:00.250Z", "2020-12-31 22:15:00-08:00", "2020-12-31 22:15 UTC"),
        *("2020:12:31 22:15:00", "20201231_221500", "20201231221500", "202012312215", "2020-12-31_22-15-00"),
        *("31.12.2020 22:15", "12/31/20 10:15 PM", "31 Dec 2020, 10:15 p.m.", "Thu Dec 31 22:15:00 GMT 2020"),
        *("December 31, 2020 at 10:15 PM", "44196.927083333", "44196,927083333", "1609452900", "1609452900000"),
    ],
)
def test_one_moment_in_many_spellings(text):
    assert dates(text) == ["2020-12-31 22:15:00"]


def test_days_without_a_time():
    assert dates("44196", "20201231", "2020/12/31", "31-Dec-20", "2020-12-31 00:00:00+00:00") == ["2020-12-31"] * 5


@pytest.mark.parametrize(
    "text", ["", "spring", "2020", "May 2020", "2020-13-45", "10:15", "12", "0000-00-00", "9" * 30]
)
def test_what_gives_no_day_is_not_made_into_one(text):
    assert dates(text) == [""]


def test_the_column_settles_whether_the_day_comes_first():
    assert dates("1/2/2020", "13/2/2020")[0] == dates("1.2.2020")[0] == "2020-02-01"
    assert dates("1/2/2020", "2/13/2020")[0] == dates("1/2/2020", "2020-01-02")[0] == "2020-01-02"


def test_an_outing_is_one_holder_taxon_and_day():
    days = ["2020-05-03 23:00:00+00:00", "3.5.2020", "43954.4", "2020-05-04", "spring", "summer", ""]
    assert groups("outing", date=days, rights_holder="a") == [0, 0, 0, 1, 2, 2, -1]
    people = {"rights_holder": ["Ann", "ann", "Bo", "Ann", ""], "class": ["fox", "fox", "fox", "owl", "fox"]}
    assert groups("outing", date="2020-05-03", **people) == [0, 0, 1, 2, -1]


def test_a_burst_is_a_chain_at_one_site():
    assert groups("burst", site="a", date=at("06:00", "06:25", "06:50", "07:21")) == [0, 0, 0, 1]
    assert groups("burst", site="a", date=["2020-06-01 23:59:59", "2020-06-02 00:00:00"]) == [0, 0]
    assert groups("burst", environment=["a", "b", ""], date=at("06:00") * 3) == [0, 1, -1]
    assert groups("burst", site="a", date=at("06:00", "06:01", "06:10"), **{"class": list("xyz")}) == [0, 0, 1]
    assert groups("burst", date=at("06:00", "06:00")) == [-1, -1]


def test_a_shared_timestamp_or_a_bare_day_links_one_taxon_only():
    taxa = {"class": list("vwxyzv")}
    for date in ("2000-01-01 12:00:00", "2020-06-01", "2020-06-01 00:00:00"):
        assert groups("burst", site="a", date=date, **taxa) == [0, 1, 2, 3, 4, 0]
    assert groups("burst", site="a", date=["2020-06-01", *at("06:00", "18:00"), "2020-06-02"]) == [0, 0, 0, 1]


def test_the_sources_groups():
    assert groups("group", group=["x", "", "x", "y"]) == [0, -1, 0, 1]
    assert groups("group", site=["a"]) == groups("outing", site=["a"]) == groups("burst", site=["a"]) == [-1]


@pytest.mark.parametrize("seed", range(5))
def test_bursts_are_those_of_comparing_all_pairs_in_any_row_order(seed):
    random, n = np.random.default_rng(seed), 80
    seconds, site, taxon = random.integers(40_000, size=n), random.choice(list("ab"), n), random.choice(list("xyz"), n)
    burst = np.arange(n)
    for i, j in combinations(range(n), 2):
        if site[i] == site[j] and abs(seconds[i] - seconds[j]) <= (1800 if taxon[i] == taxon[j] else 120):
            burst[burst == burst[j]] = burst[i]
    moments = pd.Timestamp("2020-06-01 20:00") + pd.to_timedelta(seconds, unit="s")
    photos = pd.DataFrame({"class": taxon, "site": site, "date": moments.astype("str")})
    keys = together(photos, ["class"])["burst"]
    assert pd.factorize(keys)[0].tolist() == pd.factorize(burst)[0].tolist()
    assert together(photos.sample(frac=1, random_state=seed), ["class"])["burst"].sort_index().equals(keys)
    assert together(photos[:0], ["class"])["burst"].empty
