"""The filter's threshold, and in words what it promises about which photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shiftset.core.features import Arrays
from shiftset.evaluate.detectors import Scorer
from shiftset.evaluate.new_species import new_species_scores
from shiftset.evaluate.tolerance import Calibration, clusters_needed
from shiftset.models.stored import Card, Reference
from shiftset.scoring.detection import threshold

NO_SURROUNDINGS = "Nothing is promised for other surroundings or cameras."
ONLY_CROPS = (
    "It was trained on boxes and sees each new photo whole, so this holds only for photos that are cropped to their "
    "animal. For whole frames, use --calibrate."
)


@dataclass(frozen=True)
class Aim:
    keep: float = 0.95
    confidence: float = 0.95
    new_species: bool = True  # whether species of the seen kinds that training lacks should be kept too


@dataclass(frozen=True)
class Population:
    """Some photos that the threshold should keep."""

    calibration: Calibration
    photos: str  # which photos they stand for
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
    count, needed = len(population.calibration), clusters_needed(aim.keep, aim.confidence)
    keep, confidence, basis = percent(aim.keep), percent(aim.confidence), f"{count:,} {population.clusters}"
    if count >= needed:
        return f"With {confidence} confidence it keeps at least {keep} of {population.photos}, going by {basis}."
    assured = population.calibration.assured_share(limit, aim.confidence)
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

    like_val = "new photos of the species and surroundings that it was trained on"
    populations = [Population(Calibration.of(scores, units["val"]["group"]), like_val, "groups of photos in val.csv")]
    notes = [ONLY_CROPS] if card.boxes else []
    if aim.new_species and (c := _c_of_probe(folder, card, reference)):
        calibration = new_species_scores(detector, reference, units, c)
        if len(calibration):
            others = "an average new species of the seen kinds, in the training surroundings"
            return promise([*populations, Population(calibration, others, "species")], aim, [NO_SURROUNDINGS, *notes])
    return promise(populations, aim, ["Nothing is promised for other species, surroundings or cameras.", *notes])


def _c_of_probe(folder: Path, card: Card, reference: Reference) -> float | None:
    """The C of a model that is only a head. Any other has learnt its features from every species, for good."""
    if any(folder.glob("weights-*")) or "weight" not in reference.head or "strengths" not in card.settings:
        return None
    if card.has_method:  # it could not be fitted again here
        return None
    return float(card.settings["strengths"][np.argmin(card.val_losses[0])])
