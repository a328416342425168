"""The filter's threshold, and in words what it promises about which photos.

The threshold is that of a risk-controlling prediction set (Bates et al. 2021), which holds whatever the distribution of
the scores. Photos come in clusters, such as bursts or species, and only the clusters are taken to be independent. A
cluster's loss is the share of its photos that are rejected, and the risk is the mean loss of a new cluster. The
threshold is the lowest at which a test rules out a risk above 1 − keep. So every promise is of a mean over clusters. No
sample could promise a share of photos, since it may lack a rare cluster that is very large.

The test is the betting one of Waudby-Smith and Ramdas (2024). Their bet follows the variance of the losses so far.
Ours is constant, at the largest variance that the risk allows, so that the order of the clusters does not matter.
"""

import sys
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.detection import threshold
from shiftset.evaluate.detectors import Scorer, fit_detector
from shiftset.io.errors import ShiftsetError
from shiftset.models.linear import Labelled, apply_head, fit_head
from shiftset.models.stored import Card, Reference
from shiftset.schema.features import Arrays

PERCENTS = np.arange(1, 100) / 100
FOLDS = 10  # of the species, so that each fit has nine tenths of them, nearly as many as the real model
ONLY_CROPS = (
    "It was trained on boxes and sees each new photo whole, so this holds only for photos that are cropped to their "
    "subject. For whole frames, use --calibrate."
)


@dataclass(frozen=True)
class Aim:
    keep: float = 0.95
    confidence: float = 0.95
    new_species: bool = True  # whether species of the seen kinds that training lacks should be kept too

    def __post_init__(self) -> None:
        if not (0 < self.keep <= 1 and 0 < self.confidence < 1):
            raise ShiftsetError(f"keep and confidence are shares such as 0.95, not {self.keep} and {self.confidence}.")


@dataclass(frozen=True)
class Calibration:
    """The scores of photos that should be kept. A photo is kept if its score is at most the threshold."""

    scores: np.ndarray  # (photos,)
    clusters: np.ndarray  # (photos,), numbered from 0 without gaps
    doubted: int = 0  # so many of the highest scores may be of wrong photos, and do not set the threshold

    @classmethod
    def of(cls, scores: np.ndarray, clusters: np.ndarray) -> "Calibration":
        """Photos without a score are left out."""
        scored = ~np.isnan(scores)
        return cls(scores[scored], np.unique(clusters[scored], return_inverse=True)[1])

    def __len__(self) -> int:
        return int(self.clusters.max(initial=-1)) + 1

    def losses(self, threshold: float) -> np.ndarray:
        return np.bincount(self.clusters, self.scores > threshold) / np.bincount(self.clusters)

    def threshold(self, keep: float, confidence: float) -> float:
        """The lowest score that is sure to keep `keep`. If the clusters are too few for that, the one that should.

        It also keeps `keep` of these very photos, so that a large cluster is never given up for many small ones.
        """
        candidates = np.unique(self.scores)
        if len(self) >= clusters_needed(keep, confidence):
            lowest = bisect_left(candidates, True, key=lambda score: assures(self.losses(score), keep, confidence))
        else:
            aim = keep * (1 + 1 / len(self.scores))  # as in split conformal prediction, the new photo counts too
            lowest = bisect_left(candidates, True, key=lambda score: 1 - self.losses(score).mean() >= aim - 1e-9)
        by_clusters = candidates[min(lowest, len(candidates) - 1)]
        highest_trusted = np.sort(self.scores)[max(len(self.scores) - 1 - self.doubted, 0)]
        return max(float(min(by_clusters, highest_trusted)), threshold(self.scores, keep))

    def assured_share(self, threshold: float, confidence: float) -> float:
        """The most whole percent that `threshold` is sure to keep."""
        losses = self.losses(threshold)
        assured = [assures(losses, share, confidence) for share in PERCENTS]
        return [*assured, False].index(False) / 100


def assures(losses: np.ndarray, keep: float, confidence: float, lossless: int = 0) -> bool:
    """Whether betting on a risk below 1 − keep multiplies the stake by 1 / (1 − confidence).

    At a higher risk the expected gain is below 1, so by Markov's inequality that has a chance below 1 − confidence.
    `lossless` counts further clusters, whose loss is 0.
    """
    risk = 1 - keep
    target = -np.log(1 - confidence)
    if risk <= 0:
        return False
    bet = min(1.0, np.sqrt(2 * target / ((len(losses) + lossless) * risk * keep)))
    return bool(np.log1p(bet * (risk - losses)).sum() + lossless * np.log1p(bet * risk) >= target)


def clusters_needed(keep: float, confidence: float, lost: int = 0) -> float:
    """The fewest clusters that can assure `keep`, which they do if `lost` are rejected and nothing of the others."""
    if keep >= 1:
        return np.inf
    others = range(1, sys.maxsize)
    return lost + others[bisect_left(others, True, key=lambda more: assures(np.ones(lost), keep, confidence, more))]


@dataclass(frozen=True)
class Population:
    """Some photos that the threshold should keep."""

    calibration: Calibration
    photos: str  # which photos they stand for, and that the share is a mean over their clusters
    clusters: str  # what their clusters are, in the plural


@dataclass(frozen=True)
class Promise:
    threshold: float
    lines: list[str]


def promise(populations: list[Population], aim: Aim, notes: list[str]) -> Promise:
    """The lowest threshold that serves all populations."""
    limit = max(each.calibration.threshold(aim.keep, aim.confidence) for each in populations)
    return Promise(limit, [*(_sentence(each, limit, aim) for each in populations), *notes])


def _sentence(population: Population, limit: float, aim: Aim) -> str:
    calibration = population.calibration
    needed = clusters_needed(aim.keep, aim.confidence, calibration.doubted)
    keep, confidence = percent(aim.keep), percent(aim.confidence)
    basis = f"{len(calibration):,} {population.clusters}"
    if assures(calibration.losses(limit), aim.keep, aim.confidence):
        return f"With {confidence} confidence it keeps at least {keep} of {population.photos}, going by {basis}."
    assured = calibration.assured_share(limit, aim.confidence)
    takes = f"that takes {needed:,}" if np.isfinite(needed) else "no number is enough for that"
    return (
        f"It cannot promise to keep {keep} of {population.photos}: it has {basis} to go by, and {takes}. "
        f"It aims at {keep}, and with {confidence} confidence keeps at least {assured:.0%}."
    )


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def from_reference(
    folder: Path, card: Card, reference: Reference, units: dict[str, Arrays], detector: str, scorer: Scorer, aim: Aim
) -> Promise:
    """Set the threshold on train.csv and val.csv. Without `units`, which format 1 lacks, it is val.csv's quantile."""
    scores = scorer(reference.val)
    if not units:
        line = (
            f"It keeps {percent(aim.keep)} of val.csv, and may keep far less of new photos. For a promise, use "
            "--calibrate, or train this model again: an earlier release stored it."
        )
        return Promise(threshold(scores, aim.keep), [line])

    subject, subjects = ("species", "species") if card.of_species else ("subject", "subjects")
    like_val = f"an average group of new photos of the {subjects} and surroundings that it was trained on"
    populations = [Population(Calibration.of(scores, units["val"]["group"]), like_val, "groups in val.csv")]
    untested = f"other {subjects}, surroundings or cameras"
    if aim.new_species and (c := _c_of_probe(folder, card, reference)):
        calibration = new_species_scores(detector, reference, units, c)
        if len(calibration):
            others = f"an average new {subject} of the seen kinds, in the training surroundings"
            populations.append(Population(calibration, others, subjects))
            untested = "other surroundings or cameras"
    notes = [
        "A group is one photo or several related ones, such as a burst, and counts once however large it is.",
        f"Nothing is promised for {untested}.",
    ]
    return promise(populations, aim, [*notes, ONLY_CROPS] if card.boxes else notes)


def _c_of_probe(folder: Path, card: Card, reference: Reference) -> float | None:
    """The C of a model that is only a head. Any other has learnt its features from every species, for good."""
    if any(folder.glob("weights-*")) or "weight" not in reference.head or "strengths" not in card.settings:
        return None
    if card.has_method:  # it could not be fitted again here
        return None
    return float(card.settings["strengths"][np.argmin(card.val_losses[0])])


def new_species_scores(detector: str, reference: Reference, units: dict[str, Arrays], c: float) -> Calibration:
    """Each photo of train.csv and val.csv, scored by a head and a detector that were fitted without its species.

    The features must be frozen, and the head a logistic regression with inverse regularisation `c`. A photo gets no
    score if its kind has no other species to learn from.
    """
    features, classes = (np.concatenate([reference.train[key], reference.val[key]]) for key in ("features", "classes"))
    kinds, species = (np.concatenate([units["train"][key], units["val"][key]]) for key in ("kind", "species"))
    in_train = np.arange(len(classes)) < len(reference.train["classes"])
    folds = species % FOLDS  # species are numbered kind by kind, so each kind's are spread over the folds

    scores = np.full(len(classes), np.nan)
    for fold in np.unique(folds):
        train = in_train & (folds != fold)
        val = ~in_train & (folds != fold)
        held_out = (folds == fold) & np.isin(kinds, kinds[train])
        targets = pd.Index(np.unique(classes[train])).get_indexer(classes)  # −1 for a class that the fold takes whole
        val &= targets >= 0
        if not held_out.any() or not val.any() or targets.max() < 1:
            continue
        head, _ = fit_head(Labelled(features[train], targets[train]), Labelled(features[val], targets[val]), [c])
        fitting = [apply_head(head, features[part]) | {"classes": targets[part]} for part in (train, val)]
        if scorer := fit_detector(detector, Reference(fitting[0], fitting[1], reference.head | head)):
            scores[held_out] = scorer(apply_head(head, features[held_out]))
    return Calibration.of(scores, species)
