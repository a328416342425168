"""`shiftset.Benchmark`: the manifests as frames and datasets, and scoring and checking models on them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from shiftset.benchmark.diff import Diff, compare
from shiftset.benchmark.overview import as_html, overview
from shiftset.benchmark.scoring.answers import open_table
from shiftset.benchmark.scoring.gate import Gate, compare_with_baseline
from shiftset.benchmark.scoring.outside import line_up, reversals
from shiftset.benchmark.scoring.predictions import Predictions, stack_seeds
from shiftset.benchmark.scoring.results import Scores, score_models
from shiftset.benchmark.versions import Copy, adopt, check_manifests, verify_photos, with_files
from shiftset.io.errors import ShiftsetError, choose, some
from shiftset.io.paths import match_foreign_paths
from shiftset.io.tables import read_table
from shiftset.schema.design import DESIGN_FILE, Design, read_design
from shiftset.schema.features import Features
from shiftset.schema.manifests import (
    MANIFESTS,
    NEW_SURROUNDINGS,
    manifest_hashes,
    read_manifest,
    read_manifests,
    required_manifests,
)
from shiftset.schema.records import Evaluation
from shiftset.schema.results import read_all_results
from shiftset.schema.workspace import Workspace

if TYPE_CHECKING:
    from shiftset.api.check import Check
    from shiftset.benchmark.dataset import ManifestDataset

Table: TypeAlias = str | Path | pd.DataFrame
Transform: TypeAlias = Callable[[Any], Any] | None


def build(source: Table, folder: str | Path, settings: Mapping[str, Any] | None = None) -> "Benchmark":
    """Make audited manifests in `folder` from a folder of photos, a table, an export or a DataFrame.

    `settings` holds parameters by their dotted keys, as `--set` takes them. Neither git nor DVC is used.
    """
    from shiftset.project.build import build_manifests

    return Benchmark(build_manifests(source, folder, {} if settings is None else settings).root)


class Benchmark:
    """A finished benchmark.

    `path` is a workspace or a folder of manifests. `photos` is the folder that the manifests' paths are relative to,
    or an export of this benchmark; a workspace knows its own.
    """

    names = tuple(MANIFESTS)

    def __init__(self, path: str | Path = ".", photos: str | Path | None = None) -> None:
        if not isinstance(path, str | PathLike):
            raise ShiftsetError(
                f"Benchmark opens a workspace or a folder of manifests, and was given a {type(path).__name__}. "
                "To make a benchmark from a table of photos, call shiftset.build(table, folder)."
            )
        path = Path(path).expanduser()
        if path == Path() and not Path(DESIGN_FILE).exists():
            with suppress(ShiftsetError):
                path = Path(os.path.relpath(Workspace.find().root))
        self._work = Workspace(path)
        self.folder = self._work.manifests if self._work.pipeline.exists() or self._work.data.exists() else Path(path)
        if (Path(path) / "train.csv").exists():
            self.folder = Path(path)
        self.design: Design = read_design(self.folder)
        self._photos = photos
        self._checked: tuple[dict[str, str], pd.DataFrame] | None = None  # the files' hashes, and their rows

    @property
    def workspace(self) -> Workspace:
        return self._work

    @property
    def has_photos(self) -> bool:
        """Whether it knows where its photos should be."""
        return self._photos is not None or self._work.source.exists()

    @property
    def photos(self) -> Path:
        if not self.has_photos:
            raise ShiftsetError("The manifests do not say where the photos are. Give `photos` (--photos).")
        root = Path(self._photos or self._work.source_root()).expanduser().absolute()
        if not root.is_dir():
            raise ShiftsetError(f"There is no folder {root}. Give the photos' place as `photos` (--photos).")
        return root

    @cached_property
    def id(self) -> str:
        """The benchmark's id. Manifests that no longer match the one in benchmark.json are refused."""
        return check_manifests(self.folder, self.design, self._read())

    def manifest(self, name: str) -> pd.DataFrame:
        """One manifest. `label` and `environment` are integers, `borrowed` and `typical` boolean, the rest text."""
        return read_manifest(self.folder, choose(name, MANIFESTS, "manifest"), self.design)

    def rows(self) -> pd.DataFrame:
        """All manifests in one frame, with a column `manifest`. Manifests that leak or were changed are refused."""
        hashes = manifest_hashes(self.folder)
        if self._checked is None or self._checked[0] != hashes:
            rows = self._read()
            self.id = check_manifests(self.folder, self.design, rows)
            self._checked = hashes, rows
        return self._checked[1].copy()

    def summary(self) -> pd.DataFrame:
        """A row for each manifest: counts of `photos`, `classes`, `kinds` and `environments`, and what it `holds`."""
        return overview(self.rows(), self.design)

    def __repr__(self) -> str:
        return f"<Benchmark {self.design.id or 'of format 1'} in {self.folder}: {self.design.title}>"

    def _repr_html_(self) -> str:
        return as_html(self.summary(), self.design, self.id)

    def embeddings(self, name: str | None = None, model: str | None = None) -> np.ndarray:
        """(photos, width) float32 of unit length, in the order of `manifest(name)`, or without a name of `rows()`.

        They are the judge's, or those of the encoder that a `model` of the workspace, such as `dino`, is a probe on.
        """
        from shiftset.corpus.stores import further_store
        from shiftset.project.settings import load

        work = self._fresh_workspace("embeddings", "split")
        if not (work.features.exists() and work.photos.exists()):
            raise ShiftsetError(f"{work.root} lacks those embeddings. Run `shiftset run embed` there.")
        store = work.features
        if model is not None:
            params = load(work.params)
            for encoder in params.train.sections[choose(model, params.train.probes(), "probe")].encoders():
                store = further_store(work, params.embed, encoder) / "photos"
        rows = self.rows() if name is None else self._rows_of(name, None)
        places = pd.Index(work.read_photos(["path"])["path"]).get_indexer(rows["path"])
        if (places < 0).any():
            raise ShiftsetError(f"These photos are not among the workspace's: {some(rows['path'][places < 0])}.")
        return Features(store)["embedding"][places]

    def results(self) -> dict[str, pd.DataFrame]:
        """The tables of `data/results/` by name, without the suffix, such as `detection` or `study/detectors`."""
        work = self._fresh_workspace("results", "evaluate", "study")
        if not (tables := read_all_results(work)):
            raise ShiftsetError(f"No model has been scored in {work.root}. Run `shiftset run` there.")
        return tables

    def _fresh_workspace(self, wanted: str, *stages: str) -> Workspace:
        """The workspace, unless the outputs of these stages are of other photos or manifests than it now has."""
        from shiftset.project.receipts import require_fresh

        if not self._work.pipeline.exists():
            raise ShiftsetError(f"A folder of manifests holds no {wanted}. Open the workspace that made it.")
        scored = Evaluation.read(self._work.evaluation).models if self._work.evaluation.exists() else []
        for stage in stages:
            require_fresh(self._work, stage, scored)
        return self._work

    def verify(self) -> str:
        """Check the manifests against their id, and the photos against the manifests. Return what was checked."""
        rows = self.rows()
        if self.design.id:
            checked = f"The manifests are benchmark {self.id}."
        else:
            checked = (
                f"This benchmark.json is of format 1, which records no id. The manifests as they are have {self.id}."
            )
        if not self.has_photos:
            return f"{checked} The photos were not checked: give their folder as --photos."
        return f"{checked} {verify_photos(self.photos, rows)}"

    def adopt(self) -> str:
        """Make manifests that were edited on purpose a new benchmark, with an id of its own."""
        rows = self._read()
        if self._photos is not None:
            verify_photos(self.photos, rows)
        summary = adopt(self.folder, self.design, rows)
        self.design = read_design(self.folder)
        self.id = self.design.id
        return summary

    def diff(self, new: "Benchmark | str | Path") -> Diff:
        """What changed from this benchmark to a `new` one. Both are taken as they are, even if they were edited."""
        folder = (new if isinstance(new, Benchmark) else Benchmark(new)).folder
        before, after = Copy.read(self.folder), Copy.read(folder)
        return compare(before.design, before.rows, after.design, after.rows)

    def _read(self) -> pd.DataFrame:
        rows = read_manifests(self.folder, self.design)
        shared = rows["path"].duplicated() | (rows["sha256"].duplicated() & ~rows.duplicated(["sha256", "manifest"]))
        if shared.any():
            where = some(rows["path"][shared] + " in " + rows["manifest"][shared] + ".csv")
            raise ShiftsetError(
                f"These photos are listed twice: {where}. Mend the manifests; `shiftset audit` has details."
            )
        if empty := [name for name in required_manifests(self.design) if name not in set(rows["manifest"].unique())]:
            raise ShiftsetError(f"{self.folder / empty[0]}.csv has no rows. Restore it, or run `shiftset split`.")
        return rows

    def dataset(
        self, name: str, transform: Transform = None, *, part: str | None = None, environments: bool = False
    ) -> "ManifestDataset":
        """A torch `Dataset` of (upright RGB image, label) in the manifest's order. It refuses a changed photo.

        With `environments`, an item is (image, label, environment). `part` is `test` or `adapt`, for da and ood_da.
        """
        from shiftset.benchmark.dataset import ManifestDataset

        columns = ["label", "environment"] if environments else ["label"]
        return ManifestDataset(self.photos, with_files(self.photos, self._rows_of(name, part)), transform, columns)

    def unlabelled(self, name: str = "da", transform: Transform = None) -> "ManifestDataset":
        """The `adapt` part of da or ood_da, as (image, environment). The order gives no label away."""
        from shiftset.benchmark.dataset import ManifestDataset

        rows = self._rows_of(name, "adapt").sort_values("sha256")
        return ManifestDataset(self.photos, with_files(self.photos, rows), transform, ["environment"])

    def _rows_of(self, name: str, part: str | None) -> pd.DataFrame:
        rows = self.rows()
        name = choose(name, MANIFESTS, "manifest")
        rows = rows[rows["manifest"] == name]
        if part is None:
            return rows
        if name not in NEW_SURROUNDINGS:
            raise ShiftsetError(f"{name}.csv has no parts. Only da.csv and ood_da.csv do.")
        if "part" not in rows:
            raise ShiftsetError("These manifests are of format 1, which has no parts. `shiftset run` writes new ones.")
        return rows[rows["part"] == choose(part, ("adapt", "test"), "part")]

    def check(
        self,
        model: "Callable[[list[Any]], Any] | Table",
        trained_on: Table | None = None,
        *,
        classes: Sequence[str] | Mapping[Any, Any] | None = None,
        out: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> "Check":
        """Find where a fixed model fails, however it was trained. With `out`, write its page and tables there.

        `model` is a function from a list of PIL images to their answers, a predictions table, `FILE.py:FUNCTION`, or a
        timm model's name or folder. `classes` names its outputs, if it answers with numbers. `trained_on` is the source
        of its training photos, which `settings` can say how to read.
        """
        from shiftset.api.check import check_model, require_room

        if out:
            require_room(Path(out))
        found = check_model(self, model, trained_on, classes, settings)
        if out:
            found.save(out)
        return found

    def collect(self, pool: str | Path, budget: int, *, out: str | Path | None = None) -> pd.DataFrame:
        """Which photos under `pool` to label next and add to train.csv, as `shiftset.collect` finds them."""
        from shiftset.api.collect import collect

        return collect(pool, budget, benchmark=self, out=out)

    def _without_spare_rows(self, table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        """Without the lines for photos of the source that shiftset removed, or put in no manifest."""
        lists = [self.folder / file.name for file in (self._work.removed, self._work.environments)]
        known = [read_table(file)["path"] for file in lists if file.exists()]
        known += [self._work.read_photos(["path"])["path"]] if self._work.photos.exists() else []
        paths = match_foreign_paths(table["path"], pd.concat([rows["path"], *known]).drop_duplicates())
        spare = paths.notna() & ~paths.isin(rows["path"])
        if self._work.source.exists():  # scan lists only a sample of the photos that are not included
            root = self._work.source_root()
            spare |= table["path"].isin([path for path in table["path"][paths.isna()] if os.path.isfile(root / path)])
        return table[~spare]

    def score(
        self, predictions: Table | Sequence[Table] | Mapping[str, Table], draws: int = 1000, keep: float = 0.95
    ) -> Scores:
        """Score a table of `path` with a model's answers, its `ood_score` (higher is more OOD) or both.

        It is for models that were trained on train.csv alone. For any other, there is `check`.

        The answers are `probability` (of label 1), `prediction` (a class's name) or `probability_CLASS` for each
        class. Given several tables, as a list or by name, it also finds their paired `differences`.
        """
        rows = self.rows()
        models, notes = self._lined_up(predictions, rows)
        design = replace(self.design, id=self.id)
        pairs = list(combinations([model.name for model in models], 2))
        scores = score_models(rows, design, models, manifest_hashes(self.folder), draws, keep, pairs)
        scores.warnings = notes + reversals(scores, chance=1 / len(self.design.classes))
        return scores

    def gate(self, new: Table, baseline: Table, max_drop: float = 0.0, draws: int = 1000) -> Gate:
        """Whether `new` is shown to lose more than `max_drop` against `baseline`, on any test manifest or slice.

        Both are predictions tables, as `score` takes them. Print the result for a table in Markdown.
        """
        rows = self.rows()
        models, notes = self._lined_up({"the new model": new, "the baseline": baseline}, rows)
        gate = compare_with_baseline(rows, replace(self.design, id=self.id), models[0], models[1], max_drop, draws)
        return replace(gate, warnings=notes)

    def _lined_up(
        self, predictions: Table | Sequence[Table] | Mapping[str, Table], rows: pd.DataFrame
    ) -> tuple[list[Predictions], list[str]]:
        """Each table's predictions in the order of `rows`, and notes on what they leave out."""
        models = []
        notes = []
        for name, given in _named(predictions).items():
            table, origin = open_table(given, name)
            outputs, own_notes = line_up(self._without_spare_rows(table, rows), rows, self.design, origin)
            detectors = {"ood_score": outputs["ood_score"]} if "ood_score" in outputs else {}
            models.append(stack_seeds(name, [(outputs, detectors)]))
            notes += own_notes
        return models, notes


def _named(predictions: Table | Sequence[Table] | Mapping[str, Table]) -> Mapping[str, Table]:
    """A file goes by its name without the suffix, or by its whole path if that is what tells it from another."""
    if isinstance(predictions, Mapping):
        return predictions
    tables = [predictions] if isinstance(predictions, str | Path | pd.DataFrame) else list(predictions)
    if not tables:
        raise ShiftsetError("There is nothing to score. Give at least one table.")
    short = ["predictions" if isinstance(table, pd.DataFrame) else Path(table).stem for table in tables]
    long = [f"predictions_{n}" if isinstance(table, pd.DataFrame) else str(table) for n, table in enumerate(tables, 1)]
    if len(set(long)) < len(long):
        raise ShiftsetError("The same file is given twice. Name each once.")
    return dict(zip(short if len(set(short)) == len(short) else long, tables))
