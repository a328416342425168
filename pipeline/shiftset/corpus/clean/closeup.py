"""Opening the photos of matched pairs, to see whether they are copies or versions of each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
PLAINLY_DIFFERENT = 1.75  # a measure of thumbnails that spares opening the originals; copies and versions stay below it
VERSION_SIDE = 320  # pixels that a large JPEG is decoded at, to see whether it is a version

View = tuple[Image.Image, Image.Image, np.ndarray]  # a moving photo, a fixed one and their pose


@dataclass(frozen=True)
class Closeup:
    """Photos are known by their scanned rows, and pairs are as `Matcher.match` gives them."""

    files: Mapping[int, PhotoFile]
    pixels: np.ndarray

    @classmethod
    def of(cls, photos: pd.DataFrame, root: Path | str, pixels: np.ndarray) -> "Closeup":
        return cls(dict(zip(photos.index, with_boxes(source_files(root, photos), photos))), pixels)

    def are_copies(self, pairs: pd.DataFrame) -> np.ndarray:
        def is_copy(moving: int, fixed: int, pose: np.ndarray) -> bool:
            if copies.difference(*self._thumbnails(moving, fixed, pose), thumbnails=True) > PLAINLY_DIFFERENT:
                return False
            return copies.difference(*self._originals(moving, fixed, pose), thumbnails=False) <= 1

        return _each_pair(is_copy, pairs, "Looking at likely copies")

    def are_versions(self, pairs: pd.DataFrame) -> np.ndarray:
        def is_version(moving: int, fixed: int, pose: np.ndarray) -> bool:
            if versions.change(*self._thumbnails(moving, fixed, pose)) > PLAINLY_DIFFERENT:
                return False
            return versions.change(*self._originals(moving, fixed, pose, VERSION_SIDE)) <= 1

        return _each_pair(is_version, pairs, "Looking at likely versions")

    def _thumbnails(self, moving: int, fixed: int, pose: np.ndarray) -> View:
        return Image.fromarray(self.pixels[moving]), Image.fromarray(self.pixels[fixed]), pose

    def _originals(self, moving: int, fixed: int, pose: np.ndarray, least_side: int | None = None) -> View:
        one, other = (_open(self.files[row], least_side) for row in (moving, fixed))
        exact_poses = refine(_grey_square(one), _grey_square(other), pose[None], SAMPLES, STEPS)[0]
        return one, other, exact_poses[0]


def _each_pair(test: Callable[[int, int, np.ndarray], bool], pairs: pd.DataFrame, title: str) -> np.ndarray:
    each = list(zip(pairs["moving"], pairs["fixed"], poses_of(pairs)))
    return np.array(in_threads(lambda pair: test(*pair), each, title), dtype=bool)


def _open(file: PhotoFile, least_side: int | None) -> Image.Image:
    try:
        return open_view(file, least_side)
    except Unreadable as problem:
        raise ShiftsetError(
            f"{file} has gone or changed since it was listed ({problem}). Put it back, or run `shiftset run`."
        ) from problem


def _grey_square(photo: Image.Image) -> np.ndarray:
    return np.asarray(ImageOps.fit(photo.convert("L"), (SIDE, SIDE), Image.Resampling.BILINEAR))[None]
