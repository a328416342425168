"""The paper's use of a detector: accept or reject new photos."""

from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.errors import ShiftsetError, choose
from shiftset.core.features import Arrays
from shiftset.core.files import hash_files
from shiftset.core.params import Embed
from shiftset.embed.service import Embedder
from shiftset.evaluate.detectors import DETECTORS, fit_detector, probability
from shiftset.scan.walk import list_photos
from shiftset.scoring.detection import threshold
from shiftset.train import neural
from shiftset.train.inputs import decode_pixels
from shiftset.train.probe import probe_outputs
from shiftset.train.stored import Card, Reference, load_arrays

PART = 4096  # photos held in memory at a time


def filter_folder(
    folder: Path, model: Path, detector: str | None, keep: float, embed: Embed
) -> tuple[pd.DataFrame, str]:
    """A row for each photo under `folder`, and a summary. `embed` gives the device and the cache."""
    card, reference, paths = Card.load(model), Reference.load(model, 0), list_photos(folder)
    usual = "mahalanobis_pp" if "features" in reference.train else "reconstruction"
    detector = choose(detector or usual, DETECTORS, "detector")
    if (scorer := fit_detector(detector, reference)) is None:
        raise ShiftsetError(f"{detector} is not defined for the model {card.name}. Choose another, such as {usual}.")
    limit = threshold(scorer(reference.val), keep)

    if "encoder" in card.settings:
        embedder = Embedder.as_recorded(card.settings["encoder"], embed)

        def run(files: list[str]) -> tuple[Arrays, list[str]]:
            hashes = hash_files(files)
            arrays, problems = embedder.collect(dict(zip(hashes, files)), hashes)
            blank = np.zeros((len(files), reference.head["weight"].shape[1]), np.float32)
            return probe_outputs(reference.head, arrays.get("embedding", blank)), [problems.get(h, "") for h in hashes]
    else:
        network = neural.build(card.settings, len(card.classes), embed.device, load_arrays(model, "weights", 0))

        def run(files: list[str]) -> tuple[Arrays, list[str]]:
            pixels, problems = decode_pixels(files, card.settings["size"])
            return neural.predict(network, len(files), card.settings["size"], pixels.__getitem__), problems

    parts = []
    for start in range(0, len(paths), PART):
        outputs, problems = run([str(folder.absolute() / path) for path in paths[start : start + PART]])
        chance = probability(outputs["logits"], card.labels) if "logits" in outputs else np.nan
        parts.append(pd.DataFrame({"probability": chance, "ood_score": scorer(outputs), "problem": problems}))
    rows = pd.concat(parts, ignore_index=True)
    rows.loc[rows["problem"] != "", ["probability", "ood_score"]] = np.nan
    rows.insert(0, "path", paths)
    rows.insert(1, "prediction", (rows["probability"] >= 0.5).astype("Int64").where(rows["probability"].notna()))
    rows.insert(4, "decision", np.where(rows["ood_score"] <= limit, "accept", "reject"))
    return rows, (
        f"{(rows['decision'] == 'accept').sum():,} of {len(rows):,} photos accepted by {card.name}/{detector} at "
        f"ood_score ≤ {limit:.6g}, which keeps {keep:.0%} of val.csv. {(rows['problem'] != '').sum():,} unreadable."
    )
