"""A table in no known format: CSV or Parquet, JSON with an object for each photo, or a list of `path label`."""

import json
import re
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from shiftset.corpus.sources.guesses import NAMING_HEADINGS
from shiftset.corpus.sources.records import TABLE, TABLES, Format, Records
from shiftset.corpus.sources.roles import headings_in
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import decode_text, read_json
from shiftset.io.tables import PARQUET, PHOTO_NAME, all_texts, possible_headers, read_texts
from shiftset.params import Source

JSON = (".json", ".jsonl", ".ndjson")
LISTED = re.compile(rf'"?(.+?{PHOTO_NAME.pattern})"?(?:\s*[\s,;]\s*(.*))?', re.IGNORECASE)


def recognise(file: Path) -> Path | None:
    """Whether it may list photos, going by its first lines."""
    if file.suffix.lower() not in TABLES:
        return file if file.suffix.lower() in JSON else None
    return (
        file
        if any(_has_a_photo(cells) or set(cells) & set(NAMING_HEADINGS) for cells in possible_headers(file))
        else None
    )


def read(file: Path, source: Source) -> Records:
    typed = headings_in(source.columns.get("path") or "path")[0]
    if file.suffix.lower() in PARQUET and possible_headers(file):
        _refuse_packed_photos(file, typed)
    table = _from_json(file) if file.suffix.lower() in JSON else _from_lines(file, typed)
    return Records(table, table, [])


def _from_lines(file: Path, typed: str) -> pd.DataFrame:
    """The header is the line with a heading for the photos, or else the widest, unless the file is a bare list."""
    headers = possible_headers(file)
    if any(typed in header for header in headers) or not typed.isascii() or not headers:
        return read_texts(file, typed)
    named = [name for header in headers if len(header) > 1 for name in header if name in NAMING_HEADINGS]
    first = next((header for header in headers if len(header) > 1 or _has_a_photo(header)), [])
    if _has_a_photo(first):
        return _from_list(file)
    widest = max(headers, key=lambda header: len(set(header)))
    return read_texts(file, next(filter(None, [*named, *widest]), typed))


def _has_a_photo(cells: list[str]) -> bool:
    return bool(PHOTO_NAME.search(" ".join(cells).replace("_", " ")))


def _from_list(file: Path) -> pd.DataFrame:
    """Paths can hold spaces, and so can a label that is not followed by numbers."""
    rows = {}
    for number, line in enumerate((decode_text(file.read_bytes()) or "").splitlines(), 1):
        if match := LISTED.fullmatch(line.strip()):
            rest = match[2] or ""
            by_spaces = "\t" not in line and re.search(r"\s[-\d.]+$", rest)
            cells = re.split(r"[\s,;]+" if by_spaces else r"[\t,;]", rest)
            rows[number] = [match[1], *(cell.strip('" ,;') for cell in cells)]
        elif rows and line.strip(" \t,;"):
            raise ShiftsetError(f"{file} is a list of photos, and line {number} names none. Mend it, or delete it.")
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
