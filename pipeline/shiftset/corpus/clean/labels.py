"""Wrong labels: photos that an encoder places in another class, and that are unlike the rest of their own kind.

Every figure here is a *margin*: the log odds of the best rival class against the photo's own.
"""

import warnings
from math import ceil

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from shiftset.corpus.clean.neighbours import blocks, in_threads, whitening
from shiftset.io.arrays import centred_unit, principal_axes, unit

SMALLEST_CLASS, SMALLEST_KIND = 10, 5  # fewer photos cannot say what a class or a kind looks like
COVERED = 0.9  # the share of a class that its large kinds must hold to speak for the small ones
FOLDS = 3  # few, for speed
AXES = 128  # principal components
FIT_ON = 20_000  # photos, at most
MOST_PROBABILITIES = 50_000_000  # photos × classes in one fit, which bounds its memory
MAX_ITERATIONS = 60  # of L-BFGS, which bounds the time

# Tuned on wrong labels planted in the stand-in photos, with other seeds than benchmarks/cleaning.py reports.
C = 2.0  # the probe's inverse regularisation
SHRINKAGE = 0.3  # of the covariance within kinds, towards a sphere
KIND_WEIGHT = 10  # log odds for a unit of cosine
USUAL_MARGIN = -1.5  # a group whose photos do not reach this is one that the encoders read poorly
ENVIRONMENT_QUANTILE = 0.9  # so up to a tenth of an environment's labels may be wrong


def label_error_scores(embeddings: list[np.ndarray], labels: pd.DataFrame) -> pd.DataFrame:
    """For each photo an error `score` from 0 to 1, the `rival` class, and whether every encoder has `agreed` on one.

    `labels` has the columns `class`, `kind` (the finest label) and `environment`. It has two classes or more, each of
    at least SMALLEST_CLASS photos.
    """
    classes, names = pd.factorize(labels["class"], sort=True)
    kinds = labels.groupby(["class", "kind"]).ngroup().to_numpy()

    def opinion(embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sample = embedding[:: ceil(len(embedding) / FIT_ON)]
        points = centred_unit(embedding @ principal_axes(sample, AXES))
        return *probe_margins(points, classes), kind_margins(points, classes, kinds)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        opinions = in_threads(opinion, embeddings, "Checking labels")
    probes, rivals, by_kind = (np.stack(part) for part in zip(*opinions))  # each (encoders, photos)
    margins = (probes + KIND_WEIGHT * by_kind).mean(axis=0)
    margins -= group_offsets(pd.Series(margins, labels.index), labels)
    surest = probes.argmax(axis=0)
    rival = names[rivals[surest, np.arange(len(labels))]]
    return pd.DataFrame({"score": expit(margins), "rival": rival, "agreed": (probes > 0).all(axis=0)}, labels.index)


def probe_margins(points: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's margin and rival class, by a logistic regression that was fitted without it."""
    margins = np.zeros(len(points))
    rivals = np.zeros(len(points), dtype=int)
    count = classes.max() + 1
    room = max(min(FIT_ON, MOST_PROBABILITIES // count), count)
    for fit, held in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(points, classes):
        fit = _of_every_class(fit, classes, room)
        probe = LogisticRegression(C=C, max_iter=MAX_ITERATIONS).fit(points[fit], classes[fit])
        for part in np.array_split(held, ceil(len(held) / room)):
            odds = np.log(probe.predict_proba(points[part]))  # (photos, classes)
            own_class = np.arange(len(part)), classes[part]
            margins[part] = -odds[own_class]
            odds[own_class] = -np.inf  # which leaves the rivals
            margins[part] += odds.max(axis=1)
            rivals[part] = odds.argmax(axis=1)
    return margins, rivals


def kind_margins(points: np.ndarray, classes: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The cosine to the nearest kind of another class, less that to the rest of the photo's own kind.

    An eel may pass for a snake, but it also looks like the other eels, which a misfiled snake does not. For a
    small kind the nearest large one of its class stands in, if those cover the class. Otherwise the result is 0, as
    it is if kinds are no finer than classes.
    """
    sizes = np.bincount(kinds)
    margins = np.zeros(len(points))
    class_of_kind = classes[np.unique(kinds, return_index=True)[1]]
    large = sizes >= SMALLEST_KIND
    if len(sizes) == classes.max() + 1 or len(np.unique(class_of_kind[large])) < 2:
        return margins
    members = coo_array((np.ones(len(kinds), points.dtype), (kinds, np.arange(len(kinds))))).tocsr()  # (kinds, photos)
    means = members @ points / sizes[:, None].astype(points.dtype)
    points = unit(points @ whitening(points - means[kinds], SHRINKAGE))
    sums = members @ points
    centres = unit(sums[large])
    for part in blocks(len(points)):
        cosines = points[part] @ centres.T  # (photos, large kinds)
        foreign = class_of_kind[large] != classes[part, None]
        to_own_kind = (points[part] * unit(sums[kinds[part]] - points[part])).sum(axis=1)
        own = np.where(large[kinds[part]], to_own_kind, np.where(foreign, -1, cosines).max(axis=1))
        margins[part] = np.where(foreign, cosines, -1).max(axis=1) - own
    covered = np.bincount(classes, large[kinds]) >= COVERED * np.bincount(classes)
    return np.where(large[kinds] | covered[classes], margins, 0)


def group_offsets(margins: pd.Series, labels: pd.DataFrame) -> np.ndarray:
    """How far each photo's class or environment falls short of the usual margin; 0 for most.

    Where the encoders often fail, as on a rare class or on sketches, a high margin is their fault and not the label's.
    """
    groups = [(["class"], 0.5), (["class", "environment"], 0.5), (["environment"], ENVIRONMENT_QUANTILE)]
    shortfalls = []
    for columns, quantile in groups:
        group = margins.groupby([labels[column] for column in columns])
        shortfall = group.transform("quantile", quantile) - USUAL_MARGIN
        shortfalls.append(shortfall.where(group.transform("size") >= SMALLEST_KIND, 0))
    return np.max(shortfalls, axis=0).clip(min=0)


def _of_every_class(rows: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of `rows`, taken from each class in turn."""
    shuffled = np.random.default_rng(0).permutation(rows)
    turn = pd.Series(shuffled).groupby(classes[shuffled]).cumcount()
    return shuffled[np.argsort(turn.to_numpy(), kind="stable")[:count]]
