"""One spelling for each name, and one way of saying that there is none."""

import pandas as pd

from shiftset.core.taxonomy import UNKNOWN, commonest_first, printable, spelling_key
from shiftset.scan.known import KINGDOM_SYNONYMS

# How R, SQL, pandas, Python and spreadsheets write an empty cell, or one that they could not compute.
MISSING = ("na", "<na>", "n/a", "#n/a", "null", "\\n", "nan", "nat", "none", "#value!", "#ref!", "#name?", "#div/0!")
# How people write that they could not tell.
PLACEHOLDERS = ("indet", "unknown", "unidentified", "undetermined", "incertae sedis", "?", "-", "–", "—")


def one_spelling(names: pd.Series) -> pd.Series:
    """Give all spellings of a name the commonest one."""
    chosen: dict[str, str] = {}
    spellings = {name: chosen.setdefault(spelling_key(name), printable(name)) for name in commonest_first(names)}
    return names.map(spellings).astype("str")


def without_missing(cells: pd.Series) -> pd.Series:
    """Empty the cells that hold a word for an empty cell."""
    return cells.mask(cells.str.lower().isin(MISSING), "")


def is_placeholder(names: pd.Series) -> pd.Series:
    return names.str.lower().str.rstrip(".").isin(PLACEHOLDERS)


def taxon_names(names: pd.Series) -> pd.Series:
    """The names in one rank, which is the name of the series."""
    names = without_missing(names).mask(is_placeholder(names), UNKNOWN[-1])
    if names.name == "kingdom":
        names = names.str.lower().map(KINGDOM_SYNONYMS).fillna(names)
    return one_spelling(names)
