"""Ranks, and finding taxa by name in a frame that has a column for each rank."""

from collections.abc import Sequence

import pandas as pd

from shiftset.core.errors import ShiftsetError, suggest

RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
UNKNOWN = ("", "Indet")  # how sources spell a rank that they do not give


def given_ranks(photos: pd.DataFrame) -> list[str]:
    """The ranks that the source fills in, from the highest down."""
    return [rank for rank in RANKS if (photos[rank] != "").any()]


def find_taxon(photos: pd.DataFrame, typed: str, what: str, ranks: Sequence[str] = RANKS) -> tuple[str, str]:
    """The highest of `ranks` that has a taxon of this name in any letter case, and the name as the source spells it."""
    known: list[str] = []
    for rank in ranks:
        names = list(photos[rank].unique())
        for name in names:
            if name and name.casefold() == typed.strip().casefold():
                return rank, name
        known += names
    raise ShiftsetError(f"{what}: no photo belongs to {typed!r}. {suggest(typed, known)}")


def commonest_first(names: pd.Series) -> list[str]:
    """The distinct names, by falling count and then by spelling."""
    return list(names.value_counts().sort_index().sort_values(ascending=False, kind="stable").index)


def finest_taxon(photos: pd.DataFrame) -> pd.Series:
    """Each photo's whole lineage as one string: its species, or the nearest thing that the source gives."""
    return photos[RANKS[0]].str.cat([photos[rank] for rank in RANKS[1:]], sep="/")


def outings(photos: pd.DataFrame) -> pd.Series:
    """A key shared by one rights holder's photos of one species on one day; "" where holder or day is unknown."""
    if "rights_holder" not in photos or "date" not in photos:
        return pd.Series("", photos.index, dtype="str")
    holder, day = photos["rights_holder"].str.lower(), _days(photos["date"])
    return (finest_taxon(photos) + "/" + holder + "/" + day).where((holder != "") & (day != ""), "")


def _days(dates: pd.Series) -> pd.Series:
    """One key for each day, however it is spelled.

    1/2/2024 is ambiguous, so month and day count in either order. At worst that keeps two outings together.
    """
    typed = dates.str.replace(r"[T ]\d\d?:\d\d.*$", "", regex=True)
    parsed = pd.to_datetime(spellings := typed.unique(), format="mixed", errors="coerce", utc=True)
    keys = [
        text if pd.isna(day) else f"{day.year} {sorted([day.month, day.day])}" for text, day in zip(spellings, parsed)
    ]
    return typed.map(dict(zip(spellings, keys))).astype("str")
