"""A model of the pipeline as a guard: the paper's use of a detector."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors

from shiftset.benchmark.scoring.claims import AT_CHANCE, beats_chance
from shiftset.benchmark.scoring.predictions import answers
from shiftset.evaluate.detectors import DETECTORS, Scorer, fit_detector
from shiftset.evaluate.good_photos import GoodPhotos
from shiftset.evaluate.guard import Rule
from shiftset.evaluate.promise import Aim, from_reference
from shiftset.evaluate.recommend import usual_detector
from shiftset.evaluate.summary import answer_columns
from shiftset.io.arrays import unit
from shiftset.io.errors import ShiftsetError, choose
from shiftset.models.contract import Context, Model, Photos
from shiftset.models.linear import by_label
from shiftset.models.stored import Card, Reference, load_parts
from shiftset.params import Embed
from shiftset.schema.features import Arrays
from shiftset.schema.manifests import SEEN_KINDS, TESTS

SWITCHED_OFF = 0.9  # a threshold that accepts this share of every foreign test set rejects next to nothing
CALIBRATED = "neighbours"  # the name of the detector that is fitted on good photos too
NEIGHBOURS = 10  # so that one wrong photo among the good ones lets little in with it


@dataclass(frozen=True)
class StoredScreen:
    """A model that is ready for new photos, with what it stored of its benchmark."""

    card: Card
    model: Model
    reference: Reference
    units: dict[str, Arrays]  # format 1 has neither these nor the samples
    samples: dict[str, Arrays]
    folder: Path

    @classmethod
    def load(cls, folder: Path, embed: Embed) -> "StoredScreen":
        card = Card.load(folder)
        reference = Reference.load(folder, 0)
        model = card.blank_model(Context(embed))
        model.load(folder, 0, card.state, reference.head)
        units, samples = (load_parts(folder, part, 0) if card.format > 1 else {} for part in ("units", "samples"))
        return cls(card, model, reference, units, samples, folder)

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def whole_frames(self) -> bool:
        return self.card.whole_frames

    @property
    def trained_on(self) -> np.ndarray:
        return self.units["train"]["hash"] if self.units else np.zeros(0, np.int64)

    def predict(self, photos: Photos) -> Arrays:
        return self.model.predict(photos)

    def answers(self, outputs: Arrays) -> Arrays:
        names = self.card.label_names
        predicted, confidence = answers(by_label(outputs, self.card.labels, len(names)))
        if predicted is None:
            return {}
        probability = answer_columns(predicted, confidence, names, self.card.task == "binary")["probability"]
        return {"prediction": np.array(names)[predicted], "probability": probability}

    def chance_notes(self) -> list[str]:
        """A sentence if the model's answers on val.csv could be guesses."""
        val = self.reference.val
        labels = np.array(self.card.labels)
        predicted, _ = answers(by_label(val, self.card.labels, len(self.card.label_names)))
        if predicted is None:
            return []
        known = val["classes"] >= 0
        groups = self.units["val"]["group"][known] if self.units else None
        if beats_chance(labels[val["classes"][known]], predicted[known], groups) is False:
            return [f"{self.card.name} is {AT_CHANCE} on val.csv, so do not rely on its predictions."]
        return []


def usual_rule(screen: StoredScreen, detector: str | None, aim: Aim) -> Rule:
    """The threshold is set on the model's train.csv and val.csv."""
    detector, scorer = _fit(screen, detector)
    promised = from_reference(screen.folder, screen.card, screen.reference, screen.units, detector, scorer, aim)
    return Rule(detector, scorer, promised)


def _fit(screen: StoredScreen, detector: str | None) -> tuple[str, Scorer]:
    usual = usual_detector([name for name, (_, needs) in DETECTORS.items() if needs in screen.reference.train])
    detector = choose(detector or usual, DETECTORS, "detector")
    if (scorer := fit_detector(detector, screen.reference)) is None:
        name = screen.card.name
        raise ShiftsetError(f"{detector} is not defined for the model {name}. Choose another, such as {usual}.")
    return detector, scorer


def calibrated_rule(screen: StoredScreen, detector: str | None, good: GoodPhotos, aim: Aim) -> Rule:
    """The good photos set the threshold. Unless a `detector` is named, they also count as training photos.

    A detector that knows train.csv alone finds good photos from elsewhere nearly as strange as foreign ones.
    """
    has_features = "features" in good.outputs
    if has_features:
        good = good.without_repeats(within=_val_to_train(screen.reference))
    if has_features and not detector:
        detector = CALIBRATED
        scorer, scores = _fit_neighbours(screen.reference.train["features"], good.outputs["features"])
    else:
        detector, scorer = _fit(screen, detector)
        scores = scorer(good.outputs)
    return Rule(detector, scorer, good.promise(scores, aim))


def _val_to_train(reference: Reference) -> float:
    """How far a photo of val.csv usually is from the nearest of train.csv, which it is no repeat of."""
    trained = NearestNeighbors().fit(unit(reference.train["features"]))
    return float(np.median(trained.kneighbors(unit(reference.val["features"]), 1)[0]))


def _fit_neighbours(train: np.ndarray, good: np.ndarray) -> tuple[Scorer, np.ndarray]:
    """The mean distance to the nearest of all these features, and each good photo's own, without itself."""
    known = unit(np.concatenate([train, good]))
    count = min(NEIGHBOURS, len(known) - 1)
    index = NearestNeighbors().fit(known)

    def distances(features: np.ndarray, count: int) -> np.ndarray:
        return index.kneighbors(unit(features), count)[0].astype(np.float64)

    own_scores = distances(good, count + 1)[:, 1:].mean(axis=1)
    return lambda outputs: distances(outputs["features"], count).mean(axis=1), own_scores


def describe_costs(screen: StoredScreen, rule: Rule, refuse: bool) -> list[str]:
    """What the rule accepts of each test set. If that is nearly all that is foreign, say so, or `refuse` the rule."""
    names = [*(name for name in TESTS if name in screen.samples), *sorted(set(screen.samples) - set(TESTS))]
    shares = {name: rule.accepts(screen.samples[name]).mean() for name in names}
    listed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    lines = [f"Of a sample of each test set it would accept: {listed}."] if shares else []
    foreign = [share for name, share in shares.items() if name not in SEEN_KINDS]
    if not foreign:
        return [*lines, "The model holds no sample of foreign photos, so nothing shows that it would reject any."]
    if min(foreign) < SWITCHED_OFF:
        return lines
    cure = "Lower --keep, or try another --model."
    if not refuse:
        return [*lines, f"So it rejects next to nothing. {cure}"]
    if rule.detector != CALIBRATED and "features" in screen.reference.train:
        cure = "Leave out --detector, so that the filter also learns from the good photos."
    cause = "With these good photos the filter would reject next to nothing."
    raise ShiftsetError(" ".join([cause, *lines, rule.promised.lines[-1], cure]))
