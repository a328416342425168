"""Other tools' exports as a source: recognising the format of a file, a folder or a zip file."""

import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from shiftset.corpus.sources.columns import apply_columns, read_any_table
from shiftset.corpus.sources.formats import bioclip, camtrap_dp, coco, darwin_core, inaturalist, wildlife_insights
from shiftset.corpus.sources.listing import Listing
from shiftset.corpus.sources.records import TABLES, Format
from shiftset.corpus.sources.sightings import list_records
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import possible_headers
from shiftset.params import Source

# Tried in this order on each file.
FORMATS = (
    camtrap_dp.FORMAT,
    wildlife_insights.FORMAT,
    darwin_core.FORMAT,
    inaturalist.FORMAT,
    coco.FORMAT,
    bioclip.FORMAT,
)
METADATA = (*TABLES, ".json", ".xml")


def from_export(path: Path, source: Source) -> Listing | None:
    """A source in one of FORMATS, or any table that is not a plain one."""
    if path.is_dir():
        names_its_levels = source.ranks and not source.root and any(child.is_dir() for child in path.iterdir())
        return None if names_its_levels else _list(_exports_in(path), path, path, source)
    if not path.is_file():
        return None
    if path.suffix.lower() == ".zip":
        return _from_zip(path, source)
    if listing := _list(_exports_among([path]), path, path.parent, source):
        return listing
    if not source.columns and any("path" in header for header in possible_headers(path)):
        return None
    records = apply_columns(read_any_table(path, source), path, source)
    return list_records(records, path, source.photo_folder(path.parent), source)


def _list(exports: dict[Path, Format], path: Path, folder: Path, source: Source) -> Listing | None:
    """`path` is what the user named, and `folder` is where `source.root` is seen from."""
    if not exports:
        return None
    if len(exports) > 1:
        names = some(f"{file.name} ({kind.title})" for file, kind in exports.items())
        raise ShiftsetError(f"{path} holds more than one export: {names}. Point source.path to one of them.")
    ((file, kind),) = exports.items()
    records = apply_columns(kind.read(file, source), file, source)
    listing = list_records(records, file, source.photo_folder(folder), source)
    listing.layout = kind.layout
    listing.facts.insert(0, f"Read {file.name} as {kind.title}.")
    return listing


def _exports_in(folder: Path) -> dict[Path, Format]:
    files = [file for file in sorted(folder.iterdir()) if file.name[0] != "." and file.name.lower().endswith(METADATA)]
    return _exports_among([file for file in files if file.is_file() and not coco.describes_a_tree(file)])


def _exports_among(files: list[Path]) -> dict[Path, Format]:
    """The main file of each export that these files are part of."""
    exports = {}
    for file in files:
        for kind in FORMATS:
            if main := kind.recognise(file):
                exports[main] = kind
                break
    return exports


def _from_zip(path: Path, source: Source) -> Listing | None:
    """Only the tables are unpacked, and only for the moment. Photos are looked for beside the zip file."""
    with TemporaryDirectory() as temporary:
        try:
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if name.lower().endswith(METADATA)]
                files = [Path(archive.extract(name, temporary)) for name in sorted(members) if "__MACOSX" not in name]
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise ShiftsetError(f"{path} cannot be unpacked ({error}). Download it again.") from error
        try:
            listing = _list(_exports_among(files), path, path.parent, source)
        except ShiftsetError as error:
            raise ShiftsetError(str(error).replace(temporary, str(path))) from error
    if listing is None:
        raise ShiftsetError(f"{path} holds no export that shiftset knows. Unpack it, and point source.path to that.")
    listing.notes = [note.replace(temporary, str(path)) for note in listing.notes]
    listing.refusal = listing.refusal.replace(temporary, str(path))
    return listing
