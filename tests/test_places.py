"""Environments by place, season and year: the methods on planted truths, and iNaturalist's JSON from init to report."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from helpers import TO_MANIFESTS, all_rows, picture, read, stages
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.export.formats import export_benchmark
from shiftset.corpus.environments.limits import has_value
from shiftset.corpus.environments.periods import cut, find_seasons, find_years
from shiftset.corpus.environments.regions import find_regions
from shiftset.project.create import create
from shiftset.report.sections import GROUPED_BY
from shiftset.schema.workspace import Workspace

TOWNS = {
    "California": (36.7, -119.8),  # Fresno
    "Britain and Ireland": (53.5, -2.2),  # Manchester
    "eastern Australia": (-33.9, 151.2),  # Sydney
    "southern Africa": (-26.2, 28.0),  # Johannesburg
}
ALL = slice(None)


def around(towns, counts, spread=0.3):
    """Places scattered around each town, in random order, and the number of each one's town."""
    random = np.random.default_rng(0)
    truth = random.permutation(np.repeat(np.arange(len(towns)), counts))
    degrees = np.array(list(towns))[truth] + random.normal(0, spread, (len(truth), 2))
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    return degrees, truth


def names_of(found):
    return np.array(found.names)[found.labels]


def days_from(first, last, each=1):
    return pd.Series(pd.date_range(first, last).repeat(each))


def test_regions_are_found_and_named():
    degrees, truth = around(TOWNS.values(), [200, 60, 90, 50])
    found, _ = find_regions(degrees, ALL, 4, 50, 0)
    assert names_of(found).tolist() == np.array(list(TOWNS))[truth].tolist()


def test_a_small_region_is_filled_up_and_its_fillers_do_not_speak_for_it():
    degrees, truth = around(TOWNS.values(), [200, 200, 200, 45])
    found, _ = find_regions(degrees, ALL, 4, 60, 0)
    assert np.bincount(found.labels).min() == 60
    strangers = names_of(found) != np.array(list(TOWNS))[truth]
    assert strangers.sum() == 15
    assert not found.typical[strangers].any()


def test_the_date_line_divides_nothing():
    degrees, truth = around([(-17, 180), (-17, 168), (-17, -168)], 100, spread=1)
    assert degrees[truth == 0, 1].min() < -179 < 179 < degrees[truth == 0, 1].max()
    assert adjusted_rand_score(truth, find_regions(degrees, ALL, 3, 50, 0)[0].labels) == 1


def test_parts_of_one_valley_are_told_apart_by_the_compass():
    corners = {"north": (47.52, 2.3), "east": (47.5, 2.33), "south": (47.48, 2.3), "west": (47.5, 2.27)}
    degrees, truth = around(corners.values(), 40, spread=0.002)
    expected = [f"France: {corner}" for corner in np.array(list(corners))[truth]]
    assert names_of(find_regions(degrees, ALL, 4, 30, 0)[0]).tolist() == expected


def test_a_place_far_from_every_region_is_not_named_after_one():
    degrees, truth = around([(-49.3, 69.5), TOWNS["California"]], 30)  # Kerguelen is 3,900 km from Madagascar
    assert set(names_of(find_regions(degrees, ALL, 2, 10, 0)[0])[truth == 0]) == {"remote places"}


def test_one_crowded_spot_is_divided_and_too_few_spots_are_refused():
    degrees, _ = around(TOWNS.values(), [300, 10, 10, 10], spread=0)
    found, _ = find_regions(degrees, ALL, 4, 60, 0)
    assert np.bincount(found.labels).min() >= 60
    assert len(set(found.names)) == 4
    with pytest.raises(ShiftsetError, match="taken in 4 places"):
        find_regions(degrees, ALL, 5, 10, 0)


def test_photos_that_cleaning_removed_shape_no_region():
    degrees, _ = around(TOWNS.values(), 50)
    removed = np.tile([[-33.0, 150.0]], (500, 1))
    found, _ = find_regions(np.vstack([degrees, removed]), slice(200), 4, 40, 0)
    assert found.labels[:200].tolist() == find_regions(degrees, ALL, 4, 40, 0)[0].labels.tolist()
    assert set(names_of(found)[200:]) == {"eastern Australia"}


def test_july_in_the_south_is_winter():
    days = pd.Series(pd.to_datetime(["2019-01-15", "2020-04-15", "2018-07-15", "2021-10-15"]).repeat(30))
    southern = np.arange(len(days)) % 3 == 0
    found = find_seasons(days, pd.Series(np.where(southern, -30, 50)), ALL, 4, 10)
    seasons = np.array(["winter", "spring", "summer", "autumn"])
    assert np.array(found.scenes)[found.labels].tolist() == seasons[(days.dt.month // 3 + 2 * southern) % 4].tolist()


@pytest.mark.parametrize(("latitude", "winter"), [(50, "Dec"), (np.nan, "Dec"), (-30, "Jun")])
def test_seasons_are_named_by_the_calendar_of_most_photos(latitude, winter):
    days = days_from("2019-01-01", "2019-12-31")
    found = find_seasons(days, pd.Series(latitude, days.index), ALL, 4, 50)
    assert found.scenes == ["winter", "spring", "summer", "autumn"]
    assert found.names[0].startswith(f"winter: 1 {winter} to ")
    assert sorted(np.bincount(found.labels)) == [90, 91, 92, 92]


def test_stretches_stay_within_their_seasons_unless_a_season_is_too_small():
    days = pd.concat([days_from("2019-01-01", "2019-12-31"), days_from("2020-06-01", "2020-08-31", 2)])
    latitudes = pd.Series(50, days.index)
    found = find_seasons(days, latitudes, ALL, 6, 80)
    assert found.scenes == ["winter", "spring", "summer", "summer", "summer", "autumn"]
    assert (found.names[1], found.names[-1]) == ("spring: 1 Mar to 31 May", "autumn: 1 Sep to 30 Nov")
    assert np.bincount(find_seasons(days, latitudes, ALL, 5, 100).labels).min() >= 100


def test_a_season_is_named_by_its_own_days_in_a_leap_year_too():
    days = pd.Series(pd.to_datetime(["2020-04-15", "2020-11-30"]).repeat(10))
    assert find_seasons(days, pd.Series(50, days.index), ALL, 2, 5).names == ["spring: 15 Apr", "autumn: 30 Nov"]


def test_a_survey_of_one_season_is_refused():
    days = days_from("2020-04-01", "2020-06-03")
    with pytest.raises(ShiftsetError, match="outside spring"):
        find_seasons(days, pd.Series(50, days.index), ALL, 4, 10)


def test_a_date_without_a_latitude_has_a_season_only_if_no_photo_is_southern():
    photos = pd.DataFrame({"date": ["2020-01-05", "2020-01-06", ""], "latitude": [10, np.nan, 10]})
    assert has_value("season", photos).tolist() == has_value("year", photos).tolist() == [True, True, False]
    assert has_value("season", photos.assign(latitude=-photos["latitude"])).tolist() == [True, False, False]


def test_years_are_whole_in_order_and_large_enough():
    years = np.repeat([2019, 2009, 2011, 2016, 2017, 2018], [300, 5, 25, 30, 70, 60])
    found = find_years(pd.Series(pd.to_datetime([f"{year}-03-01" for year in years])), ALL, 10, 50)
    assert found.names == ["2009 to 2016", "2017", "2018", "2019"]
    assert np.bincount(found.labels).tolist() == [60, 70, 60, 300]


def test_a_short_survey_is_cut_by_month_or_day_and_one_day_is_refused():
    assert find_years(days_from("2020-11-01", "2021-01-31"), ALL, 3, 20).names == ["Nov 2020", "Dec 2020", "Jan 2021"]
    assert find_years(days_from("2020-11-01", "2020-11-04", 9), ALL, 2, 9).names[0] == "1 Nov 2020 to 2 Nov 2020"
    with pytest.raises(ShiftsetError, match="do not make two periods"):
        find_years(days_from("2020-11-01", "2020-11-01", 99), ALL, 3, 5)


@pytest.mark.parametrize("seed", range(10))
def test_no_other_cut_has_a_larger_smallest_stretch(seed):
    counts = np.random.default_rng(seed).integers(1, 30, 8)
    moments = np.repeat(np.arange(8), counts)
    best = max(np.add.reduceat(counts, [0, one, two]).min() for one in range(1, 7) for two in range(one + 1, 8))
    assert np.add.reduceat(counts, cut(moments, 3, 1)).min() == best


ORDERS = ["Aves_Passeriformes", "Aves_Strigiformes", "Aves_Anseriformes"]
ORDERS += ["Mammalia_Rodentia", "Mammalia_Carnivora", "Mammalia_Primates"]
EACH = 48  # photos of a species
DIGITS = "7391"  # every planted coordinate ends in these, after two other decimals


def inaturalist_images(root):
    """Draw a tree, and return the `images` of its JSON file. Every twelfth photo lacks a place, and another a date."""
    random, images = np.random.default_rng(0), []
    for number, (order, species) in enumerate(product(ORDERS, ("alba", "nigra"))):
        (root / (folder := f"val/{number:05}_Animalia_Chordata_{order}_F{number}_G{number}_{species}")).mkdir(
            parents=True
        )
        for photo in range(EACH):
            picture(len(images), (64, 48)).save(root / (name := f"{folder}/{photo:02}.jpg"))
            town = random.choice(list(TOWNS))
            place = [float(f"{degrees + random.normal(0, 0.3):.2f}{DIGITS}") for degrees in TOWNS[town]]
            date = f"{random.integers(2015, 2019)}-{random.choice([1, 4, 7, 10]):02}-{random.integers(5, 25):02}"
            image = {"file_name": name, "license": 1, "rights_holder": f"observer {len(images)}", "town": town}
            image |= {"date": None if photo % 12 == 1 else f"{date} 10:00:00+00:00"}
            images.append(image | dict(zip(("latitude", "longitude"), place if photo % 12 else (None, None))))
    return images


@pytest.fixture(scope="module")
def cleaned(tmp_path_factory, tiny_clip):
    folder = tmp_path_factory.mktemp("places")
    images = inaturalist_images(folder)
    (folder / "val.json").write_text(json.dumps({"images": images, "licenses": [{"id": 1, "name": "CC BY"}]}))
    settings = {"embed.model": tiny_clip, "clean.second_opinion": None, "train.models": "clip", "evaluate.draws": 100}
    settings |= {"cluster.features": "place", "cluster.n_clusters": 4, "cluster.size_min": 60, "split.ood_min": 5}
    work = Workspace(folder / "work")
    create(work.root, folder / "val", settings | {"study.splits": 4, "study.tasks": "binary"})
    stages(work, *TO_MANIFESTS[:4])
    return work, pd.DataFrame(images).set_index(pd.DataFrame(images)["file_name"].str.removeprefix("val/"))


def planted(features, images):
    """The name, or its first word, that each photo's environment should have. It is missing if it should have none."""
    days = pd.to_datetime(images["date"])
    quarter = (days.dt.month // 3 + 2 * (images["latitude"] < 0)) % 4
    return {
        "place": images["town"].where(images["latitude"].notna()),
        "season": quarter.map(dict(enumerate(["winter", "spring", "summer", "autumn"]))).where(
            images["latitude"].notna()
        ),
        "year": images["date"].str[:4],
    }[features]


@pytest.mark.parametrize("features", ["place", "season", "year"])
def test_from_inaturalists_json_to_a_report_without_coordinates(cleaned, features, tmp_path):
    work, images = cleaned
    later = (*TO_MANIFESTS[4:], "train@clip", "evaluate", "study", "report")
    printed = stages(work, *later, changes={"cluster.features": features})
    truth, rows = planted(features, images).drop(read(work.removed)["path"]), all_rows(work)
    assert rows["environment_name"].astype("str").str.split(":").str[0].tolist() == truth[rows["path"]].tolist()
    assert f"{truth.isna().sum()} photos have no {features}" in printed
    assert truth.isna().sum() in Benchmark(work.root).design.left_out.values()
    if features == "year":
        years = truth[rows["path"]].groupby(rows["manifest"].to_numpy())
        assert years.max()[["train", "val"]].max() < years.min()[["da", "ood_da"]].min()
    assert "surroundings" in set(read(work.effects)["effect"])

    shareable = work.report.with_name("report_no_photos.html")
    assert f"grouped by {GROUPED_BY[features]}" in shareable.read_text()
    assert ("Those are the earliest" in shareable.read_text()) == (features == "year")
    for name in ("openood", "domainbed", "imagefolder", "croissant"):
        export_benchmark(Benchmark(work.root), name, tmp_path / name, copy=False)
    written = [*work.manifests.iterdir(), *work.study.iterdir(), work.audit, shareable, work.report]
    written += [file for file in tmp_path.rglob("*") if file.is_file() and file.suffix != ".jpg"]
    assert [file.name for file in written if has_coordinates(file, images)] == []
    assert has_coordinates(work.photos, images)

    dots = pd.read_parquet(work.members).join(images[["latitude", "longitude"]], on="path")  # of the report's map
    assert dots[["x", "y", "latitude", "longitude"]].corr().iloc[:2, 2:].abs().max(axis=None) < 0.2


def has_coordinates(file, images):
    text = pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else file.read_text()
    numbers = set(re.findall(rf"-?\d+\.\d\d{DIGITS}", text))
    return "latitude" in text.lower() or bool(numbers & set(images[["latitude", "longitude"]].stack().astype("str")))
