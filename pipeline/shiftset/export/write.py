"""Exporting: into a new folder, whole or not at all."""

import shutil
from pathlib import Path

from shiftset.api import Benchmark
from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError, choose, some
from shiftset.core.files import atomic
from shiftset.export.formats import FORMATS


def export_benchmark(benchmark: Benchmark, name: str, folder: Path, copy: bool) -> str:
    name, folder = choose(name, FORMATS, "export format"), folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ShiftsetError(f"{folder} is not empty, and export replaces nothing. Choose a new folder.")
    rows = benchmark.rows()
    with atomic(folder) as aside:
        aside.mkdir()
        places = FORMATS[name](benchmark, rows, aside)
        if places.empty:
            return f"Wrote {name} for {len(rows):,} rows to {folder}."
        root = benchmark.photos
        sources = [root / path for path in rows["path"][places.index]]
        if missing := [source for source in sources if not source.is_file()]:
            raise ShiftsetError(f"{len(missing):,} photos are missing: {some(missing, 3)}. Check --photos.")
        if any(folder.is_relative_to(parent.resolve()) for parent in {source.parent for source in sources}):
            raise ShiftsetError(f"{folder} is among the photos, where shiftset never writes. Choose another folder.")
        with progress("Exporting", len(places)) as advance:
            for source, place in zip(sources, places):
                (aside / place).parent.mkdir(parents=True, exist_ok=True)
                if copy:
                    shutil.copyfile(source, aside / place)
                else:
                    (aside / place).symlink_to(source)
                advance(1)
    how = f"copies of {len(places):,} photos. {benchmark.design.terms}" if copy else f"links to {len(places):,} photos."
    return f"Wrote {name} to {folder}, with {how}"
