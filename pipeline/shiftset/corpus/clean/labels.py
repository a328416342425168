"""Wrong labels: photos that an encoder places in another class, and that are unlike the rest of their own kind.

Every figure here is a *margin*: the log odds of the best rival class against the photo's own.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shiftset.corpus.clean.neighbours import blocks, in_threads, whitening
from shiftset.io.arrays import centred_unit, principal_axes, unit

SMALLEST_CLASS, SMALLEST_KIND = 10, 5  # fewer photos cannot say what a class or a kind looks like
COVERED = 0.9  # the share of a class that its large kinds must hold to speak for the small ones
SAMPLE = 800  # photos, or SMALLEST_CLASS of each class if that is more
FOLDS = 3  # few, for speed
AXES = 128  # principal components
FIT_ON = 20_000  # photos, at most
MOST_PROBABILITIES = 50_000_000  # photos × classes in all fits at once, which bounds their memory
MAX_ITERATIONS = 60  # of L-BFGS, which bounds the time

# Tuned on wrong labels planted in the stand-in photos, with other seeds than benchmarks/cleaning.py reports.
C = 2.0  # the probe's inverse regularisation
SHRINKAGE = 0.3  # of the covariance within kinds, towards a sphere
KIND_WEIGHT = 10  # log odds for a unit of cosine
USUAL_MARGIN = -1.5  # a group whose photos do not reach this is one that the encoders read poorly
ENVIRONMENT_QUANTILE = 0.9  # so up to a tenth of an environment's labels may be wrong


@dataclass(frozen=True)
class Opinion:
    """One encoder's view of some photos."""

    margins: np.ndarray  # by a probe
    rivals: np.ndarray  # the number of the best rival class


def label_error_scores(
    embedding: np.ndarray, labels: pd.DataFrame, second: Callable[[np.ndarray], np.ndarray] | None
) -> pd.DataFrame:
    """For each photo an error `score` from 0 to 1, the `rival` class, and whether every encoder has `agreed` on one.

    `labels` has the columns `class`, `kind` (the finest label), `environment` and `sampled`. It has two classes or
    more, each of at least SMALLEST_CLASS photos. The judge's `embedding` nominates, and `second` gives another
    encoder's embeddings at some positions: those of the nominees, and of the sampled photos that it learns from.
    """
    classes, names = pd.factorize(labels["class"], sort=True)
    kinds = labels.groupby(["class", "kind"]).ngroup().to_numpy()
    points = _principal_points(embedding)
    judges = probe_opinion(points, classes, np.ones(len(points), dtype=bool))
    by_kind = KIND_WEIGHT * kind_margins(points, classes, kinds)
    first = _less_offsets(judges.margins + by_kind, labels)
    verdicts = pd.DataFrame(
        {"score": expit(first), "rival": names[judges.rivals], "agreed": judges.margins > 0}, labels.index
    )
    if not second:
        return verdicts
    nominated = (judges.margins > 0) & (first > 0)
    if not nominated.any():
        return verdicts.assign(agreed=False)

    asked = np.flatnonzero((first > 0) | labels["sampled"])
    teaching = _teachers(labels["sampled"].to_numpy(), nominated, classes)
    as_on_all = C * max(1, min(len(labels), FIT_ON) / teaching.sum())  # a sampled photo stands for many
    seconds = probe_opinion(_principal_points(second(asked)), classes[asked], teaching[asked], as_on_all)

    by_probe = judges.margins.copy()
    by_probe[asked] = (judges.margins[asked] + seconds.margins) / 2
    rivals = judges.rivals.copy()
    rivals[asked] = np.where(seconds.margins > judges.margins[asked], seconds.rivals, rivals[asked])
    agreed = nominated.copy()
    agreed[asked] &= seconds.margins > 0
    return verdicts.assign(score=expit(_less_offsets(by_probe + by_kind, labels)), rival=names[rivals], agreed=agreed)


def _teachers(sampled: np.ndarray, nominated: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The sampled photos whose labels are not in doubt, or all of a class's if it has too few of those."""
    undoubted = sampled & ~nominated
    return np.where(np.bincount(classes, undoubted)[classes] >= FOLDS, undoubted, sampled)


def _less_offsets(margins: np.ndarray, labels: pd.DataFrame) -> np.ndarray:
    return margins - group_offsets(pd.Series(margins, labels.index), labels)


def probe_opinion(points: np.ndarray, classes: np.ndarray, teaching: np.ndarray, c: float = C) -> Opinion:
    """By logistic regressions on the `teaching` photos. No photo is judged by one that was fitted with it."""
    count = classes.max() + 1
    room = max(min(FIT_ON, MOST_PROBABILITIES // count // FOLDS), count)
    folds = np.zeros(len(points), dtype=int)
    folds[np.lexsort([np.random.default_rng(0).random(len(points)), teaching, classes])] = (
        np.arange(len(points)) % FOLDS
    )
    opinion = Opinion(np.zeros(len(points)), np.zeros(len(points), dtype=int))

    def judge_fold(fold: int) -> None:
        fit = _of_every_class(np.flatnonzero(teaching & (folds != fold)), classes, room)
        probe = LogisticRegression(C=c, max_iter=MAX_ITERATIONS).fit(points[fit], classes[fit])
        held = np.flatnonzero(folds == fold)
        for part in np.array_split(held, ceil(len(held) / room)):
            odds = np.log(probe.predict_proba(points[part]))  # (photos, classes)
            own_class = np.arange(len(part)), classes[part]
            own_odds = odds[own_class]
            odds[own_class] = -np.inf  # which leaves the rivals
            opinion.margins[part] = odds.max(axis=1) - own_odds
            opinion.rivals[part] = odds.argmax(axis=1)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        in_threads(judge_fold, range(FOLDS), "Checking labels")
    return opinion


def _principal_points(embedding: np.ndarray) -> np.ndarray:
    sample = embedding[:: ceil(len(embedding) / FIT_ON)]
    return centred_unit(embedding @ principal_axes(sample, AXES))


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


def fixed_sample(labels: pd.DataFrame, hashes: pd.Series) -> pd.Series:
    """Which photos the second encoder learns from: from each of a class's kinds in turn.

    A class's share goes by the root of its size. The order is that of the files' hashes, so most of the sample stays
    when photos are added.
    """
    ordered = labels.loc[hashes.sort_values(kind="stable").index]
    ordered = ordered.iloc[np.argsort(ordered.groupby(["class", "kind"]).cumcount().to_numpy(), kind="stable")]
    turn = ordered.groupby("class").cumcount()
    place = (turn / np.sqrt(ordered.groupby("class")["kind"].transform("size"))).rank(method="first")
    return ((turn < SMALLEST_CLASS) | (place <= SAMPLE)).reindex(labels.index)


def _of_every_class(rows: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of `rows`, taken from each class in turn."""
    shuffled = np.random.default_rng(0).permutation(rows)
    turn = pd.Series(shuffled).groupby(classes[shuffled]).cumcount()
    return shuffled[np.argsort(turn.to_numpy(), kind="stable")[:count]]
