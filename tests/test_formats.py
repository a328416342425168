import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import surveys
from helpers import TO_MANIFESTS, all_rows, picture, stages
from shiftset import ShiftsetError
from shiftset.corpus import embed
from shiftset.corpus.sources import doubts
from shiftset.corpus.sources.select import list_source
from shiftset.corpus.sources.sightings import MISSING, UNSURE
from shiftset.io import images
from shiftset.params import Source
from shiftset.project.create import create
from shiftset.project.settings import load
from shiftset.schema.features import Features, source_files, with_boxes
from shiftset.schema.groups import together
from shiftset.schema.workspace import Workspace
from surveys import OWN_COLUMNS, SITES, save, survey

TRAPS = ["wildlife_insights", "camtrap_dp", "coco"]
FORMATS = [*TRAPS, "inaturalist", "darwin_core", "bioclip", "own_table"]
UNCREDITED = ["wildlife_insights", "camtrap_dp", "darwin_core"]  # their observers are field workers
SEEN, FEW = survey(), survey(sequences=2)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A picture for each frame, deeper than any table says and with another suffix."""
    root = tmp_path_factory.mktemp("disk")
    for row in SEEN.drop_duplicates("photo").itertuples():
        (folder := root / "card 1" / row.site).mkdir(parents=True, exist_ok=True)
        picture(int(row.photo), (96, 72)).save(folder / f"{row.photo}.png")
    return root


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()


def export(name, folder, seen=FEW):
    """The source, with an empty file for each photo beside it, and the settings that it needs."""
    touch(folder, *("photos/" + seen["file"]))
    return getattr(surveys, name)(seen, folder), {"columns": OWN_COLUMNS} if name == "own_table" else {}


def listed(path, **source):
    return list_source(path, Source(**source))


def by_path(listing):
    return listing.photos.sort_values("path", ignore_index=True)


def numbers(paths):
    return paths.str.extract(r"(\d+)\.\w+$", expand=False)


def edit_json(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


def edit_table(file, change):
    change(pd.read_csv(file, dtype=str, keep_default_na=False)).to_csv(file, index=False)


def quick(tiny_clip):
    return {"embed.model": tiny_clip, "clean.second_opinion": None, "train.models": "clip"}


@pytest.mark.parametrize("name", FORMATS)
def test_from_init_to_audited_manifests(name, disk, tiny_clip, tmp_path):
    source, work = getattr(surveys, name)(SEEN, tmp_path / "export"), Workspace(tmp_path / "work")
    settings = {"source.root": str(disk)} | ({"source.columns": OWN_COLUMNS} if name == "own_table" else {})
    told = "\n".join(create(work.root, source, settings | quick(tiny_clip)))
    printed = stages(work, *TO_MANIFESTS)
    assert "will stop" not in told
    assert all("of a person" in text for text in (told, printed))

    rows = all_rows(work)
    truth = SEEN[SEEN["wanted"]].set_index("photo").loc[numbers(rows["path"])].set_axis(rows.index)
    assert len(rows) > 0.6 * SEEN["wanted"].sum()
    assert rows["species"].tolist() == truth["common" if name == "coco" else "binomial"].tolist()
    assert json.loads(work.source.read_text())["taxonomy"]
    if name not in ("inaturalist", "bioclip"):
        assert not set(truth["sequence"][rows["manifest"] == "train"]) & set(
            truth["sequence"][rows["manifest"] != "train"]
        )
    if name in (*TRAPS, "own_table"):
        assert rows["environment_name"].tolist() == truth["site"].tolist()
    shared = "".join(file.read_text() for file in work.manifests.iterdir())
    assert not [degrees for place in SITES.values() for degrees in place if str(degrees) in shared]
    assert "Mill Lane" not in shared
    assert ("by B" in shared) == (name not in (*UNCREDITED, "bioclip"))


@pytest.mark.parametrize("name", FORMATS)
def test_details_are_kept_and_the_rest_is_counted(name, tmp_path):
    source, settings = export(name, tmp_path)
    listing = listed(source, **settings)
    photos, truth = by_path(listing), FEW[FEW["wanted"]]
    assert photos["path"].tolist() == ("photos/" + truth["file"]).tolist()
    odd = {doubts.PERSON: 3, doubts.WITH_PERSON: 1, doubts.SEVERAL: 1}
    odd |= {doubts.UNIDENTIFIED if name == "own_table" else doubts.BLANK: 1}
    assert listing.left_out == (odd if name in (*TRAPS, "own_table") else {doubts.PERSON: 1})
    assert (listing.notes, listing.strays, listing.refusal) == ([], [], "")
    assert ("box" in photos) == (name in (*TRAPS, "own_table"))
    assert set(photos["kingdom"]) == {"Animalia"}
    if name not in ("camtrap_dp", "coco"):
        assert photos["class"].tolist() == truth["class"].tolist()
    if name != "bioclip":
        assert photos["date"].tolist() == [when[: len(photos["date"][0])] for when in truth["when"]]
        assert photos["field_worker"].tolist() == truth["observer"].tolist()
        assert photos["rights_holder"].tolist() == (
            [""] * len(truth) if name in UNCREDITED else truth["observer"].tolist()
        )
        assert set(photos["license"]) == {"" if name == "inaturalist" else "CC-BY"}
        np.testing.assert_array_equal(photos[["latitude", "longitude"]], truth[["latitude", "longitude"]])
    if name not in ("bioclip", "inaturalist"):
        assert pd.factorize(photos["group"])[0].tolist() == pd.factorize(truth["sequence"])[0].tolist()


@pytest.mark.parametrize("name", FORMATS[:-1])
def test_the_folder_a_zip_any_file_and_any_row_order_give_the_same(name, tmp_path):
    expected = by_path(listed(export(name, folder := tmp_path / "a")[0]))
    shuffled = getattr(surveys, name)(FEW.sample(frac=1, random_state=0), tmp_path / "b/wrapper")
    archive = shutil.make_archive(str(folder / "download"), "zip", tmp_path / "b")
    for source in (shuffled, folder, folder / archive, *(file for file in folder.iterdir() if file.is_file())):
        pd.testing.assert_frame_equal(by_path(listed(source, root=str(folder))), expected)


def test_darwin_core_without_its_descriptor_or_its_media(tmp_path):
    expected = by_path(listed(export("darwin_core", tmp_path)[0]))
    (tmp_path / "meta.xml").unlink()
    pd.testing.assert_frame_equal(by_path(listed(tmp_path / "multimedia.txt")), expected)
    (tmp_path / "multimedia.txt").unlink()
    touch(tmp_path / "other", "9000_0.jpg", "9000_1.jpg", "9001/a.png", "9002.jpg", "90021.jpg", "IMG_9003.jpg")
    photos = by_path(listed(tmp_path / "occurrence.txt", root="other", max_missing=1))
    assert dict(zip(photos["path"], photos["group"])) == {
        "9000_0.jpg": "9000",
        "9000_1.jpg": "9000",
        "9001/a.png": "9001",
        "9002.jpg": "9002",
    }


@pytest.mark.parametrize("pattern", ["{}.png", "1{}.jpg", "x/photos/{}/medium.jpeg", "{}/large.jpg", "1{}/0.jpg"])
def test_the_ways_in_which_inaturalist_photos_are_saved(pattern, tmp_path):
    truth = FEW[FEW["wanted"]][1:]
    touch(tmp_path, *map(pattern.format, truth["photo"]))
    listing = listed(surveys.inaturalist(FEW, tmp_path))
    assert listing.photos["path"].tolist() == list(map(pattern.format, truth["photo"]))
    assert listing.photos["species"].tolist() == truth["binomial"].tolist()
    assert listing.left_out == {doubts.PERSON: 1, MISSING: 1}


def test_an_inaturalist_export_without_ranks(tmp_path):
    def default_columns(table):
        return table.assign(iconic_taxon_name=table["taxon_class_name"]).filter(regex="^(?!taxon_)")

    edit_table(source := export("inaturalist", tmp_path)[0], default_columns)
    assert by_path(listed(source))[["phylum", "class", "species"]].iloc[0].tolist() == ["Chordata", "Aves", "Pica pica"]


def test_wildlife_insights_sequences_in_several_files(tmp_path):
    export("wildlife_insights", tmp_path, FEW[FEW["wanted"]])
    expected, table = by_path(listed(tmp_path)), pd.read_csv(tmp_path / "images.csv")
    (tmp_path / "images.csv").unlink()
    labels = ["class", "order", "family", "genus", "species", "common_name"]
    save(tmp_path / "images_7_1.csv", table[:9].drop(columns=labels))
    save(tmp_path / "images_7_2.csv", table[9:].drop(columns=labels))
    with pytest.raises(ShiftsetError, match=r"put sequences\.csv beside"):
        listed(tmp_path)
    save(tmp_path / "sequences.csv", table[["deployment_id", "sequence_id", *labels]].assign(start_time="2021-01-01"))
    pd.testing.assert_frame_equal(by_path(listed(tmp_path)), expected)


def test_ids_that_were_saved_as_decimals_still_join(tmp_path):
    expected = by_path(listed(export("wildlife_insights", tmp_path)[0]))
    edit_table(tmp_path / "images.csv", lambda table: table.assign(project_id="1.0"))
    pd.testing.assert_frame_equal(by_path(listed(tmp_path)), expected)


def test_two_cameras_at_one_place_are_one_site(tmp_path):
    export("wildlife_insights", tmp_path)
    edit_table(tmp_path / "deployments.csv", lambda table: table.assign(placename="the park"))
    assert set(listed(tmp_path).photos["environment"]) == set(SITES)
    edit_table(tmp_path / "deployments.csv", lambda table: table.assign(latitude=[1, 1, 2, 3], longitude=1))
    assert set(listed(tmp_path).photos["environment"]) == {"Brook", "Marsh", "Ridge"}


def camtrap_tables(folder, observations, **media):
    """Frames a to f, two to a sequence."""
    touch(folder, *(f"{name}.jpg" for name in "abcdef"))
    frames = {"mediaID": list("abcdef"), "deploymentID": "d", "filePath": [f"{name}.jpg" for name in "abcdef"]}
    save(folder / "media.csv", frames | media)
    save(folder / "observations.csv", pd.DataFrame(observations).assign(deploymentID="d"))
    listing = listed(folder)
    return dict(zip(listing.photos["path"].str[0], listing.photos["species"])), listing.left_out


def test_a_frame_overrules_its_event_unless_a_person_is_in_that(tmp_path):
    times = [f"2021-01-0{day}T10:00:0{second}Z" for day in (1, 2, 3) for second in (0, 5)]
    seen = [
        ("", 0, "animal", "Pica pica"),
        ("b", 0, "blank", ""),
        ("", 2, "human", ""),
        ("c", 2, "animal", "Pica pica"),
    ]
    seen += [("d", 2, "animal", "Pica pica"), ("", 4, "animal", "Sus scrofa"), ("e", 4, "unclassified", "")]
    observations = [
        {"mediaID": frame, "eventStart": times[at], "eventEnd": times[at + 1], "observationType": kind}
        | {"scientificName": name}
        for frame, at, kind, name in seen
    ]
    species, left_out = camtrap_tables(tmp_path, observations, timestamp=times)
    assert species == {"a": "Pica pica", "e": "Sus scrofa", "f": "Sus scrofa"}
    assert left_out == {doubts.PERSON: 2, doubts.BLANK: 1}


def test_camtrap_dp_0_1_and_names_above_species(tmp_path):
    names = ["Ardea", "Ardea cinerea", "Anas", "Anas acuta", "Anas crecca", "Aves"]
    observations = {"sequenceID": list("123456"), "observationType": "animal", "scientificName": names}
    species, left_out = camtrap_tables(tmp_path, observations, sequenceID=list("123456"))
    assert species == {"a": "Ardea", "b": "Ardea", "d": "Anas acuta", "e": "Anas crecca"}
    assert left_out == {doubts.UNIDENTIFIED: 2}


@pytest.mark.parametrize(
    ("reason", "names"),
    [
        (doubts.PERSON, "Human,human_hiker,Human-Camera Trapper,person,Homo sapiens,Setup/Pickup"),
        (doubts.VEHICLE, "car,Official Vehicle,Motorcycle"),
        (doubts.BLANK, "empty,Blank,nothing here,No animal"),
        ("", "Hunter's hartebeest,caracal,Ghost Bat,non-human primate,mandrill,Homopus areolatus,boat-billed heron"),
    ],
)
def test_labels_that_leave_a_photo_out(reason, names):
    assert set(doubts.marks_of(pd.Series(names.split(",")), traps=True)) == {reason}


def test_a_plain_table_keeps_its_people_and_clusters_its_sites(tmp_path):
    touch(tmp_path, "a.jpg", "b.jpg")
    listing = listed(save(tmp_path / "t.csv", {"path": ["a.jpg", "b.jpg"], "class": ["person", "car"], "site": [1, 2]}))
    assert (len(listing.photos), listing.account()) == (2, [])
    assert not {"environment", "box"} & set(listing.photos)


def found(folder, names, files):
    touch(folder, *files)
    table = save(folder / "t.csv", {"file": names, "label": [f"row {number}" for number in range(len(names))]})
    listing = listed(table, columns={"path": "file"}, max_missing=1)
    return dict(zip(listing.photos["source_label"].str[4:].astype(int), listing.photos["path"])), listing.left_out


def test_a_photo_is_never_guessed(tmp_path):
    names = ["A/1.jpg", "B/1.jpg", "A/2.jpg", "3.jpg", "A/4.jpg", "B/4.jpg", "C:\\old\\É.JPG", "6.jpg"]
    files = [
        "x/A/dcim/1.png",
        "x/B/1.jpg",
        "B/2.jpg",
        "p/3.jpg",
        "q/3.jpg",
        "4.jpg",
        "e\u0301.webp",
        "r/6.jpg",
        "r/6.png",
    ]
    paths, left_out = found(tmp_path, names, files)
    assert paths == {0: "x/A/dcim/1.png", 1: "x/B/1.jpg", 6: "e\u0301.webp", 7: "r/6.jpg"}
    assert left_out == {MISSING: 1, UNSURE: 3}
    assert found(tmp_path / "more", ["A/1.jpg", "B/1.jpg"], ["B/1.jpg", "unlisted/1.jpg"])[0] == {1: "B/1.jpg"}


@pytest.mark.parametrize("seed", range(5))
def test_whichever_files_are_missing_no_row_gets_another_rows_photo(seed, tmp_path):
    names = [f"site{site}/{card}/IMG_{number}.JPG" for site in range(4) for card in ("c1", "c2") for number in range(5)]
    present = random.Random(seed).sample(range(len(names)), 12)
    paths, _ = found(tmp_path, names, [f"copy/{names[row]}" for row in present])
    assert paths == {row: f"copy/{names[row]}" for row in present}


def test_a_few_missing_photos_are_counted_and_many_stop_the_run(tmp_path):
    source, _ = export("coco", tmp_path / "export")
    files = sorted((tmp_path / "export/photos").iterdir())
    files[0].unlink()
    assert (listed(source).left_out[MISSING], listed(source).refusal) == (1, "")
    for file in files[1:32]:
        file.unlink()
    assert "will stop: 32 of the 64 photos" in "\n".join(create(tmp_path / "work", source, {}))
    with pytest.raises(ShiftsetError, match=r"32 of the 64 photos.*source\.root"):
        stages(Workspace(tmp_path / "work"), "fetch", "scan")
    assert len(listed(source, max_missing=0.5).photos) == 32


def test_sites_that_cannot_be_environments_or_are_not_wanted(tmp_path):
    for sites, why in [
        ("one", "from one site"),
        (FEW["photo"], "too many"),
        (FEW["site"].replace("Heath", ""), "no site"),
    ]:
        listing = listed(export("coco", tmp_path, FEW.assign(site=sites))[0])
        assert "environment" not in listing.photos
        assert why in " ".join(listing.facts)
    source = export("coco", tmp_path)[0]
    assert "cannot serve" not in " ".join(listed(source).facts)
    photos = listed(source, environments="cluster").photos
    assert "environment" not in photos
    assert set(photos["site"]) == set(SITES)


def test_one_observer_does_not_tie_two_sites_together():
    photos = pd.DataFrame({"species": "x", "rights_holder": "me", "date": "2020-01-01", "site": ["a", "a", "b"]})
    assert pd.factorize(together(photos, ["species"])["outing"])[0].tolist() == [0, 0, 1]


def test_sites_named_by_their_whereabouts_get_numbers(tmp_path):
    telling = ["51.49, 4.77", "-3.5_-77.3", "51°29'N 4°46'E", "31U 623456 5705432", "12 Mill Lane", "Hauptstraße 5"]
    plain = ["site 01", "B_DL_val 5", "1.10", "Plot 3.2", "2019-2020", "Old Road 2", "N12", "1.2.3"]
    names = telling + plain
    table = save(tmp_path / "t.csv", {"path": [f"{n}.jpg" for n in range(len(names))], "class": "a", "site": names})
    environments = listed(table, environment_column="site").photos["environment"].tolist()
    assert sorted(environments[: len(telling)]) == [f"site 0{number}" for number in range(2, 8)]
    assert environments[len(telling) :] == plain


def test_coordinates_in_a_plain_table(tmp_path):
    cells = {"Lat": ["51.5", "33,9° S", "", "0", "95"], "lon": ["-4.25", "18,5 E", "3", "0", "3"]}
    listing = listed(save(tmp_path / "t.csv", {"path": list("abcde"), "class": "a"} | cells))
    expected = [[51.5, -4.25], [-33.9, 18.5], *[[np.nan, np.nan]] * 3]
    np.testing.assert_array_equal(listing.photos[["latitude", "longitude"]], expected)
    assert "line 5, 6" in listing.notes[0]


def test_a_class_column_of_species_is_settled(tmp_path):
    table = {"path": list("abc"), "order": ["Strigiformes", "Strigiformes", "Carnivora"]}
    listing = listed(save(tmp_path / "t.csv", table | {"class": ["Bubo bubo", "Tyto alba", "Lynx lynx"]}))
    assert (listing.levels, listing.photos["species"][0]) == (["order", "species"], "Bubo bubo")
    assert "holds species" in listing.facts[0]
    for classes in (["Aves", "Aves", "Mammalia"], ["Birds", "Birds", "Mammals"]):
        listing = listed(save(tmp_path / "t.csv", table | {"class": classes}))
        assert (listing.levels, listing.facts) == (["class", "order"], [])


def test_a_source_without_chordates_is_included_whole(tmp_path):
    table = {"path": list("ab"), "kingdom": "Animalia", "class": ["Insecta", "Aves"]}
    for phyla, included in [(["Arthropoda", ""], [True, True]), (["Arthropoda", "Chordata"], [False, True])]:
        listing = listed(save(tmp_path / "t.csv", table | {"phylum": phyla}))
        assert (listing.photos["included"].tolist(), bool(listing.facts)) == (included, all(included))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, r"(?s)names the photos\? It has nr, klasse.*source\.columns\.path=nr"),
        ({"path": "{Nr}.jpg", "clas": "Klasse"}, "Did you mean class"),
        ({"path": "{Nr}.jpg", "Klasse": "class"}, r"Ours comes first: source\.columns\.class=klasse"),
        ({"path": "{Nr}.jpg", "class": "Klase"}, "Did you mean klasse"),
        ({"path": "{Nr}.jpg"}, "has no labels"),
    ],
)
def test_names_that_are_not_recognised_are_refused_at_init(columns, message, tmp_path):
    with pytest.raises(ShiftsetError, match=message):
        create(tmp_path / "work", export("own_table", tmp_path / "export")[0], {"source.columns": columns})
    assert not (tmp_path / "work").exists()


def test_damaged_exports_name_the_cause(tmp_path):
    edit_json(source := export("coco", tmp_path / "a")[0], lambda document: document["categories"].pop())
    (export("camtrap_dp", tmp_path / "b")[0] / "observations.csv").unlink()
    (export("darwin_core", tmp_path / "c")[0] / "occurrence.txt").write_text("gbifID\n1\n")
    (tmp_path / "d.zip").write_bytes(b"PK")
    export("coco", tmp_path / "e"), export("bioclip", tmp_path / "e")
    causes = {source: "does not name", "b": "lacks the package's observations", "c": "do not fit"}
    for path, cause in (causes | {"d.zip": "cannot be unpacked", "e": "more than one way"}).items():
        with pytest.raises(ShiftsetError, match=cause):
            listed(tmp_path / path)


def test_the_largest_box_in_shares_of_the_frame(tmp_path):
    source, _ = export("coco", tmp_path)
    larger = {"image_id": 70_001, "category_id": 0, "bbox": [480, -10, 600, 730]}
    edit_json(source, lambda document: (document["annotations"][1].pop("bbox"), document["annotations"].append(larger)))
    assert by_path(listed(source, crop=True))["box"][:3].tolist() == ["0.5 0 0.5 1", images.WHOLE, "0 0.25 0.5 0.5"]
    assert set(listed(source).photos["box"]) == {images.WHOLE}
    assert "box" not in listed(source, crop="centre").photos
    with pytest.raises(ShiftsetError, match="none of the source's photos has one"):
        listed(export("bioclip", tmp_path / "other")[0], crop="box")


def test_embed_sees_the_box_or_the_whole_frame_and_the_cache_knows_which(tiny_clip, tmp_path):
    """A red animal fills the left eighth of a wide green frame, where the centre square has none of it."""
    frame = Image.new("RGB", (320, 180), (0, 255, 0))
    frame.paste((255, 0, 0), (0, 0, 40, 180))
    frame.save(tmp_path / "a.png")
    table = save(tmp_path / "t.csv", {"path": ["a.png"], "class": "fox", "site": "x", "box": "0 0 40 180"})
    work = Workspace(tmp_path / "work")
    (tmp_path / "strangers").mkdir()
    frame.save(tmp_path / "strangers/b.png", compress_level=0)
    changes = {"source.environment_column": "site", "source.extra_ood": {"odd": str(tmp_path / "strangers")}}
    create(work.root, table, quick(tiny_clip) | changes)
    embeddings = []
    for crop, red in [("centre", 0), ("whole", 1 / 8), ("box", 1)]:
        stages(work, "fetch", "scan", changes={"source.crop": crop})
        out = Workspace(tmp_path / crop)
        out.features.parent.mkdir(parents=True)
        embed.run(work, out, load(work.params))
        assert Features(out.features)["pixels"][0, ..., 0].mean() / 255 == pytest.approx(red, abs=0.01)
        in_extra = Features(out.extra_features)["pixels"][0, ..., 0].mean() / 255
        assert in_extra == pytest.approx(min(red, 1 / 8), abs=0.01)  # it has no box, so it is seen whole
        embeddings.append(Features(out.features)["embedding"][0].tobytes())
    assert len(set(embeddings)) == 3
    scanned = work.read_photos()
    boxed = images.open_photo(*with_boxes(source_files(work.source_root(), scanned), scanned))
    assert boxed.getcolors() == [(40 * 180, (255, 0, 0))]
