"""A quick search for where one thumbnail lies in another, at any angle, mirrored or not.

An *outline* is the broad pattern of light and dark in a disc, as its weights on polynomials of low degree. A turned
polynomial is another of the same degree, so turning an outline is one small matrix product. One photo's outline is
taken at many zooms and shifts, the other's is turned to every angle, and a last product compares them all.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.polynomial import polyvander2d

from shiftset.corpus.clean.alignment import detail, places, smoother
from shiftset.io.arrays import unit

SIDE = 16  # samples along a side of the picture that outlines are taken from
RADIUS = 0.5  # of the disc, in sides. Its weight fades towards the rim, which leaves out filled corners.
DEGREE = 10
ANGLES = 24
ZOOMS = (1.0, 0.83, 0.68, 0.56)  # about equal ratios. Refining reaches on to a crop of half of each side.
STEP = 0.09  # between two shifts, as a share of the zoom
NEAR, FAR = 1, 3  # an `overhang`: the shifts beyond the frame, where a crop from the end of an oblong photo lies
FLAT = 2.0  # grey levels between samples that make no edge
SIGNATURE = 96  # numbers
ZOOM_PRIOR, TILT_PRIOR = (
    0.1,
    0.1,
)  # a slight handicap for the many small or tilted views, which fit more often by chance


def patterns(grey: np.ndarray) -> np.ndarray:
    """(n, SIDE²): what the outlines of thumbnails are taken from. No filled corner or black patch outweighs the rest.

    It is the sum of the broad detail, and of how the directions of finer edges spread, whatever their strength.
    """
    fine = _shrunk(grey.astype(np.float32), 2 * SIDE)
    down, across = np.gradient(fine, axis=(1, 2))
    steepness = np.sqrt(down**2 + across**2 + FLAT**2)
    spread = np.gradient(down / steepness, axis=1) + np.gradient(across / steepness, axis=2)  # negative at a light spot
    broad, edges = detail(_shrunk(fine, SIDE)), _shrunk(spread, SIDE, radius=1.6)
    return unit(unit(broad.reshape(len(grey), SIDE**2)) - unit(edges.reshape(len(grey), SIDE**2)))


def central(patterns: np.ndarray) -> np.ndarray:
    """(n, weights): each photo's outline in the middle of its frame."""
    return unit(patterns @ _readers(NEAR)[:, 0])


def signatures(outlines: np.ndarray) -> np.ndarray:
    """(n, SIGNATURE) numbers that no turn or mirror changes: the best fit, over all of them, to fixed random outlines.

    This is max filtering (Cahill, Iverson, Mixon and Packer, 2022).
    """
    templates = np.random.default_rng(0).standard_normal((outlines.shape[1], SIGNATURE), np.float32)
    return (_turned(outlines) @ templates).max(axis=1)


def best_poses(
    patterns: np.ndarray, moving: np.ndarray, outlines: np.ndarray, overhang: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `outlines`, its best correlation with a part of the pattern at the place `moving`, and that pose."""
    views_tried = _views(overhang)
    readers = _readers(overhang)
    views = (patterns @ readers.reshape(len(readers), -1)).reshape(len(patterns), *readers.shape[1:])
    views /= np.sqrt(np.einsum("pvw,pvw->pv", views, views) + 1e-9)[..., None]
    views *= (views_tried[:, :1] ** ZOOM_PRIOR).astype(np.float32)
    tilt = np.abs(_turns()[:, 0].prod(axis=1, keepdims=True))  # cosine times sine, which is 0 at every quarter turn
    turned = _turned(outlines) * (1 - TILT_PRIOR * tilt).astype(np.float32)
    fits = np.empty(len(moving), np.float32)
    best = np.empty(len(moving), int)
    for photo in np.unique(moving):
        own = np.flatnonzero(moving == photo)
        table = (turned[own].reshape(-1, turned.shape[2]) @ views[photo].T).reshape(len(own), -1)
        best[own] = table.argmax(axis=1)
        fits[own] = table[np.arange(len(own)), best[own]]
    turn, view = np.divmod(best, len(views_tried))
    zoom, shift = np.split(views_tried[view], [1], axis=1)
    return fits, np.dstack([zoom[..., None] * _turns()[turn], shift]).astype(np.float32)


def _turned(outlines: np.ndarray) -> np.ndarray:
    """(n, turns, weights)"""
    turners = _turners()
    return (outlines @ turners.reshape(len(turners), -1)).reshape(len(outlines), *turners.shape[1:])


def _shrunk(pictures: np.ndarray, side: int, radius: float = 1) -> np.ndarray:
    sampler = smoother(places(side, 1), np.array([radius / side]), pictures.shape[1])[0]
    return sampler @ pictures @ np.ascontiguousarray(sampler.T)


@cache
def _views(overhang: int) -> np.ndarray:
    """(views, 3): zoom, shift down and shift across. The first is the middle of the whole frame."""
    views: list[tuple[float, ...]] = []
    for zoom in ZOOMS:
        steps = int((1 - zoom) / 2 / (STEP * zoom)) + overhang
        shifts = sorted(STEP * zoom * np.arange(-steps, steps + 1), key=abs)
        views += product([zoom], shifts, shifts)
    return np.array(views)


@cache
def _turns() -> np.ndarray:
    """(turns, 2, 2): every angle, plain and then mirrored."""
    angles = np.linspace(0, 2 * np.pi, ANGLES, endpoint=False)
    plain = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    return np.concatenate([plain, plain * [1, -1]])


@cache
def _readers(overhang: int) -> np.ndarray:
    """(SIDE², views, weights), which takes a pattern to its outlines."""
    return np.stack([_basis((_grid() - view[1:]) / view[0]) for view in _views(overhang)], axis=1).astype(np.float32)


@cache
def _turners() -> np.ndarray:
    """(weights, turns, weights), which takes an outline to its turns."""
    return np.stack([_basis(_grid()).T @ _basis(_grid() @ turn.T) for turn in _turns()], axis=1).astype(np.float32)


@cache
def _grid() -> np.ndarray:
    return np.array(list(product(places(SIDE, 1), repeat=2)), np.float64)


def _basis(points: np.ndarray) -> np.ndarray:
    """(points, weights): polynomials that fade towards the rim, and are orthonormal on the grid."""
    return _monomials(points) @ _orthonormaliser()


@cache
def _orthonormaliser() -> np.ndarray:
    return np.linalg.inv(np.linalg.qr(_monomials(_grid()), mode="r"))


def _monomials(points: np.ndarray) -> np.ndarray:
    down, across = points.T / RADIUS
    fade = np.maximum(1 - down**2 - across**2, 0)
    low_degree = np.add.outer(range(DEGREE + 1), range(DEGREE + 1)).ravel() <= DEGREE
    return fade[:, None] * polyvander2d(down, across, [DEGREE, DEGREE])[:, low_degree]
