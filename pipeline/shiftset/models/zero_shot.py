"""Classifying by the names of the classes, for encoders that read text, and blending that with a probe.

Zero-shot (Radford et al. 2021): a class's logit is 100 times the cosine between the photo and "a photo of CLASS". There
is one prompt for each class of train.csv, in place of the paper's eighty. No kind is named, seen or unseen.

The blend (WiSE-FT; Wortsman et al. 2022) is the head (1 − λ) probe + λ zero-shot. The paper advises λ = ½. val.csv has
only seen kinds, so it cannot show what zero-shot gains, but it does show what it costs: λ is the largest value up to ½
that costs less than a point there. Names that say nothing to the encoder thus leave the probe nearly as it is.
"""

from collections.abc import Mapping

import numpy as np

from shiftset.benchmark.scoring.classification import balanced_accuracy
from shiftset.benchmark.scoring.predictions import decide
from shiftset.models.linear import apply_head, by_label
from shiftset.params.models import MethodSettings, ModelSettings
from shiftset.schema.features import Arrays

CLASS_TEXT = "class_text"  # in the head of a probe that reads text: (outputs, width), the prompt of each one's class
LOGIT_SCALE = 100  # CLIP's own
TOLERANCE = 0.01  # of balanced accuracy on val.csv


def zero_shot_head(class_text: np.ndarray) -> Arrays:
    """The outputs of one class, which are its kinds, share its probability equally."""
    _, classes, kinds = np.unique(class_text, axis=0, return_inverse=True, return_counts=True)
    return {"weight": LOGIT_SCALE * class_text, "bias": -np.log(kinds[classes], dtype=np.float32)}


def blend(
    probe: Arrays, zero_shot: Arrays, weights: list[float], val: np.ndarray, truth: np.ndarray, labels: list[int]
) -> tuple[Arrays, float]:
    """The head, and its λ among `weights`. `val` has val.csv's features, `truth` its labels, `labels` the outputs'."""
    heads = {
        weight: {name: (1 - weight) * probe[name] + weight * zero_shot[name] for name in zero_shot}
        for weight in weights
    }
    accuracies = {}
    for weight, head in heads.items():
        predicted, _ = decide(_probabilities(head, val, labels))
        accuracies[weight] = balanced_accuracy(truth, predicted)
    least = max(accuracies.values()) - TOLERANCE
    chosen = max((weight for weight in weights if accuracies[weight] > least), default=min(weights))
    return heads[chosen], chosen


def zero_shot_probabilities(probe: Arrays, features: np.ndarray, labels: list[int]) -> np.ndarray:
    """(photos, labels): what zero-shot answers, from a probe's head and features. `labels` are its outputs'."""
    return _probabilities(zero_shot_head(probe[CLASS_TEXT]), features, labels)


def _probabilities(head: Arrays, features: np.ndarray, labels: list[int]) -> np.ndarray:
    return by_label(apply_head(head, features), labels, max(labels) + 1)["probabilities"]


def baseline_names(models: Mapping[str, ModelSettings]) -> dict[str, str]:
    """For each plain model, the name of its zero-shot baseline, unless that name or that model is among `models`."""
    listed = [
        each.plainly() for each in models.values() if isinstance(each, MethodSettings) and each.method == "zero_shot"
    ]
    taken = {name.lower() for name in models}
    return {
        name: f"{name}_zero_shot"
        for name, settings in models.items()
        if not settings.has_method() and settings.plainly() not in listed and f"{name}_zero_shot".lower() not in taken
    }
