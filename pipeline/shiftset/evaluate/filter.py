"""The paper's use of a detector: accept or reject new photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom

from shiftset.core.errors import ShiftsetError, choose
from shiftset.core.features import Arrays
from shiftset.core.files import hash_files
from shiftset.core.images import WHOLE, with_box
from shiftset.core.manifests import TESTS
from shiftset.core.params import Embed
from shiftset.evaluate.detectors import DETECTORS, Scorer, fit_detector
from shiftset.evaluate.promise import Aim, Population, Promise, from_reference, percent, promise
from shiftset.evaluate.recommend import usual_detector
from shiftset.evaluate.summary import answer_columns
from shiftset.evaluate.tolerance import Calibration
from shiftset.models.contract import Context, Model
from shiftset.models.for_filter import hash_numbers
from shiftset.models.linear import by_label
from shiftset.models.photos import NewPhotos, NothingReadable
from shiftset.models.stored import Card, Reference, load_parts
from shiftset.scan.walk import list_photos
from shiftset.scoring.predictions import answers

PART = 4096  # photos held in memory at a time
COLUMNS = ["path", "prediction", "probability", "ood_score", "decision", "problem"]
# Far more are rejected than expected if the share is this much higher, and chance would so seldom give it.
EXCESS, CHANCE = 0.1, 0.01


@dataclass(frozen=True)
class Screen:
    """A model with its detector, ready for new photos."""

    card: Card
    model: Model
    scorer: Scorer
    embed: Embed

    def score_folder(self, folder: Path, paths: list[str]) -> pd.DataFrame:
        """COLUMNS, without the decision. An unreadable photo has a `problem` and nothing else."""
        box = WHOLE if self.card.whole_frames else ""
        files = pd.DataFrame({"path": paths, "file": [with_box(f"{folder.absolute()}/{path}", box) for path in paths]})
        photos = NewPhotos(files, self.embed, problems={})
        parts = [self._score(photos.take(slice(start, start + PART))) for start in range(0, len(files), PART)]
        rows = pd.concat(parts).reindex(columns=COLUMNS).assign(problem=files["file"].map(photos.problems))
        for column in ("prediction", "probability", "ood_score"):
            rows[column] = rows[column].where(rows["problem"] == "")
        return rows

    def _score(self, photos: NewPhotos) -> pd.DataFrame:
        try:
            outputs = self.model.predict(photos)
        except NothingReadable:
            return photos.rows[["path"]]
        names, binary = self.card.label_names, self.card.task == "binary"
        predicted, confidence = answers(by_label(outputs, self.card.labels, len(names)))
        answer = {} if predicted is None else answer_columns(predicted, confidence, names, binary)
        return photos.rows[["path"]].assign(ood_score=self.scorer(outputs), **answer)


def filter_folder(
    folder: Path, model_folder: Path, detector: str | None, aim: Aim, embed: Embed, good: Path | None = None
) -> tuple[pd.DataFrame, str]:
    """A row for each photo under `folder`, and a summary. `embed` gives the device and the cache.

    The threshold is set on the photos under `good`, or else on the model's train.csv and val.csv.
    """
    card, reference, paths = Card.load(model_folder), Reference.load(model_folder, 0), list_photos(folder)
    model = card.blank_model(Context(embed))
    model.load(model_folder, 0, card.state, reference.head)
    detector, scorer = _fit(detector, card, reference)
    units, samples = (load_parts(model_folder, part, 0) if card.format > 1 else {} for part in ("units", "samples"))

    screen = Screen(card, model, scorer, embed)
    if good:
        promised = _from_good_photos(screen, good, units, aim)
    else:
        promised = from_reference(model_folder, card, reference, units, detector, scorer, aim)

    rows = screen.score_folder(folder, paths)
    accepted, readable = rows["ood_score"] <= promised.threshold, rows["problem"] == ""
    rows["decision"] = np.where(accepted, "accept", "reject")
    outcome = (
        f"{accepted.sum():,} of {len(rows):,} photos accepted by {card.name}/{detector} at "
        f"ood_score ≤ {promised.threshold:.6g}. {(~readable).sum():,} unreadable."
    )
    costs, surprise = _costs(samples, scorer, promised.threshold), _surprise(accepted[readable], aim.keep, good)
    return rows, "\n".join([outcome, *promised.lines, *costs, *surprise])


def _fit(detector: str | None, card: Card, reference: Reference) -> tuple[str, Scorer]:
    usual = usual_detector([name for name, (_, needs) in DETECTORS.items() if needs in reference.train])
    detector = choose(detector or usual, DETECTORS, "detector")
    if (scorer := fit_detector(detector, reference)) is None:
        raise ShiftsetError(f"{detector} is not defined for the model {card.name}. Choose another, such as {usual}.")
    return detector, scorer


def _from_good_photos(screen: Screen, good: Path, units: dict[str, Arrays], aim: Aim) -> Promise:
    """Copies count once. Training photos do not count, since they score lower than any new photo would."""
    paths = list_photos(good)
    scores = screen.score_folder(good, paths)["ood_score"].to_numpy(np.float64)
    contents = hash_numbers(hash_files([str(good / path) for path in paths]))
    unreadable, trained = np.isnan(scores), np.isin(contents, units["train"]["hash"] if units else [])
    counts = {"are unreadable": unreadable.sum(), "are in train.csv": trained.sum()}
    notes = [f"{count:,} photos of {good} {why}, and do not count." for why, count in counts.items() if count]
    calibration = Calibration.of(scores[~trained], contents[~trained])
    if not len(calibration):
        raise ShiftsetError(" ".join([*notes, "Give --calibrate a folder of good photos that the model has not seen."]))
    return promise([Population(calibration, f"new photos like those of {good}", "different photos")], aim, notes)


def _costs(samples: dict[str, Arrays], scorer: Scorer, threshold: float) -> list[str]:
    shares = []
    for name in [*(name for name in TESTS if name in samples), *sorted(set(samples) - set(TESTS))]:
        scores = scorer(samples[name])
        shares.append(f"{name} {np.mean(scores <= threshold):.0%}")
    return [f"Of a sample of each test set it would accept: {', '.join(shares)}."] if shares else []


def _surprise(accepted: pd.Series, keep: float, good: Path | None) -> list[str]:
    rejected, expected = int((~accepted).sum()), 1 - keep
    if rejected <= (expected + EXCESS) * len(accepted) or binom.sf(rejected - 1, len(accepted), expected) > CHANCE:
        return []
    cure = f"add some like them to {good}" if good else "put some that you have checked in a folder for --calibrate"
    return [
        f"It rejected {rejected / len(accepted):.0%} of the readable photos, far more than the {percent(expected)} "
        f"expected of good ones. Look at the rejected photos. If many are good, {cure}."
    ]
