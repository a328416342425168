"""Deep feature reweighting (DFR; Kirichenko et al. 2023): keep a model's features, and fit its last layer again.

The new layer is a logistic regression in which the groups are evened out, and which learns from val.csv. A network has
learnt train.csv's few exceptions to a shortcut by heart, so only photos that it has not seen show where it fails.

A group with v photos in val.csv and t in train.csv counts ((v + 1) / (t + 1))^λ among its label's. At λ = 0 the groups
count equally, as in the paper. The other departures from it suit a val.csv of hundreds of photos, not thousands:

- λ is ½, since features serve the groups that they were trained on better, which equal weights do not make up for.
- train.csv is used too, so that an output which val.csv lacks is still learnt.
- One weighted fit with an L2 penalty stands for the mean of ten L1 fits on balanced samples.
- C is chosen by cross-validation over val.csv, in place of its second half.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from shiftset.models.contract import Examples
from shiftset.models.linear import Labelled, apply_head, fit_heads, log_loss
from shiftset.schema.features import Arrays

FOLDS = 5
STRENGTHS = [1.0, 3.0, 10.0, 30.0, 100.0]  # scikit-learn's C, for features at a mean square distance of 1


@dataclass(frozen=True)
class Reweighted:
    head: Arrays  # `weight` and `bias`
    losses: list[float]  # of each candidate on the folds that it did not learn from, as a mean over groups
    held_out_logits: np.ndarray  # (photos of val.csv, outputs): each from a layer that did not learn from it


def reweight(
    train: Examples, val: Examples, features: np.ndarray, relatives: np.ndarray, weights: list[float]
) -> Reweighted:
    """`features` has a row for each photo of `train`, and then of `val`. `weights` are the values of λ to try.

    `relatives` numbers the photos of `val`. Those of one number, such as the frames of a burst, stay in one fold.
    """
    targets = np.concatenate([train.targets, val.targets])
    labels = np.concatenate([train.labels, val.labels])
    groups = np.concatenate([train.groups, val.groups])
    folds = np.concatenate([np.full(len(train.targets), -1), relatives % FOLDS])
    in_val = folds >= 0
    centre = features.mean(axis=0)
    spread = max(float(np.linalg.norm(features.std(axis=0))), 1e-12)
    scaled = (features - centre) / spread

    def heads(rows: np.ndarray, weight: float, strengths: list[float]) -> list[Arrays]:
        shares = group_shares(labels[rows], groups[rows], in_val[rows], weight)
        return fit_heads(Labelled(scaled[rows], targets[rows], shares), strengths)

    candidates = list(product(weights, STRENGTHS))
    logits = np.zeros((len(candidates), len(val.targets), targets.max() + 1), dtype=np.float32)
    for fold in np.unique(folds[in_val]):
        held_out = folds == fold
        fitted = [head for weight in weights for head in heads(~held_out, weight, STRENGTHS)]
        logits[:, held_out[in_val]] = [apply_head(head, scaled[held_out])["logits"] for head in fitted]
    equal_groups = 1 / np.bincount(val.groups)[val.groups]
    losses = [log_loss(each, val.targets, equal_groups) for each in logits]

    best = int(np.argmin(losses))
    weight, c = candidates[best]
    (head,) = heads(np.ones(len(targets), dtype=bool), weight, [c])
    unscaled = head["weight"] / spread
    return Reweighted({"weight": unscaled, "bias": head["bias"] - unscaled @ centre}, losses, logits[best])


def group_shares(labels: np.ndarray, groups: np.ndarray, in_val: np.ndarray, weight: float) -> np.ndarray:
    """How much each photo counts. They sum to 1, and labels count equally."""
    of_val = np.bincount(groups, in_val)[groups]
    of_train = np.bincount(groups, ~in_val)[groups]
    shares = ((of_val + 1) / (of_train + 1)) ** weight / (of_val + of_train)
    shares /= np.bincount(labels, shares)[labels]
    return shares / shares.sum()
