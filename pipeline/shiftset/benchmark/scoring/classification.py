"""Classification metrics for any number of labels. Each has a value for the sample and then one for each draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.bootstrap import Draws
from shiftset.benchmark.scoring.detection import Metrics

BINS = 15  # of confidence, the usual number for the expected calibration error
SMALLEST_GROUP = 10  # photos; a smaller environment or kind cannot be the worst


@dataclass(frozen=True)
class Counts:
    """Each is (labels, 1 + draws)."""

    actual: np.ndarray  # photos that have the label
    called: np.ndarray  # photos that the model gives it
    right: np.ndarray  # both

    @classmethod
    def of(cls, draws: Draws, rows: np.ndarray, labels: np.ndarray, predicted: np.ndarray, count: int) -> "Counts":
        """`labels` and `predicted` are those of `rows`."""
        right = draws.totals(rows, labels, count, labels == predicted)
        return cls(draws.totals(rows, labels, count), draws.totals(rows, predicted, count), right)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.right, self.actual)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def mean_over_labels(values: np.ndarray) -> np.ndarray:
    """The mean of those rows of (labels, …) that are not NaN, if there are two or more."""
    present = (~np.isnan(values)).sum(axis=0)
    return ratio(np.nansum(values, axis=0), np.where(present >= 2, present, 0))


def classification_metrics(counts: Counts, binary: bool) -> Metrics:
    """Balanced accuracy and F1 are NaN unless two labels are present. F1 is label 1's, or the labels' mean."""
    recall = counts.recall
    balanced = mean_over_labels(counts.recall)
    f1 = np.where(np.isnan(recall), np.nan, ratio(2 * counts.right, counts.actual + counts.called))
    return {
        "balanced_accuracy": balanced,
        "f1": np.where(np.isnan(balanced), np.nan, f1[1]) if binary else mean_over_labels(f1),
        **({"recall_1": recall[1], "recall_0": recall[0]} if binary else {}),
        "accuracy": ratio(counts.right.sum(axis=0), counts.actual.sum(axis=0)),
    }


def drops(unshifted: Counts, shifted: Counts, binary: bool) -> Metrics:
    """What is lost from one set to the other. Neither figure moves with the share of each label."""
    lost = {"balanced_accuracy_drop": mean_over_labels(unshifted.recall - shifted.recall)}
    if binary:
        lost["f1_drop"] = _f1_at_equal_balance(unshifted.recall) - _f1_at_equal_balance(shifted.recall)
    return lost


def _f1_at_equal_balance(recall: np.ndarray) -> np.ndarray:
    """2 TP / (2 TP + FP + FN), were there as many photos of label 0 as of label 1."""
    return 2 * recall[1] / (2 * recall[1] + (1 - recall[0]) + (1 - recall[1]))


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    return float(mean_over_labels(recalls(labels, labels == predicted, labels.max() + 1)))


def recalls(labels: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` labels, the share of its photos that are right; NaN if it has none."""
    return ratio(np.bincount(labels, right, count), np.bincount(labels, minlength=count))


def reliability(right: np.ndarray, confidence: np.ndarray, count: int) -> pd.DataFrame:
    """`confidence`, `accuracy` and `n` in equal bins of confidence, from chance among `count` labels up to 1."""
    above_chance = (confidence - 1 / count) / (1 - 1 / count)
    bins = pd.Series((above_chance * BINS).clip(0, BINS - 1).astype(int), name="bin")
    photos = pd.DataFrame({"confidence": confidence, "right": right}).groupby(bins)
    return photos.agg(confidence=("confidence", "mean"), accuracy=("right", "mean"), n=("right", "size"))


def calibration_error(right: np.ndarray, confidence: np.ndarray, count: int) -> float:
    bins = reliability(right, confidence, count)
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["n"]))


def worst_group(groups: pd.Series, right: np.ndarray) -> tuple[str, float]:
    """The group of lowest accuracy, and that accuracy. `right` is each photo's share of right answers."""
    by_group = pd.Series(right).groupby(groups.to_numpy()).agg(["mean", "size"]).drop("", errors="ignore")
    accuracy = by_group["mean"][by_group["size"] >= SMALLEST_GROUP]
    return (str(accuracy.idxmin()), float(accuracy.min())) if len(accuracy) else ("", np.nan)
