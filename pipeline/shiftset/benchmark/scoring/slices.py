"""slices.csv: a model's mistakes by kind and by environment, with those first that cause the most."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from shiftset.benchmark.scoring.blame import ENVIRONMENT, Blame, Cells, assign_blame
from shiftset.schema.common_names import with_common_names
from shiftset.schema.design import Design
from shiftset.schema.taxonomy import UNKNOWN

SLICE_COLUMNS = [
    *("model", "level", "name", "photos", "mistakes", "accuracy", "low", "high", "flagged"),
    *("verdict", "excess", "within", "mistaken_for", "mistaken_count", "mostly", "mostly_count"),
]
# The verdicts. The first two are flagged.
FAILS, SAME = "fails", "same photos"
TANGLED, FOR_ONE_KIND, EXCUSED = "cannot be told apart", "for one kind", "explained"
TAIL = 0.025  # on each side of a 95% interval


class Slicing:
    """The slices that some of the manifests' rows fall into."""

    def __init__(self, rows: pd.DataFrame, design: Design) -> None:
        self.kind_level = design.kind_rank or design.class_rank
        self.groups = pd.factorize(rows["group"])[0]
        self.numbers: dict[str, np.ndarray] = {}  # by level, each photo's slice
        parts: list[pd.DataFrame] = []
        lineage = np.zeros(len(rows), np.int64)
        above = np.full(len(rows), "", object)
        for level in [*design.levels, ENVIRONMENT]:
            names = rows["environment_name" if level == ENVIRONMENT else level].to_numpy(object)
            if level == ENVIRONMENT:
                lineage, above = np.zeros_like(lineage), np.full(len(rows), "", object)
            lineage = pd.factorize(lineage * len(rows) + pd.factorize(names)[0])[0]  # a name can recur under another
            firsts = np.unique(lineage, return_index=True)[1]
            self.numbers[level] = lineage + sum(len(part) for part in parts)
            parts.append(pd.DataFrame({"level": level, "name": names[firsts], "within": above[firsts]}))
            above = np.where(pd.Series(names).isin(UNKNOWN), above, names)
        self.slices = pd.concat(parts, ignore_index=True)
        self.named = ~self.slices["name"].isin(UNKNOWN).to_numpy()
        self.finest_level = design.levels[-1]

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """(slices,): the number of its photos, or the sum of their values."""
        return np.sum([np.bincount(own, values, len(self.slices)) for own in self.numbers.values()], axis=0)

    def is_alias(self) -> np.ndarray:
        """(slices,): whether it has the very photos of another, such as the only species of an order."""
        photos = self.total()
        first, *others = sorted(self.numbers.keys() - {ENVIRONMENT}, key=[self.kind_level, *self.numbers].index)
        aliases = np.zeros(len(photos), bool)
        earlier = [self.numbers[first]]
        for own in (self.numbers[level] for level in others):
            aliases[own[(photos[own] == photos[np.array(earlier)]).any(axis=0)]] = True
            earlier.append(own)
        return aliases

    def holds(self, level: str, name: str, within: str) -> np.ndarray:
        """(photos,): whether each is in the slice that a row of the table names."""
        meant = (self.slices[["level", "name", "within"]] == [level, name, within]).all(axis=1)
        return meant.to_numpy()[self.numbers[level]]

    def squared_by_group(self, values: np.ndarray) -> np.ndarray:
        """(slices,): the sum over its groups of related photos, of the square of each group's summed values."""
        squares = np.zeros(len(self.slices))
        for own in self.numbers.values():
            units, keys = pd.factorize(self.groups * len(self.slices) + own)
            squares += np.bincount(keys % len(self.slices), np.bincount(units, values) ** 2, len(self.slices))
        return squares

    def cells(self, wrong: np.ndarray) -> Cells:
        cell = pd.factorize(self.numbers[self.finest_level] * len(self.slices) + self.numbers[ENVIRONMENT])[0]
        unit = pd.factorize(self.groups * len(cell) + cell)[0]
        weight = 1 / np.bincount(unit)[unit]
        firsts = np.unique(cell, return_index=True)[1]
        slices = {level: own[firsts] for level, own in self.numbers.items()}
        return Cells(np.bincount(cell, weight), np.bincount(cell, weight * wrong), slices, self.named, self.kind_level)


def find_slices(model: str, slicing: Slicing, wrong: np.ndarray, said: np.ndarray) -> pd.DataFrame:
    """`wrong` and what was `said` are by photo."""
    blame = assign_blame(slicing.cells(wrong))
    photos = slicing.total()
    mistakes = slicing.total(wrong).astype(int)
    accuracy = 1 - mistakes / photos
    low, high = exact_interval(accuracy, photos**2 / slicing.squared_by_group(np.ones(len(wrong))))
    verdict = _verdicts(slicing, blame, photos)
    table = slicing.slices.assign(
        model=model,
        photos=photos,
        mistakes=mistakes,
        accuracy=accuracy,
        low=low,
        high=high,
        flagged=np.isin(verdict, [FAILS, SAME]).astype(int),
        verdict=verdict,
        excess=(blame.excess * photos).clip(None, mistakes).round(1),
    )
    table[["mistaken_for", "mistaken_count"]] = _commonest(slicing, wrong, dict.fromkeys(slicing.numbers, said))
    names = slicing.slices["name"].to_numpy(object)
    partners = dict.fromkeys(slicing.numbers, names[slicing.numbers[ENVIRONMENT]])
    partners[ENVIRONMENT] = names[slicing.numbers[slicing.kind_level]]
    table[["mostly", "mostly_count"]] = _commonest(slicing, wrong, partners)

    table = table[slicing.named & ((photos < len(wrong)) | (table["level"] == slicing.kind_level))]
    table = table.assign(place=table["verdict"].map({FAILS: 0, TANGLED: 0, SAME: 1}).fillna(2))
    return table.sort_values(["place", "excess", "mistakes"], ascending=[True, False, False])[SLICE_COLUMNS]


def slice_name(row: Mapping[str, Any]) -> str:
    """As it is shown: a species with its genus, and a taxon with its common name."""
    is_epithet = row["level"] == "species" and " " not in row["name"] and row["name"].islower()
    return with_common_names(f"{row['within']} {row['name']}".strip() if is_epithet else row["name"])


def exact_interval(share: np.ndarray, photos: np.ndarray, tail: float = TAIL) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's, for a share of so many independent photos."""
    hits = share * photos
    misses = (1 - share) * photos
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1)


def _verdicts(slicing: Slicing, blame: Blame, photos: np.ndarray) -> np.ndarray:
    """An order with one species is the same slice under two names. Both are flagged, and one speaks for them."""
    kinds = [own for level, own in slicing.numbers.items() if level != ENVIRONMENT]
    twins = np.zeros(len(photos), bool)
    for own in kinds:
        for other in kinds:
            twins[other[blame.blamed[own] & (photos[own] == photos[other])]] = True
    cases = {FAILS: blame.blamed, SAME: twins, TANGLED: blame.tangled}
    cases |= {FOR_ONE_KIND: blame.for_one_kind, EXCUSED: blame.excused}
    return np.select(list(cases.values()), list(cases), "")


def _commonest(slicing: Slicing, wrong: np.ndarray, values: dict[str, np.ndarray]) -> pd.DataFrame:
    """For each slice, the commonest of its level's `values` among its mistakes, and how many have it."""
    pairs = pd.concat(
        pd.DataFrame({"slice": own[wrong], "value": values[level][wrong]}) for level, own in slicing.numbers.items()
    )
    counts = pairs.groupby(["slice", "value"]).size().sort_values(ascending=False, kind="stable").reset_index(name="n")
    commonest = counts.drop_duplicates("slice").set_index("slice").reindex(slicing.slices.index)
    return commonest.fillna({"value": "", "n": 0}).astype({"value": "str", "n": int})
