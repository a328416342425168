"""Opening the photos of matched pairs, to see whether they are copies or versions of each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from shiftset.corpus.clean import copies, versions
from shiftset.corpus.clean.alignment import refine
from shiftset.corpus.clean.matching import poses_of
from shiftset.corpus.clean.neighbours import in_threads
from shiftset.io.errors import ShiftsetError
from shiftset.io.images import PhotoFile, Unreadable, open_view
from shiftset.schema.features import source_files, with_boxes

SIDE, SAMPLES, STEPS = 160, 64, 2  # of the grey squares that originals are aligned on, and of that alignment
PLAINLY_NO_COPY = 1.75  # a `difference` of thumbnails that spares opening the originals; copies stay below it
PLAINLY_NO_VERSION = 1.4  # the same for their `change`

Measure = Callable[[Image.Image, Image.Image, np.ndarray], float]  # of a moving photo, a fixed one and their pose


@dataclass(frozen=True)
class Closeup:
    """Photos are known by their scanned rows, and pairs are as `Matcher.match` gives them."""

    files: Mapping[int, PhotoFile]
    pixels: np.ndarray

    @classmethod
    def of(cls, photos: pd.DataFrame, root: Path | str, pixels: np.ndarray) -> "Closeup":
        return cls(dict(zip(photos.index, with_boxes(source_files(root, photos), photos))), pixels)

    def are_copies(self, pairs: pd.DataFrame) -> np.ndarray:
        of_thumbnails = partial(copies.difference, thumbnails=True)
        return self._look(pairs, of_thumbnails, PLAINLY_NO_COPY, copies.difference, "Looking at likely copies")

    def are_versions(self, pairs: pd.DataFrame) -> np.ndarray:
        return self._look(pairs, versions.change, PLAINLY_NO_VERSION, versions.change, "Looking at likely versions")

    def _look(self, pairs: pd.DataFrame, glance: Measure, limit: float, look: Measure, title: str) -> np.ndarray:
        """Where the thumbnails differ by at most `limit`, and then the originals by at most 1."""

        def agree(pair: tuple[int, int, np.ndarray]) -> bool:
            moving, fixed, pose = pair
            if glance(Image.fromarray(self.pixels[moving]), Image.fromarray(self.pixels[fixed]), pose) > limit:
                return False
            one, other = self._original(moving), self._original(fixed)
            exact_pose = refine(_grey_square(one), _grey_square(other), pose[None], SAMPLES, STEPS)[0][0]
            return look(one, other, exact_pose) <= 1

        return np.array(in_threads(agree, list(zip(pairs["moving"], pairs["fixed"], poses_of(pairs))), title), bool)

    def _original(self, row: int) -> Image.Image:
        try:
            return open_view(self.files[row])
        except Unreadable as problem:
            raise ShiftsetError(
                f"{self.files[row]} has gone or changed since it was listed ({problem}). "
                "Put it back, or run `shiftset run`."
            ) from problem


def _grey_square(photo: Image.Image) -> np.ndarray:
    return np.asarray(ImageOps.fit(photo.convert("L"), (SIDE, SIDE), Image.Resampling.BILINEAR))[None]
