"""source.columns: which of a table's columns stands for each of ours."""

import re
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.details import HEADINGS, read_details
from shiftset.corpus.sources.records import Records, as_paths
from shiftset.corpus.sources.sites import has_fixed_cameras
from shiftset.io.errors import ShiftsetError, choose, some, suggest
from shiftset.io.tables import column_name, possible_headers, read_texts
from shiftset.params import Source
from shiftset.schema.taxonomy import RANKS

OURS = ("path", *RANKS, "label", "environment", *HEADINGS, "box")
SYNONYMS = {"observer": "field_worker", "licence": "license", "sequence": "group", "datetime": "date"}
FIELD = re.compile(r"\{([^{}]+)\}")


def read_any_table(file: Path, source: Source) -> Records:
    """A table of no known format. Its header is the line that has the columns that give the path."""
    pattern = _mapping(source).get("path", "path")
    key = column_name((FIELD.findall(pattern) or [pattern])[0])
    headers = possible_headers(file)
    if key.isascii() and headers and not any(key in header for header in headers):
        headings = max(headers, key=lambda header: len(set(header)))
        raise ShiftsetError(
            f"{file} is in no format that shiftset knows, and has no header with a `{key}` column. It has "
            f"{some(filter(None, headings), 12)}. Say which one names the photos, as in --set source.columns.path=NAME."
        )
    table = read_texts(file, key)
    return Records(table, table.drop(columns="path", errors="ignore"), [], traps=None)


def apply_columns(records: Records, file: Path, source: Source) -> Records:
    """Put the columns that the settings name among ours, in the place of any that the format gave."""
    theirs = records.theirs
    ours = records.ours.copy()
    mapping = _mapping(source)
    if "path" in theirs and "path" not in mapping:
        records.names = [as_paths(theirs["path"]), *records.names]
    for typed in filter(None, [*(source.ranks or []), source.environment_column]):
        if (name := column_name(typed)) not in ours and name not in mapping:
            mapping[name] = typed
    cells = {name: _fill(pattern, theirs, file) for name, pattern in mapping.items()}
    if "path" in cells:
        records.names = [as_paths(cells.pop("path"))]
        records.observations = None
    if "label" in cells and not cells.keys() & set(RANKS):
        ours = ours.drop(columns=[*RANKS, "class_name", "label_name"], errors="ignore")
    if "rights_holder" in cells:  # whose outings they then are
        ours = ours.drop(columns="field_worker", errors="ignore")
    for name in cells.keys() & HEADINGS.keys() - {"time"}:
        rivals = {heading.replace("_", "") for heading in HEADINGS[name]}
        ours = ours.drop(columns=[heading for heading in ours if str(heading).replace("_", "") in rivals])
    records.ours = ours.assign(**cells)
    if records.traps is None:
        details = read_details(records.ours.reset_index(drop=True), source.date_order)[0].set_axis(ours.index)
        records.ours = records.ours.assign(**details.filter(["site", "group"]))
        records.traps = "site" in cells or has_fixed_cameras(details)
    return records


def _mapping(source: Source) -> dict[str, str]:
    allowed = [*OURS, *map(column_name, source.ranks or [])]
    mapping = {SYNONYMS.get(name := column_name(typed), name): theirs for typed, theirs in source.columns.items()}
    for name, theirs in mapping.items():
        if name not in allowed:
            backwards = column_name(theirs) in allowed
            cure = f"Ours comes first: source.columns.{theirs}={name}." if backwards else suggest(name, allowed)
            raise ShiftsetError(f"source.columns: shiftset has no column called {name!r}. {cure}")
    return mapping


def _fill(pattern: str, table: pd.DataFrame, file: Path) -> pd.Series:
    """The column with this heading, or the pattern with each {heading} filled in; "" where all of those are empty."""
    parts = FIELD.split(pattern) if FIELD.search(pattern) else ["", pattern, ""]  # text, heading, text, …, text
    cells = pd.Series(parts[0], table.index, dtype="str")
    filled = pd.Series(False, table.index)
    for heading, text in zip(parts[1::2], parts[2::2]):
        column = table[choose(column_name(heading), table, f"column in {file}")]
        cells = cells + column + text
        filled = filled | (column != "")
    return cells.where(filled, "").str.strip()
