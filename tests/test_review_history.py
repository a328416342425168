"""Saved files and typed lines reach review.csv in any order, and the latest decision counts."""

import os
from itertools import permutations

import pandas as pd
import pytest

from helpers import cli, command, read
from shiftset.corpus.history import saved_statements, take_in
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import write_json
from shiftset.schema.workspace import Workspace

pytest_plugins = ["small"]


def listed(root):
    work = Workspace(root)
    write_json(work.source, {"root": "photos", "layout": "nested", "include": None, "levels": ["thing", "kind"]})
    paths = ["a.jpg", "b.jpg", "c.jpg", "=d, é.jpg"]
    pd.DataFrame({"path": paths, "thing": ["cat", "cat", "dog", "dog"], "kind": list("wxyz")}).to_parquet(work.photos)
    work.review.write_text("path,decision\n")
    return work


def saved(file, *lines):
    """Each line is a path, a decision and a day of January 2020."""
    rows = (f'"{path}",{decision},2020-01-{day:02}T10:00:00.123Z\n' for path, decision, day in lines)
    file.write_text("path,decision,decided\n" + "".join(rows))
    return file


def decisions(work):
    return read(work.review).set_index("path")["decision"].to_dict()


def saved_decisions(work):
    return {path: value for path, _, value in saved_statements(work)}


def corrected(file, *lines):
    """Each line is a day of January 2020, and then a path, a decision, a thing, a kind, an environment and `undone`."""
    rows = (f"2020-01-{day:02}T10:00:00.123Z,{line}\n" for day, line in lines)
    file.write_text("decided,path,decision,thing,kind,environment,undone\n" + "".join(rows))
    return file


def lines_of(work):
    return {line.pop("path"): {k: v for k, v in line.items() if v} for line in read(work.review).to_dict("records")}


def test_corrections_and_decisions_add_up_in_any_order_and_are_undone_one_by_one(tmp_path):
    files = [
        corrected(tmp_path / "1.csv", (1, "a.jpg,,dog,y,,"), (1, "b.jpg,keep,dog,,,"), (1, "c.jpg,,,,snow,")),
        corrected(tmp_path / "2.csv", (2, "a.jpg,drop,,,,"), (2, "b.jpg,,,,,labels"), (2, "c.jpg,,,,,")),
        corrected(tmp_path / "3.csv", (3, "a.jpg,,cat,,,"), (3, "a.jpg,,,,'=sky,")),
    ]
    for number, order in enumerate([files, files[::-1]]):
        work = listed(tmp_path / str(number))
        for file in (*order, order[0]):
            take_in(work, [file])
        assert lines_of(work) == {
            "a.jpg": {"decision": "drop", "thing": "cat", "environment": "'=sky"},
            "b.jpg": {"decision": "keep"},
            "c.jpg": {"environment": "snow"},
        }
        assert len(read(work.review_history)) == 9


def test_typed_corrections_outlast_a_stale_file_and_a_clone_without_a_scan(tmp_path):
    work = listed(tmp_path)
    work.review.write_text("Path;Thing;Note\na.jpg;dog;barks\n")
    assert take_in(work) == ""
    file = corrected(tmp_path / "review-20200101-100000.csv", (1, "a.jpg,,cat,x,,"), (1, "b.jpg,,dog,,,"))
    assert take_in(work) == "Changed review.csv: 1 corrected."
    assert lines_of(work) == {"a.jpg": {"thing": "dog", "note": "barks"}, "b.jpg": {"thing": "dog"}}

    work.review.write_text("path,thing\na.jpg,dog\n")
    assert "b.jpg, so they are undone" in take_in(work)
    take_in(work, [file])
    corrected(work.review, (2, "c.jpg,,cat,,,"), (2, "c.jpg,keep,,,,"))
    take_in(work)
    wanted = {"a.jpg": {"thing": "dog"}, "b.jpg": {"thing": "dog"}, "c.jpg": {"decision": "keep", "thing": "cat"}}
    assert lines_of(work) == wanted
    assert len(read(work.review)) == 3

    history = work.review_history.read_text()
    work.photos.unlink()
    assert take_in(work) == ""
    assert (lines_of(work), work.review_history.read_text()) == (wanted, history)


def test_a_colleagues_typed_corrections_are_taken_in_or_refused(tmp_path):
    work = listed(tmp_path)
    (file := tmp_path / "theirs.csv").write_text("path,decision,thnig\na.jpg,keep,dog\n")
    with pytest.raises(ShiftsetError, match="Did you mean thing"):
        take_in(work, [file])
    file.write_text("path,thing\na.jpg,dog\n")
    take_in(work, [file])
    assert lines_of(work) == {"a.jpg": {"thing": "dog"}}


def test_a_released_history_opens_and_keeps_its_columns(tmp_path):
    work = listed(tmp_path)
    work.review.write_text("path,decision\na.jpg,keep\n")
    events = ["a.jpg,keep,2020-01-01T10:00:00.000Z,1,0", "b.jpg,,2020-01-03T10:00:00.000Z,0,0"]
    work.review_history.write_text(text := "\n".join(["path,decision,decided,typed,pending", *events, ""]))
    assert take_in(work, [saved(tmp_path / "old.csv", ("b.jpg", "drop", 2))]) == ""
    assert work.review_history.read_text() == text + "b.jpg,drop,2020-01-02T10:00:00.123Z,0,0\n"


def test_files_can_arrive_in_any_order_and_twice(tmp_path):
    files = [
        saved(tmp_path / "review.csv", ("a.jpg", "keep", 1), ("b.jpg", "drop", 1)),
        saved(tmp_path / "review (1).csv", ("a.jpg", "drop", 2), ("./=d, é.jpg", "keep", 2)),
        saved(tmp_path / "review (2).csv", ("b.jpg", "", 3), ("a.jpg", "keep", 1)),
    ]
    for number, order in enumerate(permutations(files)):
        work = listed(tmp_path / str(number))
        for file in (*order, order[0]):
            take_in(work, [file])
        assert decisions(work) == {"a.jpg": "drop", "./=d, é.jpg": "keep"}
        assert len(read(work.review_history)) == 5


def test_typed_changes_outlast_an_older_file_and_notes_stay(tmp_path):
    work = listed(tmp_path)
    saved(tmp_path / "review-20200101-100000.csv", ("a.jpg", "keep", 1), ("b.jpg", "keep", 1))
    saved(tmp_path / "review-backup.csv", ("c.jpg", "keep", 28))  # not a name that the page gives
    assert take_in(work) == "Changed review.csv: 2 keep."
    work.review.write_text(text := f"Path;Verdict;Note\n{tmp_path}/photos/a.jpg;Drop;blurred\n")
    os.utime(work.review, (0, 0))  # whatever the clock says
    assert "decisions on b.jpg, so they are undone" in take_in(work)
    assert take_in(work) == ""
    assert work.review.read_text() == text
    saved(tmp_path / "review-20200109-100000 (1).csv", ("a.jpg", "keep", 9), ("b.jpg", "keep", 1), ("c.jpg", "drop", 9))
    assert "Later decisions replace those on a.jpg" in take_in(work)
    assert read(work.review).to_numpy().tolist() == [
        [f"{tmp_path}/photos/a.jpg", "keep", "blurred"],
        ["c.jpg", "drop", ""],
    ]
    assert [copy.read_text() for copy in tmp_path.glob("*.bak")] == [text]


def test_a_round_that_an_editors_stale_copy_erased_is_named_and_comes_back(tmp_path):
    work = listed(tmp_path)
    file = saved(tmp_path / "review-20200101-100000.csv", ("a.jpg", "drop", 1), ("b.jpg", "drop", 1))
    take_in(work)
    work.review.write_text("path,decision\nc.jpg,keep\n")
    assert "a.jpg, b.jpg, so they are undone" in take_in(work)
    take_in(work, [file])
    assert decisions(work) == {"a.jpg": "drop", "b.jpg": "drop", "c.jpg": "keep"}
    assert not list(tmp_path.glob("*.bak"))


def test_a_tick_and_a_typed_line_of_unknown_order_stop_the_run(tmp_path):
    work = listed(tmp_path)
    work.review.write_text("path,decision\na.jpg,keep\n")
    saved(tmp_path / "review-20200101-100000.csv", ("a.jpg", "drop", 1))
    with pytest.raises(ShiftsetError, match=r"disagree about a\.jpg"):
        take_in(work)
    work.review.write_text("path,decision\na.jpg,drop\n")
    assert take_in(work) == ""


def test_a_backup_and_a_users_own_column_are_left_alone(tmp_path):
    work = listed(tmp_path)
    work.review.write_text(text := "path,decision,decided\na.jpg,drop,by the river\n")
    (tmp_path / "review (old).csv").write_text("path,decision\na.jpg,keep\nb.jpg,drop\n")
    assert take_in(work) == ""
    assert work.review.read_text() == text


def test_a_stale_file_that_is_put_over_the_review_erases_nothing(tmp_path):
    work = listed(tmp_path)
    work.review.write_text("path,decision\na.jpg,drop\nb.jpg,drop\n")
    take_in(work)
    saved(work.review, ("a.jpg", "keep", 1), ("c.jpg", "keep", 2))
    take_in(work)
    assert decisions(work) == {"a.jpg": "drop", "b.jpg": "drop", "c.jpg": "keep"}
    work.review.write_text("path,decision\n")
    take_in(work)
    assert decisions(work) == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [(("z.jpg", "keep", 1), "this workspace lacks: z.jpg"), (("a.jpg", "dorp", 1), "keep, drop or")],
)
def test_a_wrong_file_changes_nothing(tmp_path, line, message):
    work = listed(tmp_path)
    with pytest.raises(ShiftsetError, match=message):
        take_in(work, [saved(tmp_path / "good.csv", ("b.jpg", "keep", 1)), saved(tmp_path / "bad.csv", line)])
    assert decisions(work) == {}


@pytest.mark.slow
def test_a_run_takes_a_saved_file_in_and_can_stop_before_training(small, tmp_path):
    first, second = read(small.manifests / "da.csv")["path"][:2]
    saved(small.root / "review-20200101-100000.csv", (first, "drop", 1))
    output = cli("run", "review", cwd=small.root)
    assert "review.html" in output
    assert "'train" not in output
    assert first in set(read(small.removed)["path"])
    assert "1 drop" in cli("review", saved(tmp_path / "review (1).csv", (second, "drop", 2)), cwd=small.root)
    assert decisions(small) == {first: "drop", second: "drop"}


@pytest.mark.slow
def test_dvc_repro_follows_saved_files_and_leaves_review_csv_alone(small):
    first, second = read(small.manifests / "da.csv")["path"][:2]
    small.review.write_text(typed := f"path,decision\n{first},drop\n")
    cli("run", "clean", cwd=small.root)
    file = small.root / "review-20990101-100000.csv"
    file.write_text(f"path,decision,decided\n{first},,2099-01-01T10:00:00Z\n{second},drop,2099-01-01T10:00:00Z\n")
    command("dvc", "repro", "clean", cwd=small.root)
    assert read(small.removed).query("reason == 'review'")["path"].tolist() == [second]
    assert small.review.read_text() == typed


def test_a_saved_file_that_was_only_followed_outlasts_its_deletion_and_yields_to_later_edits(tmp_path):
    work = listed(tmp_path)
    work.review.write_text("path,decision\na.jpg,drop\n")
    assert saved_decisions(work) == {}
    file = saved(
        tmp_path / "review-20200101-100000.csv", ("a.jpg", "drop", 1), ("b.jpg", "drop", 1), ("c.jpg", "drop", 1)
    )
    assert saved_decisions(work) == {"b.jpg": "drop", "c.jpg": "drop"}
    work.review.write_text(typed := "path,decision\nb.jpg,keep\n")
    assert saved_decisions(work) == {"c.jpg": "drop"}
    file.unlink()
    assert saved_decisions(work) == {"c.jpg": "drop"}
    assert work.review.read_text() == typed
    take_in(work)
    assert decisions(work) == {"b.jpg": "keep", "c.jpg": "drop"}
    work.review.write_text(typed)
    assert saved_decisions(work) == {}
