"""The feature store that embed writes: one `.npy` for each field, with a row for each scanned photo.

The judge's store has every field. The store of a further encoder has the embedding, and a plain ViT's its attention.

| field | shape | what |
|---|---|---|
| embedding | (D,) float32 | the unit-length embedding |
| surround | (D,) float16 | the outer patches, in the space that text is embedded in |
| texture | (W,) float16 | the outer patches after two thirds of the blocks |
| area | () float32 | the share of patches that look more like an animal than like scenery |
| attention | (patches,) float16 | how much the class token looks at each patch in the last block |
| pixels | (64, 64, 3) uint8 | the centre square, for training and for comparing duplicates |
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.io.files import read_json, write_json
from shiftset.io.images import PhotoFile, view_hash
from shiftset.schema.workspace import Workspace

Arrays = dict[str, np.ndarray]
PROBLEMS = "problems.parquet"


class Features:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __getitem__(self, field: str) -> np.ndarray:
        """One field, mapped from disk."""
        return np.asarray(np.load(self.folder / f"{field}.npy", mmap_mode="r"))

    def get(self, field: str) -> np.ndarray | None:
        """A field that not every encoder gives."""
        return self[field] if (self.folder / f"{field}.npy").exists() else None

    def problems(self) -> pd.Series:
        """Why each photo could not be read; "" for the rest."""
        return pd.read_parquet(self.folder / PROBLEMS)["problem"]


class FeatureWriter:
    """Fills a store in any order. It writes through files, not maps, so memory stays flat and a full disk raises."""

    def __init__(self, folder: Path, hashes: pd.Series) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.hashes = hashes.reset_index(drop=True)
        self.rows: dict[str, np.ndarray] = self.hashes.groupby(self.hashes).indices
        self.starts: dict[str, int] = {}

    def add(self, hashes: list[str], arrays: Arrays) -> None:
        runs = self._runs(hashes)
        for field, values in arrays.items():
            if field not in self.starts:
                self._create(field, values)
            with (self.folder / f"{field}.npy").open("r+b") as file:
                for first_row, sources in runs:
                    file.seek(self.starts[field] + first_row * values[0].nbytes)
                    file.write(values[sources].tobytes())

    def _runs(self, hashes: list[str]) -> list[tuple[int, list[int]]]:
        """Each stretch of consecutive rows that `hashes` fill: its first row, and the place in `hashes` of each row."""
        runs: list[tuple[int, list[int]]] = []
        next_row = -1
        for row, source in sorted((row, at) for at, digest in enumerate(hashes) for row in self.rows.get(digest, ())):
            if row != next_row:
                runs.append((int(row), []))
            runs[-1][1].append(source)
            next_row = row + 1
        return runs

    def _create(self, field: str, example: np.ndarray) -> None:
        """A `.npy` file of zeros, with rows like those of `example`."""
        header = {"descr": example.dtype.str, "fortran_order": False, "shape": (len(self.hashes), *example.shape[1:])}
        with (self.folder / f"{field}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            self.starts[field] = file.tell()
            file.truncate(file.tell() + len(self.hashes) * example[0].nbytes)

    def finish(self, problems: Mapping[str, str]) -> pd.Series:
        """Record why the remaining photos have no features, given the reason for each hash."""
        reasons = self.hashes.map(lambda digest: problems.get(digest, "")).astype("str")
        reasons.to_frame("problem").to_parquet(self.folder / PROBLEMS)
        return reasons


class StoreWriter:
    """Fills an encoder's folder: a store for the source's photos, one for the extra photos, and its record."""

    def __init__(self, folder: Path, hashes: pd.Series, extra_hashes: pd.Series) -> None:
        self.folder = folder
        self.writers = FeatureWriter(folder / "photos", hashes), FeatureWriter(folder / "extra", extra_hashes)

    def add(self, hashes: list[str], arrays: Arrays) -> None:
        for writer in self.writers:
            writer.add(hashes, arrays)

    def finish(self, problems: Mapping[str, str], record: dict[str, Any]) -> None:
        for writer in self.writers:
            writer.finish(problems)
        write_json(self.folder / "model.json", record)


def boxes_of(rows: pd.DataFrame) -> list[str]:
    return rows["box"].fillna("").tolist() if "box" in rows else [""] * len(rows)


def source_files(root: Path | str, rows: pd.DataFrame) -> list[str]:
    return [f"{root}/{path}" for path in rows["path"].tolist()]


def extra_files(work: Workspace, extra: pd.DataFrame) -> list[str]:
    """The same for the rows of extra.parquet."""
    folders = {name: work.locate(folder) for name, folder in read_json(work.extra_folders).items()}
    return [f"{folders[name]}/{path}" for name, path in zip(extra["set"], extra["path"])]


def with_boxes(files: Iterable[str], rows: pd.DataFrame) -> list[PhotoFile]:
    return list(map(PhotoFile, files, boxes_of(rows)))


def view_hashes(rows: pd.DataFrame) -> pd.Series:
    """The key of each photo's features."""
    return pd.Series(list(map(view_hash, rows["sha256"].tolist(), boxes_of(rows))), rows.index, dtype="str")
