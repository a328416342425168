"""CSV files: read as people save them, and written so that a spreadsheet shows text as text."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from io import StringIO
from pathlib import Path

import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.files import atomic

FORMULA = r"'*[=+\-@\t\r]"
HEADER_WITHIN = 50  # lines


def write_table(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as temporary:
        as_text(table).to_csv(temporary, index=False, lineterminator="\n")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put `./` before a path, and `'` before other text, where a spreadsheet would see a formula."""
    table = table.copy()
    for name in table.select_dtypes(["object", "str", "category"]):
        text = table[name].astype("str")
        risky, guard = (f" |{FORMULA}", "./") if name == "path" else (FORMULA, "'")
        table[name] = text.mask(text.str.match(f"(?:{risky})", na=False), guard + text)
    return table


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV or Parquet file that has a `path` column. Every cell is text, and the index is the line number."""
    if not path.is_file():
        raise ShiftsetError(f"There is no file {path}. Check the name.")
    return tidy(_read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _read_csv(path), str(path))


def tidy(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Undo what spreadsheets and `as_text` do to a table."""
    table = table.rename(columns=column_name).drop(columns="", errors="ignore")
    if repeated := set(table.columns[table.columns.duplicated()]):
        raise ShiftsetError(f"{origin} has more than one column called {some(sorted(repeated))}. Keep one.")
    if "path" not in table:
        raise ShiftsetError(f"{origin} has no `path` column, only {some(table.columns, 12)}. Rename one to `path`.")
    for name in table:
        text = table[name].astype("str").fillna("").str.strip()
        if name == "path":
            table[name] = text.str.replace("\\", "/").str.replace(r"^(\./)+", "", regex=True)
        else:
            table[name] = text.str.replace(f"^'({FORMULA})", r"\1", regex=True)
    table = table[(table != "").any(axis=1) & (table["path"].str.lower() != "path")]
    if len(blank := table.index[table["path"] == ""]):
        raise ShiftsetError(f"{origin} has no path in line {some(blank)}. Fill it in, or delete the line.")
    if len(runaway := table.index[table["path"].str.contains("\n", regex=False)]):
        raise ShiftsetError(f"{origin}: a path runs on to line {runaway[0]}. Close the quote before it.")
    return table


def column_name(typed: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(typed).strip().lower())


def numbers(table: pd.DataFrame, column: str, origin: str) -> pd.Series:
    """A column as finite float64, with decimal commas and per cent signs understood."""
    text = table[column].str.replace("−", "-")
    grouped = text.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}")
    only_decimal = text.str.contains(",") & ~grouped  # such as 0,25, which settles what the comma means
    if grouped.any() and (text.str.contains(".", regex=False).any() or not only_decimal.any()):
        raise ShiftsetError(
            f"{origin}: the comma in {column} could be a decimal mark or not, as in line {grouped.idxmax()} "
            f"({text[grouped].iloc[0]}). Save it with decimal points and without thousands separators."
        )
    bare = text.str.replace(r"\s*%$", "", regex=True).str.replace(",", ".")
    values = bare.where(bare.str.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"), "nan").astype("float64")
    if (bad := ~(values.abs() < float("inf"))).any():
        cells = (f"line {line} ({table['path'][line]}: {text[line] or 'NaN or empty'})" for line in table.index[bad])
        raise ShiftsetError(f"{origin}: {column} must be a finite number, and is not in {some(cells)}.")
    return values.mask(text.str.endswith("%"), values / 100)


def match_paths(typed: pd.Series, known: Iterable[str]) -> pd.Series:
    """The known path that each typed one means, whichever way its accents are encoded; NaN where there is none."""
    names = list(known)
    spellings = {unicodedata.normalize("NFC", name): name for name in names} | {name: name for name in names}
    return typed.map(lambda path: spellings.get(path) or spellings.get(unicodedata.normalize("NFC", path)))


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
    except ValueError as error:
        raise ShiftsetError(f"{path} is not a Parquet file ({error}). Save it again.") from error
    return table.reset_index(drop=table.index.name is None).rename(index=lambda row: row + 1)


def _read_csv(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ShiftsetError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    start, separator = _find_header(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN], path)
    reader = csv.reader(StringIO(text.split("\n", start)[-1]), delimiter=separator, skipinitialspace=True)
    try:
        header, rows = next(reader), {}
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise csv.Error(f"it has {len(row)} cells under {len(header)} headings")
            rows[start + reader.line_num] = row[: len(header)] + [""] * (len(header) - len(row))
    except csv.Error as error:
        raise ShiftsetError(
            f"{path}, line {start + reader.line_num}: {error}. Put quotes around cells that hold {separator!r}."
        ) from error
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype="str")


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """The first line that has a cell `path`, and the separator that shows it."""
    for number, line in enumerate(lines):
        for separator in ",;\t|":
            if "path" in (column_name(cell.strip().strip('"')) for cell in line.split(separator)):
                return number, separator
    raise ShiftsetError(f"{path} has no header with a `path` column in its first {HEADER_WITHIN} lines. Add one.")
