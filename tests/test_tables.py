import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftset import ShiftsetError
from shiftset.io import tables
from shiftset.io.paths import match_paths
from shiftset.io.tables import cell_texts, numbers, possible_headers, read_table, tidy, write_table

SAVED = {
    "clean": "path,genus,score\na/b.jpg,NA,0.25\nc é.jpg,Pica,1e-3\n",
    "bom and crlf": "\ufeffpath,genus,score\r\na/b.jpg,NA,0.25\r\nc é.jpg,Pica,1e-3\r\n",
    "old mac": "path,genus,score\ra/b.jpg,NA,0.25\rc é.jpg,Pica,1e-3",
    "german excel": "sep=;\nPath;Genus;SCORE;;\na\\b.jpg;NA;0,25;;\n;;;;\nc é.jpg;Pica;1,0E-03;;\n",
    "title and gaps": 'My photos, 2027\n\n"path", genus , score\n\n ./a/b.jpg , NA , 25%\nc é.jpg,Pica,0.001\n\n',
    "tabs and a second header": "path\tgenus\tscore\na/b.jpg\tNA\t.25\npath\tgenus\tscore\nc é.jpg\tPica\t0.001\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_read_alike(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "t.csv")
    assert table[["path", "genus"]].to_numpy().tolist() == [["a/b.jpg", "NA"], ["c é.jpg", "Pica"]]
    assert numbers(table, "score", "t").tolist() == [0.25, 0.001]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK\x03\x04\x81\x8d\x90", "CSV UTF-8"),
        (b'path,note\na.jpg,\nb.jpg,"big\nc.jpg,\n', "line 3: a cell starts with a quote"),
        (b'path,note\na.jpg,"big\nb.jpg,\nc.jpg,"small\nd.jpg,\n', "line 2: a cell starts with a quote"),
        (b'path,note\na.jpg,"big\nb.jpg,5"\nc.jpg,\n', "line 2: a cell starts with a quote"),
        pytest.param(b'path,note\na.jpg,"big\n' + b"b.jpg,\n" * 30_000, "line 2: a cell starts with a", id="long"),
        (b"file,score\na.jpg,1\n", "no header with a `path`"),
        (b"path,score\na.jpg,0,5\n", "line 2: it has 3 cells"),
        (b"path,score,Score\na.jpg,1,2\n", "more than one column called score"),
        (b"path,score\n,1\n", "no path in line 2"),
        (b"title\npath,score\na.jpg,1\nb.jpg,nan\n", r"line 4 \(b.jpg"),
        (b"path,score\na.jpg,inf\n", "finite"),
        (b'path,score\na.jpg,"1,234"\nb.jpg,0.5\n', "thousands separators"),
        (b'path,score\na.jpg,"1,234"\nb.jpg,850\n', "thousands separators"),
        (b'path,score\n"a.jpg,1\nb.jpg,0.5\n', "quote"),
    ],
)
def test_bad_files_name_the_cause(data, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(ShiftsetError, match=message):
        numbers(read_table(tmp_path / "t.csv"), "score", "t")


@given(st.lists(st.text("=+-@'\",;$aé", min_size=1), min_size=1, max_size=5))
def test_text_is_never_a_formula_and_comes_back_whole(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round trip.csv"
    write_table(path, pd.DataFrame({"path": texts, "holder": texts, "number": -1}))
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            assert row["path"][0] not in "=+-@"
            assert row["holder"][0] not in "=+-@"
            assert row["number"] == "-1"
    assert read_table(path)["path"].tolist() == read_table(path)["holder"].tolist() == texts


def test_accents_match_in_either_encoding():
    assert match_paths(pd.Series(["e\u0301.jpg", "x.jpg"]), ["\xe9.jpg"]).fillna("").tolist() == ["\xe9.jpg", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Río Frío", "Peña", "Châtel", "Müller’s – wood", "€"])
def test_one_accent_survives_in_a_long_file(encoding, name, tmp_path):
    sites = ["north"] * 5000
    sites[3217] = name
    text = "path;site\r\n" + "".join(f"{row}.jpg;{site}\r\n" for row, site in enumerate(sites))
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t.csv")["site"].tolist() == sites


def test_quotes_and_line_breaks_that_belong_to_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CELLS_AT_ONCE", 6)
    (tmp_path / "t.csv").write_text('path,note,n\na.jpg,"one, two,\nthree",1\nb.jpg,5" long,2\nc.jpg,"see\nb.jpg",3\n')
    table = read_table(tmp_path / "t.csv")
    assert table["note"].to_dict() == {2: "one, two,\nthree", 4: '5" long', 5: "see\nb.jpg"}


def test_numbers_in_a_frame_or_parquet_file_are_never_text(tmp_path):
    values = np.random.default_rng(0).random(3, dtype=np.float32)
    frame = pd.DataFrame({"Path": ["a\\b", "c", "d"], "Probability back pack": values, "n": [1, 2, 3], "no": np.nan})
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (tidy(frame, "frame"), read_table(tmp_path / "t.parquet")):
        assert table["path"].tolist() == ["a/b", "c", "d"]
        assert (table["probability_back_pack"].dtype, table["n"].dtype) == (np.float32, np.int64)
        assert numbers(table, "probability_back_pack", "t").tolist() == values.tolist()
        assert table["no"].tolist() == ["", "", ""]
    assert list(frame) == ["Path", "Probability back pack", "n", "no"]


@pytest.mark.parametrize("scores", [[0.5, np.nan], [0.5, np.inf], pd.array([1, None], "Int64"), [0.5, None], [1, "x"]])
def test_a_frames_bad_number_is_named(scores):
    with pytest.raises(ShiftsetError, match=r"line 1 \(b"):
        numbers(tidy(pd.DataFrame({"path": ["a", "b"], "score": scores}), "frame"), "score", "frame")


def test_numbers_become_the_text_of_a_csv_file():
    assert cell_texts(pd.Series([1.0, np.nan, 1.5, 10.0])).tolist() == ["1", "", "1.5", "10"]
    assert cell_texts(pd.Series([1.0, None], dtype="category")).tolist() == ["1", ""]
    assert cell_texts(pd.Series(["01", "1.0"])).tolist() == ["01", "1.0"]


def test_a_path_from_a_folder_above_the_root_still_matches():
    typed = pd.Series(["x/a.jpg", "photos/x/a.jpg", "data/other/b.jpg", "/data/other/b.jpg", "other/x/a.jpg"])
    matched = match_paths(typed, ["x/a.jpg", "../other/b.jpg"], Path("/data/photos"))
    assert matched.fillna("").tolist() == ["x/a.jpg", "x/a.jpg", "../other/b.jpg", "../other/b.jpg", ""]


def test_a_format_is_recognised_in_a_file_that_cannot_be_decoded(tmp_path):
    (file := tmp_path / "t.csv").write_bytes("path,site\na.jpg,Åre\n".encode("mac_roman"))
    assert ["path", "site"] in possible_headers(file)
    with pytest.raises(ShiftsetError, match="CSV UTF-8"):
        read_table(file)
