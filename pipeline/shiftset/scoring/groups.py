"""Accuracy by class and side on the id_test.csv of a shortcut benchmark."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftset.scoring.bootstrap import rate_interval
from shiftset.scoring.classification import ratio
from shiftset.scoring.detection import Metrics
from shiftset.scoring.sets import ScoredSets


@dataclass(frozen=True)
class GroupScores:
    metrics: Metrics  # `worst_group_accuracy` and `shortcut_gap`
    rows: list[dict[str, Any]]  # one for each group


def score_groups(scored: ScoredSets, right: np.ndarray) -> GroupScores:
    """`right` is each photo's share of right answers.

    The gap is a class's accuracy on its usual side less that on the other, as a mean over the classes. Both sides
    have the same species, which are drawn together, so it is a paired difference.
    """
    design, rows = scored.design, scored.sets["id_test"]
    assert design.shortcut
    labels = scored.labels[rows]
    agrees = design.shortcut.agrees(labels, scored.rows["environment"].iloc[rows].to_numpy(int), design.classes)
    groups, count = 2 * labels + agrees, 2 * len(design.classes)
    photos = scored.draws.totals(rows, groups, count)  # (groups, 1 + draws)
    accuracy = ratio(scored.draws.totals(rows, groups, count, right[rows]), photos)
    gaps = np.ma.masked_invalid(accuracy[1::2] - accuracy[0::2])  # a draw can leave a group empty
    metrics = {"worst_group_accuracy": np.nanmin(accuracy, axis=0), "shortcut_gap": gaps.mean(axis=0).filled(np.nan)}

    described = []
    for group in map(int, np.unique(groups)):
        name, agreeing, own = design.classes[group // 2], group % 2, rows[groups == group]
        usual = design.shortcut.usual_side[name]
        low, high = rate_interval(accuracy[group, 1:], scored.draws.effective_units(own), len(own))
        described.append(
            {"class": name, "surroundings": design.side_name(usual if agreeing else 1 - usual), "agrees": agreeing}
            | {"n": len(own), "accuracy": accuracy[group, 0], "accuracy_low": low, "accuracy_high": high}
        )
    return GroupScores(metrics, described)
