"""Under split.extends, environments keep their numbers, their names and their photos."""

import numpy as np
import pandas as pd
import pytest

from shiftset import ShiftsetError
from shiftset.corpus.environments.carried import carry_over
from shiftset.corpus.environments.former import Former, check_cluster_settings
from shiftset.corpus.environments.periods import find_seasons, find_years
from shiftset.params import Cluster
from shiftset.schema.design import Design

ALL = slice(None)


def carried(features, names, labels, points=None, typical=None, **columns):
    labels = np.array(labels)
    former = Former(features, names, names, labels, labels >= 0 if typical is None else np.array(typical))
    photos = pd.DataFrame({"sha256": [str(row) for row in range(len(labels))]} | columns)
    points = np.zeros((len(labels), 2)) if points is None else np.array(points, dtype=float)
    return carry_over(former, photos, features, points, ALL)[0]


def test_new_photos_join_what_the_typical_old_ones_show_and_fillers_stay():
    points = [[0, 0], [0, 1], [10, 0], [0, 0.5], [0, 0.4], [0, 0.5], [10, 0.5], [4.9, 0.3]]
    typical = [True] * 3 + [False] * 5
    found = carried("scene", ["sand", "gone", "snow"], [0, 0, 2, 2, 2, -1, -1, -1], points, typical)
    assert found.names == ["sand", "gone", "snow"]
    assert found.labels.tolist() == [0, 0, 2, 2, 2, 0, 2, 0]
    assert found.typical.tolist() == [True, True, True, False, False, True, True, False]


@pytest.mark.parametrize(("labels", "warned"), [([0, 0, 1, 1, 2, 2], False), ([0, 1, 2, 0, 1, 2], True)])
def test_environments_that_the_features_do_not_bear_out_get_a_warning(capsys, labels, warned):
    carried("scene", list("abc"), labels, [[number, 0] for number in (0, 1, 10, 11, 20, 21)])
    assert ("may be misplaced" in capsys.readouterr().err) == warned


def test_a_new_place_joins_its_region_across_the_date_line():
    found = carried("place", ["Fiji", "Hawaii"], [0, 1, -1], latitude=[-17, 20, -16], longitude=[179, -157, -179])
    assert found.labels.tolist() == [0, 1, 0]


def test_a_new_site_gets_the_next_number_and_a_renamed_one_keeps_its_name():
    sites = ["North"] * 3 + ["S-2"] * 3 + ["attic", "S-2"]
    found = carried("source", ["north", "south"], [0, 0, 0, 1, 1, 1, -1, -1], environment=sites)
    assert found.names == ["north", "south", "attic"]
    assert found.labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 1]
    with pytest.raises(ShiftsetError, match="would take 4 of 4 old photos out"):
        carried("source", ["sand", "snow"], [0, 0, 1, 1], environment=["a", "b", "a", "b"])


@pytest.mark.parametrize(
    ("last", "inside", "later", "name"),
    [
        ("2014-06-30", "2014-12-31", "2016-02-01", "2016"),
        ("2010-06-20", "2010-06-30", "2010-07-01", "Jul 2010"),
        ("2010-01-09", "2010-01-09", "2010-01-10", "10 Jan 2010"),
    ],
)
def test_later_photos_make_a_new_period(last, inside, later, name):
    days = pd.Series(pd.date_range("2010-01-01", last))
    before = find_years(days, ALL, 3, 2)
    dates = [*days.dt.strftime("%Y-%m-%d"), "2010-01-01", inside, later]
    found = carried("year", before.names, [*before.labels, -1, -1, -1], date=dates)
    assert found.names == [*before.names, name]
    assert found.labels.tolist() == [*before.labels, 0, 2, 3]
    with pytest.raises(ShiftsetError, match="are not periods: sand"):
        carried("year", ["sand"], [0], date=[last])


def test_a_new_photo_joins_its_season_in_its_hemisphere():
    days = pd.Series(pd.date_range("2010-01-01", "2010-12-31"))
    before = find_seasons(days, pd.Series(50, days.index), ALL, 4, 10)
    dates = [*days.dt.strftime("%Y-%m-%d"), "2020-05-31", "2020-06-01", "2020-07-15"]
    found = carried("season", before.names, [*before.labels, -1, -1, -1], date=dates, latitude=[50] * 367 + [-30])
    assert [found.scenes[label].partition(":")[0] for label in found.labels[-3:]] == ["spring", "summer", "winter"]


@pytest.mark.parametrize(
    ("then", "settings", "given", "cure"),
    [
        ("scene", {}, False, ""),
        ("appearance", {"n_clusters": 8}, False, ""),
        ("", {"features": "place"}, False, ""),
        ("scene", {"n_clusters": 8}, False, "Set cluster.n_clusters=4"),
        ("place", {}, False, "Set cluster.features=place"),
        ("scene", {}, True, "source.environments=cluster"),
        ("source", {}, False, "its sites again"),
    ],
)
def test_other_environments_are_refused(then, settings, given, cure):
    design = Design("", [], {}, [], "", "", {}, [], [], [{}] * 4, {}, "", grouped_by=then)
    if cure:
        with pytest.raises(ShiftsetError, match=cure):
            check_cluster_settings(design, Cluster(**settings), given)
    else:
        check_cluster_settings(design, Cluster(**settings), given)
