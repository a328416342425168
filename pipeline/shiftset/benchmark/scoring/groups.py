"""Accuracy by class and side on the id_test.csv of a shortcut benchmark."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from shiftset.benchmark.scoring.bootstrap import ScoredSets, rate_interval
from shiftset.benchmark.scoring.classification import ratio
from shiftset.benchmark.scoring.detection import Metrics

TAIL = 0.025  # on each side of a 95% interval


@dataclass(frozen=True)
class GroupScores:
    metrics: Metrics  # `worst_group_accuracy` and `shortcut_gap`
    worst_interval: tuple[float, float]
    rows: list[dict[str, Any]]  # one for each group


def score_groups(scored: ScoredSets, right: np.ndarray) -> GroupScores:
    """`right` is (seeds, photos). Each figure is a mean over the seeds.

    The gap is a class's accuracy on its usual side less that on the other, as a mean over the classes. Both sides
    have the same species, which are drawn together, so it is a paired difference.
    """
    design = scored.design
    rows = scored.sets["id_test"]
    assert design.shortcut
    labels = scored.labels[rows]
    agrees = design.shortcut.agrees(labels, scored.rows["environment"].iloc[rows].to_numpy(int), design.classes)
    groups = 2 * labels + agrees
    count = 2 * len(design.classes)
    photos = scored.draws.totals(rows, groups, count)  # (groups, 1 + draws)
    by_seed = np.stack([ratio(scored.draws.totals(rows, groups, count, seed[rows]), photos) for seed in right])
    accuracy = by_seed.mean(axis=0)
    gaps = np.ma.masked_invalid(accuracy[1::2] - accuracy[0::2])  # a draw can leave a group empty
    metrics = {
        "worst_group_accuracy": np.nanmin(by_seed, axis=1).mean(axis=0),
        "shortcut_gap": gaps.mean(axis=0).filled(np.nan),
    }
    present = np.unique(groups)
    low, high = np.mean([worst_interval(seed[present], photos[present, 0]) for seed in by_seed], axis=0)

    described = []
    for group in map(int, present):
        name = design.classes[group // 2]
        agreeing = group % 2
        own = rows[groups == group]
        usual = design.shortcut.usual_side[name]
        limits = rate_interval(accuracy[group, 1:], scored.draws.effective_units(own), len(own))
        described.append(
            {"class": name, "surroundings": design.side_name(usual if agreeing else 1 - usual), "agrees": agreeing}
            | {"n": len(own), "accuracy": accuracy[group, 0], "accuracy_low": limits[0], "accuracy_high": limits[1]}
        )
    return GroupScores(metrics, (float(low), float(high)), described)


def worst_interval(accuracy: np.ndarray, photos: np.ndarray) -> tuple[float, float]:
    """For the least true accuracy, from (groups, 1 + draws) and each group's size. The bootstrap fails for a minimum.

    Each group gets Clopper and Pearson's limits, on as many independent photos as would give its bootstrap variance.
    The least lower limit is below the worst group's own. The upper limits must all hold, so they share their tail.
    """
    share = accuracy[:, 0]
    variance = np.nanvar(accuracy[:, 1:], axis=1)
    worth = np.where(variance > 0, share * (1 - share) / np.maximum(variance, 1e-12), photos).clip(1, photos)
    right = share * worth
    wrong = (1 - share) * worth
    lows = np.where(right > 0, betaincinv(right, wrong + 1, TAIL), 0)
    highs = np.where(wrong > 0, betaincinv(right + 1, wrong, 1 - TAIL / len(share)), 1)
    return lows.min(), highs.min()
