"""Levels of labels, such as the Linnaean ranks, and finding taxa by name in a frame that has a column for each."""

import re
import unicodedata
from collections.abc import Sequence
from functools import reduce

import pandas as pd

from shiftset.io.errors import ShiftsetError, suggest
from shiftset.io.tables import column_name

RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
UNKNOWN = ("", "Indet")  # how sources spell a rank that they do not give
OUTSIDE = "something outside source.include"  # the one class of all photos that are not included
ENVIRONMENT_LEVELS = ("environment", "domain")
# Columns that mean something else in photos.parquet or in a manifest.
RESERVED = (
    *("path", "sha256", "included", "license", "rights_holder", "date", "site", "group"),
    *("latitude", "longitude", "box", "field_worker", "guessed_date"),
    *("manifest", "label", "environment_name", "borrowed", "part", "typical", "reason", "status"),
    *("passed", "kept", "basis", "row", "file", "extra", "restored", "detected"),
)


def level_column(typed: str) -> str:
    """The column that holds a level: `order` for `Order`, `environment` for `domain`, `source_label` for `label`."""
    name = column_name(typed)
    if name in ENVIRONMENT_LEVELS:
        return "environment"
    return f"source_{name}" if name in RESERVED else name


def find_taxon(photos: pd.DataFrame, typed: str, what: str, levels: Sequence[str] = RANKS) -> tuple[str, str]:
    """The coarsest of `levels` that has this name, however it is spelled, and the name as the source spells it."""
    known: list[str] = []
    for level in levels:
        names = list(photos[level].unique())
        for name in names:
            if name and spelling_key(name) == spelling_key(typed):
                return level, name
        known += names
    raise ShiftsetError(f"{what}: no photo belongs to {typed!r}. {suggest(typed, known)}")


def printable(name: str) -> str:
    """The name with composed accents, single spaces, and none of the invisible marks that copying brings along."""
    return " ".join(re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", unicodedata.normalize("NFC", name)).split())


def spelling_key(name: str) -> str:
    """What all spellings of a name share, whatever their letter case, spacing, encoding of accents or padding zeros."""
    if name.isascii() and name[:1].isalpha():  # a short way for the 20,000 names of a large taxonomy
        return " ".join(name.lower().replace("_", " ").split()).removesuffix(".")
    plain = printable(unicodedata.normalize("NFKC", name).casefold().replace("_", " ")).removesuffix(".")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", plain):  # a spreadsheet's thousands separators
        return plain.replace(",", "")
    whole_number = re.fullmatch(r"0*(\d+)(?:[.,]00?)?", plain)
    return whole_number[1] if whole_number else plain


def commonest_first(names: pd.Series) -> list[str]:
    """The distinct names, by falling count and then by spelling."""
    return list(names.value_counts().sort_index().sort_values(ascending=False, kind="stable").index)


def finest_taxon(photos: pd.DataFrame, levels: Sequence[str] = RANKS) -> pd.Series:
    """Each photo's whole lineage as one string: its species, or the nearest thing that the source gives."""
    return reduce(lambda lineage, level: lineage + "/" + photos[level], levels[1:], photos[levels[0]])
