"""For a team that receives a benchmark: checking a copy against its id, and adopting a deliberate edit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.design import FORMAT, Design, write_design
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.files import hash_files, write_text
from shiftset.core.identity import differences, sealed

ADOPT = "To make a deliberate edit a new benchmark with an id of its own, run `shiftset verify --adopt`."
NOTICE = "> This is benchmark"


def check_manifests(folder: Path, design: Design, rows: pd.DataFrame) -> str:
    """The id of the manifests as they are. Refuses if benchmark.json records another."""
    actual = sealed(design, rows)
    if found := differences(design, actual):
        lines = [f"The manifests in {folder} are no longer benchmark {design.id}:", *found]
        raise ShiftsetError("\n  ".join(lines) + f"\nCopy them again. {ADOPT}")
    return actual.id


def check_photos(root: Path, rows: pd.DataFrame) -> None:
    """Refuse unless each row's file has the row's hash."""
    on_disk = np.array(hash_files([f"{root}/{path}" for path in rows["path"].tolist()]))
    where = rows["path"] + " of " + rows["manifest"] + ".csv"
    faults = {"are missing": where[on_disk == ""], "have changed": where[(on_disk != "") & (on_disk != rows["sha256"])]}
    if found := [f"{len(paths):,} photos {fault}: {some(paths)}" for fault, paths in faults.items() if len(paths)]:
        lines = [f"The photos in {root} are not those of the benchmark:", *found]
        raise ShiftsetError("\n  ".join(lines) + "\nCheck --photos, or copy those files again without converting them.")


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
