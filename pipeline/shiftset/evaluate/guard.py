"""Accepting or rejecting new photos. A *screen* looks at them, and a *rule* decides on what it sees."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.stats import binom

from shiftset.evaluate.detectors import Scorer
from shiftset.evaluate.promise import Promise, percent
from shiftset.io.images import WHOLE, Unreadable
from shiftset.models.contract import Photos
from shiftset.models.photos import NewPhotos, NothingReadable
from shiftset.models.pictures import Pictures, ReadyEncoders, open_picture
from shiftset.params import Embed
from shiftset.schema.features import Arrays

COLUMNS = ["path", "prediction", "probability", "ood_score", "decision", "problem"]
FILES_AT_ONCE, PICTURES_AT_ONCE = 4096, 16  # held in memory, as features and as whole photos
# Far more are rejected than expected if the share is this much higher, and chance would so seldom give it.
EXCESS, CHANCE = 0.1, 0.01

Seen = Iterator[tuple[pd.DataFrame, Arrays]]  # a part at a time: `path` and `problem`, and the readable ones' outputs


class Screen(Protocol):
    """A model of the pipeline (`StoredScreen`), or what was fitted on anyone's training photos (`Support`)."""

    @property
    def name(self) -> str: ...

    @property
    def whole_frames(self) -> bool:
        """Whether it sees all of a photo, and not its centre square."""

    @property
    def trained_on(self) -> np.ndarray:
        """The training photos' hashes, as `hash_numbers` gives them."""

    def predict(self, photos: Photos) -> Arrays: ...

    def answers(self, outputs: Arrays) -> Arrays:
        """Its own `prediction` and `probability`, as far as it has them."""


@dataclass(frozen=True)
class Rule:
    """A photo is accepted if its score is at most the promised threshold."""

    detector: str
    scorer: Scorer
    promised: Promise

    def accepts(self, outputs: Arrays) -> np.ndarray:
        return self.scorer(outputs) <= self.promised.threshold


def see_files(screen: Screen, files: pd.DataFrame, embed: Embed) -> Seen:
    """Many files, on every core and through the cache. Each has a `path`, the whole `file`, and perhaps a `box`."""
    files = files.reset_index(drop=True)
    if "box" not in files:
        files = files.assign(box=WHOLE if screen.whole_frames else "")
    for start in range(0, len(files), FILES_AT_ONCE):
        photos = NewPhotos(files[start : start + FILES_AT_ONCE], embed, problems={})
        try:
            outputs = screen.predict(photos)
        except NothingReadable:
            outputs = {}
        rows = photos.rows[["path"]].assign(problem=photos.rows["file"].map(photos.problems))
        readable = (rows["problem"] == "").to_numpy()
        yield rows, {name: values[readable] for name, values in outputs.items() if readable.any()}


def see_pictures(screen: Screen, pictures: Sequence[Any], encoders: ReadyEncoders) -> Seen:
    """PIL images, files or bytes, with the least wait for each."""
    for start in range(0, len(pictures), PICTURES_AT_ONCE):
        rows = []
        views = []
        for picture in pictures[start : start + PICTURES_AT_ONCE]:
            path = fspath(picture) if isinstance(picture, str | PathLike) else getattr(picture, "filename", "")
            try:
                views.append(open_picture(picture, WHOLE if screen.whole_frames else ""))
                rows.append({"path": path, "problem": ""})
            except Unreadable as problem:
                rows.append({"path": path, "problem": str(problem)})
        outputs = screen.predict(Pictures(views, encoders)) if views else {}
        yield pd.DataFrame(rows, range(start, start + len(rows))), outputs


def decide(
    screen: Screen, scorer: Scorer, threshold: float, seen: Iterable[tuple[pd.DataFrame, Arrays]], given: Arrays
) -> pd.DataFrame:
    """COLUMNS for each photo. `given` has a row for each in what is known of a guarded model's answers, or is empty."""
    parts = []
    for rows, outputs in seen:
        readable = rows.index[rows["problem"] == ""]
        columns = {}
        if outputs:
            theirs = {name: values[readable] for name, values in given.items()}
            columns = screen.answers(outputs) | theirs | {"ood_score": scorer(outputs | theirs)}
        parts.append(rows.join(pd.DataFrame({name: columns[name] for name in COLUMNS if name in columns}, readable)))
    table = pd.concat(parts or [pd.DataFrame()]).reindex(columns=COLUMNS)
    return table.assign(decision=np.where(table["ood_score"] <= threshold, "accept", "reject"))


def surprise(table: pd.DataFrame, keep: float, good: object, with_answers: bool) -> list[str]:
    """A sentence if far more were rejected than expected. `good` is the folder that it was calibrated on, if any."""
    readable = table["ood_score"].notna().sum()
    rejected = readable - (table["decision"] == "accept").sum()
    expected = 1 - keep
    if rejected <= (expected + EXCESS) * readable or binom.sf(rejected - 1, readable, expected) > CHANCE:
        return []
    cure = f"add some like them to {good}" if good else "put some that you have checked in a folder for --calibrate"
    return [
        f"It rejected {rejected / readable:.0%} of the readable photos, far more than the {percent(expected)} "
        f"expected of good ones{' with a right answer' * with_answers}. Look at the rejected photos. "
        f"If many are good, {cure}."
    ]
