"""collect.csv: what `collect`'s picks are worth on the benchmark itself, beside random ones.

The adapt part of da.csv and ood_da.csv is the pool, and their test part is scored. The learner is a ridge classifier on
a probe's features, since that can be fitted again hundreds of times.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.classification import balanced_accuracy
from shiftset.evaluate.cover import Cover
from shiftset.evaluate.support import fit_weights
from shiftset.io.arrays import unit
from shiftset.schema.manifests import is_restored

BUDGETS = (0, 10, 20, 50, 100, 200)
DRAWS = 19  # of random picks; to beat them all has a chance of 1 in 20
MOST_PHOTOS = 5000  # of train.csv, and of the test part; more would change little
CURVE_COLUMNS = ["model", "labels", "picked", "random", "random_low", "random_high"]


def label_curve(model: str, rows: pd.DataFrame, features: np.ndarray) -> pd.DataFrame:
    """Balanced accuracy after buying so many labels. `features` has a row for each of `rows`, which are numbered."""
    rows = rows[~is_restored(rows)].sort_values("sha256")
    part = rows.get("part", pd.Series("", rows.index))
    train, pool, test = (
        rows.index[chosen] for chosen in (rows["manifest"] == "train", part == "adapt", part == "test")
    )
    if rows["label"][test].nunique() < 2 or len(pool) < 2 * BUDGETS[1]:
        return pd.DataFrame(columns=CURVE_COLUMNS)
    labels = rows["label"].reindex(range(len(features))).fillna(-1).to_numpy(int)
    features = unit(features)
    accuracy = learner(features, labels, train[:MOST_PHOTOS].to_numpy(), test[:MOST_PHOTOS].to_numpy())

    picks = pool[Cover.of(features[pool], features[train]).picks(BUDGETS[-1])].to_numpy()
    draws = [np.random.default_rng(draw).permutation(pool) for draw in range(DRAWS)]
    curve = []
    for budget in (budget for budget in BUDGETS if budget < len(pool)):
        by_chance = [accuracy(draw[:budget]) for draw in (draws if budget else draws[:1])]
        curve.append([model, budget, accuracy(picks[:budget]), np.mean(by_chance), min(by_chance), max(by_chance)])
    return pd.DataFrame(curve, columns=CURVE_COLUMNS)


def learner(features: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> Callable[..., float]:
    """A function from the rows whose labels are bought to the balanced accuracy on `test`."""

    def accuracy(bought: np.ndarray) -> float:
        known = np.concatenate([train, bought])
        classes, numbers = np.unique(labels[known], return_inverse=True)
        weights = fit_weights(features[known], numbers, len(classes))
        return balanced_accuracy(labels[test], classes[(features[test] @ weights.T).argmax(axis=1)])

    return accuracy
