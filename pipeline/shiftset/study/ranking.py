"""The study's detectors.csv: each detector's mean AUROC over the splits."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shiftset.core.manifests import MANIFESTS
from shiftset.split.pool import Place
from shiftset.study.estimates import Estimate
from shiftset.study.layout import Layout

if TYPE_CHECKING:
    from shiftset.study.trials import Trial


def detector_rows(
    layout: Layout, trials: dict[str, list[Trial]], restored: Layout | None = None, at_chance: Collection[str] = ()
) -> Iterator[dict[str, Any]]:
    """For each shifted manifest, every detector, best first. Those of models `at_chance` come last, without a rank."""
    least_margin = layout.least_margin
    for where in range(Place.DA, Place.FAR_OOD + 1):
        found = {}
        for model, own in trials.items():
            for detector in (name for name in own[0].scores if all(name in trial.scores for trial in own)):
                if result := _mean_auroc(layout, own, detector, where):
                    found[model, detector] = result
        ranked = sorted(found, key=lambda key: (key[0] in at_chance, -found[key][0].value))
        for rank, (model, detector) in enumerate(ranked, 1):
            estimate, each = found[model, detector]
            row = {"manifest": list(MANIFESTS)[where], "model": model, "detector": detector, "tied_with_best": 0}
            row |= estimate.columns("auroc", least_margin, share=True)
            row |= {"least": each.min(), "greatest": each.max(), "splits": len(each)}
            with_restored = restored and _mean_auroc(restored, trials[model], detector, where)
            if with_restored and len(with_restored[1]) == len(each):
                row["auroc_restored"] = with_restored[0].value
            if model not in at_chance:
                row |= _standing(rank, found[ranked[0]][0] - estimate, least_margin)
            yield row


def _standing(rank: int, behind: Estimate, least_margin: float) -> dict[str, float]:
    """The best is not measured against itself, so it has no interval."""
    if rank == 1:
        return {"rank": 1, "behind_best": 0, "tied_with_best": 1}
    low, high = behind.interval(least_margin)
    measured = {"behind_best": behind.value, "behind_best_low": low, "behind_best_high": high}
    return measured | {"rank": rank, "tied_with_best": int(low <= 0)}


def _mean_auroc(layout: Layout, trials: list[Trial], detector: str, where: int) -> tuple[Estimate, np.ndarray] | None:
    """The mean AUROC and each split's. A photo's part in the error follows from its placement, as in DeLong's test."""
    splits, photos, shares, deviations, aurocs = [], [], [], [], {}
    for split, trial in enumerate(trials):
        place, scores = layout.place[split, trial.sample], trial.scores[detector]
        inside, outside = place == Place.ID_TEST, place == where
        if not inside.any() or not outside.any() or np.isnan(scores[inside | outside]).any():
            continue
        placements = 1 - _share_below(scores[inside], scores[outside]), _share_below(scores[outside], scores[inside])
        aurocs[split] = placements[1].mean()
        for side, own in zip((inside, outside), placements):
            splits.append(np.full(len(own), split))
            photos.append(trial.sample[side])
            shares.append(np.full(len(own), 0.5 / len(own)))
            deviations.append((own - aurocs[split]) / len(own))
    if not aurocs:
        return None
    split_of, photo, share, deviation = map(np.concatenate, (splits, photos, shares, deviations))
    own_auroc = pd.Series(aurocs)[split_of].to_numpy()
    errors = deviation + share * (own_auroc - np.mean(list(aurocs.values())))
    return layout.observed(split_of, photo).mean(own_auroc, share, errors), np.array(list(aurocs.values()))


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of `others` that are lower, with ties counting half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))
