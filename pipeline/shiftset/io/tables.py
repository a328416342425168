"""Tables: read as people save them, and written so that text stays text in a spreadsheet, Markdown or LaTeX."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import ascii_part, atomic, decode_text
from shiftset.io.images import SUFFIXES

FORMULA = r"'*[=+\-@\t\r]"
HEADER_WITHIN = 50  # lines
HEADER_BYTES = 2**18  # ample for those lines
SEPARATORS = ",;\t|"
PARQUET = (".parquet", ".pq")
CELLS_AT_ONCE = 4_000_000  # as Python strings, which take six times the room that they do in a frame
PHOTO_NAME = re.compile(rf"\.(?:{'|'.join(suffix[1:] for suffix in SUFFIXES)})\b", re.IGNORECASE)
PATH_HEADINGS = ("path", "file_path", "filepath", "image_path", "file_name", "filename", "image")  # best first
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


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


def unguarded(text: pd.Series) -> pd.Series:
    """Take off the `'` that `as_text` puts before a formula."""
    return text.str.replace(f"^'({FORMULA})", r"\1", regex=True) if text.str.startswith("'").any() else text


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV or Parquet file with one of PATH_HEADINGS, which becomes `path`. The index is the line number.

    Every cell of a CSV file is text. A Parquet file's numbers stay numbers.
    """
    return tidy(_read(path, PATH_HEADINGS, quoted=True), str(path))


def read_texts(path: Path, key: str, quoted: bool = True) -> pd.DataFrame:
    """Read another tool's table, which has the column `key`, with every cell as text. The index is the line number.

    Unless it is `quoted`, a file with tabs and bare headings has quotes only as part of its text.
    """
    table = all_texts(_read(path, [key], quoted), str(path))
    _require_column(table, key, str(path))
    repeats_header = table[key].str.lower().str.replace(r"[\s_-]+", "_", regex=True) == key
    return table[(table != "").any(axis=1) & ~repeats_header]


def all_texts(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """The table with tidy headings, and with every cell as tidy text."""
    table = _named_columns(table, origin)
    table = pd.DataFrame({name: cell_texts(_tidy_column(column)) for name, column in table.items()})
    for name in table.filter(regex="id$"):  # pandas writes 12.0 for a column of whole numbers that has a gap
        table[name] = table[name].str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return table


def possible_headers(path: Path) -> list[list[str]]:
    """The headings that a file would have, for each line that can be its header. It reads only the file's start."""
    if path.suffix.lower() in PARQUET:
        with suppress(ValueError):
            return [[column_name(name) for name in pyarrow.parquet.read_schema(path).names]]
        return []
    with path.open("rb") as file:
        start = b"".join(file.readlines(HEADER_BYTES)[: 2 * HEADER_WITHIN])  # whole lines, so that no character is cut
    return _headers_in(start + b"\0" * (len(start) % 2))  # in UTF-16, a line break has a second byte


@lru_cache(maxsize=32)  # each format asks of each file in a folder
def _headers_in(start: bytes) -> list[list[str]]:
    lines = (decode_text(start) or ascii_part(start)).splitlines()
    return [_headings(line, separator) for line in lines[:HEADER_WITHIN] for separator in SEPARATORS]


def tidy(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Undo what spreadsheets and `as_text` do to a table. Columns of numbers stay so, and all others become text."""
    table = _named_columns(table, origin)
    heading = next((name for name in PATH_HEADINGS if name in table), "path")
    _require_column(table, heading, origin)
    table = table.rename(columns={heading: "path"})
    table = pd.DataFrame({name: _tidy_column(column) for name, column in table.items()})
    pathless = table[table["path"] == ""]
    empty = pathless.index[(pathless.isna() | pathless.isin([""])).all(axis=1)]
    table = table[~table.index.isin(empty) & (table["path"].str.lower() != heading)]
    if len(blank := table.index[table["path"] == ""]):
        raise ShiftsetError(f"{origin} has no path in line {some(blank)}. Fill it in, or delete the line.")
    if len(runaway := table.index[table["path"].str.contains("\n", regex=False)]):
        raise ShiftsetError(f"{origin}: the path in line {runaway[0]} has a line break. Close its quote before that.")
    return table


def as_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text. A named index counts as a column."""
    if len(repeated := frame.columns[frame.columns.map(str).duplicated()]):
        raise ShiftsetError(f"The frame has two columns called {repeated[0]}. Keep one.")
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return frame.reset_index(drop=True).rename(columns=str).apply(cell_texts)


def cell_texts(column: pd.Series) -> pd.Series:
    """A column as the text that a CSV file would hold: 1 for 1.0, and "" for NaN."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.to_numpy(), column.index, name=column.name)
    if pd.api.types.infer_dtype(column) == "bytes":
        column = column.str.decode("utf-8", errors="replace")
    text = column.astype("str").fillna("")
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


def column_name(typed: object) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", str(typed)).strip().lower())


def numbers(table: pd.DataFrame, column: str, origin: str) -> pd.Series:
    """A column of numbers or of text as finite float64. Text may have decimal commas and per cent signs."""
    cells = table[column]
    values = cells.astype("float64") if _is_numeric(cells) else _parse_numbers(cells, origin)
    if (bad := ~(values.abs() < float("inf"))).any():
        texts = cell_texts(cells[bad])
        lines = (f"line {line} ({table['path'][line]}: {text or 'NaN or empty'})" for line, text in texts.items())
        raise ShiftsetError(f"{origin}: {column} must be a finite number, and is not in {some(lines)}.")
    return values


def _read(path: Path, keys: Sequence[str], quoted: bool) -> pd.DataFrame:
    if not path.is_file():
        raise ShiftsetError(f"There is no file {path}. Check the name.")
    return _read_parquet(path) if path.suffix.lower() in PARQUET else _read_csv(path, keys, quoted)


def _named_columns(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    table = table.infer_objects().rename(columns=column_name).drop(columns="", errors="ignore")
    if repeated := set(table.columns[table.columns.duplicated()]):
        raise ShiftsetError(f"{origin} has more than one column called {some(sorted(repeated))}. Keep one.")
    return table


def _require_column(table: pd.DataFrame, name: str, origin: str) -> None:
    if name not in table:
        raise ShiftsetError(f"{origin} has no `{name}` column, only {some(table.columns, 12)}. Rename one to `{name}`.")


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _tidy_column(column: pd.Series) -> pd.Series:
    if column.name == "path":
        return cell_texts(column).str.strip().str.replace("\\", "/").str.replace(r"^(\./)+", "", regex=True)
    if _is_numeric(column) and column.notna().any():
        return column
    return unguarded(cell_texts(column).str.strip())


def _parse_numbers(cells: pd.Series, origin: str) -> pd.Series:
    """The number in each cell, or NaN."""
    with suppress(ValueError):  # plain numbers, of which a file of features has millions
        return cells.astype("float64[pyarrow]").astype("float64")
    text = cells.str.replace("−", "-")
    grouped = text.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}")
    only_decimal = text.str.contains(",") & ~grouped  # such as 0,25, which settles what the comma means
    if grouped.any() and (text.str.contains(".", regex=False).any() or not only_decimal.any()):
        raise ShiftsetError(
            f"{origin}: the comma in {cells.name} could be a decimal mark or not, as in line {grouped.idxmax()} "
            f"({text[grouped].iloc[0]}). Save it with decimal points and without thousands separators."
        )
    bare = text.str.replace(r"\s*%$", "", regex=True).str.replace(",", ".")
    values = bare.where(bare.str.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"), "nan").astype("float64")
    return values.mask(text.str.endswith("%"), values / 100)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
    except ValueError as error:
        raise ShiftsetError(f"{path} is not a Parquet file ({error}). Save it again.") from error
    return table.reset_index(drop=table.index.name is None).rename(index=lambda row: row + 1)


def _read_csv(path: Path, keys: Sequence[str], quoted: bool) -> pd.DataFrame:
    if (text := decode_text(path.read_bytes())) is None:
        raise ShiftsetError(f'{path} is not a CSV file in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8".')
    lines = [line + "\n" for line in re.split(r"\r\n?|\n", text)]
    start, separator = _find_header(lines[:HEADER_WITHIN], keys, path)
    bare = not quoted and separator == "\t" and '"' not in lines[start]
    records = _records(lines, start, separator, bare, path)
    _, header = next(records)
    blocks = [pd.DataFrame(columns=header, dtype="str")]
    while rows := dict(islice(records, CELLS_AT_ONCE // len(header))):
        blocks.append(pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype="str"))
    return pd.concat(blocks[1:] or blocks)


def _records(lines: list[str], start: int, separator: str, bare: bool, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The header and then each row, as the number of its first line and as many cells as there are headings."""
    quoting: Any = csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, quoting=quoting)
    width = 0
    first = start + 1
    open_quote = "a cell starts with a quote that is not closed. Close it, or delete it."
    try:
        for cells in reader:
            width = width or len(cells)
            last = start + reader.line_num
            if last > first and _swallows_rows(cells, lines[first - 1 : last], separator, width):
                raise ShiftsetError(f"{path}, line {first}: {open_quote}")
            if any(cell.strip() for cell in cells[width:]):
                raise ShiftsetError(
                    f"{path}, line {first}: it has {len(cells)} cells under {width} headings. "
                    f"Put quotes around cells that hold {separator!r}."
                )
            yield first, cells[:width] + [""] * (width - len(cells))
            first = last + 1
    except csv.Error as error:  # the open cell has outgrown the csv module's limit, or is malformed
        raise ShiftsetError(f"{path}, line {first}: {open_quote}") from error


def _swallows_rows(cells: list[str], lines: list[str], separator: str, width: int) -> bool:
    """Whether a record spans these `lines` because of a stray quote, rather than a note with line breaks."""
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # A later stray quote has closed it, so look for a row's worth of separators and a photo's name in one cell.
    return any("\n" in cell and cell.count(separator) >= width - 1 and PHOTO_NAME.search(cell) for cell in cells)


def _headings(line: str, separator: str) -> list[str]:
    return [column_name(cell.strip().strip('"')) for cell in line.split(separator)]


def _find_header(lines: list[str], keys: Sequence[str], path: Path) -> tuple[int, str]:
    """The first line that has the best of `keys` as a cell, and the separator that shows it."""
    for key, (number, line), separator in product(keys, enumerate(lines), SEPARATORS):
        if key in _headings(line, separator):
            return number, separator
    raise ShiftsetError(f"{path} has no header with a `{keys[0]}` column in its first {HEADER_WITHIN} lines. Add one.")


def markdown_text(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", r"\\\g<0>", " ".join(str(text).split()))


def latex_text(text: object) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda found: LATEX.get(found[0], "\\" + found[0]), " ".join(str(text).split()))
