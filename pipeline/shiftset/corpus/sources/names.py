"""Names of taxa: the few that shiftset knows, one spelling for each, and one way of saying that there is none."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from shiftset.schema.taxonomy import RANKS, UNKNOWN, commonest_first, printable, spelling_key

_CLASSES_BY_PHYLUM = {
    ("Animalia", "Chordata"): (
        "Aves Mammalia Reptilia Amphibia Actinopterygii Actinopteri Teleostei Pisces Elasmobranchii Chondrichthyes "
        "Ascidiacea Squamata Testudines Crocodylia"  # GBIF ranks the last three as classes
    ),
    ("Animalia", "Arthropoda"): "Insecta Arachnida Malacostraca Chilopoda Diplopoda Merostomata Hexanauplia Collembola",
    ("Animalia", "Mollusca"): "Gastropoda Bivalvia Cephalopoda Polyplacophora",
    ("Animalia", "Cnidaria"): "Anthozoa Hydrozoa Scyphozoa",
    ("Animalia", "Echinodermata"): "Asteroidea Echinoidea Holothuroidea Ophiuroidea",
    ("Animalia", "Annelida"): "Clitellata Polychaeta",
    ("Plantae", "Tracheophyta"): "Magnoliopsida Liliopsida Pinopsida Polypodiopsida Lycopodiopsida",
    ("Fungi", "Basidiomycota"): "Agaricomycetes",
    ("Fungi", "Ascomycota"): "Lecanoromycetes Pezizomycetes Sordariomycetes",
}
CLASSES = {name: lineage for lineage, names in _CLASSES_BY_PHYLUM.items() for name in names.split()}
HIGH_TAXA = {name: rank for lineage in _CLASSES_BY_PHYLUM for rank, name in zip(RANKS, lineage)}
# NCBI and the Open Tree of Life name the kingdoms differently from iNaturalist and GBIF.
KINGDOM_SYNONYMS = {"metazoa": "Animalia", "viridiplantae": "Plantae", "chloroplastida": "Plantae"}

# The endings that the codes of nomenclature prescribe, or that custom has settled on.
ENDINGS = {"class": "opsida|mycetes|phyceae", "order": "iformes|ptera|dactyla|vora|[^m]ales", "family": "idae|aceae"}

# GBIF's backbone gives ray-finned fishes an order but no class. These are the stems of their orders, before -iformes.
_FISH_STEMS = (
    "Acanthur Acipenser Albul Ami Anabant Anguill Argentin Ateleopod Atherin Aulop Batrachoid Belon Beryc Blenni "
    "Carang Centrarch Cetomim Chaetodont Charac Cichl Clupe Cyprin Cyprinodont Elop Esoc Gad Gasteroste Gobi Gobiesoc "
    "Gonorynch Gymnot Holocentr Istiophor Kurt Labr Lampr Lepisoste Lophi Lutjan Mugil Myctoph Notacanth Ophidi Osmer "
    "Osteogloss Perc Percops Pleuronect Polymixi Polypter Salmon Scombr Scorpaen Silur Spar Stephanoberyc Stomi "
    "Synbranch Syngnath Tetraodont Ze"
)
FISH_ORDERS = tuple(f"{stem}iformes" for stem in _FISH_STEMS.split())


# How R, SQL, pandas, Python and spreadsheets write an empty cell, or one that they could not compute.
MISSING = ("na", "<na>", "n/a", "#n/a", "null", "\\n", "nan", "nat", "none", "#value!", "#ref!", "#name?", "#div/0!")
# How people write that they could not tell.
PLACEHOLDERS = ("indet", "unknown", "unidentified", "undetermined", "incertae sedis", "?", "-", "–", "—")


CLASS_HEADINGS = ("cls", "taxon_class", "taxonomic_class")  # where the rank goes when `class` is taken
RECURRING = 0.5  # the share of names that have a namesake elsewhere, above which they are no part of a hierarchy
BINOMIAL = r"[A-Z][a-z]+[ _][a-z-]+(?:[ _][a-z-]+)?"


def has_scientific_name(names: Iterable[str], rank: str) -> bool:
    """Whether some name is recognisably a scientific name of this rank."""
    pattern = re.compile(f"[a-z]{{2,}}(?:{ENDINGS[rank]})", re.IGNORECASE)
    return any(pattern.fullmatch(name) or (rank == "class" and name.capitalize() in CLASSES) for name in names)


def is_taxonomy(photos: pd.DataFrame, levels: Sequence[str]) -> bool:
    """Whether the levels are Linnaean ranks of organisms. Things have a `class` or a `family` too, so names decide."""
    if not set(levels) <= set(RANKS):
        return False
    return any(level not in ENDINGS or has_scientific_name(photos[level].unique(), level) for level in levels)


def one_spelling(names: pd.Series) -> pd.Series:
    """Give all spellings of a name the commonest one."""
    chosen: dict[str, str] = {}
    spellings = {name: chosen.setdefault(spelling_key(name), printable(name)) for name in commonest_first(names)}
    return names if all(given == usual for given, usual in spellings.items()) else names.map(spellings).astype("str")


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


def recurs(names: pd.Series, parents: pd.Series) -> bool:
    """Whether most names are found under several parents, as classes are in environments. In a hierarchy, few are."""
    below = pd.DataFrame({"parent": parents, "name": names}).drop_duplicates()["name"]
    named = below[~is_placeholder(below)].map(spelling_key)
    return bool(named.duplicated(keep=False).mean() > RECURRING)


def rank_roles(table: pd.DataFrame) -> tuple[dict[str, str], list[str]]:
    """The rank that each column holds, and a sentence on each that does not hold the one that it is called."""
    roles = {rank: rank for rank in RANKS if rank in table}
    ranks = [rank for rank in roles if rank != "class" and (table[rank] != "").any()]
    if not ranks or not is_taxonomy(table, ranks):
        return roles, []
    facts = []
    if "class" in table and _holds_species(table, ranks):
        facts.append("The column `class` holds species, and is not read as the rank of that name.")
        has_binomials = "species" in ranks and ("genus" in ranks or table["species"].str.contains("[ _]").any())
        roles = {rank: rank for rank in roles if rank not in ("class", "species")}
        roles["species" if has_binomials else "class"] = "species"
    if "class" not in roles.values() and (headings := [name for name in CLASS_HEADINGS if name in table]):
        facts.append(f"The rank of class is read from `{headings[0]}`.")
        roles[headings[0]] = "class"
    return roles, facts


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
