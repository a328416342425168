"""What the reader of another tool's format gives, and the steps that readers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd

from shiftset.corpus.sources.names import without_missing
from shiftset.io.tables import possible_headers
from shiftset.params import Source

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")


@dataclass
class Records:
    """A row for each thing that was seen in a photo. All parts are text, and have the same index: the line."""

    theirs: pd.DataFrame  # the source's own columns, which settings can name
    ours: pd.DataFrame  # labels and details, under the headings of a plain table
    names: list[pd.Series]  # each way in which the files may be named, best first
    photos: pd.Series | None = None  # the photo's id, if its first name may not be unique
    observations: pd.Series | None = None  # the id of the observation, which files may also be named after
    marks: list[pd.Series] = field(default_factory=list)  # words such as `blank` or `human` that are not in the labels
    traps: bool | None = False  # whether the photos come from camera traps; None if only the columns can tell
    wildlife: bool = False  # whether the format is one for organisms alone
    facts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Format:
    layout: str
    title: str
    # Given any file, the one that `read` starts from if it is part of an export in this format.
    recognise: Callable[[Path], Path | None]
    read: Callable[[Path, Source], Records]


def has_columns(file: Path, *wanted: str) -> bool:
    """Whether the file is a table with all these columns. `a|b` stands for either."""
    if file.suffix.lower() not in TABLES or not file.is_file():
        return False
    return any(all(set(names.split("|")) & set(header) for names in wanted) for header in possible_headers(file))


def beside(file: Path, *wanted: str) -> list[Path]:
    """The tables in the file's folder that have these columns."""
    return [other for other in sorted(file.parent.iterdir()) if other.name[0] != "." and has_columns(other, *wanted)]


def first_of(table: pd.DataFrame, *headings: str) -> pd.Series:
    """In each row, the first cell that is filled in among those of these columns that the table has."""
    cells = pd.Series("", table.index, dtype="str")
    for heading in headings:
        if heading in table:
            cells = cells.mask(cells == "", without_missing(table[heading].astype("str").fillna("")))
    return cells


def joined(table: pd.DataFrame, other: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Each row with each row of `other` that has its key. Rows keep their line, and the cells that they have filled."""
    other = other[(other[on] != "").any(axis=1)]
    rows = table.rename_axis("_line").reset_index().merge(other, how="left", on=on, suffixes=("", "_other"))
    for heading in table.columns.intersection(other.columns).difference(on):
        rows[heading] = rows[heading].mask(rows[heading] == "", rows.pop(f"{heading}_other"))
    return rows.set_index("_line").rename_axis(None).astype("str").fillna("")


def within(parents: pd.Series, names: pd.Series) -> pd.Series:
    """`parent/name`, or "" where there is no name."""
    return (parents + "/" + names).str.removeprefix("/").where(names != "", "")


def as_paths(names: pd.Series) -> pd.Series:
    """Paths with forward slashes. Of an address, only the path is kept."""
    paths = [unquote(urlsplit(name).path).lstrip("/") if _is_address(name) else name for name in names.tolist()]
    return pd.Series(paths, names.index, dtype="str").str.replace("\\", "/")


def by_photo_number(addresses: pd.Series) -> list[pd.Series]:
    """Other names for iNaturalist's photos/5000/medium.jpg: its number alone, and its other sizes."""
    numbers = addresses.str.extract(r"photos/(\d+)/\w+\.", expand=False)
    return [(numbers + size).fillna("") for size in ("", "/original", "/large", "/medium")]


def _is_address(name: str) -> bool:
    return "://" in name and "[" not in name
