"""Frames of photos whose column `box`, if they have one, says which part of each photo is used."""

from pathlib import Path

import pandas as pd

from shiftset.core.files import read_json
from shiftset.core.images import view_hash, with_box
from shiftset.core.workspace import Workspace


def boxes_of(rows: pd.DataFrame) -> list[str]:
    return rows["box"].fillna("").tolist() if "box" in rows else [""] * len(rows)


def boxed_files(root: Path, rows: pd.DataFrame) -> list[str]:
    """Each photo's file with its box, as `core.images` opens it."""
    return [with_box(f"{root}/{path}", box) for path, box in zip(rows["path"].tolist(), boxes_of(rows))]


def extra_files(work: Workspace, extra: pd.DataFrame) -> list[str]:
    """The same for the rows of extra.parquet."""
    folders = {name: work.locate(folder) for name, folder in read_json(work.extra_folders).items()}
    files = [f"{folders[name]}/{path}" for name, path in zip(extra["set"], extra["path"])]
    return list(map(with_box, files, boxes_of(extra)))


def view_hashes(rows: pd.DataFrame) -> pd.Series:
    """The key of each photo's features."""
    return pd.Series(list(map(view_hash, rows["sha256"].tolist(), boxes_of(rows))), rows.index, dtype="str")
