"""Whether two thumbnails show the same scene, allowing for a mirror, a crop, a stretch and a change of brightness.

A coarse search over zooms and shifts picks a start, a few Gauss-Newton steps align the pair, and the score is the
correlation of their fine detail. Detail is evened out over the frame first, so one strong outline cannot decide it.
The less of the frame has any, the closer the match must be: a speck in the sky matches nothing but its own pixels.

A *pose* is (zoom down, zoom across, shift down, shift across). With places measured from the centre, in sides of the
thumbnail, the moving photo shows at `zoom · place + shift` what the fixed one shows at `place`.
"""

from itertools import product

import numpy as np
import pandas as pd

from shiftset.corpus.clean.neighbours import blocks, in_threads
from shiftset.io.arrays import unit
from shiftset.io.images import THUMBNAIL

POSE = ["zoom_down", "zoom_across", "shift_down", "shift_across"]
IDENTITY = (1.0, 1.0, 0.0, 0.0)
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601

WINDOW = 0.74  # the share of the frame that is compared, which a crop of 10% a side leaves in view
ZOOMS = (0.8, 0.89, 1.0, 1.12, 1.25)  # equal ratios, out to a crop of 10% a side in either photo
SHIFTS = (-0.06, 0.0, 0.06)  # about what a crop of 10% on one side shifts the centre by
STARTS = np.array([(zoom, zoom, *shift) for zoom, *shift in product(ZOOMS, SHIFTS, SHIFTS)], dtype=np.float32)
COARSE, FINE = 8, 32  # samples along a side
SCHEDULE = ((16, 3), (FINE, 1))  # samples along a side, and the Gauss-Newton steps taken at that size
LONGEST_STEP = 0.08  # about the gap between two starts
LEAST_GAIN = 0.1  # keeps a step finite where the photos are unrelated
SMOOTHING = 1.5  # the radius of the triangular filter behind a sample, in steps between samples
DAMPING = 1e-3  # keeps the equations solvable for a blank photo

# Tuned on the planted copies and the specks in a sky of benchmarks/cleaning.py.
MIN_COARSE = 0.85  # the correlation at the best start, below which a pair is not aligned
NOISE = 1.0  # grey levels that count as no detail
FULL_DETAIL = 700  # of 900 samples; a picture with less must match more closely, by the power below
SPARSE_POWER = 1.25
LEAST_MISMATCH = 0.01  # what every pair is charged with
RESAVED_CHANGE = 1 / 8  # the most that saving again moves a thumbnail's pixel, as a share of its strongest edge
RESAVED_MEAN_CHANGE = 2  # grey levels


def align(pixels: np.ndarray, rows: np.ndarray, candidates: np.ndarray) -> pd.DataFrame:
    """Align the thumbnail of each of `rows` with those of its (n, k) candidates, which are places in `rows` or −1.

    The result has a line for each likely pair: the rows `moving` and `fixed`, whether the fixed photo is `mirrored`,
    the pose, and a `score` up to 1.
    """
    parts = blocks(len(rows))
    outlines = np.concatenate(in_threads(lambda part: _outlines(pixels[rows[part]]), parts))

    def compare(part: np.ndarray) -> pd.DataFrame:
        fits = _coarse_fits(pixels[rows[part]], outlines[candidates[part]])  # (photos, candidates, 2 · starts)
        photo, slot = np.nonzero((fits.max(axis=2) >= MIN_COARSE) & (candidates[part] >= 0))
        mirrored, start = np.divmod(fits[photo, slot].argmax(axis=1), len(STARTS))
        moving = rows[part[photo]]
        fixed = rows[candidates[part][photo, slot]]
        return _match(pixels[moving], pixels[fixed], mirrored == 1, STARTS[start]).assign(moving=moving, fixed=fixed)

    return pd.concat(in_threads(compare, parts, "Comparing photos"), ignore_index=True)


def step_solver(target: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """(n, 5, samples) least-squares solvers for `view ≈ gain · (target + slopes · step) + offset`.

    `target` is (n, height, width), sampled at the places `down` and `across`.
    """
    slope_down, slope_across = np.gradient(target, down[1] - down[0], across[1] - across[0], axis=(1, 2))
    terms = [slope_down * down[:, None], slope_across * across, slope_down, slope_across, target, np.ones_like(target)]
    design = np.stack(terms, axis=1).reshape(len(target), len(terms), down.size * across.size).astype(np.float64)
    return np.linalg.inv(design @ design.mT + DAMPING * np.eye(len(terms)))[:, :-1] @ design


def improved(pose: np.ndarray, solver: np.ndarray, view: np.ndarray) -> np.ndarray:
    """The (n, 4) poses after one Gauss-Newton step, given what the moving photos show at the present ones."""
    fit = (solver @ view.reshape(len(pose), solver.shape[2], 1))[:, :, 0]
    step = (fit[:, :4] / np.maximum(fit[:, 4:], LEAST_GAIN)).clip(-LONGEST_STEP, LONGEST_STEP)
    return (pose - np.tile(pose[:, :2], 2) * step).astype(np.float32)


def _outlines(pixels: np.ndarray) -> np.ndarray:
    """(n, 2, COARSE²): each thumbnail's window at the coarsest, plain and mirrored."""
    plain = _centre(_grey(pixels), COARSE)
    return _standard(np.stack([plain, plain[:, :, ::-1]], axis=1).reshape(len(pixels), 2, -1))


def _coarse_fits(pixels: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """The correlation of each photo, seen from each start, with the (n, k, 2, COARSE²) outlines of its candidates."""
    grey = _grey(pixels)
    (count, candidates) = outlines.shape[:2]
    zooms = [_sampler(np.full(len(SHIFTS), zoom), np.array(SHIFTS), COARSE).reshape(-1, THUMBNAIL) for zoom in ZOOMS]
    views = np.stack([zoom @ grey @ zoom.T for zoom in zooms], axis=1)
    views = views.reshape(count, len(ZOOMS), len(SHIFTS), COARSE, len(SHIFTS), COARSE).swapaxes(3, 4)
    views = _standard(views.reshape(count, len(STARTS), -1))
    return (outlines.reshape(count, -1, COARSE**2) @ views.mT).reshape(count, candidates, -1)


def _match(moving: np.ndarray, fixed: np.ndarray, mirrored: np.ndarray, pose: np.ndarray) -> pd.DataFrame:
    """Refine the rough poses of pairs of thumbnails, and score them."""
    resaved = _only_resaved(moving, fixed)
    mirrored = mirrored & ~resaved
    moving = _grey(moving)
    fixed = _grey(fixed)
    fixed[mirrored] = fixed[mirrored, :, ::-1]
    for size, steps in SCHEDULE:
        target = _centre(fixed, size)
        solver = step_solver(target, _places(size), _places(size))
        for _ in range(steps):
            pose = improved(pose, solver, _view(moving, pose, size))
    aligned = _detail_score(_view(moving, pose, FINE), target)
    # Before a fixed camera, the steps may follow the animal and lose the scene.
    unmoved = np.maximum(_detail_score(_centre(moving, FINE), target), resaved)
    pose[unmoved > aligned] = IDENTITY
    score = np.maximum(aligned, unmoved).astype(float).round(4)
    return pd.DataFrame(pose, columns=POSE).assign(mirrored=mirrored, score=score)


def _detail_score(view: np.ndarray, target: np.ndarray) -> np.ndarray:
    a, b = _detail(view), _detail(target)
    detail = np.sqrt((a * a).sum(axis=(1, 2)) * (b * b).sum(axis=(1, 2))) + 1e-6
    mismatch = 1 - (a * b).sum(axis=(1, 2)) / detail + LEAST_MISMATCH
    return (1 - mismatch * np.maximum(FULL_DETAIL / detail, 1) ** SPARSE_POWER).clip(0, 1)


def _only_resaved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two thumbnails differ as little as saving again makes them, measured against their own contrast."""
    same = np.zeros(len(a), dtype=bool)
    close = np.abs(a[:, ::8, ::8].astype(np.int16) - b[:, ::8, ::8]).mean(axis=(1, 2, 3)) <= RESAVED_MEAN_CHANGE
    one, other = _grey(a[close]), _grey(b[close])
    strongest_edge = np.abs(np.diff(one, axis=2)).max(axis=(1, 2))
    same[close] = np.abs(one - other).max(axis=(1, 2)) <= RESAVED_CHANGE * strongest_edge
    return same


def _centre(grey: np.ndarray, size: int) -> np.ndarray:
    return _view(grey, np.array([IDENTITY]), size)


def _view(grey: np.ndarray, pose: np.ndarray, size: int) -> np.ndarray:
    return _sampler(pose[:, 0], pose[:, 2], size) @ grey @ _sampler(pose[:, 1], pose[:, 3], size).mT


def _places(size: int) -> np.ndarray:
    return (((np.arange(size) + 0.5) / size - 0.5) * WINDOW).astype(np.float32)


def _sampler(zoom: np.ndarray, shift: np.ndarray, size: int) -> np.ndarray:
    """(n, size, 64) matrices that take `size` smoothed samples along one axis of a zoomed and shifted window."""
    zoom, shift = (values.astype(np.float32)[:, None, None] for values in (zoom, shift))
    centres = ((_places(size)[:, None] * zoom + shift + 0.5) * THUMBNAIL - 0.5).clip(0, THUMBNAIL - 1)
    radius = np.maximum(zoom * (SMOOTHING * WINDOW * THUMBNAIL / size), 1)
    weights = np.maximum(radius - np.abs(np.arange(THUMBNAIL, dtype=np.float32) - centres), 0)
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
