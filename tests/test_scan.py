import hashlib
import json
import os

import pandas as pd
import pytest

from helpers import plant, stages
from shiftset import ShiftsetError
from shiftset.core import files
from shiftset.core.params import Source
from shiftset.core.workspace import Workspace
from shiftset.project.create import create
from shiftset.scan.select import list_source, sample

MAGPIE = "03735_Animalia_Chordata_Aves_Passeriformes_Corvidae_Pica_pica"
COMMA = "01990_Animalia_Arthropoda_Insecta_Lepidoptera_Nymphalidae_Polygonia_c-album"
DECOY = "09000_Plantae_Tracheophyta_Liliopsida_Poales_Poaceae_Animalia_Chordata"


def listed(path, **source):
    return list_source(path, Source(**source)).photos.sort_values("path").set_index("path")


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
    with pytest.raises(ShiftsetError, match="one level too high"):
        listed(tmp_path, ranks="class,order")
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
    with pytest.raises(ShiftsetError, match=r"twice.*x/a\.jpg \(line 6\)"):
        listed(table)


def test_a_tables_photos_can_be_elsewhere(tmp_path):
    (table := tmp_path / "t.csv").write_text("path,class,order\nx/a.jpg,Aves,A\n")
    assert list_source(table, Source(root="photos")).root == tmp_path / "photos"
    assert list_source(table, Source(root=str(tmp_path.parent))).root == tmp_path.parent


def test_absolute_paths_in_parquet_become_relative(tmp_path):
    (tmp_path / "tables").mkdir()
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
    }
    (tmp_path / "val.json").write_text(json.dumps({"images": [image], "licenses": [{"id": 3, "name": "CC BY"}]}))
    for _ in ("parsed", "remembered"):
        photos = scanned(tmp_path, tmp_path / folder)
        assert photos[["license", "rights_holder"]].to_numpy().tolist() == [["CC BY", "=x"], ["", ""]]


def test_a_photo_replaced_under_the_same_name_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SETTLED_NS", 0)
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
    assert listing.notes == []
    with pytest.raises(ShiftsetError, match="Did you mean Aves"):
        listed(table, include="Chordata/Avs")
