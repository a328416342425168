"""What must stay out of a listing: people, doubtful records, positions, others' licences and guessed dates."""

import json

import pandas as pd
import pytest

from shiftset import ShiftsetError
from shiftset.corpus.environments.limits import check_values
from shiftset.corpus.sources import doubts
from shiftset.corpus.sources.sites import WHEREABOUTS
from shiftset.params import Cluster
from shiftset.schema.groups import together
from surveys import save, survey
from test_formats import FEW, by_path, edit_json, edit_table, export, listed, touch

WANTED = FEW[FEW["wanted"]]


def table(folder, **columns):
    """A plain table whose photos are 0.jpg, 1.jpg and so on."""
    rows = pd.DataFrame(columns)
    rows["path"] = [f"{number}.jpg" for number in rows.index]
    touch(folder, *rows["path"])
    return save(folder / "t.csv", rows)


def kept(listing):
    return sorted(int(path.split("/")[-1][:-4]) for path in listing.photos["path"])


def as_folders(folder, names):
    touch(folder, *(f"{name}/{number}.jpg" for number, name in enumerate(names)))
    return listed(folder)


def as_table(folder, names):
    return listed(table(folder, label=names))


def as_own_table(folder, names):
    return listed(table(folder, Tier=names), columns={"label": "Tier"})


def as_coco(folder, names):
    table(folder, label=names).unlink()
    document = {
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in range(len(names))],
        "annotations": [{"image_id": number, "category_id": number} for number in range(len(names))],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
    }
    (folder / "set.json").write_text(json.dumps(document))
    return listed(folder / "set.json")


@pytest.mark.parametrize("form", [as_folders, as_table, as_own_table, as_coco])
@pytest.mark.parametrize(
    ("classes", "others"),
    [
        ("roe deer,red fox", "Human,Blank,car,snow on lens,misdirected"),
        ("Zebras,elephant,dog", "03_people,Vehicle"),
        ("Aves,Mammalia", "person"),
        ("Vulpes vulpes,Meles meles,Lens culinaris", "person"),
        ("mug,chair", "Homo_sapiens"),
        ("Reh,Fuchs", "Mensch"),
        ("VUVU,CACA", "person,empty"),
        ("car,bus,bicycle,person,traffic cone,dog,other", ""),
        ("pedestrian,car,bird", ""),
        ("airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck", ""),
        ("dog,elephant,giraffe,guitar,horse,house,person", ""),
        ("deer,frog,truck", ""),
        ("horses,humans", ""),
        ("animal,cat,dog,person", ""),
        ("person,forklift,pallet", ""),
        ("empty,occupied", ""),
        ("sun,fog,rain", ""),
    ],
)
def test_people_are_out_unless_they_are_the_task(form, classes, others, tmp_path):
    classes, others = classes.split(","), [name for name in others.split(",") if name]
    listing = form(tmp_path, classes + others)
    assert kept(listing) == list(range(len(classes)))
    assert sum(listing.left_out.values()) == len(others)
    assert ("wildlife survey" in " ".join(listing.facts)) == bool(others)


def test_ordinary_coco_has_no_animals_and_no_cameras(tmp_path):
    listing = as_coco(tmp_path, ["car", "person", "traffic cone"])
    assert (listing.levels, listing.taxonomy, set(listing.photos["kingdom"])) == (["class"], False, {""})
    assert "box" not in listing.photos


def test_street_cameras_keep_their_people_and_the_setting_overrules(tmp_path):
    file = table(tmp_path, label=["person", "car", "dog"], camera="a", timestamp="2024-05-01 10:00:00")
    assert kept(listed(file)) == [0, 1, 2]
    file = table(tmp_path, label=["person", "deer", "fox"])
    assert (kept(listed(file)), kept(listed(file, wildlife=False))) == ([1, 2], [0, 1, 2])
    assert kept(listed(table(tmp_path, label=["person", "x", "y"]), wildlife=True)) == [1, 2]
    with pytest.raises(ShiftsetError, match=r"1 of a person.*source\.wildlife=false"):
        listed(table(tmp_path, label=["person"]), wildlife=True)


@pytest.mark.parametrize(
    ("heading", "cells", "left"),
    [
        ("Art", ["Homo sapiens Linnaeus, 1758", "x"], [1]),
        ("genus", ["Homo", "Pan"], [1]),
        ("what", ["Human", "Chimpanzee"], [1]),
        ("common name", ["Humano", "Mico"], [1]),
        ("contains human", ["TRUE", "FALSE"], [1]),
        ("filePublic", ["FALSE", "TRUE"], [1]),
        ("host", ["Homo sapiens", "deer"], [0, 1]),
        ("classificationMethod", ["human", "human"], [0, 1]),
        ("observer", ["Hunter", "Fox"], [0, 1]),
        ("person", ["1", "2"], [0, 1]),
    ],
)
def test_a_person_is_found_whatever_the_column_is_called(heading, cells, left, tmp_path):
    assert kept(listed(table(tmp_path, **{"class": "Mammalia", "order": "Primates", heading: cells}))) == left


@pytest.mark.parametrize("pattern", ["{0}/{1}", "{1}/{0}", "people/{0}/{1}", "train/{0}/{1} test/{0}/{1}"])
def test_a_folder_of_people_at_any_level(pattern, tmp_path):
    names = [(site, name) for site in ("north", "south") for name in ("deer", "fox", "Human")]
    paths = [f"{part.format(*pair)}/0.jpg" for pair in names for part in pattern.split()]
    touch(tmp_path, *paths, "north/deer/Human/0.jpg" if pattern == "{0}/{1}" else paths[0])
    listing = listed(tmp_path, ranks=["environment", "class"] if pattern == "{1}/{0}" else None)
    assert set(listing.photos["path"]) == {path for path in paths if "Human" not in path}


def test_people_are_not_far_ood(tmp_path):
    taxa = ["Arthropoda_Insecta_Diptera_Muscidae_Musca_domestica", "Chordata_Mammalia_Primates_Hominidae_Homo_sapiens"]
    touch(tmp_path, *(f"0000{number}_Animalia_{taxon}/{number}.jpg" for number, taxon in enumerate(taxa)))
    listing = listed(tmp_path, include="Insecta")
    assert (kept(listing), listing.left_out) == ([0], {doubts.PERSON: 1})


@pytest.mark.parametrize("columns", [{}, {"label": "species"}])
def test_frames_near_a_person_need_no_sequence(columns, tmp_path):
    frames = [("a", "Human", 0), ("a", "fox", 1), ("a", "fox", -60), ("a", "deer", 100), ("a", "deer", 200)]
    frames += [("a", "fox", 400), ("a", "deer", -600), ("b", "fox", 1)]
    sites, names, seconds = zip(*frames)
    times = pd.Timestamp("2024-05-01 23:59:30") + pd.to_timedelta(seconds, unit="s")
    listing = listed(table(tmp_path, site=sites, species=names, timestamp=times), columns=columns)
    assert (kept(listing), listing.left_out) == ([5, 6, 7], {doubts.PERSON: 1, doubts.WITH_PERSON: 4})


def test_a_person_does_not_take_a_whole_time_lapse_or_a_reset_clock(tmp_path):
    times = pd.date_range("2024-05-01 10:00", periods=40, freq="min")
    assert kept(listed(table(tmp_path, species=["Human"] + ["fox"] * 39, timestamp=times))) == list(range(31, 40))
    names = ["Human", "fox", "deer", "hare"]
    assert kept(listed(table(tmp_path, species=names, timestamp="2000-01-01 12:00:00"))) == [1, 2, 3]


def test_wildlife_insights_images_have_no_sequences(tmp_path):
    export("wildlife_insights", tmp_path)
    edit_table(tmp_path / "images.csv", lambda rows: rows.drop(columns="sequence_id"))
    assert by_path(listed(tmp_path))["path"].tolist() == ("photos/" + WANTED["file"]).tolist()


MACHINE = {"classificationMethod": ("machine", "machine")}


@pytest.mark.parametrize(
    ("name", "file", "cells", "reason"),
    [
        ("camtrap_dp", "media.csv", {"filePublic": ("false", "true")}, doubts.NOT_PUBLIC),
        ("camtrap_dp", "observations.csv", MACHINE | {"classificationProbability": ("0,2", "0.97")}, doubts.BY_MACHINE),
        ("camtrap_dp", "observations.csv", {"classificationMethod": ("machine", "human")}, doubts.BY_MACHINE),
        ("wildlife_insights", "images.csv", {"identified_by": ("Computer vision", "Ann")}, doubts.BY_MACHINE),
        ("inaturalist", "observations-1.csv", {"quality_grade": ("needs_id", "research")}, doubts.UNCONFIRMED),
        ("inaturalist", "observations-1.csv", {"captive_cultivated": ("TRUE", "FALSE")}, doubts.CAPTIVE),
        ("bioclip", "metadata.csv", {"basisOfRecord": ("FOSSIL_SPECIMEN", "PreservedSpecimen")}, doubts.SPECIMEN),
        ("bioclip", "metadata.csv", {"basisOfRecord": ("PRESERVED_SPECIMEN", "HumanObservation")}, doubts.SPECIMEN),
    ],
)
def test_marked_records_are_left_out_and_counted(name, file, cells, reason, tmp_path):
    """The first of each pair of cells goes in the first row, which in Camtrap DP's observations is of two frames."""
    source = export(name, tmp_path, FEW)[0]
    before = listed(source)

    def mark(rows):
        return rows.assign(**{heading: [first] + [rest] * (len(rows) - 1) for heading, (first, rest) in cells.items()})

    edit_table(tmp_path / file, mark)
    count = 2 if file == "observations.csv" else 1
    assert listed(source).left_out == before.left_out | {reason: count}
    assert kept(listed(source)) == kept(before)[count:]
    assert kept(listed(source, keep_doubtful=True)) == kept(before)[reason == doubts.NOT_PUBLIC :]


def test_a_sure_record_overrules_a_guess_unless_that_is_of_a_person(tmp_path):
    touch(tmp_path, "0.jpg", "1.jpg")
    rows = {"path": ["0.jpg", "0.jpg", "1.jpg", "1.jpg"], "species": ["fox", "hare", "fox", "Human"]}
    listing = listed(save(tmp_path / "t.csv", rows | {"identified_by": ["Ann", "Computer vision"] * 2}))
    assert (listing.photos["species"].tolist(), listing.left_out) == (["fox"], {doubts.PERSON: 1})


def occurrences(folder, files, media, **columns):
    touch(folder, *files)
    rows = {"gbifID": [1, 2, 3], "species": "Pica pica", "license": "CC_BY_4_0", "recordedBy": "Ann"}
    save(folder / "occurrence.txt", rows | columns, sep="\t")
    rows = [
        {"gbifID": key, "type": "StillImage", "identifier": f"https://example.org/p{number}.jpg", "license": licence}
        for number, (key, licence) in enumerate(media)
    ]
    save(folder / "multimedia.txt", rows, sep="\t")
    return listed(folder)


def test_a_photo_has_its_own_licence_or_none(tmp_path):
    media = [(1, "All rights reserved"), (1, "CC0"), (2, "CC0"), (2, "CC0"), (3, "")]
    by_name = occurrences(tmp_path / "a", [f"p{number}.jpg" for number in range(5)], media)
    assert by_path(by_name)["license"].tolist() == [licence for _, licence in media]
    files = ["1_1.jpg", "1_2.jpg", "2_1.jpg", "2_2.jpg", "3.jpg"]
    assert by_path(occurrences(tmp_path / "b", files, media))["license"].tolist() == ["", "", "CC0", "CC0", ""]
    assert set(occurrences(tmp_path / "c", files, media[:3] + media[4:]).photos["license"]) == {""}


def test_absent_and_uncertain_occurrences(tmp_path):
    files, media = ["1.jpg", "2.jpg", "3.jpg"], [(1, ""), (2, ""), (3, "")]
    columns = {"occurrenceStatus": ["ABSENT", "PRESENT", ""], "identificationQualifier": ["", "cf. pica", ""]}
    listing = occurrences(tmp_path, files, media, **columns)
    assert (kept(listing), listing.left_out) == ([3], {doubts.ABSENT: 1, doubts.UNCONFIRMED: 1})
    with pytest.raises(ShiftsetError, match=r"3 recorded as absent.*source\.keep_doubtful"):
        occurrences(tmp_path, files, media, occurrenceStatus="absent")


def test_a_package_with_two_licences_for_media_gives_neither(tmp_path):
    export("camtrap_dp", tmp_path)
    edit_json(tmp_path / "datapackage.json", lambda package: package["licenses"][0].update(scope="media"))
    assert set(listed(tmp_path).photos["license"]) == {""}


def test_a_field_worker_is_not_credited_and_still_makes_an_outing(tmp_path):
    files, media = ["1.jpg", "2.jpg", "3.jpg"], [(1, ""), (2, ""), (3, "")]
    photos = by_path(occurrences(tmp_path, files, media, recordedBy=["Ann", "Ann", "Bo"], eventDate="2024-05-01"))
    assert set(photos["rights_holder"]) == {""}
    assert pd.factorize(together(photos)["outing"])[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "name",
    [
        *("SU 12345 67890", "su1234567890", "Wood_TQ301804", "NN 1665 7125 top", "SK1287", "O 15904 34671"),
        *("9F28GR2C+XX", "GR2C+XX Antwerp", "9f28gr00+", "31UFT2345605432", "4Q FJ 12345 67890", "412345, 167890"),
        *("E412345 N167890", "X: 155000 Y: 463000", "N51 29.5 E4 46.2", "51:29:30N 4:46:12E", "51d29m30sN 4d46m12sE"),
        *("///filled.count.soap", "u4pruydqqvj", "IO91wm", "Barn, SW1A 1AA"),
    ],
)
def test_spellings_of_a_position(name):
    assert WHEREABOUTS.search(name)


def test_ordinary_site_names_are_no_positions():
    names = "SU 12,ST01,NW 2019,SC0012,CTCAJ103744,CT 123456,e254a13c,Plot 12+3,A+B,C++,Nº 5,Camera 12345,Site 1 North"
    names += ",St. John's Wood,transect2b,2020-05-01,D20190501,North 12 East 4,SE corner,Km 12+500,2003123/103744"
    assert not list(filter(WHEREABOUTS.search, names.split(",")))


def test_positions_in_folders_are_numbered_and_their_paths_are_mentioned(tmp_path):
    touch(tmp_path, *(f"{site}/{name}/0.jpg" for site in ("SU 12345 67890", "Heath") for name in ("deer", "fox")))
    listing = listed(tmp_path)
    assert set(listing.photos["environment"]) == {"site 1", "Heath"}
    assert "2 paths hold" in listing.notes[0]
    file = table(tmp_path, label="fox", environment=["9F28GR2C+XX", "Heath"])
    assert (listed(file).photos["environment"].tolist(), listed(file).notes) == (["site 1", "Heath"], [])


def test_places_are_told_apart_by_their_ids(tmp_path):
    export("camtrap_dp", tmp_path, survey(sequences=2))
    places = {"locationID": ["7", "9", "3", "3"], "locationName": ["Pond", "Pond", "Ridge", ""]}
    edit_table(tmp_path / "deployments.csv", lambda rows: rows.assign(**places))
    assert set(listed(tmp_path).photos["environment"]) == {"Pond (7)", "Pond (9)", "Ridge"}
    file = table(tmp_path / "plain", label="fox", site=["Pond", "Pond", "Ridge"], site_id=[7, 9, 3])
    for photos, column in [
        (listed(file).photos, "site"),
        (listed(file, environment_column="site").photos, "environment"),
    ]:
        assert photos[column].tolist() == ["Pond (7)", "Pond (9)", "Ridge"]


@pytest.mark.parametrize("columns", [{}, {"path": "path"}])
def test_an_environment_column_counts_beside_named_levels(columns, tmp_path):
    file = table(tmp_path, make=["a", "b"], order="Carnivora", family=["Canidae", "Felidae"], environment=["x", "y"])
    for ranks in ("make", "order,family"):
        listing = listed(file, ranks=ranks, columns=columns)
        assert (listing.photos["environment"].tolist(), listing.facts) == (["x", "y"], [])
    assert "source.environment_column" in listed(file, columns=columns).facts[0]


def test_the_order_of_day_and_month_is_asked_for_only_where_it_matters(tmp_path):
    file = table(tmp_path, label="fox", site="a", timestamp=["1/2/2024 10:00", "1/2/2024 10:01", "3/4/2024 12:00"])
    photos = listed(file).photos
    assert check_values(Cluster(), photos).all()
    for features in ("season", "year"):
        with pytest.raises(ShiftsetError, match=r"1/2/2024 10:00 could have.*source\.date_order=month_first"):
            check_values(Cluster(features=features), photos)
    for order, day in [("day_first", "2024-02-01"), ("month_first", "2024-01-02")]:
        photos = listed(file, date_order=order).photos
        assert photos["date"][0] == f"{day} 10:00:00"
        assert check_values(Cluster(features="season"), photos).all()


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        (["fox", "fox"], ["1/2/2024 23:59:59", "1/3/2024 00:00:01"]),
        (["fox", "fox"], ["1/2/2024 10:00", "2024-01-02 10:01"]),
        (["Human", "fox"], ["6/5/2024 23:59:59", "6/6/2024 00:00:01"]),
    ],
)
def test_an_order_that_decides_what_belongs_together_is_not_guessed(labels, times, tmp_path):
    file = table(tmp_path, species=[*labels, "deer"], site="a", timestamp=[*times, ""])
    with pytest.raises(ShiftsetError, match=r"belong together.*source\.date_order"):
        listed(file)
    bursts = together(listed(file, date_order="month_first").photos)["burst"]
    assert bursts[bursts != ""].value_counts().tolist() == ([] if "Human" in labels else [2])


def test_a_row_that_is_left_out_still_settles_the_order(tmp_path):
    file = table(tmp_path, species=["Human", "fox"], date=["1/22/2024", "1/2/2024"])
    assert listed(file).photos["date"].tolist() == ["2024-01-02"]
    assert "guessed_date" not in listed(file).photos
    with pytest.raises(ShiftsetError, match="can only be month_first"):
        listed(file, date_order="day_first")
    assert "guessed_date" in listed(table(tmp_path, label="fox", date=["22/1/2024", "1/22/2024", "1/2/2024"])).photos
