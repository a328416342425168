"""Exporting: into a new folder, whole or not at all."""

import shutil
from pathlib import Path

import pandas as pd

from shiftset.api import Benchmark
from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError, choose
from shiftset.core.files import atomic, write_text
from shiftset.core.images import WHOLE
from shiftset.export.croissant import Citation
from shiftset.export.formats import FORMATS
from shiftset.release import check_photos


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
        places = FORMATS[name](benchmark, rows, aside, citation or Citation())
        if places.empty:
            return f"Wrote {name} for {len(rows):,} rows to {folder}."
        root = benchmark.photos
        check_photos(root, rows.loc[places.index.unique()])
        sources = [root / path for path in rows["path"][places.index]]
        write_text(aside / ".gitignore", "# This folder holds photos, which stay out of git.\n*\n")
        with progress("Exporting", len(places)) as advance:
            for source, place in zip(sources, places):
                (aside / place).parent.mkdir(parents=True, exist_ok=True)
                if copy:
                    shutil.copyfile(source, aside / place)
                else:
                    (aside / place).symlink_to(source)
                advance(1)
    how = f"copies of {len(places):,} photos. {benchmark.design.terms}" if copy else f"links to {len(places):,} photos."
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
