"""Classification metrics. A photo is called label 1 from probability 0.5 up."""

import numpy as np
import pandas as pd

from shiftset.scoring.detection import Metrics

BINS = 15
SMALLEST_GROUP = 10  # photos; a smaller environment or kind cannot be the worst


def classification_metrics(
    labels: np.ndarray, probability: np.ndarray, units: np.ndarray, weights: np.ndarray
) -> Metrics:
    """A value for each column of `weights`. F1 and balanced accuracy are NaN unless both labels are present."""
    cells = 2 * labels + (probability >= 0.5)
    counts = np.bincount(cells * len(weights) + units, minlength=4 * len(weights)).reshape(4, -1)
    true_0, false_1, false_0, true_1 = (counts.astype(weights.dtype) @ weights).astype(np.float64)
    with np.errstate(invalid="ignore"):
        recall_0, recall_1 = true_0 / (true_0 + false_1), true_1 / (true_1 + false_0)
        balanced = (recall_0 + recall_1) / 2
        return {
            "f1": np.where(np.isnan(balanced), np.nan, 2 * true_1 / (2 * true_1 + false_0 + false_1)),
            "balanced_accuracy": balanced,
            "recall_1": recall_1,
            "recall_0": recall_0,
            "accuracy": (true_0 + true_1) / (true_0 + true_1 + false_0 + false_1),
        }


def reliability(labels: np.ndarray, probability: np.ndarray) -> pd.DataFrame:
    """`confidence`, `accuracy` and `n` in equal bins of confidence from 0.5 to 1."""
    photos = pd.DataFrame(
        {"confidence": np.maximum(probability, 1 - probability), "right": (probability >= 0.5) == labels}
    )
    bins = photos.groupby(np.minimum((photos["confidence"] - 0.5) * 2 * BINS, BINS - 1).astype(int).rename("bin"))
    return bins.agg(confidence=("confidence", "mean"), accuracy=("right", "mean"), n=("right", "size"))


def calibration_error(labels: np.ndarray, probability: np.ndarray) -> float:
    bins = reliability(labels, probability)
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["n"]))


def worst_group(groups: pd.Series, right: np.ndarray) -> tuple[str, float]:
    """The group of lowest accuracy, and that accuracy. `right` is each photo's share of right answers."""
    by_group = pd.Series(right).groupby(groups.to_numpy()).agg(["mean", "size"]).drop("", errors="ignore")
    accuracy = by_group["mean"][by_group["size"] >= SMALLEST_GROUP]
    return (str(accuracy.idxmin()), float(accuracy.min())) if len(accuracy) else ("", np.nan)
