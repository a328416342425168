"""Reading a team's features and logits, from NumPy's .npz or from a table."""

import re
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.features import Arrays
from shiftset.core.tables import numbers, read_table, tidy
from shiftset.scoring.outside import class_columns, find_rows

FEATURE_COLUMN = re.compile(r"features?_?(\d+)")
FORMS = (
    "Give an .npz with the arrays `path`, `features` and perhaps `logits`, or a table with the columns `path`, "
    "`feature_0`, `feature_1` and so on, and perhaps `logit_CLASS` for each class."
)


@dataclass(frozen=True)
class FeatureFile:
    origin: str
    paths: pd.Series
    arrays: Arrays  # `features` (photos, width) and perhaps `logits` (photos, labels)
    head: Arrays  # `weight` and `bias`, if the file has them

    @property
    def has_logits(self) -> bool:
        return "logits" in self.arrays

    def arrays_for(self, rows: pd.DataFrame) -> Arrays:
        """The arrays in the order of `rows`; NaN for the photos of a test set that the file leaves out altogether."""
        positions = find_rows(self.paths, rows, self.origin, ("train", "val", "id_test"), spare_paths=True)
        absent = positions[:, None] < 0
        return {name: np.where(absent, np.float32("nan"), values[positions]) for name, values in self.arrays.items()}


def read_feature_file(path: Path, design: Design) -> FeatureFile:
    table, arrays = _read(path, path.stat().st_mtime_ns)
    if columns := class_columns(table, "logit", design, str(path)):
        arrays = arrays | {"logits": _matrix(table, columns, path)}
    if "features" not in arrays:
        raise ShiftsetError(f"{path} has no features. {FORMS}")
    photos, labels, width = len(table), len(design.classes), arrays["features"].shape[-1]
    shapes = {"features": (photos, width), "logits": (photos, labels), "weight": (labels, width), "bias": (labels,)}
    for name, values in arrays.items():
        if values.shape != shapes[name]:
            raise ShiftsetError(
                f"{path}: `{name}` has shape {values.shape}, and {photos:,} paths and {labels} classes need "
                f"{shapes[name]}. Classes go in the order of benchmark.json: {some(design.classes)}."
            )
        if not np.isfinite(values).all():
            raise ShiftsetError(f"{path}: `{name}` holds NaN or infinity. Compute it again, in float32.")
    head = {name: arrays[name] for name in ("weight", "bias")} if {"weight", "bias"} <= arrays.keys() else {}
    per_photo: Arrays = {name: arrays[name] for name in ("features", "logits") if name in arrays}
    return FeatureFile(str(path), table["path"], per_photo, head)


@lru_cache(maxsize=2)  # the study asks for the same file on every split
def _read(path: Path, modified: int) -> tuple[pd.DataFrame, Arrays]:
    """The file's `path` and other columns, and its arrays."""
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    table = read_table(path)
    numbered = {name: int(match[1]) for name in table if (match := FEATURE_COLUMN.fullmatch(name))}
    columns = sorted(numbered, key=numbered.__getitem__)
    return table.drop(columns=columns), {"features": _matrix(table, columns, path)} if columns else {}


def _read_npz(path: Path) -> tuple[pd.DataFrame, Arrays]:
    try:
        with np.load(path) as stored:
            paths = pd.DataFrame({"path": stored["path"].astype(str)})
            wanted = [name for name in ("features", "logits", "weight", "bias") if name in stored]
            arrays = {name: np.atleast_1d(stored[name]).astype(np.float32) for name in wanted}
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ShiftsetError(
            f"{path} cannot be read ({error}). {FORMS} Save the paths as `np.array(paths, dtype=str)`."
        ) from error
    return tidy(paths, str(path)), arrays


def _matrix(table: pd.DataFrame, columns: list[str], path: Path) -> np.ndarray:
    return np.column_stack([numbers(table, column, str(path)).to_numpy(np.float32) for column in columns])
