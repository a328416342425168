"""A close look at two photos whose thumbnails match: is one a copy of the other, or does something in them differ?

The originals are aligned over all that they both show, and the darker is given the other's brightness. What saving,
resizing and sharpening then leave is faint and lies along edges. An animal that has moved, another animal or another
colour leaves more in some one place, so the largest difference decides and not the mean.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from PIL import Image, ImageOps
from scipy.ndimage import maximum_filter, morphological_gradient, uniform_filter

from shiftset.corpus.clean.alignment import LUMA

MOST_SAMPLES, LEAST_SAMPLES = 256, 4  # along a side of a view
PIXELS_PER_SAMPLE = 2.5  # at least, which averages away most of JPEG's ringing
MARGIN = 1.5  # pixels left out at the border, which resizing treats differently
LEAST_ZOOM = 0.015  # a smaller change of scale counts as none
CLIPPED = 120  # grey levels from the middle, beyond which a sample may have been cut off at black or white
MOST_GAIN, MOST_OFFSET = 1.5, 30  # a greater change of tone makes a black product a silver one
IDENTITY_WEIGHT = 0.001  # how firmly levels that the photo lacks are held where they are

# What a copy may differ by, in grey levels. Set between the planted copies of benchmarks/cleaning.py and its frames.
BRIGHTNESS_TOLERANCE, EDGE_TOLERANCE = 13, 0.2  # the second is a further share of the contrast at that place
COLOUR_TOLERANCE = 20  # JPEG stores colour coarsely
TINT_TOLERANCE, SATURATION_TOLERANCE = 4.5, 0.08  # the second is a further share of the area's saturation
PLACE, AREA = 3, 13  # samples along a side


def difference(moving: Image.Image, fixed: Image.Image, pose: np.ndarray, thumbnails: bool) -> float:
    """The largest difference at any place, in units of what copying explains: above 1, the photos are not copies.

    `thumbnails` says that these are not the originals, so that their sizes tell nothing.
    """
    same_size = moving.size == fixed.size
    moving, fixed = (photo.reduce(max(1, max(photo.size) // (2 * MOST_SAMPLES))) for photo in (moving, fixed))
    if pose[1, 1] < 0:
        fixed = ImageOps.mirror(fixed)
    pose = np.concatenate([np.abs(pose.diagonal()), pose[:, 2]])  # zoom and shift, each down and across
    if not thumbnails and same_size and np.abs(pose[:2] - 1).max() < LEAST_ZOOM:
        pose = np.array([1, 1, 0, 0])  # no crop shifts a photo and keeps its size and scale: the camera or animal moved
    overlap = Overlap.of(moving, fixed, pose)
    moving_view = overlap.view(moving, overlap.in_moving)
    fixed_view = overlap.view(fixed, overlap.in_fixed)
    # Either may be the one whose highlights or shadows were cut off, which cannot be undone.
    moving_toned = overlap.view(moving.point(_tone_curve(moving_view, fixed_view)), overlap.in_moving)
    fixed_toned = overlap.view(fixed.point(_tone_curve(fixed_view, moving_view)), overlap.in_fixed)
    return min(_largest_difference(moving_toned, fixed_view), _largest_difference(fixed_toned, moving_view))


@dataclass
class Overlap:
    """What both photos show, as [[top, left], [bottom, right]] in each one's places, and the samples taken of it."""

    in_moving: np.ndarray
    in_fixed: np.ndarray
    size: tuple[int, int]  # width, height

    @classmethod
    def of(cls, moving: Image.Image, fixed: Image.Image, pose: np.ndarray) -> "Overlap":
        zoom = pose[:2]
        shift = pose[2:]
        moving_frame = (_frame(moving) - shift) / zoom
        fixed_frame = _frame(fixed)
        corners = moving_frame.clip(fixed_frame[0], fixed_frame[1])
        extent = corners[1] - corners[0]
        pixels = min(min(fixed.size), min(moving.size) * zoom.min())  # to a unit of place, in the coarser photo
        samples = extent * min(pixels / PIXELS_PER_SAMPLE, MOST_SAMPLES / extent.max())
        height, width = (max(round(count), LEAST_SAMPLES) for count in samples)
        return cls(corners * zoom + shift, corners, (width, height))

    def view(self, photo: Image.Image, corners: np.ndarray) -> np.ndarray:
        shape = np.array([photo.height, photo.width])
        (top, left), (bottom, right) = (corners * shape.min() + shape / 2).clip(0, shape)
        return np.asarray(photo.resize(self.size, Image.Resampling.BILINEAR, (left, top, right, bottom)), np.float32)


def _frame(photo: Image.Image) -> np.ndarray:
    half = np.maximum(np.array([photo.height, photo.width]) / 2 - MARGIN, 0.5) / min(photo.size)
    return np.stack([-half, half])


def _tone_curve(source: np.ndarray, target: np.ndarray) -> list[int]:
    """A table for `Image.point` that takes one view's levels to the other's: one parabola for all three colours."""
    source = source[::2, ::2]
    target = target[::2, ::2]
    levels = np.arange(256)
    whole = maximum_filter(np.abs(target - 127.5), (PLACE, PLACE, 1)) < CLIPPED
    counts, sums = (np.bincount(source[whole].astype(int), weights, 256) for weights in (None, target[whole]))
    means = (sums + IDENTITY_WEIGHT * levels) / (counts + IDENTITY_WEIGHT)
    curve = polynomial.polyval(levels, polynomial.polyfit(levels, means, 2, w=np.sqrt(counts + IDENTITY_WEIGHT)))
    curve = curve.clip(levels / MOST_GAIN - MOST_OFFSET, levels * MOST_GAIN + MOST_OFFSET)
    return curve.clip(0, 255).round().astype(int).tolist() * 3


def _largest_difference(view: np.ndarray, target: np.ndarray) -> float:
    """Of two (height, width, 3) views: in brightness at a sample, in colour near it, or in tint over a wider area."""
    brightness = (view - target) @ LUMA
    colour = view - target - brightness[..., None]
    contrast = morphological_gradient(target @ LUMA, PLACE)
    saturation = np.ptp(_smoothed(target, AREA), axis=2, keepdims=True)
    ratios = (
        brightness / (BRIGHTNESS_TOLERANCE + EDGE_TOLERANCE * contrast),
        _smoothed(colour, PLACE) / COLOUR_TOLERANCE,
        _smoothed(colour, AREA) / (TINT_TOLERANCE + SATURATION_TOLERANCE * saturation),
    )
    return float(max(np.abs(ratio).max() for ratio in ratios))


def _smoothed(view: np.ndarray, side: int) -> np.ndarray:
    return uniform_filter(view, (side, side, 1))
