"""The study's result tables for one task."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shiftset.core.manifests import MANIFESTS
from shiftset.core.params import with_plain_models
from shiftset.scoring.bootstrap import RULE_OF_THREE
from shiftset.scoring.classification import mean_over_labels, ratio
from shiftset.split.pool import Place
from shiftset.study.effects import Effects
from shiftset.study.estimates import Estimate
from shiftset.study.layout import TESTED, Layout
from shiftset.study.plans import TaskSplits

if TYPE_CHECKING:
    from shiftset.study.trials import Trial

Row = dict[str, Any]
NAMES = list(MANIFESTS)
COLUMNS = {
    "effects": ["task", "model", "effect", "estimate", "low", "high", "plain", "least", "greatest", "splits"],
    "measures": ["task", "model", "measure", "estimate", "low", "high"],
    "comparisons": ["task", "model", "other", "measure", "estimate", "low", "high"],
    "methods": ["task", "model", "plain", "measure", "value", "difference", "low", "high"],
    "detectors": [
        *("task", "manifest", "model", "detector", "auroc", "low", "high", "least", "greatest", "splits"),
        *("rank", "behind_best", "behind_best_low", "behind_best_high", "tied_with_best"),
    ],
    "environments": ["task", "model", "training_environment", "test_environment", "balanced_accuracy", "n", "splits"],
    "splits": ["task", "split", "train_environments", "seen", *NAMES],
}


def task_tables(
    task: TaskSplits, trials: dict[str, list[Trial]], baselines: dict[str, str] | None = None
) -> dict[str, list[Row]]:
    """`baselines` names the plain training of each model that has a method."""
    layout = Layout.of(task, any(trial.test_part_only for own in trials.values() for trial in own))
    wrong = {name: _as_matrix(own, layout) for name, own in trials.items() if own[0].wrong is not None}
    tables = effect_tables(layout, wrong, baselines or {}) | {
        "detectors": list(detector_rows(layout, trials)),
        "environments": [
            row | {"model": name} for name in wrong for row in _environment_rows(task, layout, wrong[name])
        ],
        "splits": list(_split_rows(task, layout)),
    }
    return {name: [row | {"task": task.pool.task.name} for row in rows] for name, rows in tables.items()}


def _as_matrix(trials: list[Trial], layout: Layout) -> np.ndarray:
    wrong = np.zeros(layout.place.shape, dtype=bool)
    for split, trial in enumerate(trials):
        wrong[split, trial.wrong] = True
    return wrong


def _least_margin(layout: Layout) -> float:
    """A flawless result has no spread, and is still not certain."""
    return RULE_OF_THREE / int((layout.place == Place.ID_TEST).any(axis=0).sum())


def _with_interval(estimate: Estimate, least_margin: float = 0.0) -> Row:
    return dict(zip(("estimate", "low", "high"), (estimate.value, *estimate.interval(least_margin))))


def effect_tables(layout: Layout, wrong: dict[str, np.ndarray], baselines: dict[str, str]) -> dict[str, list[Row]]:
    """`wrong` has a (splits, photos) array for each model."""
    effects, measured = Effects(layout), {}
    least_margin = _least_margin(layout)
    tables: dict[str, list[Row]] = {"effects": [], "measures": [], "comparisons": []}
    for model, errors in wrong.items():
        costs = effects.controlled(errors)
        for effect, cost in costs.items():
            plain = pd.Series(effects.plain(errors, effect), dtype=float)
            spread = {"plain": plain.mean(), "least": plain.min(), "greatest": plain.max(), "splits": len(errors)}
            tables["effects"].append({"model": model, "effect": effect} | _with_interval(cost, least_margin) | spread)
        others = {f"accuracy_{NAMES[where]}": effects.accuracy(errors, where) for where in TESTED}
        if "kinds" in costs:
            others["kinds_less_surroundings"] = costs["kinds"] - effects.by_kind(costs["surroundings"])
        measured[model] = costs | {measure: estimate for measure, estimate in others.items() if estimate}
        for measure in (name for name in measured[model] if name not in costs):
            row = _with_interval(measured[model][measure], least_margin)
            if measure.startswith("accuracy"):
                row |= {"low": max(row["low"], 0), "high": min(row["high"], 1)}
            tables["measures"].append({"model": model, "measure": measure} | row)
    for model, other in combinations(measured, 2):
        for measure, estimate in measured[model].items():
            row = _with_interval(estimate - measured[other][measure], least_margin)
            tables["comparisons"].append({"model": model, "other": other, "measure": measure} | row)
    return tables | {"methods": list(_method_rows(measured, baselines, least_margin))}


def _method_rows(
    measured: dict[str, dict[str, Estimate]], baselines: dict[str, str], least_margin: float
) -> Iterator[Row]:
    """Each measure of a method, less that of its plain training. A plain model's own rows have no difference."""
    for model, plain in with_plain_models(baselines).items():
        for measure, estimate in measured[model].items():
            row = {"model": model, "plain": plain, "measure": measure, "value": estimate.value}
            if model != plain:
                difference = estimate - measured[plain][measure]
                row |= dict(zip(("difference", "low", "high"), (difference.value, *difference.interval(least_margin))))
            yield row


def detector_rows(layout: Layout, trials: dict[str, list[Trial]]) -> Iterator[Row]:
    """For each shifted manifest, every detector's mean AUROC over the splits, best first."""
    least_margin = _least_margin(layout)
    for where in range(Place.DA, Place.FAR_OOD + 1):
        found = {}
        for model, own in trials.items():
            for detector in (name for name in own[0].scores if all(name in trial.scores for trial in own)):
                if result := _mean_auroc(layout, own, detector, where):
                    found[model, detector] = result
        ranked = sorted(found, key=lambda key: -found[key][0].value)
        for rank, (model, detector) in enumerate(ranked, 1):
            estimate, each = found[model, detector]
            low, high = estimate.interval(least_margin)
            behind = found[ranked[0]][0] - estimate
            behind_low, behind_high = behind.interval()
            yield {
                **{"manifest": NAMES[where], "model": model, "detector": detector, "rank": rank},
                **{"auroc": estimate.value, "low": max(low, 0), "high": min(high, 1)},
                **{"least": each.min(), "greatest": each.max(), "splits": len(each)},
                **{"behind_best": behind.value, "behind_best_low": behind_low, "behind_best_high": behind_high},
                "tied_with_best": int(behind_low <= 0),
            }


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
    observed = layout.observed(split_of, photo, by_kind=where in (Place.OOD, Place.OOD_DA))
    return observed.ratio(share * own_auroc, share, errors), np.array(list(aurocs.values()))


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score, the share of `others` that are lower, with ties counting half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))


def _environment_rows(task: TaskSplits, layout: Layout, wrong: np.ndarray) -> Iterator[Row]:
    """Plain balanced accuracy on seen kinds in each environment, for each environment that was trained in."""
    names, environment = task.pool.corpus.environments["name"], task.pool.environment
    shape = layout.label.max() + 1, len(names)
    sums, splits, photos = (np.zeros((len(names), len(names))) for _ in range(3))
    for split, place, errors in zip(task.splits, layout.place, wrong):
        rows = np.flatnonzero((place == Place.ID_TEST) | (place == Place.DA))
        cells = np.ravel_multi_index((layout.label[rows], environment[rows]), shape)
        right, count = (np.bincount(cells, each, shape[0] * shape[1]).reshape(shape) for each in (~errors[rows], None))
        accuracy, trained = mean_over_labels(ratio(right, count)), split.deal.plan.environments
        sums[trained] += np.nan_to_num(accuracy)
        splits[trained] += ~np.isnan(accuracy)
        photos[trained] += count.sum(axis=0) * ~np.isnan(accuracy)
    for cell in zip(*np.nonzero(splits)):
        yield {
            "training_environment": names[cell[0]],
            "test_environment": names[cell[1]],
            "balanced_accuracy": sums[cell] / splits[cell],
            "n": round(photos[cell] / splits[cell]),
            "splits": int(splits[cell]),
        }


def _split_rows(task: TaskSplits, layout: Layout) -> Iterator[Row]:
    names, kinds = task.pool.corpus.environments["name"], task.pool.kinds
    kind_names = kinds["name"].where(kinds["name"] != "", kinds["taxon"])
    for number, (split, place) in enumerate(zip(task.splits, layout.place)):
        plan = split.deal.plan
        described = {
            "train_environments": "; ".join(names[plan.environments]),
            "seen": "; ".join(kind_names[plan.seen]),
        }
        yield {"split": number} | described | dict(zip(NAMES, np.bincount(place, minlength=len(NAMES))))
