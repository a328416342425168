"""The few scientific names that shiftset knows, to tell a taxonomy from other labels and to mend common gaps."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from shiftset.core.taxonomy import RANKS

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


def has_scientific_name(names: Iterable[str], rank: str) -> bool:
    """Whether some name is recognisably a scientific name of this rank."""
    pattern = re.compile(f"[a-z]{{2,}}(?:{ENDINGS[rank]})", re.IGNORECASE)
    return any(pattern.fullmatch(name) or (rank == "class" and name.capitalize() in CLASSES) for name in names)


def is_taxonomy(photos: pd.DataFrame, levels: Sequence[str]) -> bool:
    """Whether the levels are Linnaean ranks of organisms. Things have a `class` or a `family` too, so names decide."""
    if not set(levels) <= set(RANKS):
        return False
    return any(level not in ENDINGS or has_scientific_name(photos[level].unique(), level) for level in levels)
