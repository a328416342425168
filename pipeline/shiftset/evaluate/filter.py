"""The paper's use of a detector: accept or reject new photos."""

from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.errors import ShiftsetError, choose
from shiftset.core.params import Embed
from shiftset.evaluate.detectors import DETECTORS, Scorer, fit_detector
from shiftset.evaluate.summary import answer_columns
from shiftset.models.contract import Context, Model
from shiftset.models.linear import by_label
from shiftset.models.photos import NewPhotos, NothingReadable
from shiftset.models.stored import Card, Reference
from shiftset.scan.walk import list_photos
from shiftset.scoring.detection import threshold
from shiftset.scoring.predictions import answers

PART = 4096  # photos held in memory at a time
COLUMNS = ["path", "prediction", "probability", "ood_score", "decision", "problem"]


def filter_folder(
    folder: Path, model_folder: Path, detector: str | None, keep: float, embed: Embed
) -> tuple[pd.DataFrame, str]:
    """A row for each photo under `folder`, and a summary. `embed` gives the device and the cache."""
    card, reference, paths = Card.load(model_folder), Reference.load(model_folder, 0), list_photos(folder)
    model = card.blank_model(Context(embed))
    model.load(model_folder, 0, card.state, reference.head)
    usual = next(name for name in ("mahalanobis_pp", *DETECTORS) if DETECTORS[name][1] in reference.train)
    detector = choose(detector or usual, DETECTORS, "detector")
    if (scorer := fit_detector(detector, reference)) is None:
        raise ShiftsetError(f"{detector} is not defined for the model {card.name}. Choose another, such as {usual}.")
    limit = threshold(scorer(reference.val), keep)

    files = pd.DataFrame({"path": paths, "file": [str(folder.absolute() / path) for path in paths]})
    photos = NewPhotos(files, embed, problems={})
    parts = [
        _judge(model, card, scorer, photos.take(slice(start, start + PART))) for start in range(0, len(files), PART)
    ]
    rows = pd.concat(parts).reindex(columns=COLUMNS).assign(problem=files["file"].map(photos.problems))
    for column in ("prediction", "probability", "ood_score"):
        rows[column] = rows[column].where(rows["problem"] == "")
    rows["decision"] = np.where(rows["ood_score"] <= limit, "accept", "reject")
    return rows, (
        f"{(rows['decision'] == 'accept').sum():,} of {len(rows):,} photos accepted by {card.name}/{detector} at "
        f"ood_score ≤ {limit:.6g}, which keeps {keep:.0%} of val.csv. {(rows['problem'] != '').sum():,} unreadable."
    )


def _judge(model: Model, card: Card, scorer: Scorer, photos: NewPhotos) -> pd.DataFrame:
    try:
        outputs = model.predict(photos)
    except NothingReadable:
        return photos.rows[["path"]]
    predicted, confidence = answers(by_label(outputs, card.labels, len(card.label_names)))
    answer = {} if predicted is None else answer_columns(predicted, confidence, card.label_names, card.task == "binary")
    return photos.rows[["path"]].assign(ood_score=scorer(outputs), **answer)
