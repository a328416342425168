"""How far a model's training photos bear out its answer for a new photo.

The *support* of class k for a photo with the unit-length embedding z is wₖᵀz. Here wₖ is the ridge regression of "is of
class k" on the training photos' embeddings, scaled so that new photos of the class have a mean support of 1. It has no
intercept, so a photo that is unlike them all has a support near 0 for every class. One number thus speaks against both
a foreign photo and a wrong answer. The embedding is not the guarded model's, so it does not share its mistakes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.sparse import csr_array

from shiftset.benchmark.scoring.classes import Matched, match_at, match_classes, taxon_names
from shiftset.encoders.spec import Spec
from shiftset.evaluate.promise import Aim, Calibration, Promise
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import atomic, read_versioned, write_json
from shiftset.models.contract import Photos
from shiftset.schema.features import Arrays

FORMAT = 1
CARD, WEIGHTS = "guard.json", "guard.safetensors"
RIDGE = 1.0  # as much as one photo's squared length. From 0.3 to 3 the results hardly differ.
FOLDS = 10
LEAST_SHARE = 1 / 3  # of a class's support that is taken to hold for new photos, however few it has
NO_SUPPORT = -1.0  # of an answer that no training photo has; it is far below any that one has


@dataclass(frozen=True)
class Support:
    encoder: Spec
    whole_frames: bool
    lineages: pd.DataFrame  # the classes' labels, with a column for each level down to theirs
    classes: list[str]
    weights: np.ndarray  # (classes, width)
    held_out: Calibration  # each training photo's score, by a fit without its group
    trained_on: np.ndarray  # the training photos' hashes, as `hash_numbers` gives them
    outputs: list[str] | None = None  # the names of the guarded model's outputs in order, if they were given
    _meanings: dict[str, np.ndarray] = field(default_factory=dict)  # of the answers so far, since matching is slow

    name = "guard"

    @property
    def level(self) -> str:
        return str(self.lineages.columns[-1])

    def predict(self, photos: Photos) -> Arrays:
        features = photos.embeddings(self.encoder)
        return {"features": features, "support": features @ self.weights.T}

    def answers(self, outputs: Arrays) -> Arrays:
        return {"prediction": np.array(self.classes, object)[outputs["support"].argmax(axis=1)]}

    def match(self, names: list[str]) -> Matched:
        return match_at(names, self.lineages, list(self.lineages), self.level)

    def meant_by(self, said: np.ndarray) -> np.ndarray:
        """(photos, classes): the classes that each answer stands for, which may be none."""
        codes, names = pd.factorize(said)
        if new := [name for name in names if name not in self._meanings]:
            taxa = self.match(new).taxa
            self._meanings.update({name: np.isin(self.classes, taxa.get(name, [])) for name in new})
        return np.array([self._meanings[name] for name in names])[codes]

    def save(self, folder: Path, aim: Aim, promised: Promise) -> None:
        arrays = {"weights": self.weights, "trained_on": self.trained_on}
        arrays |= {"scores": self.held_out.scores, "clusters": self.held_out.clusters}
        with atomic(folder / WEIGHTS) as aside:
            aside.write_bytes(save({name: np.ascontiguousarray(values) for name, values in arrays.items()}))
        card = {"format": FORMAT, "encoder": self.encoder.record(), "whole_frames": self.whole_frames}
        card |= {"aim": vars(aim), "promised": vars(promised), "classes": self.classes, "outputs": self.outputs}
        write_json(folder / CARD, card | {"lineages": self.lineages.to_dict("list")})

    @classmethod
    def load(cls, folder: Path) -> tuple["Support", Aim, Promise]:
        card = read_versioned(folder / CARD, FORMAT)
        try:
            arrays = load_file(folder / WEIGHTS)
            held_out = Calibration(arrays["scores"], arrays["clusters"])
            seen_by = Spec.from_record(card["encoder"]), card["whole_frames"]
            lineages = pd.DataFrame(card["lineages"], dtype="str")
            weights, trained_on = arrays["weights"], arrays["trained_on"]
            fitted = cls(*seen_by, lineages, card["classes"], weights, held_out, trained_on, card["outputs"])
            return fitted, Aim(**card["aim"]), Promise(**card["promised"])
        except (OSError, KeyError, TypeError, SafetensorError) as error:
            raise ShiftsetError(f"{folder} is not a whole guard ({error}). Copy it again, or fit it again.") from error


def score(outputs: Arrays) -> np.ndarray:
    """1 − the support of the class that is `meant`, or without an answer of the best one. Higher is worse."""
    support = np.where(outputs["meant"], outputs["support"], NO_SUPPORT) if "meant" in outputs else outputs["support"]
    return 1 - support.max(axis=1).astype(np.float64)


def choose_level(labels: pd.DataFrame, levels: list[str], classes: Sequence[str] | None, whose: str) -> str:
    """That of the model's classes. Without them it is the coarsest in which photos differ, from `class` down."""
    if classes is not None:
        return match_classes(classes, labels, levels, whose, fewest=1).level
    candidates = levels[levels.index("class") :] if "class" in levels else levels
    return next((level for level in candidates if len(set(taxon_names(labels, level)) - {""}) > 1), candidates[0])


def fit_weights(features: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """(count, width), from each photo's class number. A class without photos has zeros."""
    features = features.astype(np.float64)
    sums = csr_array((np.ones(len(classes)), (classes, np.arange(len(classes)))), (count, len(classes))) @ features
    weights = np.linalg.solve(features.T @ features + RIDGE * np.eye(features.shape[1]), sums.T).T
    own_support = np.einsum("kd,kd->k", weights, sums) / np.bincount(classes, minlength=count).clip(1)
    return (weights / np.where(own_support > 0, own_support, 1)[:, None]).astype(np.float32)


def fit_for_new_photos(features: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, Calibration]:
    """The weights, and each photo's score by a fit without its group, if that leaves its class.

    A small class supports new photos less than its own, so each is scaled by the support of its held-out photos. Those
    are scored by their best class and not by their label, or a few wrong labels would switch the guard off.
    """
    count = classes.max() + 1
    by_class = np.argsort(classes, kind="stable")
    folds = np.empty(len(groups), int)
    folds[by_class] = pd.factorize(groups[by_class])[0] % FOLDS  # so each class is spread over the folds
    fits = []  # the weights without each fold, and the photos that they score
    for fold in np.unique(folds):
        fitted = folds != fold
        scored = np.flatnonzero(~fitted & np.isin(classes, classes[fitted]))
        fits.append((fit_weights(features[fitted], classes[fitted], count), scored))

    own_support = np.full(len(classes), np.nan)
    for weights, scored in fits:
        own_support[scored] = np.einsum("nd,nd->n", features[scored], weights[classes[scored]])
    usual = pd.Series(own_support).groupby(classes).mean().fillna(LEAST_SHARE).clip(LEAST_SHARE).to_numpy(np.float32)
    scores = np.full(len(classes), np.nan)
    for weights, scored in fits:
        scores[scored] = score({"support": features[scored] @ weights.T / usual})
    return fit_weights(features, classes, count) / usual[:, None], Calibration.of(scores, groups)


def trade_off(scores: np.ndarray, known: np.ndarray, wrong: np.ndarray) -> pd.DataFrame:
    """At thresholds that keep each whole percent of the photos of `known` classes, what else is let through.

    `kept` is that share, `mistakes` the share of the kept ones that are `wrong`, and `foreign` the share of the others.
    """
    thresholds = np.unique(np.quantile(scores[known], np.arange(1, 101) / 100, method="inverted_cdf"))
    kept, mistakes, foreign = (
        np.searchsorted(np.sort(scores[chosen]), thresholds, side="right") for chosen in (known, known & wrong, ~known)
    )
    shares = {"kept": kept / known.sum(), "mistakes": mistakes / kept, "foreign": foreign / ((~known).sum() or np.nan)}
    return pd.DataFrame({"threshold": thresholds} | shares)
