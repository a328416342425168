"""Whether two thumbnails show the same picture, allowing for a mirror, a crop, a stretch and a change of brightness.

A coarse search over zooms and shifts picks a start, a few Gauss-Newton steps align the pair, and the score is the
correlation of their fine detail. Detail is evened out over the frame first, so one strong outline cannot decide it.
The less of the frame has any, the closer the match must be: a speck in the sky matches nothing but its own pixels.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from shiftset.core.arrays import unit
from shiftset.core.console import progress
from shiftset.core.images import THUMBNAIL
from shiftset.core.machine import cores

WINDOW = 0.74  # the share of the frame that is compared, which a crop of 10% a side leaves in view
ZOOMS = (0.8, 0.89, 1.0, 1.12, 1.25)
SHIFTS = (-0.06, 0.0, 0.06)
COARSE, FINE = 8, 32  # samples along a side
MIN_COARSE = 0.85
NOISE = 1.0  # grey levels that count as no detail
FULL_DETAIL = 700  # of 900 samples; a picture with less must match that much more closely
DOUBT = 0.01  # mismatch that every pair is charged with
BLOCK = 256
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def match_scores(pixels: np.ndarray, rows: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, ...]:
    """Compare each photo with its candidates (−1 for none). Return (a, b, score) for the likely pairs."""
    blocks = [np.arange(start, min(start + BLOCK, len(rows))) for start in range(0, len(rows), BLOCK)]
    centre = _sampler(np.ones(1), np.zeros(1), COARSE)[0]
    zooms = [_sampler(np.full(len(SHIFTS), zoom), np.array(SHIFTS), COARSE).reshape(-1, THUMBNAIL) for zoom in ZOOMS]
    poses = np.array([(zoom, zoom, *shift) for zoom, *shift in product(ZOOMS, SHIFTS, SHIFTS)], dtype=np.float32)

    def sketch(block: np.ndarray) -> np.ndarray:
        plain = centre @ _grey(pixels[rows[block]]) @ centre.T
        return _standard(np.stack([plain, plain[:, :, ::-1]], axis=1).reshape(len(block), 2, -1))

    def compare(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        grey, count = _grey(pixels[rows[block]]), len(block)
        views = np.stack([zoom @ grey @ zoom.T for zoom in zooms], axis=1)
        views = views.reshape(count, len(ZOOMS), len(SHIFTS), COARSE, len(SHIFTS), COARSE).swapaxes(3, 4)
        views = _standard(views.reshape(count, len(poses), -1))
        fits = sketches[candidates[block]].reshape(count, -1, COARSE**2) @ views.mT
        fits = fits.reshape(count, candidates.shape[1], -1)
        a, slot = np.nonzero((fits.max(axis=2) >= MIN_COARSE) & (candidates[block] >= 0))
        b = candidates[block][a, slot]
        mirrored, pose = np.divmod(fits[a, slot].argmax(axis=1), len(poses))
        others = pixels[rows[b]]
        other = _grey(others)
        other[mirrored == 1] = other[mirrored == 1, :, ::-1]
        score = _aligned_score(grey[a], other, poses[pose])
        advance(count)
        return block[a], b, np.maximum(score, _same_pixels(pixels[rows[block[a]]], others))

    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool, progress("Comparing photos", len(rows)) as advance:
        sketches = np.concatenate(list(pool.map(sketch, blocks)))
        return tuple(np.concatenate(parts) for parts in zip(*pool.map(compare, blocks)))


def _aligned_score(moving: np.ndarray, fixed: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """`pose` holds the zooms, then the shifts (down, across), at which `moving` roughly shows what `fixed` does."""
    for size, steps in ((16, 3), (FINE, 1)):
        centre = _sampler(np.ones(1), np.zeros(1), size)[0]
        target = centre @ fixed @ centre.T
        places = _places(size)
        down, across = np.gradient(target, WINDOW / size, axis=(1, 2))
        slopes = np.stack([down * places[:, None], across * places, down, across, target, np.ones_like(target)], 1)
        slopes = slopes.reshape(len(pose), 6, size * size).astype(np.float64)
        solver = np.linalg.solve(slopes @ slopes.mT + 1e-3 * np.eye(6), slopes)[:, :5]
        for _ in range(steps):  # view ≈ gain · (target + slopes · step) + offset
            fit = (solver @ _view(moving, pose, size).reshape(len(pose), size * size, 1))[:, :, 0]
            step = (fit[:, :4] / np.maximum(fit[:, 4:], 0.1)).clip(-0.08, 0.08)
            pose = (pose - np.tile(pose[:, :2], 2) * step).astype(np.float32)
    a, b = _detail(_view(moving, pose, FINE)), _detail(target)
    detail = np.sqrt((a * a).sum(axis=(1, 2)) * (b * b).sum(axis=(1, 2))) + 1e-6
    mismatch = 1 - (a * b).sum(axis=(1, 2)) / detail + DOUBT
    return (1 - mismatch * np.maximum(FULL_DETAIL / detail, 1) ** 1.25).clip(0, 1)


def _same_pixels(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """1 where two thumbnails differ as little as saving again makes them, measured against their own contrast."""
    same = np.zeros(len(a))
    close = np.flatnonzero(np.abs(a[:, ::8, ::8].astype(np.int16) - b[:, ::8, ::8]).mean(axis=(1, 2, 3)) <= 2)
    one, other = _grey(a[close]), _grey(b[close])
    contrast = np.abs(np.diff(one, axis=2)).max(axis=(1, 2))
    same[close] = np.abs(one - other).max(axis=(1, 2)) <= contrast / 8
    return same


def _view(grey: np.ndarray, pose: np.ndarray, size: int) -> np.ndarray:
    return _sampler(pose[:, 0], pose[:, 2], size) @ grey @ _sampler(pose[:, 1], pose[:, 3], size).mT


def _places(size: int) -> np.ndarray:
    return (((np.arange(size) + 0.5) / size - 0.5) * WINDOW).astype(np.float32)


def _sampler(zoom: np.ndarray, shift: np.ndarray, size: int) -> np.ndarray:
    """(n, size, 64) matrices that take `size` smoothed samples along one axis of a zoomed and shifted window."""
    zoom, shift = (values.astype(np.float32)[:, None, None] for values in (zoom, shift))
    centres = ((_places(size)[:, None] * zoom + shift + 0.5) * THUMBNAIL - 0.5).clip(0, THUMBNAIL - 1)
    reach = np.maximum(zoom * (1.5 * WINDOW * THUMBNAIL / size), 1)
    weights = np.maximum(reach - np.abs(np.arange(THUMBNAIL, dtype=np.float32) - centres), 0)
    return weights / weights.sum(axis=2, keepdims=True)


def _detail(view: np.ndarray) -> np.ndarray:
    """What a blur removes, in units of its own local strength."""
    offsets = np.arange(FINE, dtype=np.float32)
    blur = np.maximum(3 - np.abs(offsets - offsets[:, None]), 0)
    blur /= blur.sum(axis=1, keepdims=True)
    detail = view - blur @ view @ blur.T
    return (detail / np.sqrt(blur @ (detail * detail) @ blur.T + NOISE**2))[:, 1:-1, 1:-1]


def _grey(pixels: np.ndarray) -> np.ndarray:
    return (pixels.reshape(-1, 3).astype(np.float32) @ LUMA).reshape(pixels.shape[:-1])


def _standard(rows: np.ndarray) -> np.ndarray:
    return unit(rows - rows.mean(axis=-1, keepdims=True))
