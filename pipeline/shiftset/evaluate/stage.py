"""evaluate: run every detector on every model's stored outputs, and score them."""

from typing import Any

import numpy as np
import pandas as pd

from shiftset.core.console import progress, warn
from shiftset.core.files import write_json
from shiftset.core.manifests import MANIFESTS, manifest_hashes, read_design, read_manifests
from shiftset.core.params import MODELS, Params
from shiftset.core.workspace import Workspace
from shiftset.evaluate.detectors import DETECTORS, PAPER, fit_detector, fit_temperature, probability
from shiftset.scoring.tables import Predictions, score_models
from shiftset.train.stored import PHOTOS, Card, Reference, load_arrays

FAMILIAR = 0.1  # the share of an extra set that may look like training classes before that is pointed out


def run(work: Workspace, out: Workspace, params: Params) -> str:
    listed = pd.read_parquet(work.outputs / MODELS[0] / PHOTOS)
    rows = listed.merge(read_manifests(work.manifests), how="left", on=["path", "manifest"])
    models, temperatures = [], {}
    with progress("Running detectors", len(MODELS)) as advance:
        for name in MODELS:
            predictions, temperatures[name] = _predict(work, name)
            models.append(predictions)
            advance(1)
    guard = next(model.probability[:1] for model in models if model.probability is not None)
    for model in models:  # the VAE classifies nothing, so its rejections are judged on the ResNet's answers
        model.guards = guard if model.probability is None else None

    hashes, evaluate = manifest_hashes(work.manifests), params.evaluate
    scores = score_models(rows, read_design(work.manifests), models, hashes, evaluate.draws, evaluate.keep)
    detection = scores.detection
    detection.insert(4, "in_paper", [int(pair in PAPER) for pair in zip(detection["model"], detection["detector"])])
    scores.write(out.classification, out.detection)
    _per_photo(listed, models).to_parquet(out.scores)

    notes = _familiar_sets(work, listed)
    for note in notes:
        warn(note)
    best = detection.loc[detection.groupby("manifest", sort=False)["auroc"].idxmax()]
    write_json(out.metrics, _headlines(scores.classification, detection, best))
    write_json(out.evaluation, {"temperatures": temperatures, "warnings": notes, "manifest_sha256": hashes})
    lines = [
        f"{row.manifest:<10} {row.auroc:.3f} ({row.auroc_low:.3f} to {row.auroc_high:.3f})  {row.model}/{row.detector}"
        for row in best.itertuples()
    ]
    return "\n  ".join(["the best AUROC against id_test.csv, with its 95% interval:", *lines])


def _predict(work: Workspace, name: str) -> tuple[Predictions, float | None]:
    card, probabilities, temperatures = Card.load(work.models / name), [], []
    scores: dict[str, list[np.ndarray]] = {}
    for seed in card.seeds:
        reference, outputs = Reference.load(work.models / name, seed), load_arrays(work.outputs / name, "outputs", seed)
        if "logits" in outputs:
            probabilities.append(probability(outputs["logits"], card.labels))
            temperatures.append(round(fit_temperature(reference), 4))
        for detector in DETECTORS:
            if scorer := fit_detector(detector, reference):
                scores.setdefault(detector, []).append(scorer(outputs))
    stacked = {detector: np.stack(each) for detector, each in scores.items() if len(each) == len(card.seeds)}
    return Predictions(name, np.stack(probabilities) if probabilities else None, stacked), next(
        iter(temperatures), None
    )


def _per_photo(listed: pd.DataFrame, models: list[Predictions]) -> pd.DataFrame:
    """A row for each photo, model and seed, with `probability` and a column for each detector."""
    parts = []
    for model in models:
        columns = ({} if model.probability is None else {"probability": model.probability}) | model.scores
        for seed in range(len(next(iter(columns.values())))):
            parts.append(listed.assign(model=model.name, seed=seed, **{k: v[seed] for k, v in columns.items()}))
    return pd.concat(parts, ignore_index=True)


def _familiar_sets(work: Workspace, listed: pd.DataFrame) -> list[str]:
    extra = listed.assign(**load_arrays(work.outputs / "clip", "resemblance", 0))
    extra = extra[~extra["manifest"].isin(list(MANIFESTS))]
    notes = []
    for name, rows in extra.groupby("manifest"):
        if (share := rows["familiar"].mean()) > FAMILIAR:
            folders = rows["familiar"].groupby(rows["path"].str.rpartition("/")[0]).mean().drop("", errors="ignore")
            where = f", mainly in {', '.join(folders.index[folders > 0.5][:8])}" if (folders > 0.5).any() else ""
            notes.append(
                f"{share:.0%} of the OOD set {name} looks like the training classes to CLIP{where}. "
                "Those photos are not foreign, so its scores understate the detectors."
            )
    return notes


def _headlines(classification: pd.DataFrame, detection: pd.DataFrame, best: pd.DataFrame) -> dict[str, Any]:
    def by_manifest(rows: pd.DataFrame, column: str) -> dict[str, float]:
        return rows.set_index("manifest")[column].dropna().round(6).to_dict()

    metrics: dict[str, Any] = {
        column: {model: by_manifest(rows, column) for model, rows in classification.groupby("model", sort=False)}
        for column in ("f1", "balanced_accuracy")
    }
    paper = detection[detection["in_paper"] == 1].groupby("manifest", sort=False, as_index=False)["auroc"].max()
    return metrics | {"auroc": {"best": by_manifest(best, "auroc"), "best_of_paper": by_manifest(paper, "auroc")}}
