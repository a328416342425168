"""Zooming in on a small subject. A ViT's attention finds it, and a square around it stands in for the photo."""

from math import isqrt
from typing import NamedTuple

import numpy as np
from PIL import Image

# Chosen by eye on iNaturalist photos of birds.
FAINT = 0.1  # of the strongest patch's weight; a patch with less is background
SPREADS = 4.5  # the square's side in standard deviations of the weights. Even weights would need √12, which is 3.5.
LEAST_SIDE, LARGEST_SIDE = 0.35, 0.75  # a smaller square has too few pixels, and a larger gains nothing


class Square(NamedTuple):
    """A part of a photo, in sides of the photo's centre square. Its middle is measured from the photo's middle."""

    across: float
    down: float
    side: float

    def cut_from(self, photo: Image.Image) -> Image.Image:
        """A square that would cross the photo's edge is moved inside."""
        size = np.array(photo.size)
        frame = min(photo.size)
        side = max(1, round(self.side * frame))
        middle = size / 2 + np.array([self.across, self.down]) * frame
        left, top = np.clip(np.round(middle - side / 2), 0, size - side).astype(int).tolist()
        return photo.crop((left, top, left + side, top + side))


def find_subjects(attention: np.ndarray) -> list[Square | None]:
    """From the class token's (photos, patches) attention, the square around each subject, unless that is large."""
    weights = np.square(attention, dtype=np.float64)
    weights[weights < FAINT * weights.max(axis=1, keepdims=True)] = 0
    weights /= weights.sum(axis=1, keepdims=True)

    grid = isqrt(attention.shape[1])
    down, across = (np.indices((grid, grid)).reshape(2, -1) + 0.5) / grid - 0.5
    places = np.column_stack([across, down])  # (patches, 2)
    middles = np.einsum("ip,pa->ia", weights, places)  # unlike a matrix product, it rounds alike in any batch
    variances = np.einsum("ip,pa->ia", weights, places**2) - middles**2 + 1 / (12 * grid**2)  # the last: within a patch
    sides = np.maximum(SPREADS * np.sqrt(variances.max(axis=1)), LEAST_SIDE)
    squares = (Square(*row) for row in np.column_stack([middles, sides]).tolist())
    return [square if square.side <= LARGEST_SIDE else None for square in squares]
