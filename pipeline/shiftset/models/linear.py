"""A linear head on frozen features, and turning any head's outputs into labels."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from shiftset.schema.features import Arrays


@dataclass(frozen=True)
class Labelled:
    features: np.ndarray  # (photos, width)
    targets: np.ndarray  # (photos,)
    shares: np.ndarray | None = None  # (photos,): how much each counts, summing to 1; None is equally


def fit_head(train: Labelled, val: Labelled, c_values: list[float]) -> tuple[Arrays, list[float]]:
    """The logistic regression of least loss on `val`, as `weight` and `bias`, and the loss at each C."""
    from threadpoolctl import threadpool_limits

    heads = fit_heads(train, c_values)
    with threadpool_limits(1):  # a matrix product rounds differently on more threads
        losses = [head_loss(head, val) for head in heads]
    return heads[int(np.argmin(losses))], losses


def fit_heads(train: Labelled, c_values: list[float]) -> list[Arrays]:
    """A logistic regression at each C. They are fitted from the most regularised up, each starting from the last."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    regression = LogisticRegression(max_iter=1000, warm_start=True)
    features = train.features.astype(np.float64)
    heads = {}
    weights = None if train.shares is None else train.shares * len(features)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for c in sorted(set(c_values)):
            regression.set_params(C=c).fit(features, train.targets, weights)
            weight, bias = regression.coef_, regression.intercept_
            if len(weight) == 1:  # two classes share one row
                weight = np.vstack([-weight, weight]) / 2
                bias = np.hstack([-bias, bias]) / 2
            heads[c] = {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}
    return [heads[c] for c in c_values]


def head_loss(head: Arrays, examples: Labelled) -> float:
    return log_loss(apply_head(head, examples.features)["logits"], examples.targets, examples.shares)


def apply_head(head: Arrays, features: np.ndarray) -> Arrays:
    return {"features": features, "logits": features @ head["weight"].T + head["bias"]}


def log_loss(logits: np.ndarray, targets: np.ndarray, shares: np.ndarray | None = None) -> float:
    return float(np.average(cross_entropy(logits, targets), weights=shares))


def cross_entropy(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return -log_softmax(logits, axis=1)[np.arange(len(targets)), targets]


def by_label(outputs: Arrays, labels: list[int], count: int) -> Arrays:
    """The outputs, with any logits also as `probabilities` (photos, count). A label's is the sum over its outputs."""
    if "logits" not in outputs:
        return outputs
    probabilities = softmax(outputs["logits"].astype(np.float64), axis=1) @ np.eye(count)[labels]
    return outputs | {"probabilities": probabilities.clip(0, 1)}
