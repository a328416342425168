"""A close look at two photos whose thumbnails match: are they versions of one exposure, or has something changed?

An augmenter moves, recolours and blanks a picture, but it adds nothing to it. So once the two are laid over each other,
every edge in one must be in the other too. That tells versions from a fixed camera's frames, in which an animal moves.
"""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, label, map_coordinates, maximum_filter, minimum_filter

from shiftset.corpus.clean.alignment import IDENTITY, LUMA, zooms

MOST_SAMPLES = 112  # along the shorter side
PIXELS_PER_SAMPLE = 2  # at least
LEAST_SAMPLES = 64  # so that a thumbnail is seen whole
FINEST, BROADEST, PLACE = 0.9, 2.5, 2.5  # standard deviations in samples: of the edges compared, and of one place
RIM = 3  # samples around a blank or outside a frame that its edge still disturbs

FILLS = np.array([(0, 6), (110, 132), (249, 255)])  # black, grey and white, which augmenters blank with
FILL_NOISE, FILL_TINT = 3, 10  # grey levels that JPEG leaves in a blank
SMALLEST_PATCH = 3  # samples along a side
LEAST_TILT = 0.03  # radians from a quarter turn, beyond which the corners may be filled with anything
LEAST_COMPARED = 0.25  # the share of the fixed photo that must be left to compare

# Set between the planted versions of benchmarks/cleaning.py and its frames.
LEAST_MOVE = 0.03  # in any entry of a pose
LEAST_RECOLOURING = 5  # grey levels, on average
FAINT = 3.0  # grey levels of an edge that is not missed
TOLERANCE = 0.35  # where 0 is the same edges, and 1 is unrelated ones


def change(moving: Image.Image, fixed: Image.Image, pose: np.ndarray) -> float:
    """The largest change at any place, in units of what augmenting explains: above 1, the photos are not versions."""
    zoom = float(zooms(pose))
    samples = np.clip(min(min(fixed.size), min(moving.size) * zoom) / PIXELS_PER_SAMPLE, LEAST_SAMPLES, MOST_SAMPLES)
    other = _with_shorter_side(fixed, samples)
    in_fixed = (np.moveaxis(np.indices(other.shape[:2]), 0, 2) + 0.5) / other.shape[:2] - 0.5  # in its own sides
    in_moving = ((in_fixed * _extent(fixed)) @ pose[:, :2].T + pose[:, 2]) / _extent(moving)
    one = _sampled(_with_shorter_side(moving, samples / zoom), in_moving)
    tilted = np.abs(pose[:, :2]).min(axis=1).max() > LEAST_TILT
    compared = _in_frame(in_fixed, tilted) & _in_frame(in_moving, tilted)
    patches = compared & _patches(one, other)
    compared = minimum_filter(compared & ~patches, 2 * RIM + 1, mode="constant")
    if compared.mean() < LEAST_COMPARED:
        return np.inf
    moved = np.abs(pose - IDENTITY).max() > LEAST_MOVE
    if not (moved or patches.any() or np.abs(one - other)[compared].mean() > LEAST_RECOLOURING):
        return np.inf  # nothing was edited, so these are copies, or frames in which little happens
    # Making a photo grey keeps its luma, and turning its hues keeps its lightness.
    by_luma = _mismatch(one @ LUMA, other @ LUMA, compared)
    by_lightness = _mismatch(np.mean(_extremes(one), axis=0), np.mean(_extremes(other), axis=0), compared)
    return float(np.minimum(by_luma, by_lightness).max() / TOLERANCE)


def _sampled(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`places` are (height, width, 2), measured from the centre in the picture's own sides."""
    points = np.moveaxis((places + 0.5) * picture.shape[:2] - 0.5, 2, 0)
    return np.dstack([map_coordinates(picture[..., colour], points, order=1, mode="nearest") for colour in range(3)])


def _in_frame(places: np.ndarray, tilted: bool) -> np.ndarray:
    """Of a photo that may have filled corners, only the inscribed ellipse counts."""
    down, across = np.abs(np.moveaxis(places, 2, 0))
    return (np.hypot(down, across) if tilted else np.maximum(down, across)) < 0.5


def _patches(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The blanks that only one of two pictures has. A black night or a white backdrop is in both, and is no patch."""
    blanks = _blanks(one), _blanks(other)
    patches = np.zeros(one.shape[:2], dtype=bool)
    for own, others in (blanks, blanks[::-1]):
        regions = label(own)[0]
        shared = np.bincount(regions.ravel(), others.ravel()) > np.bincount(regions.ravel()) / 2
        patches |= own & ~shared[regions]
    return patches


def _blanks(picture: np.ndarray) -> np.ndarray:
    luma = picture @ LUMA
    lowest = minimum_filter(luma, SMALLEST_PATCH)
    highest = maximum_filter(luma, SMALLEST_PATCH)
    colourless = np.ptp(_extremes(picture), axis=0) <= FILL_TINT
    is_fill = np.any([(lowest >= low) & (highest <= high) for low, high in FILLS], axis=0)
    return maximum_filter(is_fill & colourless & (highest - lowest <= FILL_NOISE), SMALLEST_PATCH)


def _mismatch(one: np.ndarray, other: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """How unlike two grey pictures' edges are at each place: 1 less SSIM's contrast and structure terms."""
    weights = compared.astype(np.float32)
    greys = np.stack([one * weights, other * weights, weights])
    fine, broad = (gaussian_filter(greys, (0, sigma, sigma)) for sigma in (FINEST, BROADEST))
    a, b = (fine[:2] / (fine[2] + 1e-6) - broad[:2] / (broad[2] + 1e-6)) * weights  # nothing left out blurs in
    a = a * (np.abs(b).sum() + 1) / (np.abs(a).sum() + 1)
    return gaussian_filter((a - b) ** 2, PLACE) / (gaussian_filter(a * a + b * b, PLACE) + FAINT**2)


def _extremes(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest of each sample's three colours. Their mean is its lightness."""
    colours = np.moveaxis(picture, 2, 0).copy()
    return colours.min(axis=0), colours.max(axis=0)


def _extent(photo: Image.Image) -> np.ndarray:
    """Height and width, in shorter sides."""
    return np.array([photo.height, photo.width]) / min(photo.size)


def _with_shorter_side(photo: Image.Image, samples: float) -> np.ndarray:
    height, width = (_extent(photo) * samples).round().astype(int)
    return np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR), np.float32)
