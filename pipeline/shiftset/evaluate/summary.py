"""What evaluate makes of the result tables: a row for each photo, DVC's metrics, and the lines that it prints."""

from typing import Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.claims import AT_CHANCE, is_at_chance, models_at_chance
from shiftset.benchmark.scoring.predictions import NO_ANSWER, Predictions
from shiftset.benchmark.scoring.results import Scores
from shiftset.evaluate.recommend import ranking
from shiftset.io.console import aligned
from shiftset.models.stored import Card
from shiftset.params import with_plain_models
from shiftset.schema.design import Design

SHIFTS = ("id_test", "da", "ood", "ood_da")


COMPARED = {
    "id_test": ("balanced_accuracy", "worst_group_accuracy", "shortcut_gap"),
    **dict.fromkeys(("da", "ood", "ood_da"), ("balanced_accuracy",)),
}
COLUMNS = [
    *("model", "plain", "method", "chosen_by", "manifest", "part", "metric", "value", "value_low", "value_high"),
    *("difference", "low", "high", "differs", "beats_chance", "benchmark_id"),
]


def answer_columns(
    predicted: np.ndarray, confidence: np.ndarray | None, classes: list[str], binary: bool
) -> dict[str, Any]:
    """`prediction` and `probability`: a label and that of label 1, or a class's name and that of this class."""
    confidence = np.full(len(predicted), np.nan) if confidence is None else confidence
    if binary:
        labels = pd.array(predicted, dtype="Int64")
        labels[predicted == NO_ANSWER] = None
        return {"prediction": labels, "probability": np.where(predicted == 1, confidence, 1 - confidence)}
    return {"prediction": pd.array(classes, dtype="str").take(predicted, allow_fill=True), "probability": confidence}


def add_card_columns(scores: Scores, cards: list[Card]) -> None:
    """Say how each model was trained, and which detectors Dang et al. compare."""
    for column in ("method", "chosen_by"):
        by_model = {card.name: getattr(card, column) for card in cards}
        scores.classification[column] = scores.classification["model"].map(by_model)
    scores.classification = scores.classification.fillna({"method": "zero_shot"})  # that baseline alone has no card
    classic = {(card.name, detector) for card in cards for detector in card.classic_detectors}
    in_paper = [int(pair in classic) for pair in zip(scores.detection["model"], scores.detection["detector"])]
    scores.detection.insert(scores.detection.columns.get_loc("n") + 1, "in_paper", in_paper)


def per_photo(listed: pd.DataFrame, models: list[Predictions], design: Design) -> pd.DataFrame:
    """A row for each photo of a set, model and seed, with the model's answer and a column for each detector."""
    parts = []
    for model in models:
        for seed in range(len(next(iter(model.scores.values()), model.predicted))):  # type: ignore[arg-type]
            columns = {detector: scores[seed] for detector, scores in model.scores.items()}
            if model.predicted is not None:
                confidence = None if model.confidence is None else model.confidence[seed]
                columns = answer_columns(model.predicted[seed], confidence, design.classes, design.binary) | columns
            part = listed[["path", "manifest"]].assign(model=model.name, seed=seed, **columns)
            parts.append(part[~listed["restored"]])
    return pd.concat(parts, ignore_index=True)


def best_detectors(detection: pd.DataFrame) -> pd.DataFrame:
    """Each manifest's best, leaving out the models that are not shown to beat chance."""
    detection = detection[~is_at_chance(detection)]
    return detection.loc[detection.groupby("manifest", sort=False)["auroc"].idxmax()] if len(detection) else detection


def headline_metrics(scores: Scores) -> dict[str, Any]:
    def by_manifest(rows: pd.DataFrame, column: str) -> dict[str, float]:
        return {name: round(value, 6) for name, value in rows.set_index("manifest")[column].dropna().items()}

    models = scores.classification.groupby("model", sort=False)
    metrics: dict[str, Any] = {
        column: {model: by_manifest(rows, column) for model, rows in models} for column in ("balanced_accuracy", "f1")
    }
    judged = scores.classification.dropna(subset="beats_chance")
    metrics["beats_chance"] = {model: int(verdict) for model, verdict in zip(judged["model"], judged["beats_chance"])}
    paper = scores.detection[scores.detection["in_paper"] == 1]
    best, best_of_paper = (by_manifest(best_detectors(rows), "auroc") for rows in (scores.detection, paper))
    return metrics | {"auroc": {"best": best, "best_of_paper": best_of_paper}}


def summary(scores: Scores, benchmark_id: str) -> str:
    lines = [f"one split, benchmark {benchmark_id}."]
    tested = scores.classification[scores.classification["manifest"].isin(SHIFTS)]
    if len(tested):
        lines += _accuracy_lines(tested, with_shortcut=len(scores.groups) > 0)
    if len(tested) and (tested["part"] == "test").any():
        lines.append("A model has adapted, so all are scored on the test part of da and ood_da.")
    if len(ranked := scores.detection[~is_at_chance(scores.detection)]):
        lines += _detector_lines(ranked)
    return "\n  ".join(lines)


def _accuracy_lines(tested: pd.DataFrame, with_shortcut: bool) -> list[str]:
    figures = _by_manifest(tested, ["model"], "balanced_accuracy")
    if with_shortcut:
        at_home = tested[tested["manifest"] == "id_test"].set_index("model")
        figures["worst group"] = at_home["worst_group_accuracy"]
        figures["shortcut gap"] = at_home["shortcut_gap"]
    remarks = dict.fromkeys(models_at_chance(tested), f"{AT_CHANCE} on val.csv")
    rows = [[str(model), *map(_figure, row), remarks.get(str(model), "")] for model, row in figures.iterrows()]
    return aligned([["balanced accuracy", *figures, ""], *rows], f"<{'>' * figures.shape[1]}<")


def _detector_lines(detection: pd.DataFrame) -> list[str]:
    """Each model's best detector, going by these very sets."""
    best = ranking(detection).groupby("model", sort=False).head(1).index
    figures = _by_manifest(detection, ["model", "detector"], "auroc").loc[best]
    rows = [["/".join(pair), *map(_figure, row)] for pair, row in zip(best, figures.to_numpy())]
    return aligned([["AUROC, best on this split", *figures], *rows], f"<{'>' * figures.shape[1]}")


def _by_manifest(rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    return rows.pivot_table(column, keys, "manifest", sort=False)


def _figure(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:z.2f}"


def method_table(scores: Scores, baselines: dict[str, str]) -> pd.DataFrame:
    """`baselines` names each method's plain model. A plain model's own rows have no difference."""
    if not baselines:
        return pd.DataFrame(columns=COLUMNS)
    plain_of = with_plain_models(baselines)
    rows = [
        row
        | {"plain": plain_of[row["model"]], "metric": metric}
        | {f"value{end}": row[metric + end] for end in ("", "_low", "_high")}
        for row in scores.classification.to_dict("records")
        for metric in COMPARED.get(row["manifest"], ())
        if row["model"] in plain_of and pd.notna(row.get(metric))
    ]
    differences = scores.differences.drop(columns=["other", "benchmark_id"])
    table = pd.DataFrame(rows).merge(differences, how="left", on=["model", "manifest", "metric"])
    return table[COLUMNS].astype({"differs": "Int64", "beats_chance": "Int64"})
