"""Matching the classes of anyone's model, by name, to one level of a source's labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.schema.common_names import COMMON
from shiftset.schema.taxonomy import UNKNOWN, spelling_key


@dataclass(frozen=True)
class Matched:
    level: str
    taxa: dict[str, list[str]]  # for each class that is found, the names that it covers: one, or for "not X" the others

    def shown(self, name: str) -> str:
        """A class in the source's own spelling, if it is one of the source's names."""
        return self.taxa[name][0] if len(self.taxa.get(name, ())) == 1 and not _negated(name) else name


def taxon_names(rows: pd.DataFrame, level: str) -> pd.Series:
    """Each row's name at a level, or "". An epithet recurs in many genera, so a species goes by both."""
    names = rows[level].mask(rows[level].isin(UNKNOWN), "")
    if level != "species" or "genus" not in rows:
        return names
    is_epithet = (names != "") & ~names.str.contains(" ", regex=False) & ~rows["genus"].isin(UNKNOWN)
    return names.mask(is_epithet, rows["genus"] + " " + names)


def match_at(classes: Sequence[str], rows: pd.DataFrame, levels: Sequence[str], level: str) -> Matched:
    """A class may be spelt as the name, its common name or its iNaturalist folder, or list those between commas."""
    lineages = rows[list(levels[: levels.index(level) + 1])].drop_duplicates()
    lineages = lineages.assign(_name=taxon_names(lineages, level))
    meanings: dict[str, set[str]] = {}
    for *lineage, name in lineages[lineages["_name"] != ""].to_numpy().tolist():
        common = COMMON.get(name, name)
        for spelling in (lineage[-1], " ".join(lineage), common, common.removesuffix("s") if name in COMMON else name):
            meanings.setdefault(_key(spelling), set()).add(name)
    names = sorted(set(lineages["_name"]) - {""})
    known = {key: next(iter(meant)) for key, meant in meanings.items() if len(meant) == 1}
    known |= {_key(name): name for name in names}

    taxa = {}
    for name in classes:
        if found := next((known[key] for key in _keys(name) if key in known), None):
            taxa[name] = [found]
        elif opposite := known.get(_negated(name)):
            taxa[name] = [other for other in names if other != opposite]
    return Matched(level, taxa)


def match_classes(
    classes: Sequence[str], rows: pd.DataFrame, levels: Sequence[str], whose: str, fewest: int = 2
) -> Matched:
    """At the level that has the most of them, and of equal ones the coarsest. `whose` names the photos of `rows`."""
    best = max((match_at(classes, rows, levels, level) for level in levels), key=lambda matched: len(matched.taxa))
    if len(best.taxa) < fewest:
        how_many = "Only one" if best.taxa else "None"
        examples = "; ".join(f"{level}: {some(sorted(set(taxon_names(rows, level)) - {''}), 3)}" for level in levels)
        raise ShiftsetError(
            f"{how_many} of the model's classes ({some(classes)}) is a name among the labels of {whose} ({examples}). "
            "Give all its classes by the names that they have there, in the order of its outputs (--classes)."
        )
    return best


@lru_cache(maxsize=2**16)
def _key(name: str) -> str:
    """A table's headings lose their hyphens, so those do not count either."""
    return spelling_key(re.sub(r"(?<=.)-", " ", name))


def _keys(name: str) -> Iterator[str]:
    yield _key(name)
    yield _key(re.sub(r"^\d+[._ ]+(?=\D)", "", name))  # as in 03111_Animalia_… or 001.Albatross
    yield from map(_key, name.split(","))


def _negated(name: str) -> str:
    """The key of X in a binary task's "not X", or ""."""
    return _key(name)[4:] if _key(name).startswith(("not ", "non ")) else ""
