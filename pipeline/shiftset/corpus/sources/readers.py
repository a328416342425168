"""Choosing the reader for a file, a folder or a zip file. Each gives records, which all become a listing in one way."""

import re
import zipfile
import zlib
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from shiftset.corpus.sources.folders import SPLIT_WORDS, TAXON_FOLDER, read_tree, tree_levels
from shiftset.corpus.sources.formats import (
    bioclip,
    camtrap_dp,
    coco,
    darwin_core,
    inaturalist,
    own_table,
    wildlife_insights,
)
from shiftset.corpus.sources.guesses import INDIVIDUAL, LABEL_LIKE
from shiftset.corpus.sources.listing import Listing
from shiftset.corpus.sources.locating import Name
from shiftset.corpus.sources.records import TABLE, TABLES, Format, Readings, Records, as_paths, ask, pooled
from shiftset.corpus.sources.sightings import list_records
from shiftset.corpus.sources.walk import Contents, walk, why_unread
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.images import SUFFIXES
from shiftset.io.tables import column_name
from shiftset.params import Source

# Tried in this order on each file. What none of them knows is read as a table of the user's own.
FORMATS = (
    camtrap_dp.FORMAT,
    wildlife_insights.FORMAT,
    darwin_core.FORMAT,
    inaturalist.FORMAT,
    coco.FORMAT,
    bioclip.FORMAT,
)
METADATA = (*TABLES, *own_table.JSON, ".xml")
NO_LABELS = re.compile(r"submission|^(?:readme|licen[cs]e|credits|attribution)", re.IGNORECASE)
MAX_TABLES = 30  # a folder with more of one type has a file for each photo
TABLE_DEPTH = 2  # folders, as in wrapper/train/metadata.csv
SPLIT_PART = re.compile(rf"(?<![a-z])(?:{SPLIT_WORDS})(?:set|data)?(?![a-z])|\d+-of-\d+", re.IGNORECASE)

Tables = dict[Path, Format]


def read_source(path: Path, source: Source, settled: bool) -> Listing:
    if path.is_dir():
        return _from_folder(path, source, settled)
    if not path.is_file():
        raise ShiftsetError(f"There is nothing at {path}. Mend source.path, or run `shiftset fetch` to download it.")
    if path.suffix.lower() == ".zip":
        return _from_zip(path, source, settled)
    if reason := why_unread([path.name]):
        raise ShiftsetError(reason)
    if path.name.lower().endswith(SUFFIXES):
        raise ShiftsetError(f"{path} is one photo. Point source.path to the folder above the class folders.")
    return _from_tables(_exports_among([path]) or {path: own_table.FORMAT}, path.parent, source, settled)


def _from_folder(folder: Path, source: Source, settled: bool) -> Listing:
    contents = walk(folder)
    if source.tables is None:
        tables = _choose_tables(folder, contents, source)
    else:
        files = [folder / name for name in source.tables]
        if gone := [file.name for file in files if not file.is_file() or not file.is_relative_to(folder)]:
            raise ShiftsetError(f"{folder} has no {some(gone)}. Mend source.tables, or set it to null.")
        tables = _exports_among(files) or dict.fromkeys(files, own_table.FORMAT)
    names = [file.relative_to(folder).as_posix() for file in tables]
    has_parts = any(kind.layout not in (TABLE, coco.FORMAT.layout) for kind in tables.values())
    contents.others = [name for name in contents.others if name not in names and not (has_parts and _is_table(name))]
    if tables:
        listing = _from_tables(tables, folder, source, settled, contents)
    else:
        listing = list_records(read_tree(folder, contents, source), folder, folder, source, settled, contents)
    listing.settings["source.tables"] = names
    return listing


def _is_table(name: str) -> bool:
    return name.lower().endswith(METADATA)


def _choose_tables(folder: Path, contents: Contents, source: Source) -> Tables:
    """The tables that describe the folder's photos, or none if its folders do."""
    names = [Path(name) for name in contents.others if name.count("/") <= TABLE_DEPTH and _is_table(name)]
    counts = Counter((name.parent, name.suffix) for name in names)
    few = [name for name in names if counts[name.parent, name.suffix] <= MAX_TABLES or name.match("images_*")]
    files = [folder / name for name in few if not NO_LABELS.search(name.name)]
    files = [file for file in files if file.is_file() and not coco.describes_a_tree(file)]
    names_its_levels = source.ranks and not source.root and any(contents.photos)
    if not names_its_levels and (exports := _exports_among([file for file in files if file.parent == folder])):
        return _one_set(exports, folder)
    if not files or any(map(TAXON_FOLDER.search, contents.photos)):
        return {}

    candidates = _exports_among(files) or dict.fromkeys(filter(own_table.recognise, files), own_table.FORMAT)
    if candidates and (source.root or source.columns.get("path")):
        return _one_set(candidates, folder)
    read = _tables_of_photos(candidates, contents, source)
    tables = {file: candidates[file] for file in read}
    levels, is_plain = tree_levels(contents)
    if not tables or levels.empty:
        return _one_set(tables, folder)
    if source.ranks:
        has_them = all(column_name(name) in table for name in source.ranks for table in read.values())
        return _one_set(tables, folder) if has_them and not is_plain else {}
    says_more = any(_says_more(table, levels) for table in read.values())
    return {} if is_plain and not says_more else _one_set(tables, folder, or_the_folders=says_more == is_plain)


def _tables_of_photos(candidates: Tables, contents: Contents, source: Source) -> dict[Path, pd.DataFrame]:
    """The columns of those that name the folder's photos. What is wrong with the others is noted in `contents`."""
    stems = {Name.of(path).stem for path in contents.paths()} if candidates else set()
    tables = {}
    for file, kind in candidates.items():
        try:
            records = kind.read(file, source)
        except ShiftsetError as error:
            contents.problems.append(str(error))
        else:
            if _names_photos(records, stems):
                tables[file] = records.ours
    return tables


def _names_photos(records: Records, stems: set[str]) -> bool:
    columns = records.names or [column for _, column in records.theirs.items()]
    samples = (as_paths(column[:: max(1, len(column) // 200)]) for column in columns)
    has_labels = len(records.ours.columns) > 1 or bool(records.names)
    return has_labels and any(names.map(lambda name: Name.of(name).stem in stems).mean() > 0.5 for names in samples)


def _says_more(table: pd.DataFrame, levels: pd.DataFrame) -> bool:
    """Whether a table has individuals, or labels that are neither the names of folders nor as many as those."""
    labels = [table[name].str.lower() for name in table if LABEL_LIKE.fullmatch(name) or name == "species"]
    labels = [cells for cells in labels if cells.nunique() > 1]
    agrees = any(
        cells.isin(names.str.lower()).mean() >= 0.5
        or (cells.nunique() == names.nunique() and cells.str.isdigit().all())
        for cells in labels
        for _, names in levels.items()
    )
    return (bool(labels) and not agrees) or any(re.fullmatch(INDIVIDUAL, name) for name in table)


def _one_set(tables: Tables, folder: Path, or_the_folders: bool = False) -> Tables:
    """The tables, if they differ only in the split that they are of, and nothing else could give the labels."""
    sets = defaultdict(list)
    for file, kind in tables.items():
        name = file.relative_to(folder).as_posix()
        sets[kind.title, SPLIT_PART.sub("", name)].append(name)
    if len(sets) < 2 and not or_the_folders:
        return tables
    readings: Readings = {f"{some(names)}, as {title}": {"tables": names} for (title, _), names in sets.items()}
    if or_the_folders:
        readings["The folders do"] = {"tables": []}
    raise ask(f"{folder} describes its photos in more than one way. Which gives the labels?", readings)


def _from_tables(
    tables: Tables, folder: Path, source: Source, settled: bool, contents: Contents | None = None
) -> Listing:
    """`folder` is where `source.root` is seen from."""
    parts = []
    for file, kind in tables.items():
        records = replace(kind.read(file, source), layout=kind.layout)
        place = file.parent.relative_to(folder).as_posix() if contents else "."
        lies_with_photos = contents and any(name.startswith(f"{place}/") for name in contents.photos)
        parts.append(replace(records, folders=pd.Series(place if lies_with_photos else "", records.ours.index, "str")))
    first, kind = next(iter(tables.items()))
    listing = list_records(pooled(parts), first, source.photo_folder(folder), source, settled, contents)
    if contents or kind.layout != TABLE:
        names = (file.relative_to(folder) if contents else file.name for file in tables)
        listing.facts.insert(0, f"Read {some(names)} as {kind.title}.")
    return listing


def _exports_among(files: list[Path]) -> Tables:
    """The main file of each export that these files are part of."""
    exports = {}
    for file in files:
        for kind in FORMATS:
            if main := kind.recognise(file):
                exports[main] = kind
                break
    return exports


def _from_zip(path: Path, source: Source, settled: bool) -> Listing:
    """Only the tables are unpacked, and only for the moment. Photos are looked for beside the zip file."""
    with TemporaryDirectory() as temporary:
        try:
            with zipfile.ZipFile(path) as archive:
                members = filter(_is_table, archive.namelist())
                files = [Path(archive.extract(name, temporary)) for name in sorted(members) if "__MACOSX" not in name]
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise ShiftsetError(f"{path} cannot be unpacked ({error}). Download it again.") from error
        if len(exports := _exports_among(files)) != 1:
            raise ShiftsetError(f"{path} is not one export that shiftset knows. Unpack it, and name that folder.")
        try:
            listing = _from_tables(exports, path.parent, source, settled)
        except ShiftsetError as error:
            raise ShiftsetError(str(error).replace(temporary, str(path))) from error
    listing.notes = [note.replace(temporary, str(path)) for note in listing.notes]
    listing.refusal = listing.refusal.replace(temporary, str(path))
    return listing
