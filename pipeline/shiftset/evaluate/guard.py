"""The paper's use of a detector: accept or reject new photos."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import binom
from sklearn.neighbors import NearestNeighbors

from shiftset.benchmark.scoring.claims import AT_CHANCE, beats_chance
from shiftset.benchmark.scoring.predictions import answers
from shiftset.corpus.sources.walk import list_photos
from shiftset.evaluate.detectors import DETECTORS, Scorer, fit_detector
from shiftset.evaluate.promise import Aim, Calibration, Population, Promise, from_reference, percent, promise
from shiftset.evaluate.recommend import usual_detector
from shiftset.evaluate.summary import answer_columns
from shiftset.io.arrays import unit
from shiftset.io.errors import ShiftsetError, choose, some
from shiftset.io.hashes import hash_files
from shiftset.io.images import WHOLE
from shiftset.models.contract import Context, Model
from shiftset.models.linear import by_label
from shiftset.models.photos import NewPhotos, NothingReadable
from shiftset.models.stored import Card, Reference, hash_numbers, load_parts
from shiftset.params import Embed
from shiftset.schema.features import Arrays
from shiftset.schema.manifests import SEEN_KINDS, TESTS

PART = 4096  # photos held in memory at a time
COLUMNS = ["path", "prediction", "probability", "ood_score", "decision", "problem"]
# Far more are rejected than expected if the share is this much higher, and chance would so seldom give it.
EXCESS, CHANCE = 0.1, 0.01
SWITCHED_OFF = 0.9  # a threshold that accepts this share of every foreign test set rejects next to nothing

CALIBRATED = "neighbours"  # the name of the detector that is fitted on good photos too
NEIGHBOURS = 10  # so that one wrong photo among the good ones lets little in with it
DOUBTED = 3  # the good photos of the highest scores may be there by mistake
# Of the median distance between two good photos. In DINOv2, most frames of a burst lie within 0.3 of that, and the
# nearest two of 310 unrelated photos at 0.5.
REPEAT = 0.4
PAIRED = 300  # photos, at most, that the median is taken over


@dataclass(frozen=True)
class Screen:
    """A model that is ready for new photos, with what it stored of its benchmark."""

    card: Card
    model: Model
    reference: Reference
    units: dict[str, Arrays]  # format 1 has neither these nor the samples
    samples: dict[str, Arrays]
    embed: Embed

    @classmethod
    def load(cls, folder: Path, embed: Embed) -> "Screen":
        card = Card.load(folder)
        reference = Reference.load(folder, 0)
        model = card.blank_model(Context(embed))
        model.load(folder, 0, card.state, reference.head)
        units, samples = (load_parts(folder, part, 0) if card.format > 1 else {} for part in ("units", "samples"))
        return cls(card, model, reference, units, samples, embed)

    def run(self, folder: Path, paths: list[str]) -> Iterator[tuple[pd.DataFrame, Arrays]]:
        """A part at a time: each photo's `path` and `problem`, and the model's outputs for those without a problem."""
        box = WHOLE if self.card.whole_frames else ""
        files = pd.DataFrame({"path": paths, "file": [f"{folder.absolute()}/{path}" for path in paths], "box": box})
        for start in range(0, len(files), PART):
            photos = NewPhotos(files[start : start + PART], self.embed, problems={})
            try:
                outputs = self.model.predict(photos)
            except NothingReadable:
                outputs = {}
            rows = photos.rows[["path"]].assign(problem=photos.rows["file"].map(photos.problems))
            readable = (rows["problem"] == "").to_numpy()
            yield rows, {name: values[readable] for name, values in outputs.items() if readable.any()}

    def score(self, folder: Path, paths: list[str], scorer: Scorer) -> pd.DataFrame:
        """COLUMNS, without the decision. An unreadable photo has a `problem` and nothing else."""
        parts = []
        for rows, outputs in self.run(folder, paths):
            columns = {"ood_score": scorer(outputs), **self._answers(outputs)} if outputs else {}
            parts.append(rows.join(pd.DataFrame(columns, rows.index[rows["problem"] == ""])))
        return pd.concat(parts).reindex(columns=COLUMNS)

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

    def _answers(self, outputs: Arrays) -> Arrays:
        names = self.card.label_names
        predicted, confidence = answers(by_label(outputs, self.card.labels, len(names)))
        if predicted is None:
            return {}
        probability = answer_columns(predicted, confidence, names, self.card.task == "binary")["probability"]
        return {"prediction": np.array(names)[predicted], "probability": probability}


@dataclass(frozen=True)
class GoodPhotos:
    """The photos of `--calibrate` that count."""

    folder: Path
    paths: np.ndarray
    outputs: Arrays
    notes: list[str]  # on those that do not count

    def take(self, chosen: np.ndarray, why_not: str) -> "GoodPhotos":
        notes = [] if chosen.all() else [f"{(~chosen).sum():,} photos of {self.folder} {why_not}, and do not count."]
        outputs = {name: values[chosen] for name, values in self.outputs.items()}
        return GoodPhotos(self.folder, self.paths[chosen], outputs, [*self.notes, *notes])


@dataclass(frozen=True)
class Rule:
    """A photo is accepted if its score is at most the promised threshold."""

    detector: str
    scorer: Scorer
    promised: Promise

    def accepts(self, outputs: Arrays) -> np.ndarray:
        return self.scorer(outputs) <= self.promised.threshold


def filter_folder(
    folder: Path, model_folder: Path, detector: str | None, aim: Aim, embed: Embed, good: Path | None = None
) -> tuple[pd.DataFrame, str]:
    """A row for each photo under `folder`, and a summary. `embed` gives the device and the cache.

    The threshold is set on the photos under `good`, or else on the model's train.csv and val.csv.
    """
    screen = Screen.load(model_folder, embed)
    paths = list_photos(folder)
    if good:
        rule = calibrated_rule(screen, detector, read_good_photos(screen, good), aim)
    else:
        detector, scorer = _fit(screen, detector)
        promised = from_reference(model_folder, screen.card, screen.reference, screen.units, detector, scorer, aim)
        rule = Rule(detector, scorer, promised)
    costs = describe_costs(screen, rule, refuse=good is not None)

    rows = screen.score(folder, paths, rule.scorer)
    accepted = rows["ood_score"] <= rule.promised.threshold
    readable = rows["problem"] == ""
    rows["decision"] = np.where(accepted, "accept", "reject")
    outcome = (
        f"{accepted.sum():,} of {len(rows):,} photos accepted by {screen.card.name}/{rule.detector} at "
        f"ood_score ≤ {rule.promised.threshold:.6g}. {(~readable).sum():,} unreadable."
    )
    surprise = _surprise(accepted[readable], aim.keep, good)
    return rows, "\n".join([outcome, *screen.chance_notes(), *rule.promised.lines, *costs, *surprise])


def _fit(screen: Screen, detector: str | None) -> tuple[str, Scorer]:
    usual = usual_detector([name for name, (_, needs) in DETECTORS.items() if needs in screen.reference.train])
    detector = choose(detector or usual, DETECTORS, "detector")
    if (scorer := fit_detector(detector, screen.reference)) is None:
        name = screen.card.name
        raise ShiftsetError(f"{detector} is not defined for the model {name}. Choose another, such as {usual}.")
    return detector, scorer


def read_good_photos(screen: Screen, folder: Path) -> GoodPhotos:
    """Copies count once. Training photos do not count, since they score lower than any new photo would."""
    parts = list(screen.run(folder, list_photos(folder)))
    rows = pd.concat([rows for rows, _ in parts])
    paths = rows["path"][rows["problem"] == ""].to_numpy()
    found = [outputs for _, outputs in parts if outputs]
    outputs = {name: np.concatenate([part[name] for part in found]) for name in (found[0] if found else ())}
    unreadable = len(rows) - len(paths)
    notes = [f"{unreadable:,} photos of {folder} are unreadable, and do not count."] if unreadable else []

    contents = hash_numbers(hash_files([str(folder / path) for path in paths]))
    unseen = ~np.isin(contents, screen.units["train"]["hash"] if screen.units else [])
    good = GoodPhotos(folder, paths, outputs, notes).take(unseen, "are in train.csv")
    if not unseen.any():
        cure = "Give --calibrate a folder of good photos that the model has not seen."
        raise ShiftsetError(" ".join([*good.notes, cure]))
    return good.take(~pd.Index(contents[unseen]).duplicated(), "are copies of another")


def calibrated_rule(screen: Screen, detector: str | None, good: GoodPhotos, aim: Aim) -> Rule:
    """The good photos set the threshold. Unless a `detector` is named, they also count as training photos.

    A detector that knows train.csv alone finds good photos from elsewhere nearly as strange as foreign ones.
    """
    has_features = "features" in good.outputs
    if has_features:
        good = good.take(_unrepeated(good.outputs["features"], screen.reference), "nearly repeat another")
    if has_features and not detector:
        detector = CALIBRATED
        scorer, scores = _fit_neighbours(screen.reference.train["features"], good.outputs["features"])
    else:
        detector, scorer = _fit(screen, detector)
        scores = scorer(good.outputs)

    calibration = Calibration(scores, np.arange(len(scores)), DOUBTED)
    photos = f"new photos like those of {good.folder} (a run of repeats counts as one)"
    promised = promise([Population(calibration, photos, "different photos")], aim, good.notes)
    lines = [*promised.lines, _who_set(promised.threshold, scores, good.paths)]
    return Rule(detector, scorer, Promise(promised.threshold, lines))


def _fit_neighbours(train: np.ndarray, good: np.ndarray) -> tuple[Scorer, np.ndarray]:
    """The mean distance to the nearest of all these features, and each good photo's own, without itself."""
    known = unit(np.concatenate([train, good]))
    count = min(NEIGHBOURS, len(known) - 1)
    index = NearestNeighbors().fit(known)

    def distances(features: np.ndarray, count: int) -> np.ndarray:
        return index.kneighbors(unit(features), count)[0].astype(np.float64)

    own_scores = distances(good, count + 1)[:, 1:].mean(axis=1)
    return lambda outputs: distances(outputs["features"], count).mean(axis=1), own_scores


def _unrepeated(features: np.ndarray, reference: Reference) -> np.ndarray:
    """Whether each photo is unlike all that count before it. The frames of a burst would vouch for each other.

    A repeat is far nearer than two good photos usually are, and nearer than a photo of val.csv usually is to train.csv.
    """
    points = unit(features)
    counts = np.ones(len(points), bool)
    if len(points) == 1:
        return counts
    trained = NearestNeighbors().fit(unit(reference.train["features"]))
    val_to_train = np.median(trained.kneighbors(unit(reference.val["features"]), 1)[0])
    between_good = np.median(pdist(points[:: 1 + len(points) // PAIRED]))
    index = NearestNeighbors(radius=min(REPEAT * between_good, val_to_train)).fit(points)
    for photo, near in enumerate(index.radius_neighbors(return_distance=False)):
        if counts[photo]:
            counts[near] = False
    return counts


def _who_set(limit: float, scores: np.ndarray, paths: np.ndarray) -> str:
    highest_first = np.argsort(-scores, kind="stable")
    above = int((scores > limit).sum())
    higher = f" Only {some(paths[highest_first[:above]])} scored higher." if above else ""
    return f"{paths[highest_first[above]]} set the threshold.{higher} If any of those is not good, take it out."


def describe_costs(screen: Screen, rule: Rule, refuse: bool) -> list[str]:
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


def _surprise(accepted: pd.Series, keep: float, good: Path | None) -> list[str]:
    rejected = int((~accepted).sum())
    expected = 1 - keep
    if rejected <= (expected + EXCESS) * len(accepted) or binom.sf(rejected - 1, len(accepted), expected) > CHANCE:
        return []
    cure = f"add some like them to {good}" if good else "put some that you have checked in a folder for --calibrate"
    return [
        f"It rejected {rejected / len(accepted):.0%} of the readable photos, far more than the {percent(expected)} "
        f"expected of good ones. Look at the rejected photos. If many are good, {cure}."
    ]
