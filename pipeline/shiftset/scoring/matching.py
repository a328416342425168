"""Drops in accuracy between manifests, matched on what the manifests are made of.

da.csv differs from id_test.csv in its species as well as in its surroundings, and the plain drop counts both. So:

- da.csv is compared with id_test.csv within each species;
- ood.csv is compared with id_test.csv within each environment;
- ood_da.csv loses what ood.csv does, plus its drop from ood.csv within each species.

Within a label, each cell's difference is weighted by n₁ n₂ / (n₁ + n₂), as Mantel and Haenszel weight strata. Labels
count equally.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from shiftset.scoring.classification import mean_over_labels, ratio
from shiftset.scoring.sets import ScoredSets


def matched_drops(scored: ScoredSets, right: np.ndarray, covered: list[str]) -> dict[str, np.ndarray]:
    """By manifest, the drop for the sample and for each draw. `right` is each photo's share of right answers."""
    drops = {}
    if "da" in covered:
        drops["da"] = _matched(scored, right, "id_test", "da", scored.species)
    if "ood" in covered:
        drops["ood"] = _matched(scored, right, "id_test", "ood", scored.rows["environment"])
        if "ood_da" in covered:
            drops["ood_da"] = drops["ood"] + _matched(scored, right, "ood", "ood_da", scored.species)
    return drops


def _matched(scored: ScoredSets, right: np.ndarray, before: str, after: str, match_on: pd.Series) -> np.ndarray:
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
    return mean_over_labels(ratio(by_label @ weighted_differences, by_label @ weights))
