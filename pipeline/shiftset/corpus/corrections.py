"""What a review's corrections mean: each photo's whole new lineage, from the few names that a person gave."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.corpus.decisions import DECISION, ENVIRONMENT, LABELS, cells_of, correcting_columns, values_about
from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some, suggest
from shiftset.schema.common_names import COMMON, with_common_names
from shiftset.schema.taxonomy import RANKS, RESERVED, UNKNOWN, spelling_key

NOT_KNOWN = ("unknown", "indet", "?")  # typed for a level, these take its name away
LEVEL_WORDS = (*RANKS, "label", "kind", "taxon", "category")
ENVIRONMENT_WORDS = (ENVIRONMENT, "env", "scene", "site", "background", "surroundings", "habitat")
NOTES = ("note", "notes", "comment", "comments", "remark", "remarks", "why", "detail")
SHOWN = 10  # faults in one message
MISSPELT = 0.8  # how alike a heading and a level's name are, by difflib's ratio, if one is a slip for the other


class Lineages:
    """The combinations of names that the source has. A correction must fit one of them."""

    def __init__(self, photos: pd.DataFrame, levels: Sequence[str]) -> None:
        distinct = photos[[*levels, "included"]].drop_duplicates()
        self.levels = list(levels)
        self.names = {level: distinct[level].to_numpy(object) for level in levels}
        self.included = distinct["included"].to_numpy(bool)
        self.spellings = {level: _spellings(distinct, level) for level in levels}

    def corrected(self, own: dict[str, str], typed: dict[str, str]) -> dict[str, object]:
        """The levels of a photo that is filed as `own`, and whether it is `included` then."""
        cleared = [level for level, name in typed.items() if self._clears(level, name)]
        given = {level: name for level, name in typed.items() if level not in cleared}
        fitting = self._fitting(given)
        if not len(fitting):  # in a row copied from a manifest, the cells that were left alone say nothing
            given = {level: name for level, name in given.items() if own[level] not in self._meant(level, name)}
            fitting = self._fitting(given)
        if not len(fitting):
            named = " with ".join(f"{level} {name}" for level, name in given.items())
            raise ShiftsetError(f"the source has no photo of {named}. Mend one of these, or give only the finest.")

        finest = max(map(self.levels.index, given), default=-1)
        lineage = dict.fromkeys(self.levels, "")
        for place, level in enumerate(self.levels):
            names = self.names[level][fitting]
            if place <= finest:
                name = _settled(level, own[level], set(names))
            elif level not in cleared and own[level] in names:
                name = own[level]
            else:
                break
            lineage[level] = name
            fitting = fitting[names == name]
        unknown_already = {level: own[level] for level in self.levels if {own[level], lineage[level]} <= set(UNKNOWN)}
        return {**lineage, **unknown_already, "included": bool(self.included[fitting].any())}

    def _clears(self, level: str, typed: str) -> bool:
        if level not in self.levels:
            raise ShiftsetError(f"the source has no level called {level}. {suggest(level, self.levels)}")
        return spelling_key(typed) in NOT_KNOWN and spelling_key(typed) not in self.spellings[level]

    def _rows(self, level: str, typed: str) -> list[int]:
        if (rows := self.spellings[level].get(spelling_key(typed))) is not None:
            return rows
        elsewhere = [other for other in self.levels if spelling_key(typed) in self.spellings[other]]
        known = set(self.names[level]) - set(UNKNOWN)
        hint = f"Put it in a column called {elsewhere[0]}." if elsewhere else suggest(typed, known)
        raise ShiftsetError(f"the source has no {level} called {typed!r}. {hint}")

    def _meant(self, level: str, typed: str) -> set[str]:
        return set(self.names[level][self._rows(level, typed)])

    def _fitting(self, given: dict[str, str]) -> np.ndarray:
        fitting = np.ones(len(self.included), dtype=bool)
        for level, typed in given.items():
            fitting &= np.bincount(self._rows(level, typed), minlength=len(fitting)) > 0
        return np.flatnonzero(fitting)


def _spellings(lineages: pd.DataFrame, level: str) -> dict[str, list[int]]:
    """The lineages that each way of writing a name stands for: `aves`, `birds`, `aves (birds)` or `pica pica`."""
    genera = lineages["genus"] if level == "species" and "genus" in lineages else [""] * len(lineages)
    found: dict[str, list[int]] = {}
    for row, (name, genus) in enumerate(zip(lineages[level], genera)):
        if name not in UNKNOWN:
            for written in {name, COMMON.get(name, name), with_common_names(name), f"{genus} {name}".strip()}:
                found.setdefault(spelling_key(written), []).append(row)
    return found


def _settled(level: str, own: str, possible: set[str]) -> str:
    """The name at a level that a correction gives, or that is above one that it gives."""
    known = sorted(possible - set(UNKNOWN))
    if own in known:
        return own
    if len(known) > 1:
        raise ShiftsetError(f"its {level} could be {some(known)}. Say which in a column called {level}.")
    return known[0] if known else min(possible)


def corrections_of(stated: pd.Series, photos: pd.DataFrame, levels: Sequence[str], file: Path) -> pd.DataFrame:
    """By row, the levels and `included` of each photo whose labels change, and each `environment` as it was typed.

    Only the cluster stage knows the environments' names.
    """
    labels = photos["path"].map(values_about(stated, LABELS).to_dict()).dropna()
    changed = {}
    faults = []
    if len(labels):
        lineages = Lineages(photos, levels)
        for row, own in photos.loc[labels.index, list(levels)].to_dict("index").items():
            try:
                lineage = lineages.corrected(own, cells_of(LABELS, labels[row]))
            except ShiftsetError as error:
                faults.append(f"{photos['path'][row]}: {error}")
                continue
            if any(lineage[level] != own[level] for level in levels):
                changed[row] = lineage
    if faults:
        heading = f"{file} has corrections that cannot be followed ({len(faults):,} in all):"
        raise ShiftsetError("\n  ".join([heading, *faults[:SHOWN]]))
    table = pd.DataFrame.from_dict(changed, orient="index").reindex(photos.index, columns=[*levels, "included"])
    table[ENVIRONMENT] = photos["path"].map(values_about(stated, ENVIRONMENT).to_dict())
    return table.astype(dict.fromkeys([*levels, ENVIRONMENT], "str") | {"included": "boolean"})


def check_columns(table: pd.DataFrame, photos: pd.DataFrame, levels: Sequence[str], file: Path) -> None:
    """Speak up about a column that seems meant to correct and does not. It is refused if there is little doubt."""
    correctable = [*levels, ENVIRONMENT]
    understood = ["path", DECISION, *correcting_columns(table, levels).values(), *NOTES]
    for heading in table.columns.difference(understood):
        cells = table[heading][table[heading] != ""]
        if cells.empty:
            continue
        words = set(heading.split("_"))
        misspelt = [] if heading in RESERVED else get_close_matches(heading, correctable, 1, MISSPELT)
        holding = _levels_that_hold(cells, photos, levels)
        like_a_level = bool(words & {*LEVEL_WORDS, *levels})
        like_environment = [ENVIRONMENT] if words & set(ENVIRONMENT_WORDS) else []
        meant = misspelt or holding or like_environment
        if not (meant or like_a_level):
            continue
        hint = f"Did you mean {meant[0]}?" if meant else f"These columns do: {', '.join(correctable)}."
        message = f"{file}: the column {heading} corrects nothing. {hint} If it holds notes, call it note."
        if misspelt or (like_a_level and holding and _differs(table, cells, photos, holding[0])):
            raise ShiftsetError(message)
        warn(message)


def _levels_that_hold(cells: pd.Series, photos: pd.DataFrame, levels: Sequence[str]) -> list[str]:
    """Those that have most of the cells among their names."""
    keys = cells.map(spelling_key)
    return [level for level in levels if keys.isin(set(map(spelling_key, photos[level].unique()))).mean() > 0.5]


def _differs(table: pd.DataFrame, cells: pd.Series, photos: pd.DataFrame, level: str) -> bool:
    """Whether any of the cells names something else than its photo is filed under."""
    filed = table["path"][cells.index].map(photos.set_index("path")[level]).fillna("")
    return bool((filed.map(spelling_key) != cells.map(spelling_key)).any())
