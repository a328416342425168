"""A table in no known format: CSV or Parquet, JSON with an object for each photo, or a list of `path label`."""

import json
import re
from itertools import takewhile
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from shiftset.corpus.sources.guesses import NAMING_HEADINGS
from shiftset.corpus.sources.records import TABLE, TABLES, Format, Records
from shiftset.corpus.sources.roles import headings_in
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import decode_text, read_json
from shiftset.io.tables import PARQUET, PHOTO_NAME, SEPARATORS, all_texts, possible_headers, read_texts
from shiftset.params import Source

JSON = (".json", ".jsonl", ".ndjson")
LISTED = re.compile(rf'"?(.+?{PHOTO_NAME.pattern})"?(?:\s*[\s,;]\s*(.*))?', re.IGNORECASE)
BY_ID = re.compile(r"([^\s#]+)\s+(.*)")  # a line that names its photo without a suffix


def recognise(file: Path) -> Path | None:
    """Whether it may list photos, going by its first lines."""
    if file.suffix.lower() not in TABLES:
        return file if file.suffix.lower() in JSON else None
    lines = possible_headers(file)
    return file if any(_has_a_photo(cells) or set(cells) & set(NAMING_HEADINGS) for cells in lines) else None


def read(file: Path, source: Source) -> Records:
    typed = headings_in(source.columns.get("path") or "path")[0]
    if file.suffix.lower() in PARQUET and possible_headers(file):
        _refuse_packed_photos(file, typed)
    table = _from_json(file) if file.suffix.lower() in JSON else _from_lines(file, typed)
    return Records(table, table, [])


def _from_lines(file: Path, typed: str) -> pd.DataFrame:
    """The header is the line with a heading for the photos, or else the widest, unless the file is a bare list."""
    lines = possible_headers(file)
    above = list(takewhile(lambda cells: not _has_a_photo(cells), lines))
    named = [name for cells in above if len(cells) > 1 for name in cells if name in NAMING_HEADINGS]
    if any(typed in cells for cells in lines) or not typed.isascii() or not lines:
        return read_texts(file, typed)
    widest = max(above, key=lambda cells: len(set(cells)), default=[])
    first_row = lines[len(above) :][: len(SEPARATORS)]  # as each separator would split it
    if not first_row and len(widest) == 1 and file.suffix.lower() == ".txt":
        return _from_list(file, BY_ID)
    if first_row and not named and not 1 < max(map(len, first_row)) <= len(widest):
        return _from_list(file, LISTED)
    return read_texts(file, next(filter(None, [*named, *widest]), typed))


def _has_a_photo(cells: list[str]) -> bool:
    return bool(PHOTO_NAME.search(" ".join(cells).replace("_", " ")))


def _from_list(file: Path, pattern: re.Pattern[str]) -> pd.DataFrame:
    """Paths can hold spaces, and so can labels unless every line ends in a number."""
    listed = {}
    for number, line in enumerate((decode_text(file.read_bytes()) or "").splitlines(), 1):
        if match := pattern.fullmatch(line.strip()):
            listed[number] = match.groups("")
        elif listed and line.strip(" \t,;") and not line.startswith("#"):
            raise ShiftsetError(f"{file} is a list of photos, and line {number} names none. Mend it, or delete it.")
    by_spaces = all(re.fullmatch(r"(?:[^\t]* [-\d.]+)?", rest) for _, rest in listed.values())
    rows = {
        number: [path, *(cell.strip('" ,;') for cell in re.split(r"[\s,;]+" if by_spaces else r"[\t,;]", rest))]
        for number, (path, rest) in listed.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").replace("", None).dropna(axis="columns", how="all")
    others = ["label"] if table.shape[1] == 2 else [f"column_{number + 1}" for number in table.columns[1:]]
    return all_texts(table.set_axis(["path", *others][: table.shape[1]], axis="columns"), str(file))


def _from_json(file: Path) -> pd.DataFrame:
    if file.suffix.lower() == ".json":
        entries = read_json(file)
    else:
        try:
            entries = [json.loads(line) for line in file.read_text("utf-8-sig").split("\n") if line.strip()]
        except ValueError as error:
            raise ShiftsetError(f"{file} does not have a JSON object on each line ({error}). Mend it.") from error
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ShiftsetError(
            f"{file} is JSON in no format that shiftset knows. It reads COCO, Camtrap DP, and a list with an object "
            "for each photo. Save the photos' paths and labels as a CSV file of `path` and `label`."
        )
    return all_texts(pd.DataFrame(entries, range(1, len(entries) + 1), dtype=object), str(file))


def _refuse_packed_photos(file: Path, typed: str) -> None:
    types = dict(zip(possible_headers(file)[0], map(str, pyarrow.parquet.read_schema(file).types)))
    packed = [name for name, kind in types.items() if "binary" in kind and name != "path"]
    if packed and (typed in packed or typed not in types):
        raise ShiftsetError(
            f"{file} has its photos embedded, in the column `{packed[0]}`, and shiftset reads only files. "
            "Save each photo as a file, and list them in a table of `path` and `label`."
        )


FORMAT = Format(TABLE, "a table", recognise, read)
