import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftset import ShiftsetError
from shiftset.core.tables import match_paths, numbers, read_table, write_table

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
        ("path,score\né.jpg,1\n".encode("cp1252"), "CSV UTF-8"),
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
