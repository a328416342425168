"""Sources are read rightly or asked about, all that is not used is counted, and what `init` read stays as it is."""

import json
import re
import shlex
from datetime import datetime, timedelta
from itertools import product

import pandas as pd
import pytest
from PIL import ExifTags, Image

from helpers import picture, stages
from layouts import FLAT, LAYOUTS, UNREAD, Layout, empty, lines, photos
from shiftset import ShiftsetError
from shiftset.corpus.sources import cameras, doubts
from shiftset.corpus.sources.select import list_source
from shiftset.io import images
from shiftset.io.tables import read_table
from shiftset.params import Source
from shiftset.project import settings
from shiftset.project.create import create, pick_task
from shiftset.project.upgrade import plan_upgrade
from shiftset.schema.groups import together
from shiftset.schema.workspace import Workspace
from surveys import save


def source_of(*assignments):
    return settings.validate(settings.change({}, settings.parse(assignments))).source


def offered(path, *assignments):
    """The listing that each line of a refusal gives, when a shell hands it to `--set`."""
    with pytest.raises(ShiftsetError) as refusal:
        list_source(path, source_of(*assignments))
    answers = [shlex.split(line)[1::2] for line in re.findall(r"^ +(--set .*)", str(refusal.value), re.MULTILINE)]
    assert answers, refusal.value
    return {" ".join(answer): list_source(path, source_of(*assignments, *answer)) for answer in answers}


def is_right(listing, layout, root):
    """Whether it has the layout's photos, in classes and groups that are the layout's under any names."""
    rows = listing.photos
    rows = rows.assign(path=[(listing.root / path).relative_to(root).as_posix() for path in rows["path"]])
    if set(rows["path"]) != layout.truth.keys() or listing.refusal:
        return False
    pairs = set(zip(rows[listing.levels[0]], rows["path"].map(layout.truth)))
    groups = rows["group"].nunique() if "group" in rows else 0
    return len(pairs) == rows[listing.levels[0]].nunique() == 3 and groups == layout.groups


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_public_layout_is_read_rightly_or_asked_about(name, tmp_path):
    layout = LAYOUTS[name]
    path = layout.write(tmp_path)
    listings = offered(path).values() if layout.asks else [list_source(path, Source())]
    assert any(is_right(listing, layout, tmp_path) for listing in listings)


@pytest.mark.parametrize("name", UNREAD)
def test_what_cannot_be_read_is_named(name, tmp_path):
    files, message = UNREAD[name]
    with pytest.raises(ShiftsetError, match=message):
        list_source(Layout({}, files).write(tmp_path), Source())


def test_files_that_are_no_tables(tmp_path):
    (tmp_path / "a.json").write_text('{"predictions": [{"filepath": "a.jpg", "prediction": "x;y;z"}]}')
    pd.DataFrame({"image": [{"bytes": b"\xff" * 999, "path": "a.jpg"}], "label": 1}).to_parquet(tmp_path / "b.parquet")
    for name, message in {"a.json": "JSON in no format", "b.parquet": "photos embedded"}.items():
        with pytest.raises(ShiftsetError, match=message) as refusal:
            list_source(tmp_path / name, Source())
        assert len(str(refusal.value)) < 400


@pytest.mark.parametrize(
    "pattern",
    ["site{third}/{name}/{n}.jpg", "{style}/{at}/{n}.jpg", "{initial}/{n}.jpg", "{style}/class_{at}/{n}.jpg"],
)
def test_numbers_and_letters_that_are_places_or_classes_are_not_asked_about(pattern, tmp_path):
    layout = Layout(photos(pattern))
    assert is_right(list_source(layout.write(tmp_path), Source()), layout, tmp_path)


def test_a_class_called_mask_is_no_companion(tmp_path):
    root = Layout({}, empty("mask/a{n}.jpg") | empty("no_mask/b{n}.jpg") | empty("hat/c{n}_mask.jpg")).write(tmp_path)
    assert len(list_source(root, Source()).photos) == 108


def draw(root, *folders, as_masks=False):
    """Files with the same names in each folder."""
    for folder, number in product(folders, range(3)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        shades = Image.linear_gradient("L")
        (shades.point(lambda shade: 255 * (shade > 99)) if as_masks else shades).save(root / folder / f"{number}.png")


@pytest.mark.parametrize(("of_photos", "of_masks"), [("Bilder/{}", "Masken/{}"), ("{0}/{0}", "{0}/{0} GT")])
def test_masks_are_known_by_their_looks_and_photos_are_not(of_photos, of_masks, tmp_path):
    draw(tmp_path, *(pattern.format(name) for pattern in (of_photos, of_masks) for name in ("Riss", "Rost", "Loch")))
    assert len(list_source(tmp_path, Source()).photos) == 18
    draw(tmp_path, *map(of_masks.format, ("Riss", "Rost", "Loch")), as_masks=True)
    without_masks, _ = offered(tmp_path).values()
    folders = {path.rpartition("/")[0] for path in without_masks.photos["path"]}
    assert folders == set(map(of_photos.format, ("Riss", "Rost", "Loch")))


@pytest.mark.parametrize("names", [("mask", "no_mask"), ("masks", "gloves"), ("cat", "dog", "human")])
def test_everyday_classes_are_all_kept(names, tmp_path):
    draw(tmp_path, *names)
    assert set(list_source(tmp_path, Source()).photos["class"]) == set(names)


def test_a_doubtful_label_is_named_if_skip_was_set_for_something_else(tmp_path):
    draw(tmp_path, "cup", "pen", "old", "unsorted")
    assert "none: unsorted" in list_source(tmp_path, Source(skip=["old"])).notes[0]
    assert not list_source(tmp_path, Source(skip=["unsorted"])).notes


@pytest.mark.parametrize(("heading", "bursts"), [("Aufnahme", 18), ("uploaded", 0)])
def test_times_under_any_heading_give_bursts_unless_they_came_later(heading, bursts, tmp_path):
    table = lines(f"file,label,trap,{heading}", "{n}.jpg,{name},A,2023-03-01 {pair:02}:00:0{odd}")
    listing = list_source(Layout(FLAT, {"t.csv": table}, "t.csv").write(tmp_path), Source())
    assert len(set(together(listing.photos, listing.levels)["burst"]) - {""}) == bursts


@pytest.mark.parametrize(
    ("heading", "cells"), [("age", "{pair}"), ("size", "{pair}"), ("annotator", "{style}"), ("image_id", "I{n}")]
)
def test_a_column_that_is_no_id_is_unused_and_shown(heading, cells, tmp_path):
    table = lines(f"path,label,class_id,{heading}", "images/{n}.jpg,{name},{at}," + cells)
    listing = list_source(Layout(FLAT, {"t.csv": table}, "t.csv").write(tmp_path), Source())
    assert "group" not in listing.photos
    assert "  label → label: bowl, lamp, vase" in listing.roles
    assert any(line.startswith(f"  {heading} → unused: ") for line in listing.roles)


def test_every_file_and_row_is_counted(tmp_path):
    rows = "images/0.jpg,bowl\ngone.jpg,bowl\n,lamp\nblank.jpg,\ntwo.jpg,bowl\ntwo.jpg,lamp\nphone.heic,vase\n"
    files = dict.fromkeys(["blank.jpg", "two.jpg", "phone.heic", "unlisted/a.jpg", "notes.pdf"], "")
    root = Layout(FLAT, files | {"t.csv": lines("path,label", "images/{n}.jpg,{name}") + rows}).write(tmp_path)
    listing = list_source(root, Source(tables=["t.csv"]))
    assert (len(listing.photos), listing.strays) == (36, ["blank.jpg"])
    assert listing.account()[1:] == [
        "Left out: 1 with several labels, 1 with no file name, 1 not on the disk, 1 in a format that cannot be read.",
        "Not used: 2 further rows of the same photos, 1 photos that no row names, 1 .pdf files.",
    ]
    assert list_source(Layout(photos("{name}/{n}.jpg")).write(tmp_path / "clean"), Source()).account() == []


def scanned(work):
    printed = stages(work, "fetch", "scan")
    return work.read_photos(), printed


def test_a_column_that_appears_later_changes_nothing_until_it_has_a_role(tmp_path, capsys):
    file = Layout(FLAT, {"t.csv": lines("file_name,label", "images/{n}.jpg,{name}")}, "t.csv").write(tmp_path / "set")
    create(tmp_path / "work", file, {})
    work = Workspace(tmp_path / "work")
    assert settings.load(work.params).source.roles == {"file_name": "path", "label": "label"}
    before, _ = scanned(work)
    file.write_text(lines("file_name,label,species,domain", "images/{n}.jpg,{name},{third},{style}"))
    pd.testing.assert_frame_equal(scanned(work)[0], before)
    assert "not used: species, domain" in capsys.readouterr().err

    plan_upgrade(work, {"source.roles.domain": "environment", "source.columns.label": "species"}).apply()
    assert scanned(work)[0][["source_label", "environment"]].nunique().tolist() == [3, 2]
    file.write_text(lines("photo,species,domain", "images/{n}.jpg,{third},{style}"))
    with pytest.raises(ShiftsetError, match="gives a role to file_name"):
        scanned(work)


def test_folders_keep_their_roles_and_a_new_level_is_refused(tmp_path):
    tree = Layout(photos("{name}/{name} {style}/{n}.jpg")).write(tmp_path / "set")
    create(tmp_path / "work", tree, {})
    work = Workspace(tmp_path / "work")
    Layout(photos("{name}/old{third}/{n}.jpg"), {"t.csv": lines("path,label", "{n}.jpg,{style}")}).write(tree)
    rows, _ = scanned(work)
    assert (set(rows["class"]), "environment" in rows) == ({"bowl", "lamp", "vase"}, False)
    Layout(photos("{name}/{style}/take {n}/{n}.jpg")).write(tree)
    with pytest.raises(ShiftsetError, match="now has 3 levels"):
        scanned(work)


def test_roles_follow_a_source_that_moves_and_not_one_that_is_replaced(tmp_path):
    create(tmp_path / "work", Layout(photos("{name}/{n}.jpg")).write(tmp_path / "set"), {})
    work = Workspace(tmp_path / "work")
    assert plan_upgrade(work, {"source.path": "/disk/set"}).params.source.roles == {"folder_1": "class"}
    assert plan_upgrade(work, {"source.path": "/disk/other"}).params.source.roles is None


def test_a_named_class_level_that_crosses_the_first_is_the_task(tmp_path):
    root = Layout(photos("{style}/{name}/{n}.jpg") | photos("{style}/{name}/x{n}.jpg")).write(tmp_path)
    params = settings.validate({"split": {"held_out": []}, "cluster": {"n_clusters": 2, "size_min": 0.1}})
    listing = list_source(root, Source(ranks=["severity", "class"]))
    assert pick_task(listing, params)[0]["split.rank"] == "class"


def test_patterns_work_as_typed_and_in_quotes():
    for typed in ("{a}/{b}.jpg", '"{a}/{b}.jpg"'):
        assert source_of(f"source.columns.path={typed}").columns == {"path": "{a}/{b}.jpg"}


@pytest.mark.parametrize("heading", ["filename", "File name", "image"])
def test_other_headings_serve_for_the_path_of_any_table(heading, tmp_path):
    table = read_table(save(tmp_path / "t.csv", {heading: ["a\\b.jpg"], "score": [1]}))
    assert table["path"].tolist() == ["a/b.jpg"]


def test_crops_are_not_taken_for_animals(tmp_path):
    rows = {"path": list("ab"), "site": "north", "datetime": "2024-05-01 10:00:00"}
    for names, kingdom, include in [(["Apple", "Grape"], "", ""), (["Fox", "Hare"], "Animalia", "Animalia/Chordata")]:
        listing = list_source(save(tmp_path / "t.csv", rows | {"species": names}), Source())
        assert (set(listing.photos["kingdom"]), listing.include) == ({kingdom}, include)


def frames(root, pattern, names=("deer", "fox"), make="", between=timedelta(days=1), within=timedelta(seconds=2)):
    """At each of two stations, three visits of three frames for each name."""
    for visit, (station, name, _) in enumerate(product("AB", names, range(3))):
        for frame in range(3):
            exif = Image.Exif()
            exif[ExifTags.Base.Make] = make
            moment = datetime(2023, 3, 1, 9) + visit * between + frame * within
            exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{moment:%Y:%m:%d %H:%M:%S}"}
            file = root / pattern.format(station=station, name=name) / f"v{visit}_{frame}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 6)).save(file, exif=exif)
    return list_source(root, Source())


@pytest.mark.parametrize(("pattern", "make"), [("{station}/{name}", ""), ("{name}", "RECONYX"), ("{name}", "Canon")])
def test_exif_gives_bursts_and_fixed_cameras_whole_frames(pattern, make, tmp_path):
    listing = frames(tmp_path, pattern, make=make)
    bursts = together(listing.photos, listing.levels)["burst"]
    visits = listing.photos["path"].str.extract(r"v(\d+)_", expand=False)
    assert pd.factorize(bursts)[0].tolist() == pd.factorize(visits)[0].tolist()
    assert listing.traps == ("box" in listing.photos) == (make != "Canon")


@pytest.mark.parametrize(
    "times", [{"between": timedelta(seconds=6)}, {"between": timedelta(days=9), "within": timedelta(days=1)}]
)
def test_one_sitting_and_single_photos_are_no_camera_trap(times, tmp_path):
    listing = frames(tmp_path, "{name}", ("mug", "pen"), **times)
    assert ("date" in listing.photos, listing.traps) == (False, False)


def test_frames_just_after_a_person_are_left_out_of_folders(tmp_path):
    frames(tmp_path, "{station}/{name}", ("deer", "fox", "Human"))
    (tmp_path / "A/Human/v6_2.jpg").rename(tmp_path / "A/fox/v6_2.jpg")
    assert list_source(tmp_path, Source()).left_out == {doubts.PERSON: 17, doubts.WITH_PERSON: 1}


def test_people_and_blanks_in_another_language(tmp_path):
    listing = frames(tmp_path, "{station}/{name}", ("Reh", "Dachs", "Mensch", "Leer"))
    assert listing.left_out == {doubts.PERSON: 18, doubts.BLANK: 18}


def test_photos_without_times_are_only_sampled(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(cameras, "time_and_camera", lambda path: opened.append(path) or ("", ""))
    root = Layout({f"{name}/{n}.jpg": "" for name in "ab" for n in range(200)}).write(tmp_path)
    roles = list_source(root, Source()).settings["source.roles"]
    list_source(root, Source(roles=roles), settled=True)
    assert len(opened) == cameras.SAMPLE


def boxed(folder, box, **columns):
    for number in range(4):
        picture(number, (200, 100)).save(folder / f"{number}.jpg")
    return save(
        folder / "t.csv", {"path": [f"{n}.jpg" for n in range(4)], "label": list("abab"), "bbox": box} | columns
    )


def test_boxes_that_fall_outside_are_asked_about(tmp_path):
    listings = offered(boxed(tmp_path, json.dumps([100, 50, 150, 75])), "source.crop=box")
    assert set(listings["source.boxes=corners"].photos["box"]) == {"0.5 0.5 0.25 0.25"}
    assert set(listings["source.boxes=centres"].photos["box"]) == {"0.125 0.125 0.75 0.75"}
    assert set(listings["source.boxes=sizes"].photos["box"]) == {"0.5 0.5 0.5 0.5"}


def test_a_stated_size_that_is_not_the_photos_is_asked_about_unless_the_boxes_settle_it(tmp_path):
    listings = offered(boxed(tmp_path, "20 20 40 40", width=400, height=200), "source.crop=box")
    assert set(listings["source.box_frame=stated"].photos["box"]) == {"0.05 0.1 0.1 0.2"}
    assert set(listings["source.box_frame=photo"].photos["box"]) == {"0.1 0.2 0.2 0.4"}
    reduced = boxed(tmp_path, "200 100 100 100", width=400, height=200)
    assert set(list_source(reduced, Source(crop="box")).photos["box"]) == {"0.5 0.5 0.25 0.5"}


@pytest.mark.parametrize("suffix", [".ppm", ".jp2", ".tga", ".pcx", ".qoi", ".sgi"])
def test_formats_that_pillow_decodes_by_itself(suffix, tmp_path):
    picture(0, (24, 16)).save(file := tmp_path / f"a{suffix}")
    assert images.open_photo(file).tobytes() == picture(0, (24, 16)).tobytes()


def test_postscript_is_never_decoded_and_heic_is_named(tmp_path):
    picture(0, (24, 16)).save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(images.Unreadable, match="not an image"):
        images.open_photo(tmp_path / "a.jpg")
    with pytest.raises(images.Unreadable, match="HEIC"):
        images.decode(b"\0\0\0\x18ftypheic" + bytes(40))
