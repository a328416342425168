"""How large each shift is, and how far the environments can be trusted."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from shiftset.cluster.kmeans import search
from shiftset.core.arrays import principal_axes
from shiftset.core.manifests import LABELLED, MANIFESTS, Design
from shiftset.core.seeds import derive

SAMPLE = 4000
RESEEDS = 2


def sizes(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Counts, and the 95% margin of error of a balanced accuracy near one half, were photos independent."""
    result = {}
    for name in MANIFESTS:
        part = rows[rows["manifest"] == name]
        counts = [int((part["label"] == label).sum()) for label in (0, 1)]
        present = [count for count in counts if count]
        margin = round(1.96 * sum(0.25 / count for count in present) ** 0.5 / len(present), 4) if present else None
        result[name] = {"n": len(part), "label_0": counts[0], "label_1": counts[1], "margin": margin}
        result[name]["borrowed"] = int(part["borrowed"].sum())
    return result


def shifts(rows: pd.DataFrame, scene: np.ndarray, design: Design) -> dict[str, dict[str, float]]:
    """Each manifest's distance from train.csv.

    `scene` is the distance between mean scene features, less what sampling alone adds, in units of the spread of one
    photo about the training mean. `taxon` is the total variation distance between the shares of each kind.
    """
    train, kinds = (rows["manifest"] == "train").to_numpy(), rows[design.class_rank] + "/" + rows[design.kind_rank]
    centre, spread = scene[train].mean(axis=0), float(scene[train].var(axis=0).sum())
    seen = kinds[train].value_counts(normalize=True)
    result = {}
    for name in MANIFESTS:
        part = (rows["manifest"] == name).to_numpy()
        if name != "train" and part.any():
            own = scene[part]
            gap = ((own.mean(axis=0) - centre) ** 2).sum() - own.var(axis=0).sum() / len(own) - spread / train.sum()
            taxon = kinds[part].value_counts(normalize=True).sub(seen, fill_value=0).abs().sum() / 2
            result[name] = {
                "scene": round((max(float(gap), 0) / max(spread, 1e-12)) ** 0.5, 3),
                "taxon": round(taxon, 3),
            }
    return result


def shortcut(rows: pd.DataFrame, shares: np.ndarray) -> dict[str, float]:
    """AUROC for the label of a model that sees only which scene a photo shows. On train.csv it is cross-validated.

    It is given the likeliest scene and no more: the finer shares keep a trace of the animal, which it would find.
    """
    shares = np.eye(shares.shape[1])[shares.argmax(axis=1)]
    train, labels = (rows["manifest"] == "train").to_numpy(), rows["label"].to_numpy()
    folds = min(5, int(np.bincount(labels[train], minlength=2).min()))
    if folds < 2:
        return {}
    model = LogisticRegression(C=10, max_iter=500)
    scores = model.fit(shares[train], labels[train]).decision_function(shares)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
    scores[train] = cross_val_predict(model, shares[train], labels[train], cv=splitter, method="decision_function")
    parts = {name: (rows["manifest"] == name).to_numpy() for name in LABELLED}
    return {name: round(roc_auc_score(labels[part], scores[part]), 3) for name, part in parts.items()}


def follows_taxa(rows: pd.DataFrame, design: Design) -> dict[str, float]:
    """Adjusted mutual information of the environments with each of the two ranks."""
    rows = rows[rows["environment"] >= 0]
    ranks = design.class_rank, design.kind_rank
    return {
        rank: round(adjusted_mutual_info_score(pd.factorize(rows[rank])[0], rows["environment"]), 3) for rank in ranks
    }


def stability(points: np.ndarray, labels: np.ndarray, share: float, seed: int) -> float:
    """Mean adjusted mutual information between the environments and those that other seeds find."""
    reduced, count = points @ principal_axes(points, 48), int(labels.max()) + 1
    again = [search(reduced, count, int(share * len(points)), derive(seed, "audit", n))[1] for n in range(RESEEDS)]
    return round(float(np.mean([adjusted_mutual_info_score(a, b) for a, b in combinations([labels, *again], 2)])), 3)
