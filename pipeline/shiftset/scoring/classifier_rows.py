"""The rows of classification.csv."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shiftset.core.manifests import LABELLED, MANIFESTS
from shiftset.scoring import classification
from shiftset.scoring.bootstrap import difference_interval
from shiftset.scoring.classification import Counts
from shiftset.scoring.groups import GroupScores
from shiftset.scoring.matching import matched_drops
from shiftset.scoring.predictions import Predictions
from shiftset.scoring.result_row import ResultRow, mean_over_seeds, rate_columns, with_interval
from shiftset.scoring.sets import ScoredSets


def classifier_rows(scored: ScoredSets, model: Predictions, groups: GroupScores | None) -> Iterator[ResultRow]:
    """`model` classifies. `groups` are its scores on a shortcut benchmark's groups."""
    assert model.predicted is not None
    design, labels, label_count = scored.design, scored.labels, len(scored.design.classes)
    answered = model.answered
    has_labels = MANIFESTS if design.binary else LABELLED
    sets = {name: rows for name, rows in scored.covered(answered).items() if name in has_labels}
    counts = {
        name: [Counts.of(scored.draws, rows, labels[rows], seed[rows], label_count) for seed in model.predicted]
        for name, rows in sets.items()
    }
    right = model.predicted == labels  # (seeds, photos)
    matched = matched_drops(scored, right.mean(axis=0), list(sets))

    for name, rows in sets.items():
        units = scored.draws.scarcest_units(rows, labels[rows])
        columns: dict[str, Any] = {"n": len(rows), "seeds": len(right), "part": scored.part(name)}
        rates = mean_over_seeds([classification.classification_metrics(own, design.binary) for own in counts[name]])
        columns |= rate_columns(rates, units, len(rows))

        against_id_test = zip(counts["id_test"], counts[name])
        drops = mean_over_seeds([classification.drops(base, own, design.binary) for base, own in against_id_test])
        # id_test.csv's drop from itself is exactly zero.
        photos = np.inf if name == "id_test" else min(len(rows), len(sets["id_test"]))
        for metric, values in drops.items():
            columns |= with_interval(metric, values, difference_interval(values, units, photos))
        drops["matched_drop"] = matched[name].values if name in matched else np.full_like(rates["accuracy"], np.nan)
        limits = matched[name].interval(units) if name in matched else (np.nan, np.nan)
        columns |= with_interval("matched_drop", drops["matched_drop"], limits)

        metrics = rates | drops
        if groups and name == "id_test":
            metrics |= groups.metrics
            columns |= _shortcut_columns(groups, units, len(rows))
        columns |= _restored(scored, model.predicted, answered, name)
        columns["calibration_error"] = np.nan
        if model.confidence is not None:
            seeds = zip(right[:, rows], model.confidence[:, rows])
            columns["calibration_error"] = np.mean([classification.calibration_error(*s, label_count) for s in seeds])
        columns |= _worst_groups(scored, right.mean(axis=0), rows)
        yield ResultRow({"model": model.name, "manifest": name}, columns, metrics, units)


def _shortcut_columns(groups: GroupScores, units: float, photos: int) -> dict[str, float]:
    worst, gap = groups.metrics["worst_group_accuracy"], groups.metrics["shortcut_gap"]
    gap_limits = difference_interval(gap, units, photos / 2)  # each side has half of the photos
    columns = with_interval("worst_group_accuracy", worst, groups.worst_interval)
    return columns | with_interval("shortcut_gap", gap, gap_limits)


def _restored(scored: ScoredSets, predicted: np.ndarray, answered: np.ndarray, name: str) -> dict[str, float]:
    """The figures with the test photos put back that cleaning removed on a model's judgement."""
    rows = scored.with_restored(name)
    if "restored" not in scored.rows or not answered[rows].all():
        return dict.fromkeys(("n_restored", "balanced_accuracy_restored", "accuracy_restored"), np.nan)
    labels, answers = scored.labels[rows], predicted[:, rows]
    return {
        "n_restored": len(scored.restored[name]),
        "balanced_accuracy_restored": float(np.mean([classification.balanced_accuracy(labels, s) for s in answers])),
        "accuracy_restored": float((answers == labels).mean()),
    }


def _worst_groups(scored: ScoredSets, right: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    typical = rows[scored.rows["typical"].iloc[rows].to_numpy(bool)]
    groupings = {
        "worst_environment": ("environment_name", typical),
        "worst_order": (scored.design.kind_rank or scored.design.class_rank, rows),
    }
    columns: dict[str, Any] = {}
    for name, (column, among) in groupings.items():
        columns[name], columns[f"{name}_accuracy"] = classification.worst_group(
            scored.rows[column].iloc[among], right[among]
        )
    return columns
