"""Drops in accuracy between manifests, matched on what the manifests are made of.

da.csv differs from id_test.csv in its species as well as in its surroundings, and the plain drop counts both. So:

- da.csv is compared with id_test.csv within each species;
- ood.csv is compared with id_test.csv within each environment;
- ood_da.csv loses what ood.csv does, plus its drop from ood.csv within each species.

Within a label, each cell's difference is weighted by n₁ n₂ / (n₁ + n₂), as Mantel and Haenszel weight strata. Labels
count equally.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from shiftset.benchmark.scoring.bootstrap import ScoredSets, difference_interval
from shiftset.benchmark.scoring.claims import NORMAL_QUANTILE
from shiftset.benchmark.scoring.classification import mean_over_labels, ratio


@dataclass(frozen=True)
class MatchedDrop:
    values: np.ndarray  # for the sample, and for each draw
    variance: float  # what it would be if photos were independent
    photos: float  # in how many photos one answer would count as much

    def __add__(self, other: "MatchedDrop") -> "MatchedDrop":
        return MatchedDrop(self.values + other.values, self.variance + other.variance, min(self.photos, other.photos))

    def interval(self, units: float) -> tuple[float, float]:
        """The matches can all be of one species, and then every draw agrees. The photos' own noise still counts."""
        low, high = difference_interval(self.values, units, self.photos)
        margin = NORMAL_QUANTILE * np.sqrt(self.variance)
        return min(low, self.values[0] - margin), max(high, self.values[0] + margin)


def matched_drops(scored: ScoredSets, right: np.ndarray, covered: list[str]) -> dict[str, MatchedDrop]:
    """By manifest. `right` is each photo's share of right answers."""
    drops = {}
    if "da" in covered:
        drops["da"] = _matched(scored, right, "id_test", "da", scored.species)
    if "ood" in covered:
        drops["ood"] = _matched(scored, right, "id_test", "ood", scored.rows["environment"])
        if "ood_da" in covered:
            drops["ood_da"] = drops["ood"] + _matched(scored, right, "ood", "ood_da", scored.species)
    return drops


def _matched(scored: ScoredSets, right: np.ndarray, before: str, after: str, match_on: pd.Series) -> MatchedDrop:
    sides = scored.representative(before), scored.representative(after)
    both = np.concatenate(sides)
    label_count = len(scored.design.classes)
    cells, keys = pd.factorize(pd.factorize(match_on.iloc[both])[0] * label_count + scored.labels[both])
    (photos_before, right_before), (photos_after, right_after) = (
        (scored.draws.totals(rows, own, len(keys)), scored.draws.totals(rows, own, len(keys), right[rows]))
        for rows, own in zip(sides, np.split(cells, [len(sides[0])]))
    )  # each (cells, 1 + draws)
    photos = np.maximum(photos_before + photos_after, 1)
    weights = photos_before * photos_after / photos
    weighted_differences = (right_before * photos_after - right_after * photos_before) / photos
    by_label = csr_array((np.ones(len(keys)), (keys % label_count, np.arange(len(keys)))), (label_count, len(keys)))
    label_weights = by_label @ weights  # (labels, 1 + draws)
    values = mean_over_labels(ratio(by_label @ weighted_differences, label_weights))
    matched = label_weights[:, 0] > 0
    if not matched.any():
        return MatchedDrop(values, np.nan, np.nan)

    accuracy = (by_label @ (weights * (right_before + right_after) / photos))[matched, 0] / label_weights[matched, 0]
    worth = label_weights[matched, 0] * matched.sum() ** 2  # a label adds p (1 − p) / worth to the variance
    return MatchedDrop(values, float((accuracy * (1 - accuracy) / worth).sum()), float(1 / (1 / worth).sum()))
