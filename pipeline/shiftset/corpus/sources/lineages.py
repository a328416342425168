"""Lineages in a table: filling their gaps from other rows, and finding the rows that contradict the others."""

from collections import defaultdict

import pandas as pd

from shiftset.corpus.sources.names import FISH_ORDERS, one_spelling, taxon_names
from shiftset.schema.taxonomy import RANKS, UNKNOWN, commonest_first

Lineage = tuple[str, ...]  # a name for each of RANKS

# A taxon has one parent in each of the ranks that decide where a photo goes. Genera are exempt, since one name can
# stand for a plant and for an animal.
DECIDING_RANKS = RANKS[: RANKS.index("order") + 1]
UNIQUE_RANKS = ("phylum", "class", "order", "family", "species")


def as_lineages(labels: pd.DataFrame) -> pd.DataFrame:
    """The seven ranks, with species as binomials and the gaps that other rows settle filled in."""
    ranks = labels.reindex(columns=list(RANKS), fill_value="").astype("str").apply(taxon_names)
    epithet = ~ranks["species"].isin(UNKNOWN) & ~ranks["species"].str.contains("[ _]")
    binomials = (ranks["genus"] + " " + ranks["species"]).str.strip()
    return complete(ranks.assign(species=one_spelling(ranks["species"].mask(epithet, binomials))))


def complete(ranks: pd.DataFrame) -> pd.DataFrame:
    """Fill each gap above a taxon where the other rows of that taxon agree on the name. `ranks` has the seven RANKS."""
    rows: list[Lineage] = list(zip(*(ranks[rank].tolist() for rank in RANKS)))
    completed = {lineage: lineage for lineage in rows}
    for depth in range(1, len(RANKS)):  # coarse to fine, so that namesakes among genera are told apart by their kingdom
        ancestries: dict[str, set[Lineage]] = defaultdict(set)  # what the rows of a taxon have above it
        for lineage in completed.values():
            if _names_a_taxon(RANKS[depth], lineage[depth]):
                ancestries[lineage[depth]].add(lineage[:depth])
        for given, lineage in completed.items():
            completed[given] = _settled(lineage[:depth], ancestries[lineage[depth]]) + lineage[depth:]
    filled = pd.DataFrame([completed[row] for row in rows], ranks.index, list(RANKS), dtype="str")
    if (filled["class"] != "").any():
        filled.loc[filled["class"].isin(UNKNOWN) & filled["order"].isin(FISH_ORDERS), "class"] = "Actinopterygii"
    return filled


def contradictions(ranks: pd.DataFrame) -> pd.Series:
    """For each row that puts a taxon under a parent that is not its commonest one, a clause that says so."""
    clauses: dict[object, str] = {}
    for rank in UNIQUE_RANKS:
        taxa = [name for name in ranks[rank].unique() if _names_a_taxon(rank, name)]
        for parent in DECIDING_RANKS[: RANKS.index(rank)]:
            pairs = ranks.loc[ranks[rank].isin(taxa) & ~ranks[parent].isin(UNKNOWN), [rank, parent]]
            disputed = pairs[pairs.groupby(rank)[parent].transform("nunique") > 1]
            for taxon, parents in disputed.groupby(rank)[parent]:
                usual, runner_up = commonest_first(parents)[:2]
                tied = (parents == usual).sum() == (parents == runner_up).sum()
                for line, name in parents[(parents != usual) | tied].items():
                    other = runner_up if name == usual else usual
                    clauses.setdefault(line, f"{taxon} is in the {parent} {name}, but elsewhere in {other}")
    return pd.Series(clauses, dtype="str").sort_index()


def _settled(ancestry: Lineage, others: set[Lineage]) -> Lineage:
    """`ancestry`, with each gap filled for which the `others` that agree with it offer one name."""
    names = list(ancestry)
    for gap in (at for at, name in enumerate(ancestry) if name in UNKNOWN):
        offered = {other[gap] for other in others if _agree(ancestry, other)}.difference(UNKNOWN)
        if len(offered) == 1:
            names[gap] = offered.pop()
    return tuple(names)


def _agree(names: Lineage, other: Lineage) -> bool:
    return all(mine == theirs or mine in UNKNOWN or theirs in UNKNOWN for mine, theirs in zip(names, other))


def _names_a_taxon(rank: str, name: str) -> bool:
    """A bare epithet, `Indet sp.` or `other` can stand for different things in different places."""
    words = name.replace("_", " ").split()
    if not words or words[0] in UNKNOWN or words[0].lower() in ("other", "others", "misc", "unknown", "unidentified"):
        return False
    return rank != "species" or len(words) > 1
