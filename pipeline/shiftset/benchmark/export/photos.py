"""An export in the making, and putting photos into it as links or as copies without metadata."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from shiftset.benchmark.export.metadata import without_metadata
from shiftset.benchmark.versions import INDEX, INDEX_COLUMNS, check_photos, with_files
from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import write_text
from shiftset.io.images import Unreadable, read_bytes
from shiftset.io.machine import cores
from shiftset.io.tables import write_table

if TYPE_CHECKING:
    from shiftset.api.benchmark import Benchmark

NAME_DIGITS = 20  # of a path's hash: 80 bits, so that no two of a billion photos are likely to share them


@dataclass
class Export:
    benchmark: "Benchmark"
    folder: Path
    copy: bool
    photos_added: int = 0

    def add_photos(self, rows: pd.DataFrame, subfolders: pd.Series | str) -> pd.DataFrame:
        """Put each row's photo into its subfolder, and list them all in index.csv.

        The rows come back with the new `file`, its `file_name` and `sha256`, and the manifest's `original_sha256`.
        """
        root = self.benchmark.photos
        sources = with_files(root, rows)
        check_photos(root, sources)
        write_text(self.folder / ".gitignore", "# This folder holds photos, which stay out of git.\n*\n")
        wanted = subfolders + "/" + _file_names(sources)
        files, hashes = [], []
        with progress("Exporting", len(rows)) as advance, ThreadPoolExecutor(cores()) as pool:
            originals = [root / file for file in sources["file"]]
            for file, sha256 in pool.map(self._add_photo, originals, sources["file_sha256"], wanted):
                files.append(file.relative_to(self.folder).as_posix())
                hashes.append(sha256)
                advance(1)
        added = rows.assign(file=files, sha256=hashes, original_sha256=rows["sha256"])
        write_table(self.folder / INDEX, added[INDEX_COLUMNS])
        self.photos_added = len(added)
        return added.assign(file_name=[file.rpartition("/")[2] for file in files])

    def _add_photo(self, source: Path, sha256: str, name: str) -> tuple[Path, str]:
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if self.copy:
            return _copy(source, file)
        try:
            file.symlink_to(source)
        except OSError as error:
            raise ShiftsetError(
                f"A link to {source} cannot be made ({error.strerror}). Some disks hold no links, and Windows makes "
                "them only in Developer Mode. Export with --copy."
            ) from error
        return file, sha256


def _copy(source: Path, file: Path) -> tuple[Path, str]:
    try:
        data, now_png = without_metadata(read_bytes(source))
    except Unreadable as problem:
        raise ShiftsetError(
            f"{source} cannot be copied: {problem}. Save it as PNG and run shiftset again, or export without --copy."
        ) from problem
    file = file.with_suffix(".png") if now_png else file
    file.write_bytes(data)
    return file, hashlib.sha256(data).hexdigest()


def _file_names(rows: pd.DataFrame) -> pd.Series:
    """Names that every reader copes with: no spaces, no words that look like a split, and unique."""
    stems = [hashlib.sha256(path.encode()).hexdigest()[:NAME_DIGITS] for path in rows["path"]]
    names = [stem + Path(file).suffix.lower() for stem, file in zip(stems, rows["file"])]
    return pd.Series(names, rows.index, dtype="str").str.replace(r"\.(jpe|jfif)$", ".jpg", regex=True)
