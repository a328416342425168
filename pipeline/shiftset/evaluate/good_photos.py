"""Calibrating a guard on a folder of the user's own good photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors

from shiftset.corpus.sources.walk import list_photos
from shiftset.evaluate.guard import Screen, see_files
from shiftset.evaluate.promise import Aim, Calibration, Population, Promise, promise
from shiftset.io.arrays import unit
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import hash_files
from shiftset.models.stored import hash_numbers
from shiftset.params import Embed
from shiftset.schema.features import Arrays, source_files

DOUBTED = 3  # the good photos of the highest scores may be there by mistake
# Of the median distance between two photos. In DINOv2, most frames of a burst lie within 0.3 of that, and the nearest
# two of 310 unrelated photos at 0.5.
REPEAT = 0.4
PAIRED = 300  # photos, at most, that the median is taken over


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

    def without_repeats(self, within: float = np.inf) -> "GoodPhotos":
        """The frames of a burst would vouch for each other."""
        if "features" not in self.outputs:
            return self
        firsts = first_of_repeats(self.outputs["features"], within)
        return self.take(firsts == np.arange(len(firsts)), "nearly repeat another")

    def promise(self, scores: np.ndarray, aim: Aim) -> Promise:
        """The threshold that these photos' scores set."""
        calibration = Calibration(scores, np.arange(len(scores)), DOUBTED)
        photos = f"new photos like those of {self.folder} (a run of repeats counts as one)"
        promised = promise([Population(calibration, photos, "different photos")], aim, self.notes)
        return Promise(promised.threshold, [*promised.lines, _who_set(promised.threshold, scores, self.paths)])


def files_in(folder: Path) -> pd.DataFrame:
    """The `path` and the whole `file` of each photo under a folder."""
    files = pd.DataFrame({"path": list_photos(folder)})
    return files.assign(file=source_files(folder.absolute(), files))


def read_good_photos(screen: Screen, folder: Path, embed: Embed) -> GoodPhotos:
    """Copies count once. Training photos do not count, since they score lower than any new photo would."""
    parts = list(see_files(screen, files_in(folder), embed))
    rows = pd.concat([rows for rows, _ in parts])
    paths = rows["path"][rows["problem"] == ""].to_numpy()
    found = [outputs for _, outputs in parts if outputs]
    outputs = {name: np.concatenate([part[name] for part in found]) for name in (found[0] if found else ())}
    unreadable = len(rows) - len(paths)
    notes = [f"{unreadable:,} photos of {folder} are unreadable, and do not count."] if unreadable else []

    contents = hash_numbers(hash_files([str(folder / path) for path in paths]))
    unseen = ~np.isin(contents, screen.trained_on)
    good = GoodPhotos(folder, paths, outputs, notes).take(unseen, "were trained on")
    if not unseen.any():
        cure = "Give --calibrate a folder of good photos that the model has not seen."
        raise ShiftsetError(" ".join([*good.notes, cure]))
    return good.take(~pd.Index(contents[unseen]).duplicated(), "are copies of another")


def first_of_repeats(features: np.ndarray, within: float = np.inf, share: float = REPEAT) -> np.ndarray:
    """For each photo, an earlier one that it repeats and that is no repeat itself; or else its own number.

    A repeat is no farther than `within`, nor than a `share` of the distance that two of the photos usually have.
    """
    points = unit(features)
    firsts = np.arange(len(points))
    if len(points) == 1:
        return firsts
    usual = np.median(pdist(points[:: 1 + len(points) // PAIRED]))
    index = NearestNeighbors(radius=min(share * usual, within)).fit(points)
    for photo, near in enumerate(index.radius_neighbors(return_distance=False)):
        if firsts[photo] == photo:
            firsts[near[(near > photo) & (firsts[near] == near)]] = photo
    return firsts


def _who_set(limit: float, scores: np.ndarray, paths: np.ndarray) -> str:
    highest_first = np.argsort(-scores, kind="stable")
    above = int((scores > limit).sum())
    higher = f" Only {some(paths[highest_first[:above]])} scored higher." if above else ""
    return f"{paths[highest_first[above]]} set the threshold.{higher} If any of those is not good, take it out."
