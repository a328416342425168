"""The two result tables, for built-in and outside models alike. With several seeds, each figure is their mean."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.manifests import MANIFESTS, Design
from shiftset.core.tables import write_table
from shiftset.core.taxonomy import finest_taxon
from shiftset.scoring.bootstrap import Draws, interval, rate_interval
from shiftset.scoring.classification import calibration_error, classification_metrics, worst_group
from shiftset.scoring.detection import Metrics, Ranked, auroc, detection_metrics, threshold

Row = dict[str, Any]
SEEN = ("train", "val", "id_test")


@dataclass
class Predictions:
    """Arrays of (seeds, photos). A manifest that a model was not run on is NaN."""

    name: str
    probability: np.ndarray | None
    scores: dict[str, np.ndarray]  # by detector
    guards: np.ndarray | None = None  # another model's probability, to judge rejections by


@dataclass
class Scores:
    classification: pd.DataFrame  # a row for each model and manifest
    detection: pd.DataFrame  # a row for each model, detector and shifted manifest
    warnings: list[str] = field(default_factory=list)

    def write(self, classification: Path, detection: Path) -> None:
        for path, table in ((classification, self.classification), (detection, self.detection)):
            if not table.empty:
                write_table(path, table.round(8))

    def save(self, folder: str | Path) -> None:
        """Write classification.csv and detection.csv, unless the folder has either."""
        paths = Path(folder, "classification.csv"), Path(folder, "detection.csv")
        if taken := [path for path in paths if path.exists()]:
            raise ShiftsetError(f"{taken[0]} exists, and is not replaced. Choose another folder.")
        self.write(*paths)


def score_models(
    rows: pd.DataFrame, design: Design, models: list[Predictions], hashes: dict[str, str], draws: int, keep: float
) -> Scores:
    """`rows` holds every manifest's rows, then any extra OOD sets' `path` and `manifest`."""
    scorer = _Scorer(rows, design, draws, keep)
    classification = [row for model in models for row in scorer.classify(model)]
    detection: list[Row] = []
    with progress("Scoring", sum(len(model.scores) for model in models)) as advance:
        for model in models:
            for detector in model.scores:
                detection += scorer.detect(model, detector)
                advance(1)
    _mark_ties(detection)
    for row in classification + detection:
        row["name"] = "/".join(row[key] for key in ("model", "detector", "manifest") if key in row)
        row |= {"manifest_sha256": hashes.get(row["manifest"], ""), "id_test_sha256": hashes["id_test"]}
    return Scores(pd.DataFrame(classification), pd.DataFrame(detection))


class _Scorer:
    def __init__(self, rows: pd.DataFrame, design: Design, draws: int, keep: float) -> None:
        self.rows, self.design, self.keep = rows, design, keep
        manifest, own = rows["manifest"], rows["manifest"].isin(list(MANIFESTS))
        self.labels = rows["label"].fillna(0).to_numpy(dtype=int)
        self.sets = {name: np.flatnonzero(manifest == name) for name in manifest.unique()}
        family = manifest.replace(dict.fromkeys((*SEEN, "da"), "id_test") | {"ood_da": "ood"})
        species = (
            finest_taxon(rows[own]).reindex(rows.index).fillna(rows["path"].str.replace(r"[^/]*$", "", regex=True))
        )
        self.draws = Draws.make(family + pd.Series(self.labels, rows.index).astype("str"), species, draws)

    def covered(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: at for name, at in self.sets.items() if not np.isnan(values[:, at]).any()}

    def classify(self, model: Predictions) -> Iterator[Row]:
        if model.probability is None:
            return
        sets = {name: at for name, at in self.covered(model.probability).items() if name in MANIFESTS}
        results, once = {}, np.ones((len(self.draws.weights), 1))
        for name, at in sets.items():
            results[name] = [
                _mean(
                    [classification_metrics(self.labels[at], p[at], self.draws.units[at], w) for p in model.probability]
                )
                for w in (once, self.draws.weights)
            ]
        for name, at in sets.items():
            drops = [
                {f"{key}_drop": base[key] - own[key] for key in ("f1", "balanced_accuracy")}
                for own, base in zip(results[name], results["id_test"])
            ]
            labels, probability = self.labels[at], model.probability[:, at]
            units = min(self.draws.effective_units(at[labels == label]) for label in np.unique(labels))
            row = {"model": model.name, "manifest": name, "n": len(at), "seeds": len(probability)}
            row |= _figures(results[name][0] | drops[0], results[name][1] | drops[1], units, len(at))
            row["calibration_error"] = np.mean([calibration_error(labels, p) for p in probability])
            right = ((probability >= 0.5) == labels).mean(axis=0)
            for key, column in (("worst_environment", "environment_name"), ("worst_order", self.design.kind_rank)):
                row[key], row[f"{key}_accuracy"] = worst_group(self.rows[column].iloc[at], right)
            yield row

    def detect(self, model: Predictions, detector: str) -> Iterator[Row]:
        scores, sets = model.scores[detector], self.covered(model.scores[detector])
        shifted = [name for name in sets if name not in SEEN]
        exact = [dict(self._detect_seed(values, sets, shifted, drawn=False)) for values in scores]
        drawn = [dict(self._detect_seed(values, sets, shifted, drawn=True)) for values in scores]
        inside = sets["id_test"]
        for name in shifted:
            at, points = sets[name], [seed[name] for seed in exact]
            units = min(self.draws.effective_units(inside), self.draws.effective_units(at))
            draws = _mean([seed[name] for seed in drawn])
            row: Row = {"model": model.name, "detector": detector, "manifest": name, "n": len(at), "seeds": len(scores)}
            row |= _figures(_mean(points), draws, units, min(len(at), len(inside)))
            row["auroc_sd"] = np.std([point["auroc"] for point in points], ddof=1) if len(points) > 1 else np.nan
            row["aupr_out_chance"] = len(at) / (len(at) + len(inside))
            row["aupr_in_chance"] = 1 - row["aupr_out_chance"]
            positives = [part[self.labels[part] == 1] for part in (inside, at)]
            row["auroc_label_1"] = np.mean([auroc([Ranked(s[positives[0]])], Ranked(s[positives[1]])) for s in scores])
            yield row | self._rejections(model, scores, sets, name) | {"draws": draws["auroc"], "units": units}

    def _detect_seed(
        self, scores: np.ndarray, sets: dict[str, np.ndarray], shifted: list[str], drawn: bool
    ) -> Iterator[tuple[str, Metrics]]:
        def ranked(name: str) -> Ranked:
            at = sets[name]
            return Ranked(scores[at], self.draws.units[at], self.draws.weights) if drawn else Ranked(scores[at])

        insides: dict[str, Ranked] = {name: ranked(name) for name in ("id_test", "da") if name in sets}
        for name in shifted:
            outside = insides.get(name) or ranked(name)
            metrics = detection_metrics(insides["id_test"], outside)
            full = name != "da" and "da" in sets  # full spectrum: da.csv counts as in-distribution
            spectrum = auroc(list(insides.values()), outside) if full else np.full_like(metrics["auroc"], np.nan)
            yield name, metrics | {"auroc_full_spectrum": spectrum}

    def _rejections(self, model: Predictions, scores: np.ndarray, sets: dict[str, np.ndarray], name: str) -> Row:
        """At the threshold chosen on val.csv: the share rejected, and the accuracy gained on the rest."""
        row = dict.fromkeys(("rejected", "id_test_rejected", "accuracy_gain"), np.nan)
        if "val" in sets:
            at, kept = sets[name], scores <= np.array([[threshold(s[sets["val"]], self.keep)] for s in scores])
            row |= {"rejected": 1 - kept[:, at].mean(), "id_test_rejected": 1 - kept[:, sets["id_test"]].mean()}
            probability = model.guards if model.probability is None else model.probability
            if probability is not None and kept[:, at].any():
                right = np.broadcast_to((probability[:, at] >= 0.5) == self.labels[at], kept[:, at].shape)
                row["accuracy_gain"] = right[kept[:, at]].mean() - right.mean()
        return row


def _mean(seeds: list[Metrics]) -> Metrics:
    return {key: np.mean([seed[key] for seed in seeds], axis=0) for key in seeds[0]}


def _figures(points: Metrics, draws: Metrics, units: float, photos: int) -> Row:
    row: Row = {}
    for key, point in points.items():
        low, high = interval(draws[key], units) if key.endswith("_drop") else rate_interval(draws[key], units, photos)
        row |= {key: float(point[0]), f"{key}_low": low, f"{key}_high": high}
    return row


def _mark_ties(detection: list[Row]) -> None:
    """Mark the detectors whose paired difference from a manifest's best has an interval that reaches zero."""
    best = {row["manifest"]: row["draws"] for row in sorted(detection, key=lambda row: row["auroc"])}
    for row in detection:
        row["tied_with_best"] = int(interval(best[row["manifest"]] - row.pop("draws"), row.pop("units"))[0] <= 1e-7)
