import hashlib
import json
import os
import random
import unicodedata
from itertools import product

import pandas as pd
import pytest

from helpers import plant, stages
from shiftset import ShiftsetError
from shiftset.corpus.sources.select import list_source, sample
from shiftset.io import hashes
from shiftset.io.paths import match_paths
from shiftset.params import Source
from shiftset.project.create import create
from shiftset.schema.taxonomy import RANKS, finest_taxon
from shiftset.schema.workspace import Workspace

MAGPIE = "03735_Animalia_Chordata_Aves_Passeriformes_Corvidae_Pica_pica"
COMMA = "01990_Animalia_Arthropoda_Insecta_Lepidoptera_Nymphalidae_Polygonia_c-album"
DECOY = "09000_Plantae_Tracheophyta_Liliopsida_Poales_Poaceae_Animalia_Chordata"


def listed(path, **source):
    return list_source(path, Source(**source)).photos.sort_values("path").set_index("path")


def tree(root, *folders):
    """A tree with an empty file in each folder, which is all that listing needs."""
    for folder in folders:
        (root / folder).mkdir(parents=True)
        (root / folder / "a.jpg").touch()
    return root


def saved_table(folder, *lines):
    """A table whose photos exist. Lines are given without their path, which is 2.jpg in line 2."""
    rows = [f"{number}.jpg,{line}" for number, line in enumerate(lines[1:], 2)]
    for row in rows:
        (folder / row.partition(",")[0]).touch()
    (folder / "t.csv").write_text("\n".join([f"path,{lines[0]}", *rows]), encoding="utf-8")
    return folder / "t.csv"


def by_line(folder, *lines, **source):
    return list_source(saved_table(folder, *lines), Source(**source))


def scanned(tmp_path, source):
    work = Workspace(tmp_path / "work")
    if not work.root.exists():
        create(work.root, source, {})
    stages(work, "fetch", "scan")
    return pd.read_parquet(work.photos).set_index("path")


def test_ranks_are_parsed_not_searched_for(tmp_path):
    plant(root := tmp_path / "Animalia_Chordata/val", f"{MAGPIE}/a.jpg", f"{COMMA}/b.jpg", f"{DECOY}/c.jpg")
    photos = listed(root)
    assert photos["included"].tolist() == [False, True, False]
    assert photos["species"].tolist() == ["Polygonia c-album", "Pica pica", "Animalia Chordata"]
    assert listed(root, include="insecta")["included"].tolist() == [True, False, False]
    with pytest.raises(ShiftsetError, match="Did you mean Chordata"):
        listed(root, include="Animalia/Cordata")


def test_clutter_links_and_odd_names(tmp_path):
    odd = [f"{MAGPIE}/{name}" for name in ['a, "b" $c.JPG', "é.webp", "=1+1.png"]]
    plant(root := tmp_path / "val", *odd, f"{MAGPIE}/._a.jpg", f"__MACOSX/{MAGPIE}/a.jpg", "stray.jpg")
    plant(root, f"{MAGPIE}/.DS_Store", f"{MAGPIE}/Thumbs.db", "notes.txt")
    plant(tmp_path, "elsewhere/b.jpg", "outside.jpg")
    (root / DECOY).mkdir()
    (root / COMMA).symlink_to(tmp_path / "elsewhere")
    (root / MAGPIE / "loop").symlink_to(root)
    (root / MAGPIE / "up").symlink_to(tmp_path)
    (root / "self").symlink_to(root / "self")
    (root / MAGPIE.replace("03735", "00001")).symlink_to(root / MAGPIE)
    assert list(listed(root).index) == sorted([f"{COMMA}/b.jpg", *odd])
    assert list_source(root, Source()).strays == ["stray.jpg"]


def test_a_source_one_level_too_high(tmp_path):
    plant(tmp_path, f"2021_valid/{MAGPIE}/a.jpg")
    assert list(listed(tmp_path).index) == [f"2021_valid/{MAGPIE}/a.jpg"]
    plant(tmp_path, f"train_mini/{MAGPIE}/a.jpg")
    with pytest.raises(ShiftsetError, match=r"more than one tree.*train_mini"):
        listed(tmp_path)


def test_nested_folders(tmp_path):
    plant(tmp_path, "top/Aves/Passeriformes/a.jpg", "top/Aves/Anseriformes/b.jpg", "top/Mammalia/NA/c.jpg")
    photos = listed(tmp_path / "top")
    assert photos[["class", "order"]].to_numpy().tolist()[1:] == [["Aves", "Passeriformes"], ["Mammalia", ""]]
    assert photos["included"].all()
    assert listed(tmp_path)["order"].tolist() == photos["order"].tolist()
    assert listed(tmp_path, ranks="class,order")["order"].tolist() == photos["order"].tolist()
    with pytest.raises(ShiftsetError, match="Did you mean Aves"):
        listed(tmp_path / "top", include="Avs")


def test_a_table_with_some_ranks(tmp_path):
    text = "Export\nPath;Class;Genus;Species;Site\nx\\a.jpg;Aves;Pica;pica;N\n"
    text += "x\\b.jpg;aves ;NA;;S\nx\\c.jpg;Aves;Pica;Pica pica;S\n"
    (table := tmp_path / "t.csv").write_text(text)
    photos = listed(table, environment_column="site")
    assert photos[["class", "genus", "species", "environment"]].to_numpy().tolist() == [
        ["Aves", "Pica", "Pica pica", "N"],
        ["Aves", "", "", "S"],
        ["Aves", "Pica", "Pica pica", "S"],
    ]
    table.write_text(text + "x/a.jpg;Mammalia;;;N\n")
    assert list_source(table, Source()).left_out == {"with several labels": 1}


def test_a_tables_photos_can_be_elsewhere(tmp_path):
    (table := tmp_path / "t.csv").write_text("path,class,order\nx/a.jpg,Aves,A\n")
    assert list_source(table, Source(root="photos")).root == tmp_path / "photos"
    assert list_source(table, Source(root=str(tmp_path / "elsewhere"))).root == tmp_path / "elsewhere"


def test_absolute_paths_in_parquet_become_relative(tmp_path):
    (tmp_path / "tables").mkdir()
    plant(tmp_path, "p/x/a.jpg", "p/y/b.jpg")
    rows = {"path": [str(tmp_path / "p/x/a.jpg"), "../p/y/b.jpg"], "class": "Aves", "order": ["A", None]}
    pd.DataFrame(rows).to_parquet(table := tmp_path / "tables/t.parquet")
    listing = list_source(table, Source())
    assert (listing.root, list(listing.photos["path"])) == (tmp_path / "p", ["x/a.jpg", "y/b.jpg"])


@pytest.mark.parametrize("folder", ["val", "2021_valid"])
def test_credits_come_from_the_json(tmp_path, folder):
    plant(tmp_path / folder, f"{MAGPIE}/a.jpg", f"{MAGPIE}/b.jpg")
    image = {
        "file_name": f"val/{MAGPIE}/a.jpg",
        "license": 3,
        "rights_holder": "=x",
        "date": "2011-07-15 00:00:00+00:00",
        "latitude": -33.5,
        "longitude": 18.25,
    }
    (tmp_path / "val.json").write_text(json.dumps({"images": [image], "licenses": [{"id": 3, "name": "CC BY"}]}))
    for _ in ("parsed", "remembered"):
        photos = scanned(tmp_path, tmp_path / folder)
        assert photos[["license", "rights_holder"]].to_numpy().tolist() == [["CC BY", "=x"], ["", ""]]
        assert photos[["latitude", "longitude"]].fillna(99.0).to_numpy().tolist() == [[-33.5, 18.25], [99, 99]]


def test_a_photo_replaced_under_the_same_name_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "SETTLED_NS", 0)
    plant(tmp_path / "val", f"{MAGPIE}/a.jpg")
    scanned(tmp_path, tmp_path / "val")
    before = (photo := tmp_path / "val" / MAGPIE / "a.jpg").stat()
    photo.write_bytes(new := photo.read_bytes()[::-1])
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scanned(tmp_path, tmp_path / "val")["sha256"].tolist() == [hashlib.sha256(new).hexdigest()]


def test_the_sample_is_seeded_and_outlasts_additions():
    paths = pd.Series([f"taxon/{number}.jpg" for number in range(1000)])
    chosen = set(sample(paths[:990], 50, 0))
    assert chosen == set(sample("val/" + paths[:990][::-1], 50, 0)) != set(sample(paths[:990], 50, 1))
    assert all(row >= 990 for row in set(sample(paths, 50, 0)) - chosen)


def test_unknown_names_place_a_photo_nowhere(tmp_path):
    lines = ["a,Chordata,Aves,A,North", "b,,Reptilia,B,north", "c,Chordata,Aves,UNKNOWN,North", "d,Mollusca,,,south"]
    (table := tmp_path / "t.csv").write_text(
        "\n".join(["path,phylum,class,order,site", *lines, "e,Chordata,Aves,A,NORTH"])
    )
    listing = list_source(table, Source(environment_column="site"))
    assert listing.photos[["path", "included", "order", "environment"]].to_numpy().tolist() == [
        ["a", True, "A", "North"],
        ["c", True, "Indet", "North"],
        ["d", False, "", "south"],
        ["e", True, "A", "North"],
    ]
    assert listing.strays == ["b"]
    with pytest.raises(ShiftsetError, match="Did you mean Aves"):
        listed(table, include="Chordata/Avs")


THINGS = ("dog", "train", "house")


@pytest.mark.parametrize(
    "pattern", ["{}/{}", "set/kfold/{}/{}", "{}/images/{}", "{}/train/{} {}/test/{}", "val/{}/{} train/{}/{}"]
)
def test_recurring_classes_lie_under_environments(pattern, tmp_path):
    pairs = list(product(["art", "photo", "sketch"], THINGS))[:-2]
    folders = {part.format(*pair): pair for pair in pairs for part in pattern.split()}
    listing = list_source(tree(tmp_path, *folders), Source())
    assert (listing.levels, listing.taxonomy, listing.notes, listing.strays) == (["class"], False, [], [])
    read = {row["path"]: (row["environment"], row["class"]) for _, row in listing.photos.iterrows()}
    assert read == {f"{folder}/a.jpg": pair for folder, pair in folders.items()}
    assert listing.photos["included"].all()


@pytest.mark.parametrize(
    ("folders", "levels", "taxonomy"),
    [
        ("dog train house", ["class"], False),
        ("bullet_train steam_train", ["class"], False),
        ("train/dog train/cat test/dog test/cat", ["class"], False),
        ("seg_train/seg_train/dog seg_train/seg_train/cat seg_test/seg_test/dog", ["class"], False),
        ("Aves Mammalia", ["class"], True),
        ("Aves/Strigiformes Aves/other Mammalia/other", ["class", "order"], True),
        ("birds/Strigiformes mammals/Carnivora", ["class", "order"], True),
        ("vehicle/car vehicle/bus vehicle/other seat/stool seat/sofa seat/other", ["class", "order"], False),
    ],
)
def test_trees_without_environments(folders, levels, taxonomy, tmp_path):
    listing = list_source(tree(tmp_path, *folders.split()), Source())
    assert (listing.levels, listing.taxonomy, listing.notes) == (levels, taxonomy, [])
    assert "environment" not in listing.photos
    assert listing.photos["included"].sum() == len(folders.split())


def test_levels_of_any_name(tmp_path):
    tree(root := tmp_path / "tree", "shoe/boot/shop", "shoe/clog/street", "hat/cap/shop")
    photos = listed(root, ranks="Label,sub type,domain", include="shoe")
    assert photos[["source_label", "sub_type", "environment", "included", "class"]].to_numpy().tolist() == [
        ["hat", "cap", "shop", False, ""],
        ["shoe", "boot", "shop", True, ""],
        ["shoe", "clog", "street", True, ""],
    ]
    assert finest_taxon(photos, ["source_label", "sub_type"]).tolist() == ["hat/cap", "shoe/boot", "shoe/clog"]
    for ranks, message in [(None, r"source\.ranks"), ("a,A", "twice"), ("domain", "no level"), ("a,b,c,d", "fewer")]:
        with pytest.raises(ShiftsetError, match=message):
            listed(root, ranks=ranks)


def test_scan_records_the_levels(tmp_path):
    photos = scanned(tmp_path, tree(tmp_path / "tree", *map("/".join, product("xy", THINGS))))
    described = json.loads(Workspace(tmp_path / "work").source.read_text())
    assert (described["levels"], described["taxonomy"], described["include"]) == (["class"], False, "")
    assert set(photos) == {*RANKS, "environment", "included", "sha256"}


def test_tables_of_things(tmp_path):
    listing = by_line(tmp_path, "Label,domain", "mug,web", "unknown,NA", "NA,web")
    assert (listing.levels, listing.taxonomy, listing.strays, listing.notes) == (["source_label"], False, ["4.jpg"], [])
    assert listing.photos[["source_label", "environment"]].to_numpy().tolist() == [["mug", "web"], ["unknown", "NA"]]
    listing = by_line(tmp_path, "model,group,shop", "a,x,1", "b,y,2", ranks="group,model", environment_column="shop")
    assert listing.levels == ["source_group", "model"]
    assert "group" not in listing.photos
    assert "environment" not in by_line(tmp_path, "domain,class,order", "Eukaryota,Aves,A", "Bacteria,B,C").photos
    with pytest.raises(ShiftsetError, match="no environment in line 3"):
        by_line(tmp_path, "class,environment", "mug,a", "mug,", "cup,b")


def test_trust_in_a_phylum_is_mentioned_only_where_it_is_misplaced(tmp_path):
    assert by_line(tmp_path, "class,order", "Aves,A", "Mammalia,B").notes == []
    assert by_line(tmp_path, "class,order", "Insecta,A", "Arachnida,B").notes == []
    assert "Insecta lies outside" in by_line(tmp_path, "class,order", "Aves,A", "Insecta,B").notes[0]


@pytest.mark.parametrize("missing", ["", "NA", "NULL", "NaN", "None", "#N/A", "unknown"])
def test_gaps_that_other_rows_settle_are_filled(missing, tmp_path):
    lines = [
        ("Animalia,Aves,Passeriformes,Prunella", "Animalia,Aves,Passeriformes,Prunella"),
        ("Metazoa,Aves,?,Prunella", "Animalia,Aves,Passeriformes,Prunella"),
        ("?,?,Passeriformes,Pica", "Animalia,Aves,Passeriformes,Pica"),
        ("Plantae,Magnoliopsida,Lamiales,Prunella", "Plantae,Magnoliopsida,Lamiales,Prunella"),
        ("Animalia,?,Perciformes,Perca", "Animalia,Actinopterygii,Perciformes,Perca"),
        ("Plantae,,,Pica", "Plantae,,,Pica"),  # a namesake in another kingdom settles nothing
    ]
    listing = by_line(tmp_path, "kingdom,class,order,genus", *(given.replace("?", missing) for given, _ in lines))
    assert listing.photos[listing.levels].agg(",".join, axis=1).tolist() == [right for _, right in lines]
    assert listing.photos["included"].tolist() == [True, True, True, False, True, False]
    assert listing.notes == []


def test_contradictions_are_named(tmp_path):
    lines = ["class,order", *["Aves,Strigiformes", "Aves,other", "Mammalia,other"] * 4]
    assert by_line(tmp_path, *lines).notes == []
    listing = by_line(tmp_path, *lines, "Mammalia,Strigiformes")
    assert "Strigiformes is in the class Mammalia, but elsewhere in Aves (line 14)" in listing.notes[0]
    assert "14.jpg" not in set(listing.photos["path"])
    with pytest.raises(ShiftsetError, match="contradicts itself in 3 lines"):
        by_line(tmp_path, *lines, *["Birds,Strigiformes"] * 3)


def test_a_site_is_one_however_it_is_spelled(tmp_path):
    sites = {"01": ["01", "01", "1", "1.0"], "Río": ["Río", "Ri\u0301o", "RÍO\u200b"], "NA": ["NA"]}
    sites |= {"1.1": ["1.1"], "1.10": ["1.10"], "10": ["10"], "a b": ["a b", "a  b", "a b."]}
    rows = [(name, spelling) for name, spellings in sites.items() for spelling in spellings]
    listing = by_line(tmp_path, "class,site", *(f"mug,{spelling}" for _, spelling in rows), environment_column="site")
    assert listing.photos["environment"].tolist() == [name for name, _ in rows]


def test_parquet_reads_as_csv_does(tmp_path):
    expected = by_line(tmp_path, "class,site,date", "1,1,2020-06-01 06:00:00", "2,,2020-06-02 07:00:00").photos
    dates = pd.to_datetime(["2020-06-01 06:00", "2020-06-02 07:00"])
    frame = pd.DataFrame({"path": ["2.jpg", "3.jpg"], "class": [1.0, 2.0], "site": [1, None], "date": dates})
    frame.assign(picture=b"\xff\xd8", boxes=[[1, 2], []]).to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(list_source(tmp_path / "t.parquet", Source()).photos, expected)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Timestamp", "2020-12-31T10:15:00Z"),
        ("date,time", "31/12/2020,10:15"),
        ("observed_on,time", "44196,0.427083333"),
        ("date,datetime", "2020-12-31,20201231_101500"),
        ("year,month,day,time", "2020,12,31,10:15:00 AM"),
    ],
)
def test_dates_under_their_usual_headings(headings, cells, tmp_path):
    listing = by_line(tmp_path, f"class,{headings}", f"mug,{cells}", "mug")
    assert (listing.photos["date"].tolist(), listing.notes) == (["2020-12-31 10:15:00", ""], [])


def test_doubtful_dates_are_named(tmp_path):
    assert "'spring' (line 3)" in by_line(tmp_path, "class,date", "a,2020-01-02", "a,spring", "a,NA").notes[0]
    assert "day or the month first" in by_line(tmp_path, "class,date", "a,1/2/2020").notes[0]
    assert by_line(tmp_path, "class,date", "a,1/2/2020", "a,1/22/2020", "a,NA").notes == []
    assert "date" not in by_line(tmp_path, "class,time", "a,night").photos


def test_a_site_column_is_kept_but_an_address_is_not_one(tmp_path):
    assert by_line(tmp_path, "class,location,Deployment ID", "a,gs://x/1.jpg,d1").photos["site"].tolist() == ["d1"]
    assert "site" not in by_line(tmp_path, "class,location", "a,gs://x/1.jpg").photos


def test_row_order_changes_nothing(tmp_path):
    lines = ["Aves,,Pica,01", "aves,A,Pica,1", "Aves,A,,b", ",A,Corvus,B", "Mammalia,C,Mus,1.0", "NA,NA,Mus,01"]
    header, *rows = saved_table(tmp_path, "class,order,genus,site", *lines).read_text().split("\n")
    expected = listed(tmp_path / "t.csv", environment_column="site")
    for seed in range(5):
        (tmp_path / "t.csv").write_text("\n".join([header, *random.Random(seed).sample(rows, len(rows))]))
        pd.testing.assert_frame_equal(listed(tmp_path / "t.csv", environment_column="site"), expected)


def test_photos_are_found_as_the_disk_spells_them(tmp_path):
    plant(tmp_path, *(unicodedata.normalize("NFD", name) for name in ["été/é.jpg", "été/B.JPG"]))
    (tmp_path / "t.csv").write_text("path,class\nété/é.jpg,a\nété/b.jpg,a\nété/gone.jpg,a\n", encoding="utf-8")
    plant(tmp_path, "unlisted/gone.jpg")
    listing = list_source(tmp_path / "t.csv", Source(max_missing=0.5))
    assert [(listing.root / path).exists() for path in listing.photos["path"]] == [True, True]
    assert "1 of the 3 photos" in listing.notes[0]


def test_a_linked_folder_that_is_gone_stops_the_listing(tmp_path):
    tree(root := tmp_path / "tree", "dog", "cat")
    (root / "notes.txt").symlink_to(tmp_path / "gone.txt")
    (root / "t.csv").write_text("path,class\ndog/a.jpg,dog\nfox/deep/a.jpg,fox\n")
    assert len(listed(root)) == len(listed(root / "t.csv")) == 2
    (root / "fox").symlink_to(tmp_path / "unplugged/fox")
    for source in (root, root / "t.csv"):
        with pytest.raises(ShiftsetError, match=r"tree/fox \(to .*unplugged/fox\)"):
            listed(source)


@pytest.mark.parametrize("start", ["", "../linked/", "{}/linked/"])
def test_a_photo_from_elsewhere_changes_no_other_path(start, tmp_path):
    names = [f"{folder}/{number}.jpg" for folder in "xy" for number in range(3)]
    plant(tmp_path / "disk/photos", *names)
    plant(tmp_path, "other/new.jpg")
    (tmp_path / "linked").symlink_to(tmp_path / "disk/photos")
    (tmp_path / "tables").mkdir()
    table = tmp_path / ("tables/t.csv" if start else "linked/t.csv")
    text = "path,class\n" + "".join(f"{start.format(tmp_path)}{name},a\n" for name in names)
    table.write_text(text)
    assert list(listed(table).index) == names

    table.write_text(f"{text}{tmp_path}/other/new.jpg,a\n")
    listing = list_source(table, Source())
    *others, new = listing.photos["path"]
    assert others == names
    assert (listing.root / new).samefile(tmp_path / "other/new.jpg")
    from_common_folder = pd.Series(["linked/x/0.jpg", "other/new.jpg"])
    assert match_paths(from_common_folder, listing.photos["path"], listing.root).tolist() == ["x/0.jpg", new]
