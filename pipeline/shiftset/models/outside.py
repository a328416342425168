"""A team's own model, which shiftset never sees. A file of its predictions, or of its features, stands in for it."""

import re
import zipfile
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.outside import class_columns, find_rows, line_up
from shiftset.io.arrays import unit
from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import numbers, read_table, tidy
from shiftset.models.contract import Model, Photos, TrainingData
from shiftset.models.linear import apply_head
from shiftset.models.probe import fit_probe
from shiftset.schema.design import Design
from shiftset.schema.features import Arrays

FEATURE_COLUMN = re.compile(r"features?_?(\d+)")
FORMS = (
    "Give an .npz with the arrays `path`, `features` and perhaps `logits`, or a table with the columns `path`, "
    "`feature_0`, `feature_1` and so on, and perhaps `logit_CLASS` for each class."
)


class GivenModel(Model):
    runs_on_new_photos = False

    @property
    def design(self) -> Design:
        assert self.context.design, "an outside model is only run on a benchmark"
        return self.context.design

    @property
    def file(self) -> Path:
        """The file for this benchmark. {split} is the study's split as `shiftset splits` names it, or `main`."""
        split = "main" if self.context.split is None else str(self.context.split)
        name = self.settings.file.replace("{task}", self.design.task).replace("{split}", split)
        path = Path(self.context.root, Path(name).expanduser())
        if not path.is_file():
            raise ShiftsetError(f"There is no file {path}. Put it there, or mend the model's `file`.")
        return path

    def refuse_one_file_for_all_splits(self) -> None:
        """A model that was trained on one split has seen the test photos of the others."""
        if self.context.split is not None and "{split}" not in self.settings.file:
            raise ShiftsetError(
                f"{self.settings.file} holds one trained model's answers, and the study needs a model for each split. "
                "Write the splits with `shiftset splits`, and set `file` to a pattern such as ours/{task}/{split}.csv."
            )

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: Arrays) -> None:
        raise ShiftsetError(
            f"{folder.name} is known only from {self.settings.file}, so it cannot be run on new photos. "
            "Choose another --model."
        )


class GivenPredictions(GivenModel):
    def fit(self, data: TrainingData, seed: int) -> list[float]:
        self.refuse_one_file_for_all_splits()
        return []

    def predict(self, photos: Photos) -> Arrays:
        table = read_table(self.file)
        outputs, notes = line_up(table, photos.rows, self.design, str(self.file), spare_paths=True)
        for note in notes if self.context.split in (None, 0) else []:
            warn(note)
        return outputs

    def describe(self) -> str:
        return f"an outside model, from the predictions in {PurePath(self.settings.file).name}"

    def predicts_kinds(self) -> bool:
        return False


class GivenFeatures(GivenModel):
    """Without logits, a probe is fitted on the features. With them, they are the model's answers."""

    @cached_property
    def given(self) -> "FeatureFile":
        return read_feature_file(self.file, self.design)

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        if self.given.has_logits:
            if self.settings.has_method():
                raise ShiftsetError(f"{self.file} has logits, so nothing is left to train. Remove them, or the method.")
            self.refuse_one_file_for_all_splits()
            self.weights = self.given.head
            return []
        self.weights, losses = fit_probe(data, self._features, self.settings)
        return losses

    def predict(self, photos: Photos) -> Arrays:
        if self.given.has_logits:
            return self.given.arrays_for(photos.rows)
        return apply_head(self.weights, self._features(photos))

    def describe(self) -> str:
        name = PurePath(self.settings.file).name
        if self.given.has_logits:
            return f"an outside model, from the features and logits in {name}"
        return self.settings.with_method(f"a linear probe on the features in {name}")

    def chosen_by(self) -> str:
        return "" if self.given.has_logits else self.settings.chosen_by("the strength")

    def head(self) -> Arrays:
        return self.weights

    def replace_head(self, head: Arrays) -> None:
        self.weights = head

    def predicts_kinds(self) -> bool:
        return not self.given.has_logits

    def _features(self, photos: Photos) -> np.ndarray:
        """Scaled to unit length, like every encoder's, so that the same strengths suit them."""
        return unit(self.given.arrays_for(photos.rows)["features"])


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
    photos = len(table)
    labels = len(design.classes)
    width = arrays["features"].shape[-1]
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
