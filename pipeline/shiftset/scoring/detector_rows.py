"""The rows of detection.csv. Each shifted set is told from id_test.csv."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shiftset.core.manifests import IN_DISTRIBUTION
from shiftset.scoring.detection import Metrics, Ranked, auroc, detection_metrics, threshold
from shiftset.scoring.predictions import Predictions
from shiftset.scoring.result_row import ResultRow, mean_over_seeds, rate_columns
from shiftset.scoring.sets import ScoredSets

Sets = dict[str, np.ndarray]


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
        outside, metrics = sets[name], mean_over_seeds([seed[name] for seed in by_seed])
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
            rows, draws = sets[name], scored.draws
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
