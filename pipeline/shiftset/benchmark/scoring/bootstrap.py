"""A bootstrap over species. Photos of one species resemble each other, so they are drawn together.

One set of draws serves every model, detector and manifest, which makes differences between them paired.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, logit, ndtr, stdtrit

from shiftset.io.hashes import derive
from shiftset.schema.design import Design
from shiftset.schema.manifests import (
    LABELLED_TESTS,
    MANIFESTS,
    NEW_SURROUNDINGS,
    SEEN_KINDS,
    in_adapt_part,
    is_restored,
)
from shiftset.schema.taxonomy import finest_taxon

FEWEST_SPECIES = 5  # a stratum with fewer has its groups of photos drawn instead
RULE_OF_THREE = 3  # n photos without an error still allow a rate of 3 / n
ROUNDING = 1e-7  # what float32 sums can leave of a difference that is zero
MAX_LOGIT_MARGIN = 1.72  # log 5.57: the Poisson limit on how far the odds can be off after a single error


@dataclass(frozen=True)
class Draws:
    units: np.ndarray  # for each photo, its row of `weights`
    weights: np.ndarray  # (units, draws): how often each unit is drawn

    @classmethod
    def make(cls, strata: pd.Series, species: pd.Series, groups: pd.Series, draws: int) -> "Draws":
        """Draw within each stratum, so that every draw holds both labels and every manifest."""
        units = np.empty(len(strata), dtype=np.int64)
        blocks = []
        start = 0
        for stratum, rows in strata.groupby(strata).indices.items():
            codes = pd.factorize(species.iloc[rows], sort=True)[0]
            codes = codes if codes.max() + 1 >= FEWEST_SPECIES else pd.factorize(groups.iloc[rows])[0]
            count = int(codes.max()) + 1
            random = np.random.default_rng(derive(0, "bootstrap", stratum))
            block = np.empty((count, draws), dtype=np.float32)
            for draw in range(draws):
                block[:, draw] = np.bincount(random.integers(count, size=count), minlength=count)
            units[rows], start = start + codes, start + count
            blocks.append(block)
        return cls(units, np.concatenate(blocks))

    def effective_units(self, rows: np.ndarray) -> float:
        """Kish's effective number of the units that these photos are in."""
        return effective_number(np.bincount(self.units[rows]))

    def scarcest_units(self, rows: np.ndarray, labels: np.ndarray) -> float:
        """What a mean over the labels rests on: the units of the scarcer half of them, so of the scarcer of two."""
        units = sorted(self.effective_units(rows[labels == label]) for label in np.unique(labels))
        return sum(units[: max(1, len(units) // 2)])

    def totals(self, rows: np.ndarray, cells: np.ndarray, count: int, values: np.ndarray | None = None) -> np.ndarray:
        """(count, 1 + draws): the number of these photos in each cell, or the sum of their values.

        Column 0 is the sample as it is, and the others are the draws.
        """
        values = np.ones(len(rows)) if values is None else values
        by_unit = csr_array((values.astype(np.float32), (cells, self.units[rows])), shape=(count, len(self.weights)))
        return np.column_stack([by_unit.sum(axis=1), by_unit @ self.weights]).astype(np.float64)


def effective_number(sizes: np.ndarray) -> float:
    """Kish's: how many units of equal size would be worth as much."""
    sizes = sizes.astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def interval(values: np.ndarray, units: float) -> tuple[float, float]:
    """A 95% percentile interval, widened as Student's t is when there are few units (Hesterberg 2015)."""
    values = values[~np.isnan(values)]
    if not len(values):
        return np.nan, np.nan
    tail = float(ndtr(-_quantile(units)))
    low, high = np.quantile(values.astype(np.float64), [tail, 1 - tail])
    return float(low), float(high)


def rate_interval(values: np.ndarray, units: float, photos: int) -> tuple[float, float]:
    """For a figure from 0 to 1, where a sample that happens to lack the rare hard cases looks surer than it is.

    It is the smallest interval that holds the percentile interval, Student's interval on the logit scale, and the rule
    of three. docs/reference/scores.md explains the last two.
    """
    low, high = interval(values, units)
    unseen_rate = min(RULE_OF_THREE / photos, 1)
    if high - low > ROUNDING:
        mean = np.nanmean(values).clip(1e-9, 1 - 1e-9)
        standard_error = np.nanstd(values)
        margin = min(_quantile(units) * standard_error / (mean * (1 - mean)), MAX_LOGIT_MARGIN)  # the delta method
        low = min(low, expit(logit(mean) - margin))
        high = max(high, expit(logit(mean) + margin))
    else:  # all draws agree, as they do for a flawless model and for one that always gives the same answer
        low, high = np.clip([low - unseen_rate, high + unseen_rate], 0, 1)
    return float(np.minimum(low, 1 - unseen_rate)), float(np.maximum(high, unseen_rate))


def difference_interval(values: np.ndarray, units: float, photos: float) -> tuple[float, float]:
    """For a difference of two figures, with the sample's value first. The rule of three sets its least width."""
    low, high = interval(values[1:], units)
    unseen_rate = min(RULE_OF_THREE / photos, 1)
    return float(np.minimum(low, values[0] - unseen_rate)), float(np.maximum(high, values[0] + unseen_rate))


def _quantile(units: float) -> float:
    """The bootstrap standard errors on each side of a 95% interval: 1.96 for many units, more for few."""
    units = max(units, 2.0)
    return float(np.sqrt(units / (units - 1)) * stdtrit(units - 1, 0.975))


class ScoredSets:
    """`rows` holds every manifest's rows, and may hold more:

    - extra OOD sets, with only `path` and `manifest`;
    - test photos that cleaning removed, marked `restored`. They are in no set, and in no draw.

    With `test_part_only`, da and ood_da leave out their adapt part.
    """

    def __init__(self, rows: pd.DataFrame, design: Design, draws: int, test_part_only: bool = False) -> None:
        self.rows = rows.reset_index(drop=True)
        self.design = design
        rows = self.rows
        manifest = self.rows["manifest"]
        restored = is_restored(rows).to_numpy()
        self.labels = rows["label"].fillna(design.stranger_label).to_numpy(dtype=int)
        self.test_part_only = test_part_only
        scored_in = manifest.mask(in_adapt_part(rows) & test_part_only)
        self.sets = {
            name: np.flatnonzero((scored_in == name) & ~restored) for name in scored_in[~restored].dropna().unique()
        }
        self.restored = {name: np.flatnonzero((scored_in == name) & restored) for name in self.sets}

        folder = rows["path"].str.replace(r"[^/]*$", "", regex=True)  # an extra set's subfolders stand for species
        self.species = (
            finest_taxon(rows[manifest.isin(list(MANIFESTS))], design.levels).reindex(rows.index).fillna(folder)
        )
        # Manifests that share their species are drawn together, which makes differences between them paired.
        family = manifest.replace(dict.fromkeys(SEEN_KINDS, "id_test") | {"ood_da": "ood"})
        strata = (family + pd.Series(self.labels).astype("str")).mask(restored, "restored")
        groups = rows["group"].fillna(rows["path"])
        self.groups = pd.factorize(groups)[0]
        self.draws = Draws.make(strata, self.species, groups, draws)

    def part(self, name: str) -> str:
        return "test" if self.test_part_only and name in NEW_SURROUNDINGS else "all"

    def covered(self, present: np.ndarray) -> dict[str, np.ndarray]:
        """The sets for all of whose photos `present` is true."""
        return {name: rows for name, rows in self.sets.items() if present[rows].all()}

    def tested(self, present: np.ndarray) -> np.ndarray:
        """The photos of all covered test sets that have labels."""
        sets = [rows for name, rows in self.covered(present).items() if name in LABELLED_TESTS]
        return np.concatenate([np.zeros(0, int), *sets])

    def with_restored(self, name: str) -> np.ndarray:
        return np.concatenate([self.sets[name], self.restored[name]])

    def representative(self, name: str) -> np.ndarray:
        """The photos of a set that speak for its environments: typical of theirs, and not borrowed."""
        rows = self.sets[name]
        return rows[self.rows["typical"].iloc[rows].to_numpy(bool) & ~self.rows["borrowed"].iloc[rows].to_numpy(bool)]
