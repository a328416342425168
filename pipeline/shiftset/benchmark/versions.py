"""Copies of a benchmark: checking one against its id, adopting a deliberate edit, and keeping one to extend."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import atomic, write_text
from shiftset.io.hashes import hash_files
from shiftset.io.images import Unreadable, cropped, decode, read_bytes
from shiftset.io.paths import match_paths
from shiftset.io.tables import possible_headers, read_table
from shiftset.schema.design import FORMAT, Design, read_design, write_design
from shiftset.schema.manifests import LABELLED, differences, read_manifests, sealed

ADOPT = "To make a deliberate edit a new benchmark with an id of its own, run `shiftset verify --adopt`."
NOTICE = "> This is benchmark"
INDEX = "index.csv"  # in an export: the file that stands for each photo, with its hash and the manifest's
INDEX_COLUMNS = ["path", "manifest", "file", "sha256", "original_sha256"]


@dataclass(frozen=True)
class Copy:
    """A folder of manifests as it is, whether or not they have been edited."""

    folder: Path
    design: Design
    rows: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Copy":
        design = read_design(folder)
        return cls(folder, design, read_manifests(folder, design))

    @property
    def id(self) -> str:
        return sealed(self.design, self.rows).id


def keep_copy(copy: Copy, target: Path, without: Sequence[str] = ()) -> None:
    """Copy the manifests to a folder named after their id, and adopt any edit there, so that it can be extended."""
    if target.exists():
        return
    with atomic(target) as aside:
        shutil.copytree(copy.folder, aside, ignore=shutil.ignore_patterns(*without))
        if copy.design.id:
            adopt(aside, copy.design, copy.rows)


def check_manifests(folder: Path, design: Design, rows: pd.DataFrame) -> str:
    """The id of the manifests as they are. Refuses if benchmark.json records another."""
    actual = sealed(design, rows)
    if found := differences(design, actual):
        lines = [f"The manifests in {folder} are no longer benchmark {design.id}:", *found]
        raise ShiftsetError("\n  ".join(lines) + f"\nCopy them again. {ADOPT}")
    return actual.id


def export_index(root: Path) -> pd.DataFrame | None:
    """The index of the export in `root`, or None for any other folder. A source may have an index.csv of its own."""
    file = root / INDEX
    if not file.is_file() or not any(set(INDEX_COLUMNS) <= set(header) for header in possible_headers(file)):
        return None
    return read_table(file)


def with_files(root: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with each photo's `file` in `root`, and the `file_sha256` that it must have.

    In an export, a file stands for a photo only if it was made from one with the manifest's path and hash.
    """
    rows = rows.assign(file=rows["path"], file_sha256=rows["sha256"])
    if (index := export_index(root)) is None:
        return rows
    listed = index.set_index(index["original_sha256"] + match_paths(index["path"], rows["path"]))
    found = listed[~listed.index.duplicated()].reindex(rows["sha256"] + rows["path"])
    found = found.set_axis(rows.index)
    return rows.assign(file=found["file"].fillna(rows["path"]), file_sha256=found["sha256"].fillna(rows["sha256"]))


def verify_photos(root: Path, rows: pd.DataFrame) -> str:
    """Check the photos in `root`, and say what was checked. An export may hold only the labelled manifests."""
    if (index := export_index(root)) is None:
        check_photos(root, with_files(root, rows))
        return f"All {len(rows):,} photos are there and unchanged."
    exported = rows["manifest"].isin([*LABELLED, *index["manifest"].unique()])
    check_photos(root, with_files(root, rows[exported]))
    checked = f"The export's {exported.sum():,} photos are unchanged, and its {INDEX} traces each to the manifests."
    left_out = rows["manifest"][~exported].unique()
    return f"{checked} It has no photos of {some(left_out, len(left_out))}." if len(left_out) else checked


def check_photos(root: Path, rows: pd.DataFrame) -> None:
    """Refuse unless each row's file has the hash that it must have. The rows come from `with_files`."""
    on_disk = np.array(hash_files([f"{root}/{file}" for file in rows["file"].tolist()]))
    where = rows["file"] + " of " + rows["manifest"] + ".csv"
    missing = on_disk == ""
    faults = {"are missing": where[missing], "have changed": where[~missing & (on_disk != rows["file_sha256"])]}
    if found := [f"{len(paths):,} photos {fault}: {some(paths)}" for fault, paths in faults.items() if len(paths)]:
        lines = [f"The photos in {root} are not those of the benchmark:", *found]
        raise ShiftsetError("\n  ".join(lines) + "\nCheck --photos, or copy those files again without converting them.")


def open_listed(file: Path, sha256: str, box: str) -> Image.Image:
    """A manifest's photo, upright and in RGB, unless it is no longer the one that was listed."""
    try:
        data = read_bytes(file)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise Unreadable("it has changed, and is not the photo that the manifest lists")
        return cropped(decode(data), box)
    except Unreadable as problem:
        raise ShiftsetError(f"{file}: {problem}. `shiftset verify` checks the whole folder.") from problem


def adopt(folder: Path, design: Design, rows: pd.DataFrame) -> str:
    """Record the manifests as they are in benchmark.json, and say so at the top of the datasheet."""
    actual = sealed(design, rows)
    if not (found := differences(design, actual)) and design.id:
        return f"Nothing has changed: this is still benchmark {design.id}."
    write_design(folder, replace(actual, derived_from=design.id, format=FORMAT))
    if design.id and (sheet := folder / "DATASHEET.md").exists():
        write_text(sheet, _with_new_id(sheet.read_text(encoding="utf-8"), design.id, actual.id))
    origin = f" Its scores cannot be compared with those of {design.id}: {'; '.join(found)}." if design.id else ""
    return f"The manifests in {folder} are now benchmark {actual.id}.{origin}"


def _with_new_id(datasheet: str, old: str, new: str) -> str:
    """The citation gets the new id too, and the notice of an earlier edit gives way."""
    body = datasheet.partition("\n\n")[2] if datasheet.startswith(NOTICE) else datasheet
    return (
        f"{NOTICE} `{new}`, which was made from `{old}` by editing its manifests. The edit has not been audited, "
        f"and the counts below are those from before it.\n\n{body.replace(old, new)}"
    )
