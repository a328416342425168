"""The result tables, for built-in and outside models alike. With several seeds, each figure is their mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.bootstrap import ROUNDING, ScoredSets, difference_interval, interval
from shiftset.benchmark.scoring.claims import beats_chance, chance_column
from shiftset.benchmark.scoring.groups import score_groups
from shiftset.benchmark.scoring.predictions import Predictions
from shiftset.benchmark.scoring.rows import ResultRow, classifier_rows, detector_rows
from shiftset.benchmark.scoring.slices import SLICE_COLUMNS, Slicing, find_slices
from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError
from shiftset.schema.design import Design
from shiftset.schema.manifests import in_adapt_part, is_restored
from shiftset.schema.results import write_results

COMPARED = (
    *("balanced_accuracy", "accuracy", "matched_drop", "worst_group_accuracy", "shortcut_gap"),
    *("auroc", "aupr_out", "fpr95_ood_positive"),
)
TABLES = ("classification", "detection", "differences", "groups", "slices")
GROUP_COLUMNS = ["model", "class", "surroundings", "agrees", "n", "accuracy", "accuracy_low", "accuracy_high"]


@dataclass
class Scores:
    classification: pd.DataFrame  # a row for each model and manifest
    detection: pd.DataFrame  # a row for each model, detector and shifted manifest
    warnings: list[str] = field(default_factory=list)
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row for each pair, manifest and metric
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)  # with a shortcut, one for each model, class and side
    slices: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row for each model and each kind or environment

    def save(self, folder: str | Path) -> None:
        """Write each table that has rows as NAME.csv, unless the folder has any such file."""
        tables = {Path(folder, f"{name}.csv"): getattr(self, name) for name in TABLES}
        if taken := [path for path in tables if path.exists()]:
            raise ShiftsetError(f"{taken[0]} exists, and is not replaced. Choose another folder.")
        for path, table in tables.items():
            if not table.empty:
                write_results(path, table)


def score_models(
    rows: pd.DataFrame,
    design: Design,
    models: list[Predictions],
    hashes: dict[str, str],
    draws: int,
    keep: float,
    pairs: Sequence[tuple[str, str]] = (),
) -> Scores:
    """`rows` is as ScoredSets takes it. Each of `pairs` names two models to compare.

    Each table carries `design.id`, which must be that of `rows`.
    """
    scored = ScoredSets(rows, design, draws, test_part_only=any(lacks_adapt_part(model, rows) for model in models))
    classified: list[ResultRow] = []
    groups: list[dict[str, Any]] = []
    for model in (model for model in models if model.predicted is not None):
        by_group = score_groups(scored, model.predicted == scored.labels) if design.shortcut else None
        classified += classifier_rows(scored, model, by_group)
        groups += [{"model": model.name} | row for row in by_group.rows] if by_group else []
    detected: list[ResultRow] = []
    with progress("Scoring", sum(len(model.scores) for model in models)) as advance:
        for model in models:
            for detector in model.scores:
                detected += detector_rows(scored, model, detector, keep)
                advance(1)
    verdicts = {model.name: _beats_chance(scored, model) for model in models}
    _mark_ties(detected, [name for name, verdict in verdicts.items() if verdict is False])
    differences = [*_differences(classified, pairs), *_differences(detected, pairs)]

    def completed(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(beats_chance=chance_column(table["model"].map(verdicts.get)), benchmark_id=design.id)

    return Scores(
        completed(_table(classified, ["model", "manifest", "balanced_accuracy"], hashes)),
        completed(_table(detected, ["model", "detector", "manifest", "n", "auroc"], hashes)),
        differences=pd.DataFrame(differences).assign(benchmark_id=design.id),
        groups=completed(pd.DataFrame(groups, columns=GROUP_COLUMNS)),
        slices=_slices(scored, models).assign(benchmark_id=design.id),
    )


def _slices(scored: ScoredSets, models: list[Predictions]) -> pd.DataFrame:
    """Of each model's first seed, on the test sets that have labels."""
    classes = np.array(scored.design.classes, object)
    tables = []
    for model in models:
        if model.predicted is not None and len(rows := scored.tested(model.answered)):
            predicted = model.predicted[0, rows]
            slicing = Slicing(scored.rows.iloc[rows], scored.design)
            tables.append(find_slices(model.name, slicing, predicted != scored.labels[rows], classes[predicted]))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=SLICE_COLUMNS)


def _beats_chance(scored: ScoredSets, model: Predictions) -> bool | None:
    """None for a model that gave no answers on val.csv."""
    rows = scored.covered(model.answered).get("val")
    if model.predicted is None or rows is None:
        return None
    seeds, photos = np.indices((len(model.predicted), len(rows))).reshape(2, -1)
    photos = rows[photos]
    return beats_chance(scored.labels[photos], model.predicted[seeds, photos], scored.groups[photos], seeds)


def lacks_adapt_part(model: Predictions, rows: pd.DataFrame) -> bool:
    """Such a model may have adapted on those photos, so no model that it is compared with is scored on them."""
    lacking = rows["manifest"][in_adapt_part(rows) & ~is_restored(rows) & ~model.answered]
    return bool(rows["manifest"][model.answered].isin(lacking.unique()).any())


def _table(rows: list[ResultRow], headings: list[str], hashes: dict[str, str]) -> pd.DataFrame:
    """`headings` are what a table without rows still has."""
    records = [
        row.key
        | row.columns
        | {"name": "/".join(row.key.values())}
        | {"manifest_sha256": hashes.get(row.key["manifest"], ""), "id_test_sha256": hashes["id_test"]}
        for row in rows
    ]
    return pd.DataFrame(records) if records else pd.DataFrame(columns=[*headings, "name"])


def _mark_ties(detected: list[ResultRow], at_chance: list[str]) -> None:
    """Mark the detectors whose paired difference from a manifest's best has an interval that reaches zero.

    Those of a model at chance do not compete.
    """
    competing = [row for row in detected if row.key["model"] not in at_chance]
    best = {row.key["manifest"]: row for row in sorted(competing, key=lambda row: row.columns["auroc"])}
    for row in detected:
        row.columns["tied_with_best"] = 0
    for row in competing:
        behind = best[row.key["manifest"]].metrics["auroc"] - row.metrics["auroc"]
        row.columns["tied_with_best"] = int(interval(behind[1:], row.units)[0] <= ROUNDING)


def _differences(rows: list[ResultRow], pairs: Sequence[tuple[str, str]]) -> Iterator[dict[str, Any]]:
    """`model` less `other`. Both are scored on the same draws, so what they have in common cancels."""
    for model, other_model in pairs:
        others = {_subject(row): row for row in rows if row.key["model"] == other_model}
        for row in rows:
            if row.key["model"] == model and _subject(row) in others and row.key["manifest"] not in ("train", "val"):
                yield from _differences_of(row, others[_subject(row)])


def _subject(row: ResultRow) -> tuple[str, str | None]:
    return row.key["manifest"], row.key.get("detector")


def _differences_of(one: ResultRow, other: ResultRow) -> Iterator[dict[str, Any]]:
    for metric in (name for name in COMPARED if name in one.metrics):
        difference = one.metrics[metric] - other.metrics[metric]
        if np.isnan(difference[0]):
            continue
        low, high = difference_interval(difference, one.units, one.columns["n"])
        yield {
            "model": one.key["model"],
            "other": other.key["model"],
            "manifest": one.key["manifest"],
            "metric": metric,
            "difference": difference[0],
            "low": low,
            "high": high,
            "differs": int(low > ROUNDING or high < -ROUNDING),
        }
