"""A Darwin Core archive, as GBIF and the IPT write it: occurrences, and an extension that lists their photos."""

from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
from dwca.descriptors import ArchiveDescriptor, DataFileDescriptor
from dwca.exceptions import InvalidArchive
from dwca.files import CSVDataFile

from shiftset.corpus.sources.records import (
    Format,
    Records,
    as_paths,
    beside,
    by_photo_number,
    first_of,
    has_columns,
    joined,
)
from shiftset.io.errors import ShiftsetError
from shiftset.io.tables import CELLS_AT_ONCE, column_name, possible_headers, read_texts
from shiftset.params import Source
from shiftset.schema.taxonomy import RANKS

DESCRIPTOR = "meta.xml"
IDS = ("gbifid", "id", "coreid", "occurrenceid")
OCCURRENCES = ("gbifid|occurrenceid", "scientificname|species")
MEDIA = ("|".join(IDS), "identifier|accessuri", "format|type")
MEDIA_TYPES = ("Multimedia", "Image")  # how the row types of GBIF's and Audiovisual Core's extensions end


def recognise(file: Path) -> Path | None:
    descriptor = file.with_name(DESCRIPTOR)
    text = descriptor.read_bytes() if descriptor.is_file() else b""
    if b"rs.tdwg.org/dwc" in text and (file == descriptor or f">{file.name}<".encode() in text):
        return descriptor
    if has_columns(file, *OCCURRENCES) and file.name != "verbatim.txt":  # GBIF's copy from before it mended the names
        return file
    is_part = has_columns(file, *MEDIA) or has_columns(file, *OCCURRENCES)
    return next(iter(beside(file, *OCCURRENCES)), None) if is_part else None


def read(file: Path, _: Source) -> Records:
    occurrences, media = _read_archive(file) if file.name == DESCRIPTOR else _read_loose(file)
    if media is None:
        addresses = first_of(occurrences, "associatedmedia").str.split(r"\s*[|;]\s*", regex=True)
        table = occurrences.assign(media_identifier=addresses).explode("media_identifier").astype("str")
    else:
        is_still = ~first_of(media, "format", "type").str.lower().str.contains("audio|video|sound|moving")
        media = media[is_still].add_prefix("media_").rename(columns={"media_key": "key"})
        table = joined(occurrences, media, ["key"])

    ours = _ranks(table).assign(
        group=first_of(table, "key"),
        site=first_of(table, "locationid"),
        date=_dates(table),
        rights_holder=first_of(table, "media_rightsholder", "media_owner", "media_creator"),
        field_worker=first_of(table, "media_rightsholder", "media_creator", "recordedby", "rightsholder"),
        license=first_of(table, "media_license", "media_rights", "media_usageterms"),  # `license` is the occurrence's
        latitude=first_of(table, "decimallatitude"),
        longitude=first_of(table, "decimallongitude"),
    )
    addresses = as_paths(first_of(table, "media_accessuri", "media_identifier"))
    has_photo = (addresses != "") | (addresses == "").all()
    traps = first_of(table, "samplingprotocol").str.lower().str.contains("camera.?trap").mean() > 0.5
    return Records(
        table,
        ours,
        names=[addresses, *by_photo_number(addresses), as_paths(first_of(table, "media_identifier"))],
        observations=table["key"].where(has_photo, ""),
        marks=[first_of(table, "scientificname")],
        traps=bool(traps),
        wildlife=True,
    )


def _read_archive(descriptor: Path) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The occurrences and their media, with the column `key` that joins them."""
    try:
        archive = ArchiveDescriptor(descriptor.read_text(encoding="utf-8-sig"))
        core = _read_part(descriptor.parent, archive.core)
        present = [part for part in archive.extensions if (descriptor.parent / part.file_location).is_file()]
        media = [_read_part(descriptor.parent, part) for part in present if part.type.endswith(MEDIA_TYPES)]
        if archive.core.type.endswith("Event"):
            for part in (part for part in present if part.type.endswith("Occurrence")):
                core = joined(_read_part(descriptor.parent, part), core, ["key"])
    except (ParseError, InvalidArchive, OSError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise ShiftsetError(f"The files do not fit {descriptor} ({error}). Unpack the archive again.") from error
    return core, pd.concat(media).fillna("") if media else None


def _read_part(folder: Path, part: DataFileDescriptor) -> pd.DataFrame:
    terms = {column_name(term.rsplit("/")[-1]): term for term in sorted(part.terms)}
    terms["key"] = "id" if part.represents_corefile else "coreid"
    data = CSVDataFile(str(folder), part)
    try:
        rows = data.iter_terms(list(terms.values()))
        blocks = [pd.DataFrame(columns=list(terms), dtype="str")]
        while block := list(islice(rows, CELLS_AT_ONCE // len(terms))):
            blocks.append(pd.DataFrame(block, columns=list(terms), dtype="str").fillna(""))
    finally:
        data.close()
    table = pd.concat(blocks, ignore_index=True).rename(index=lambda row: row + part.lines_to_ignore + 1)
    return table.loc[:, (table != "").any() | (table.columns == "key")]  # most of GBIF's 200 terms are empty


def _read_loose(file: Path) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The same from files without a descriptor, such as GBIF's simple download."""
    media = [other for other in beside(file, *MEDIA) if not has_columns(other, *OCCURRENCES)]
    tables = []
    for part in (file, *media[:1]):
        key = next(name for name in IDS if any(name in header for header in possible_headers(part)))
        table = read_texts(part, key, quoted=False)
        tables.append(table.assign(key=table[key]))
    return tables[0], tables[1] if media else None


def _ranks(table: pd.DataFrame) -> pd.DataFrame:
    """`species` is GBIF's addition. Other archives have the epithet, or a scientific name with its author."""
    binomial = first_of(table, "scientificname").str.extract(r"^([A-Z][a-z]+ [a-z-]{3,})\b", expand=False).fillna("")
    epithet = first_of(table, "specificepithet").where(first_of(table, "genus") != "", "")
    species = first_of(table.assign(epithet=epithet, binomial=binomial), "species", "epithet", "binomial")
    return pd.DataFrame({rank: first_of(table, rank) for rank in RANKS[:-1]}).assign(species=species)


def _dates(table: pd.DataFrame) -> pd.Series:
    """A camera trap's frame has its own time. An event's date can be a range, of which the start is taken."""
    parts = first_of(table, "year") + "-" + first_of(table, "month") + "-" + first_of(table, "day")
    table = table.assign(parts=parts.where(parts.str.fullmatch(r"\d+-\d+-\d+"), ""))
    dates = first_of(table, "media_createdate", "eventdate", "parts")
    return dates.str.replace(r"^(\d{4}-[^/]*)/.*", r"\1", regex=True)


FORMAT = Format("darwin_core", "a Darwin Core archive", recognise, read)
