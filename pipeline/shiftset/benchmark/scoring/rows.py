"""The rows of classification.csv and detection.csv, each with the bootstrap draws behind its figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftset.benchmark.scoring import classification
from shiftset.benchmark.scoring.bootstrap import ScoredSets, difference_interval, rate_interval
from shiftset.benchmark.scoring.classification import Counts
from shiftset.benchmark.scoring.detection import Metrics, Ranked, auroc, detection_metrics, threshold
from shiftset.benchmark.scoring.groups import GroupScores
from shiftset.benchmark.scoring.matching import matched_drops
from shiftset.benchmark.scoring.predictions import Predictions
from shiftset.schema.manifests import IN_DISTRIBUTION, LABELLED, MANIFESTS

Sets = dict[str, np.ndarray]


@dataclass
class ResultRow:
    key: dict[str, str]  # `model`, `manifest` and perhaps `detector`
    columns: dict[str, Any]
    metrics: Metrics  # each has the sample's value, then one for each draw
    units: float  # how many independent units the draws rest on


def with_interval(name: str, values: np.ndarray, limits: tuple[float, float]) -> dict[str, float]:
    """The columns `X`, `X_low` and `X_high` of a metric X."""
    return {name: float(values[0]), f"{name}_low": limits[0], f"{name}_high": limits[1]}


def rate_columns(metrics: Metrics, units: float, photos: int) -> dict[str, float]:
    """Those columns for each of some figures from 0 to 1."""
    columns: dict[str, float] = {}
    for name, values in metrics.items():
        columns |= with_interval(name, values, rate_interval(values[1:], units, photos))
    return columns


def mean_over_seeds(seeds: list[Metrics]) -> Metrics:
    return {name: np.mean([seed[name] for seed in seeds], axis=0) for name in seeds[0]}


def classifier_rows(scored: ScoredSets, model: Predictions, groups: GroupScores | None) -> Iterator[ResultRow]:
    """`model` classifies. `groups` are its scores on a shortcut benchmark's groups."""
    assert model.predicted is not None
    design = scored.design
    labels = scored.labels
    label_count = len(scored.design.classes)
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
    worst = groups.metrics["worst_group_accuracy"]
    gap = groups.metrics["shortcut_gap"]
    gap_limits = difference_interval(gap, units, photos / 2)  # each side has half of the photos
    columns = with_interval("worst_group_accuracy", worst, groups.worst_interval)
    return columns | with_interval("shortcut_gap", gap, gap_limits)


def _restored(scored: ScoredSets, predicted: np.ndarray, answered: np.ndarray, name: str) -> dict[str, float]:
    """The figures with the test photos put back that cleaning removed on a model's judgement."""
    rows = scored.with_restored(name)
    if "restored" not in scored.rows or not answered[rows].all():
        return dict.fromkeys(("n_restored", "balanced_accuracy_restored", "accuracy_restored"), np.nan)
    labels = scored.labels[rows]
    answers = predicted[:, rows]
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


def detector_rows(scored: ScoredSets, model: Predictions, detector: str, keep: float) -> Iterator[ResultRow]:
    """`keep` is the share of val.csv that the detector's threshold accepts."""
    scores = model.scores[detector]  # (seeds, photos)
    present = ~np.isnan(scores).any(axis=0)
    sets = scored.covered(present)
    by_seed = [_metrics_by_set(scored, seed, sets) for seed in scores]
    inside = sets["id_test"]
    limits = np.array([[threshold(seed[sets["val"]], keep)] for seed in scores]) if "val" in sets else None

    def plain_auroc(inside: np.ndarray, outside: np.ndarray) -> float:
        return float(np.mean([auroc([Ranked(seed[inside])], Ranked(seed[outside])) for seed in scores]))

    for name in by_seed[0]:
        outside = sets[name]
        metrics = mean_over_seeds([seed[name] for seed in by_seed])
        units = min(scored.draws.effective_units(inside), scored.draws.effective_units(outside))
        columns: dict[str, Any] = {"n": len(outside), "seeds": len(scores), "part": scored.part(name)}
        columns |= rate_columns(metrics, units, min(len(outside), len(inside)))
        columns["auroc_sd"] = np.std([seed[name]["auroc"][0] for seed in by_seed], ddof=1) if by_seed[1:] else np.nan
        columns["aupr_out_chance"] = len(outside) / (len(outside) + len(inside))
        columns["aupr_in_chance"] = 1 - columns["aupr_out_chance"]
        if scored.design.binary:
            columns["auroc_label_1"] = plain_auroc(*(rows[scored.labels[rows] == 1] for rows in (inside, outside)))
        restored = scored.with_restored("id_test"), scored.with_restored(name)
        known = "restored" in scored.rows and all(present[rows].all() for rows in restored)
        columns["auroc_restored"] = plain_auroc(*restored) if known else np.nan
        columns |= _rejections(scored, model, scores, limits, outside)
        yield ResultRow({"model": model.name, "detector": detector, "manifest": name}, columns, metrics, units)


def _metrics_by_set(scored: ScoredSets, scores: np.ndarray, sets: Sets) -> dict[str, Metrics]:
    """For each shifted set, the sample's metrics followed by those of each draw."""

    def measure(drawn: bool) -> Iterator[Metrics]:
        def ranked(name: str) -> Ranked:
            rows = sets[name]
            draws = scored.draws
            return Ranked(scores[rows], draws.units[rows], draws.weights) if drawn else Ranked(scores[rows])

        insides: dict[str, Ranked] = {name: ranked(name) for name in ("id_test", "da") if name in sets}
        for name in shifted:
            outside = insides.get(name) or ranked(name)
            metrics = detection_metrics(insides["id_test"], outside)
            full = name != "da" and "da" in sets  # full spectrum: da.csv counts as in-distribution
            spectrum = auroc(list(insides.values()), outside) if full else np.full_like(metrics["auroc"], np.nan)
            yield metrics | {"auroc_full_spectrum": spectrum}

    shifted = [name for name in sets if name not in IN_DISTRIBUTION]
    return {
        name: {key: np.concatenate([exact[key], drawn[key]]) for key in exact}
        for name, exact, drawn in zip(shifted, measure(drawn=False), measure(drawn=True))
    }


def _rejections(
    scored: ScoredSets, model: Predictions, scores: np.ndarray, limits: np.ndarray | None, rows: np.ndarray
) -> dict[str, float]:
    """At the (seeds, 1) thresholds: the share of `rows` that is rejected, and the accuracy gained on the rest."""
    columns = dict.fromkeys(("rejected", "id_test_rejected", "accuracy_gain"), np.nan)
    if limits is None:
        return columns
    accepted = scores[:, rows] <= limits  # (seeds, rows)
    columns["rejected"] = 1 - accepted.mean()
    columns["id_test_rejected"] = (scores[:, scored.sets["id_test"]] > limits).mean()
    predicted = model.guarded if model.predicted is None else model.predicted
    if predicted is None or not accepted.any():
        return columns
    if (predicted[:, rows] >= 0).all() and (scored.labels[rows] >= 0).all():
        right = np.broadcast_to(predicted[:, rows] == scored.labels[rows], accepted.shape)
        columns["accuracy_gain"] = right[accepted].mean() - right.mean()
    return columns
