"""The Python API: a benchmark's manifests as frames and datasets, and scoring predictions on them."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from shiftset.core.errors import ShiftsetError, choose, some
from shiftset.core.manifests import (
    LABELLED,
    MANIFESTS,
    Design,
    manifest_hashes,
    read_design,
    read_manifest,
    read_manifests,
)
from shiftset.core.tables import read_table, tidy
from shiftset.core.workspace import Workspace
from shiftset.scoring.outside import line_up, reversals
from shiftset.scoring.tables import Scores, score_models

if TYPE_CHECKING:
    from shiftset.train.dataset import ManifestDataset

__all__ = ["Benchmark", "Scores"]


class Benchmark:
    """A finished benchmark.

    `path` is a workspace or a folder of manifests. `photos` is the folder that the manifests' paths are relative to;
    a workspace knows its own.
    """

    names = tuple(MANIFESTS)

    def __init__(self, path: str | Path = ".", photos: str | Path | None = None) -> None:
        self._work = Workspace(Path(path))
        self.folder = self._work.manifests if self._work.pipeline.exists() or self._work.data.exists() else Path(path)
        if (Path(path) / "train.csv").exists():
            self.folder = Path(path)
        self.design: Design = read_design(self.folder)
        self._photos = photos

    @property
    def photos(self) -> Path:
        if self._photos is None and not self._work.source.exists():
            raise ShiftsetError("The manifests do not say where the photos are. Give `photos` (--photos).")
        root = Path(self._photos or self._work.source_root()).absolute()
        if not root.is_dir():
            raise ShiftsetError(f"There is no folder {root}. Give the photos' place as `photos` (--photos).")
        return root

    def manifest(self, name: str) -> pd.DataFrame:
        """One manifest. `label` and `environment` are integers, `borrowed` is boolean, and the rest is text."""
        return read_manifest(self.folder, choose(name, MANIFESTS, "manifest"))

    def rows(self) -> pd.DataFrame:
        """All manifests in one frame, with a column `manifest`. Manifests that plainly leak are refused."""
        rows = read_manifests(self.folder)
        shared = rows["path"].duplicated() | (rows["sha256"].duplicated() & ~rows.duplicated(["sha256", "manifest"]))
        if shared.any():
            where = some(rows["path"][shared] + " in " + rows["manifest"][shared] + ".csv")
            raise ShiftsetError(
                f"These photos are listed twice: {where}. Mend the manifests; `shiftset audit` has details."
            )
        if empty := [name for name in LABELLED if name not in set(rows["manifest"].unique())]:
            raise ShiftsetError(f"{self.folder / empty[0]}.csv has no rows. Restore it, or run `shiftset split`.")
        return rows

    def dataset(self, name: str, transform: Callable[[Any], Any] | None = None) -> "ManifestDataset":
        """A torch `Dataset` of (upright RGB image, label) in the manifest's order."""
        from shiftset.train.dataset import ManifestDataset

        return ManifestDataset(self.photos, self.manifest(name), transform)

    def score(self, predictions: str | Path | pd.DataFrame, draws: int = 1000, keep: float = 0.95) -> Scores:
        """Score a table of `path` with `probability` (of label 1), `ood_score` (higher is more OOD) or both."""
        if isinstance(predictions, pd.DataFrame):
            name = origin = "predictions"
            table = tidy(predictions.reset_index(drop=predictions.index.name != "path"), origin)
        else:
            name, origin, table = Path(predictions).stem, str(predictions), read_table(Path(predictions))
        rows = self.rows()
        model, notes = line_up(table, rows, name, origin)
        scores = score_models(rows, self.design, [model], manifest_hashes(self.folder), draws, keep)
        scores.warnings = notes + reversals(scores)
        return scores
