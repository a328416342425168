"""Telling the Linnaean class from a column `class` in the sense of machine learning, which holds species."""

import pandas as pd

from shiftset.core.taxonomy import RANKS
from shiftset.scan.known import has_scientific_name, is_taxonomy

CLASS_HEADINGS = ("cls", "taxon_class", "taxonomic_class")  # where the rank goes when `class` is taken
BINOMIAL = r"[A-Z][a-z]+[ _][a-z-]+(?:[ _][a-z-]+)?"


def settle_class(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table with the rank, if it has it, under `class`, and a sentence on each column that has moved."""
    ranks = [rank for rank in RANKS if rank != "class" and rank in table and (table[rank] != "").any()]
    if not ranks or not is_taxonomy(table, ranks):
        return table, []
    facts = []
    if "class" in table and _holds_species(table, ranks):
        facts.append("The column `class` holds species, and is not read as the rank of that name.")
        has_binomials = "species" in ranks and ("genus" in ranks or table["species"].str.contains("[ _]").any())
        table = table.drop(columns="class").assign(species=table["species" if has_binomials else "class"])
    if "class" not in table and (headings := [name for name in CLASS_HEADINGS if name in table]):
        facts.append(f"The rank of class is read from `{headings[0]}`.")
        table = table.assign(**{"class": table[headings[0]]})
    return table, facts


def _holds_species(table: pd.DataFrame, ranks: list[str]) -> bool:
    """Whether the column has no known class, and either has binomials or is finer than a rank below class."""
    names = table["class"][table["class"] != ""]
    if names.empty or has_scientific_name(names.unique(), "class"):
        return False
    lower = [table[rank] for rank in ranks if RANKS.index(rank) > RANKS.index("class")]
    if any(names.nunique() > column.nunique() for column in lower if (column != "").mean() > 0.5):
        return True
    is_coarser = any(names.nunique() < column.nunique() for column in lower)  # as "Song birds" and "Small mammals" are
    has_rival = any(name in table for name in CLASS_HEADINGS)
    return has_rival or (not is_coarser and bool(names.str.fullmatch(BINOMIAL).mean() > 0.5))
