"""Exporting: into a new folder, whole or not at all."""

from pathlib import Path

import pandas as pd

from shiftset.api import Benchmark
from shiftset.core.errors import ShiftsetError, choose
from shiftset.core.files import atomic
from shiftset.core.images import WHOLE
from shiftset.export.croissant import Citation
from shiftset.export.formats import FORMATS
from shiftset.export.photos import Export


def export_benchmark(
    benchmark: Benchmark, name: str, folder: Path, copy: bool, citation: Citation | None = None
) -> str:
    name, folder = choose(name, FORMATS, "export format"), folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ShiftsetError(f"{folder} is not empty, and export replaces nothing. Choose a new folder.")
    rows = benchmark.rows()
    _refuse_the_source(benchmark, rows, folder)
    with atomic(folder) as aside:
        aside.mkdir()
        export = Export(benchmark, aside, copy)
        FORMATS[name](export, rows, citation or Citation())
    if not (count := export.photos_added):
        return f"Wrote {name} for {len(rows):,} rows to {folder}."
    if copy:
        how = f"copies of {count:,} photos, without their location and other metadata. {benchmark.design.terms}"
    else:
        how = f"links to {count:,} photos, which keep any location in their metadata. To hand them on, use --copy."
    if "box" in rows and (rows["box"] != WHOLE).any():
        how += " They are not cropped: the manifests' column `box` says what the benchmark's models see of each."
    return f"Wrote {name} to {folder}, with {how}"


def _refuse_the_source(benchmark: Benchmark, rows: pd.DataFrame, folder: Path) -> None:
    try:
        root = benchmark.photos.resolve()
    except ShiftsetError:  # a format that needs the photos says so later
        return
    parents = {(root / parent).resolve() for parent in {path.rpartition("/")[0] for path in rows["path"]}}
    places = {root, *parents} if any(parent.is_dir() for parent in parents) else set()
    # A table's paths can start from a folder that holds the workspace too.
    if any(folder.is_relative_to(place) and not benchmark.folder.resolve().is_relative_to(place) for place in places):
        raise ShiftsetError(f"{folder} is among the photos, where shiftset never writes. Choose another folder.")
