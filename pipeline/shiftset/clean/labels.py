"""Wrong labels: photos that both their neighbours and a classifier that never saw them place in another class."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from shiftset.core.arrays import principal_axes

FOLDS = 3
AXES = 128
FIT_ON = 20_000
SMALLEST_JUDGED = 10  # a class with fewer photos has too few to say what it looks like


def doubt_labels(embeddings: np.ndarray, labels: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each photo, rival / (rival + own) support, and that rival class.

    Support is the mean of the neighbours' vote and a cross-validated probe's probability. A photo's own support is
    divided by what the better photos of its class reach, so a rare or indistinct class keeps its photos.
    """
    rows, sizes = np.arange(len(labels)), np.bincount(labels)
    support = _probe(embeddings, labels, len(sizes))
    voters = np.maximum((neighbours >= 0).sum(axis=1), 1)
    for column in neighbours.T:
        support[rows, labels[column]] += (column >= 0) / voters
    own = support[rows, labels] / 2
    reach = np.array([np.quantile(own[labels == label], 0.75) if size else 1 for label, size in enumerate(sizes)])
    own = own / np.maximum(reach[labels], 1e-9)
    support[rows, labels] = 0
    rival = support.max(axis=1) / 2
    return np.where(sizes[labels] >= SMALLEST_JUDGED, rival / (rival + own + 1e-12), 0), support.argmax(axis=1)


def _probe(embeddings: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    sample = np.random.default_rng(0).permutation(len(labels))
    reduced = embeddings @ principal_axes(embeddings[sample[:FIT_ON]], AXES)
    reduced -= reduced.mean(axis=0)
    order = sample[np.argsort(labels[sample], kind="stable")]
    folds = np.empty(len(labels), dtype=int)
    folds[order] = np.arange(len(labels)) % FOLDS
    probabilities = np.zeros((len(labels), count), dtype=np.float32)
    for fold in range(FOLDS):
        fit, held = sample[folds[sample] != fold][:FIT_ON], np.flatnonzero(folds == fold)
        if len(np.unique(labels[fit])) > 1:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = LogisticRegression(C=10, max_iter=60).fit(reduced[fit], labels[fit])
            probabilities[np.ix_(held, model.classes_)] = model.predict_proba(reduced[held])
    return probabilities
