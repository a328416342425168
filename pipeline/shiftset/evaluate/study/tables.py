"""The study's result tables for one task."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.claims import SAME_CLASSES, beats_chance, chance_column, size_of
from shiftset.benchmark.scoring.classification import mean_over_labels, ratio
from shiftset.benchmark.split.pool import Place
from shiftset.evaluate.study.effects import SHIFTED, TESTED, Effects, Layout
from shiftset.evaluate.study.estimates import LIMITS, Estimate
from shiftset.evaluate.study.plans import TaskSplits
from shiftset.models.zero_shot import baseline_names
from shiftset.params import Train, with_plain_models
from shiftset.schema.manifests import MANIFESTS

if TYPE_CHECKING:
    from shiftset.evaluate.study.trials import Trial


Row = dict[str, Any]
NAMES = list(MANIFESTS)
RESTORED = ("estimate_restored", "low_restored", "high_restored", "n_restored")
COLUMNS = {
    "effects": [
        *("task", "model", "effect", "estimate", "low", "high", "plain", "least", "greatest", "splits"),
        *("others_low", "others_high", "size", "classes", "kinds", "environments", *RESTORED, "beats_chance"),
    ],
    "measures": ["task", "model", "measure", "estimate", *LIMITS, *RESTORED, "beats_chance"],
    "comparisons": ["task", "model", "other", "measure", "estimate", *LIMITS, "beats_chance", "other_beats_chance"],
    "methods": ["task", "model", "plain", "method", "measure", "value", "difference", *LIMITS, "beats_chance"],
    "detectors": [
        *("task", "manifest", "model", "detector", "auroc", "low", "high", "least", "greatest", "splits"),
        *("rank", "behind_best", "behind_best_low", "behind_best_high", "tied_with_best"),
        *("others_low", "others_high", "auroc_restored", "beats_chance"),
    ],
    "environments": [
        *("task", "model", "training_environment", "test_environment", "balanced_accuracy", "n", "splits"),
        "beats_chance",
    ],
    "splits": ["task", "split", "train_environments", "seen", *NAMES],
}


def as_tables(tasks: list[dict[str, list[Row]]]) -> dict[str, pd.DataFrame]:
    """The rows of several tasks as the study's tables."""
    tables = {}
    for name, columns in COLUMNS.items():
        table = pd.DataFrame([row for task in tasks for row in task[name]], columns=columns)
        verdicts = {column: chance_column(table[column]) for column in columns if column.endswith("beats_chance")}
        counts = {column: "Int64" for column in columns if column in ("rank", "n_restored")}
        tables[name] = table.assign(**verdicts).astype(counts)
    return tables


def task_tables(task: TaskSplits, trials: dict[str, list[Trial]], train: Train | None = None) -> dict[str, list[Row]]:
    """Without `train`, which has the models' settings, no methods are compared."""
    sections = {name: train.sections[name] for name in trials} if train else {}
    baselines = train.baselines(list(trials)) if train else {}
    untrained = {}
    for probe, name in baseline_names(sections).items():
        if trials[probe][0].zero_shot_wrong is not None:
            untrained[name] = [replace(own, wrong=own.zero_shot_wrong, val=own.zero_shot_val) for own in trials[probe]]
            baselines[name] = probe

    test_part_only = any(trial.test_part_only for own in trials.values() for trial in own)
    layout = Layout.of(task, test_part_only)
    restored = layout if task.pool.kept.all() else Layout.of(task, test_part_only, restored=True)
    wrong = {name: _as_matrix(own, layout) for name, own in trials.items() if own[0].wrong is not None}
    verdicts = {name: _beats_chance(own, layout) for name, own in (trials | untrained).items()}
    at_chance = [name for name, verdict in verdicts.items() if verdict is False]

    zero_shot = {name: _as_matrix(own, layout) for name, own in untrained.items()}
    tables = effect_tables(layout, wrong, baselines, zero_shot) | {
        "detectors": list(detector_rows(layout, trials, restored, at_chance)),
        "environments": [
            row | {"model": name} for name in wrong for row in _environment_rows(task, layout, wrong[name])
        ],
        "splits": list(_split_rows(task, layout)),
    }
    answered_all = {name: wrong[name] for name in wrong if all(trial.has_restored for trial in trials[name])}
    _add_restored(tables, layout, restored, answered_all)
    for row in tables["effects"]:  # a model that guesses has nothing to lose, which does not make a shift cheap
        row["size"] = "inconclusive" if row["model"] in at_chance else size_of(row["low"], row["high"])
    for row in tables["methods"]:
        row["method"] = "zero_shot" if row["model"] in untrained else sections[row["model"]].model_dump()["method"]
    for row in (row for rows in tables.values() for row in rows):
        row["task"] = task.pool.task.name
        row["beats_chance"] = verdicts.get(row.get("model", ""))
        row["other_beats_chance"] = verdicts.get(row.get("other", ""))
    return tables


def _as_matrix(trials: list[Trial], layout: Layout) -> np.ndarray:
    wrong = np.zeros(layout.place.shape, dtype=bool)
    for split, trial in enumerate(trials):
        wrong[split, trial.wrong] = True
    return wrong


def _beats_chance(trials: list[Trial], layout: Layout) -> bool | None:
    """On the val.csv of all splits together."""
    answers = [trial.val for trial in trials if trial.val is not None]
    if not answers:
        return None
    photos, labels, predicted = np.hstack(answers)
    splits = np.repeat(np.arange(len(answers)), [each.shape[1] for each in answers])
    return beats_chance(labels, predicted, layout.units["group"][photos], splits)


def effect_tables(
    layout: Layout,
    wrong: dict[str, np.ndarray],
    baselines: dict[str, str],
    zero_shot: dict[str, np.ndarray] | None = None,
) -> dict[str, list[Row]]:
    """`wrong` has a (splits, photos) array for each model. Those of `zero_shot` are only among the methods."""
    effects = Effects(layout)
    least_margin = layout.least_margin
    measured = {model: _measure(effects, errors) for model, errors in wrong.items()}
    tables: dict[str, list[Row]] = {"effects": [], "measures": [], "comparisons": []}
    for model, estimates in measured.items():
        for name, estimate in estimates.items():
            row = {"model": model} | estimate.columns("estimate", least_margin, share=name.startswith("accuracy"))
            if name in SHIFTED:
                plain = pd.Series(effects.plain(wrong[model], name), dtype=float)
                row |= {"plain": plain.mean(), "least": plain.min(), "greatest": plain.max()}
                tables["effects"].append(row | {"effect": name, "splits": len(layout.place)} | effects.rests_on(name))
            else:
                tables["measures"].append(row | {"measure": name})
    for model, other in combinations(measured, 2):
        for name, estimate in measured[model].items():
            difference = (estimate - measured[other][name]).columns("estimate", least_margin)
            tables["comparisons"].append({"model": model, "other": other, "measure": name} | difference)
    measured |= {model: _measure(effects, errors) for model, errors in (zero_shot or {}).items()}
    return tables | {"methods": list(_method_rows(measured, baselines, least_margin))}


def _measure(effects: Effects, wrong: np.ndarray) -> dict[str, Estimate]:
    """One model's costs, its accuracy on each manifest, and the gap between the shifts."""
    measured = effects.controlled(wrong)
    for where in TESTED:
        if accuracy := effects.accuracy(wrong, where):
            measured[f"accuracy_{NAMES[where]}"] = accuracy
    if "kinds" in measured:
        measured["kinds_less_surroundings"] = measured["kinds"] - measured.get(SAME_CLASSES, measured["surroundings"])
    return measured


def _add_restored(tables: dict[str, list[Row]], layout: Layout, restored: Layout, wrong: dict[str, np.ndarray]) -> None:
    """Give each cost and measure of these models again, with the test photos put back that cleaning removed."""
    count = int((np.isin(restored.place, TESTED) & (restored.place != layout.place)).any(axis=0).sum())
    effects = Effects(restored)
    measured = {model: _measure(effects, errors) for model, errors in wrong.items()}
    for table, key in (("effects", "effect"), ("measures", "measure")):
        for row in tables[table]:
            if estimate := measured.get(row["model"], {}).get(row[key]):
                again = estimate.columns("estimate", restored.least_margin, share=row[key].startswith("accuracy"))
                row |= dict(zip(RESTORED, (again["estimate"], again["low"], again["high"], count)))


def _method_rows(
    measured: dict[str, dict[str, Estimate]], baselines: dict[str, str], least_margin: float
) -> Iterator[Row]:
    """Each measure of a method, less that of its plain training. A plain model's own rows have no difference."""
    for model, plain in with_plain_models(baselines).items():
        for measure, estimate in measured[model].items():
            row = {"model": model, "plain": plain, "measure": measure, "value": estimate.value}
            if model != plain:
                row |= (estimate - measured[plain][measure]).columns("difference", least_margin)
            yield row


def _environment_rows(task: TaskSplits, layout: Layout, wrong: np.ndarray) -> Iterator[Row]:
    """Plain balanced accuracy on seen kinds in each environment, for each environment that was trained in."""
    names = task.pool.corpus.environments["name"]
    environment = task.pool.environment
    shape = layout.label.max() + 1, len(names)
    sums, splits, photos = (np.zeros((len(names), len(names))) for _ in range(3))
    for split, place, errors in zip(task.splits, layout.place, wrong):
        rows = np.flatnonzero((place == Place.ID_TEST) | (place == Place.DA))
        cells = np.ravel_multi_index((layout.label[rows], environment[rows]), shape)
        right, count = (np.bincount(cells, each, shape[0] * shape[1]).reshape(shape) for each in (~errors[rows], None))
        accuracy = mean_over_labels(ratio(right, count))
        trained = split.deal.plan.environments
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
    names = task.pool.corpus.environments["name"]
    kinds = task.pool.kinds
    kind_names = kinds["name"].where(kinds["name"] != "", kinds["taxon"])
    for number, (split, place) in enumerate(zip(task.splits, layout.place)):
        plan = split.deal.plan
        described = {
            "train_environments": "; ".join(names[plan.environments]),
            "seen": "; ".join(kind_names[plan.seen]),
        }
        yield {"split": number} | described | dict(zip(NAMES, np.bincount(place, minlength=len(NAMES))))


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
    splits = []
    photos = []
    shares = []
    deviations = []
    aurocs = {}
    for split, trial in enumerate(trials):
        place = layout.place[split, trial.sample]
        scores = trial.scores[detector]
        inside = place == Place.ID_TEST
        outside = place == where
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
