"""What the reader of another tool's format gives, and the steps that readers share."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pandas as pd

from shiftset.corpus.sources.names import without_missing
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import possible_headers
from shiftset.params import Source

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
TABLE = "table"  # the layout of a table in no known format
EXAMPLES = 3
WIDEST = 32  # characters of an example

Readings = dict[str, dict[str, object]]  # for each meaning, the keys of `source` that say so


@dataclass
class Records:
    """A row for each thing that was seen in a photo. All parts are text, and have the same index: the line."""

    theirs: pd.DataFrame  # the source's own columns, which settings can name
    ours: pd.DataFrame  # the columns that get roles: the same, or what a known format makes of them
    names: list[pd.Series]  # each way in which the files may be named, best first; none if a column is yet to say
    photos: pd.Series | None = None  # the photo's id, if its first name may not be unique
    observations: pd.Series | None = None  # the id of the observation, which files may also be named after
    marks: list[pd.Series] = field(default_factory=list)  # words such as `blank` or `human` that are not in the labels
    traps: bool = False  # whether the format says that the photos come from camera traps
    wildlife: bool = False  # whether the format is one for organisms alone
    facts: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # as source.columns, for the levels of a tree
    folders: pd.Series | None = None  # where the names start from, for a table that lies further down in the source
    layout: str = TABLE

    def take(self, lines: pd.Index | None = None) -> "Records":
        """The rows of these lines, or all. If a line then has several, they are numbered anew."""
        index = self.ours.index if lines is None else lines
        index = index if index.is_unique else pd.RangeIndex(1, len(index) + 1)
        return _combined([self], lambda parts: (parts[0] if lines is None else parts[0].loc[lines]).set_axis(index))

    @property
    def is_tree(self) -> bool:
        """Whether the rows are files that were found on the disk, and the columns their folders."""
        return self.layout in ("nested", "inaturalist")


def pooled(tables: list[Records]) -> Records:
    """The records of several tables in one format, one after another."""
    return _combined(tables, lambda parts: pd.concat(parts).fillna(""))


def _combined(tables: list[Records], combine: Callable[[Any], Any]) -> Records:
    """The first of the tables, with each of its frames and series made from the like parts of all."""
    changes = {}
    for name, part in vars(tables[0]).items():
        parts = [getattr(table, name) for table in tables]
        if isinstance(part, pd.DataFrame | pd.Series):
            changes[name] = combine(parts)
        elif name in ("names", "marks"):
            changes[name] = [combine(list(alike)) for alike in zip(*parts)]
    return replace(tables[0], **changes)


@dataclass(frozen=True)
class Format:
    layout: str
    title: str
    # Given any file, the one that `read` starts from if it is part of an export in this format.
    recognise: Callable[[Path], Path | None]
    read: Callable[[Path, Source], Records]


def ask(question: str, readings: Mapping[str, Mapping[str, object]]) -> ShiftsetError:
    """The refusal to choose among plausible readings. It gives each with its keys of `source`, ready for a shell."""
    lines = [question, "Run the command again with the line that is right."]
    for meaning, keys in readings.items():
        typed = (f"source.{key}={_as_typed(value)}" for key, value in keys.items())
        lines += [f"  {meaning}:", "    " + " ".join(f"--set {shlex.quote(text)}" for text in typed)]
    return ShiftsetError("\n".join(lines))


def ask_to_skip(problem: str, names: list[str]) -> ShiftsetError:
    readings: Readings = {"Leave them out": {"skip": names}, "Use them like the other photos": {"skip": []}}
    return ask(f"{problem}: {some(names)}.", readings)


def _as_typed(value: object) -> str:
    if isinstance(value, list) and value and all(re.fullmatch(r"[a-z][\w./]*", item) for item in value):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def examples(cells: pd.Series) -> str:
    """A few of the values, cut short, and how many others there are."""
    values = cells[cells != ""].unique()
    texts = (" ".join(value.split()) for value in values[:EXAMPLES])
    shown = ", ".join(text if len(text) <= WIDEST else f"…{text[1 - WIDEST :]}" for text in texts)
    return (shown or "empty") + (f" and {len(values) - EXAMPLES:,} more" if len(values) > EXAMPLES else "")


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
    return pd.Series(paths, names.index, dtype="str").str.replace("\\", "/").str.replace(r"^(\./)+", "", regex=True)


def by_photo_number(addresses: pd.Series) -> list[pd.Series]:
    """Other names for iNaturalist's photos/5000/medium.jpg: its number alone, and its other sizes."""
    numbers = addresses.str.extract(r"photos/(\d+)/\w+\.", expand=False)
    return [(numbers + size).fillna("") for size in ("", "/original", "/large", "/medium")]


def _is_address(name: str) -> bool:
    return "://" in name and "[" not in name
