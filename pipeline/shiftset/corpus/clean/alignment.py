"""Laying one picture over another, and scoring how well their fine detail then agrees.

Detail is evened out over the frame, so tone and colour have no say, and one strong edge or blanked patch cannot decide.
The less of the frame has any, the closer the match must be: a speck in the sky matches nothing but its own pixels.

A *pose* is a 2 × 3 matrix. With places measured (down, across) from the centre, in shorter sides, the moving photo
shows at `pose @ (*place, 1)` what the fixed one shows at `place`.
"""

from functools import cache

import numpy as np

IDENTITY = np.eye(2, 3, dtype=np.float32)
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601

WINDOW = 0.74  # the share of the fixed photo that is compared, which a tilt of 25° leaves free of filled corners
FINE = 32  # samples along a side of it, for the score
SMOOTHING = 1.5  # the radius of the triangular filter behind a sample, in steps between samples
DETAIL_RADIUS = 3  # samples; what a blur of this radius removes is detail
LEAST_GAIN = 0.3  # keeps a step finite where the photos are unrelated
DAMPING = 1.0  # keeps the equations solvable for a blank photo
SLIGHT_TILT = 0.04  # radians
SLIGHT_CROP = 0.7  # the share of a side that is left
LONGEST_STEP = 0.15  # for any entry of a pose
OUTLIER = 1.0  # the squared difference of detail at which a place has a quarter of its weight

# Tuned on the planted copies and the specks in a sky of benchmarks/cleaning.py.
NOISE = 1.0  # grey levels that count as no detail
FULL_DETAIL = 700  # of 900 samples; a picture with less must match more closely, by the power below
SPARSE_POWER = 1.25
LEAST_MISMATCH = 0.01  # what every pair is charged with
RESAVED_CHANGE = 1 / 8  # the most that saving again moves a thumbnail's pixel, as a share of its strongest edge
RESAVED_MEAN_CHANGE = 2  # grey levels


def refine(
    moving: np.ndarray, fixed: np.ndarray, poses: np.ndarray, size: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The poses of (n, side, side) grey pairs after Gauss-Newton steps on `size`² samples, and how well they fitted.

    The steps are Baker and Matthews's inverse compositional ones. Places that disagree are given less weight.
    """
    target = _fixed_detail(fixed, size)
    slopes = np.stack(np.gradient(target, WINDOW / size, axis=(1, 2)), axis=1).reshape(len(poses), 2, 1, size**2)
    target = target.reshape(len(poses), size**2)
    design = np.hstack([(slopes * _window(size)).reshape(len(poses), 6, size**2), target[:, None]])
    source = _smoothed(moving, zooms(poses), size)
    for _ in range(steps):
        view, inside = _moving_detail(source, poses, size)
        disagreement = _blur(np.square(view - target.reshape(view.shape)))
        weights = (inside / np.square(1 + disagreement / OUTLIER)).reshape(len(poses), 1, size**2)
        weighted = design * weights
        normal = weighted @ design.mT + DAMPING * np.eye(7, dtype=np.float32)
        fit = np.linalg.solve(normal, weighted @ view.reshape(len(poses), size**2, 1))
        step = (fit[:, :6] / np.maximum(fit[:, 6:], LEAST_GAIN)).clip(-LONGEST_STEP, LONGEST_STEP)
        poses = poses - poses[:, :, :2] @ step.reshape(-1, 2, 3)
    return poses, _agreement(view * inside, target.reshape(view.shape))[0]


def score(moving: np.ndarray, fixed: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """From 0 to 1, how well the detail of grey pairs agrees in these poses."""
    view, inside = _moving_detail(_smoothed(moving, zooms(poses), FINE), poses, FINE)
    target = _fixed_detail(fixed, FINE)
    correlation, amount = _agreement((view * inside)[:, 1:-1, 1:-1], (target * inside)[:, 1:-1, 1:-1])
    mismatch = 1 - correlation + LEAST_MISMATCH
    return (1 - mismatch * np.maximum(FULL_DETAIL / amount, 1) ** SPARSE_POWER).clip(0, 1)


def only_resaved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two grey thumbnails differ as little as saving again makes them, measured against their own contrast."""
    one = a.astype(np.float32)
    change = np.abs(one - b)
    strongest_edge = np.abs(np.diff(one, axis=2)).max(axis=(1, 2))
    faint = change.max(axis=(1, 2)) <= RESAVED_CHANGE * strongest_edge
    return faint & (change.mean(axis=(1, 2)) <= RESAVED_MEAN_CHANGE)


def zooms(poses: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(np.linalg.det(poses[..., :2])))


def are_slight(poses: np.ndarray) -> np.ndarray:
    """Whether each pose is no more than a mirror and a light crop, as between two copies or two frames."""
    upright = (poses[:, 0, 0] > 0) & (np.abs(poses[:, [0, 1], [1, 0]]).max(axis=1) <= SLIGHT_TILT)
    zoom = np.abs(poses[:, [0, 1], [0, 1]])
    light = (zoom >= SLIGHT_CROP) & (zoom <= 1 / SLIGHT_CROP) & (np.abs(poses[:, :, 2]) <= 1 - SLIGHT_CROP)
    return upright & light.all(axis=1)


def greys(pixels: np.ndarray) -> np.ndarray:
    """(n, side, side) uint8 from colour pictures. The plain mean changes less than luma when hues are turned."""
    red, green, blue = np.moveaxis(pixels, -1, 0)
    return ((red.astype(np.uint16) + green + blue + 1) // 3).astype(np.uint8)


def detail(views: np.ndarray) -> np.ndarray:
    """What a blur removes, in units of its own local strength."""
    removed = views - _blur(views)
    return removed / np.sqrt(_blur(removed * removed) + NOISE**2)


def places(count: int, span: float) -> np.ndarray:
    """The centres of `count` equal steps across `span`."""
    return (((np.arange(count) + 0.5) / count - 0.5) * span).astype(np.float32)


def smoother(centres: np.ndarray, radii: np.ndarray, side: int) -> np.ndarray:
    """(radii, centres, side) matrices that take smoothed samples along one axis of a picture."""
    distances = np.abs(places(side, 1) - centres[:, None])
    weights = np.maximum(np.maximum(radii, 1 / side).astype(np.float32)[:, None, None] - distances, 0)
    return weights / weights.sum(axis=2, keepdims=True)


def _fixed_detail(grey: np.ndarray, size: int) -> np.ndarray:
    sampler = smoother(places(size, WINDOW), np.array([SMOOTHING * WINDOW / size]), grey.shape[1])[0]
    return detail(sampler @ grey.astype(np.float32) @ sampler.T)


def _smoothed(grey: np.ndarray, zooms: np.ndarray, size: int) -> np.ndarray:
    """The moving pictures, blurred so that `size` samples across their window miss nothing."""
    side = grey.shape[1]
    radii, which = np.unique(zooms.round(1) * SMOOTHING * WINDOW / size, return_inverse=True)
    blur = smoother(places(side, 1), radii, side)[which]
    return blur @ grey.astype(np.float32) @ blur.mT


def _moving_detail(source: np.ndarray, poses: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The detail of what the moving pictures show in the window, by bilinear sampling, and where they show any."""
    count, side, _ = source.shape
    points = poses @ _window(size)  # (n, 2, size²)
    inside = (np.abs(points[:, 0]) < 0.5) & (np.abs(points[:, 1]) < 0.5)
    points = ((points + 0.5) * side - 0.5).clip(0, side - 1.001)
    corner = np.floor(points)
    down, across = (points - corner).swapaxes(0, 1)
    first = (corner[:, 0] * side + corner[:, 1]).astype(int) + side**2 * np.arange(count)[:, None]
    top_left, top_right, low_left, low_right = (source.ravel()[by:].take(first) for by in (0, 1, side, side + 1))
    top = top_left + across * (top_right - top_left)
    low = low_left + across * (low_right - low_left)
    return detail((top + down * (low - top)).reshape(count, size, size)), inside.reshape(count, size, size)


@cache
def _window(size: int) -> np.ndarray:
    """(3, size²): each sample's place down and across, and 1."""
    down, across = np.meshgrid(places(size, WINDOW), places(size, WINDOW), indexing="ij")
    return np.stack([down, across, np.ones_like(down)]).reshape(3, -1)


def _agreement(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation of two details, and how much there is of them."""
    amount = np.sqrt(np.einsum("pyx,pyx->p", a, a) * np.einsum("pyx,pyx->p", b, b)) + 1e-6
    return np.einsum("pyx,pyx->p", a, b) / amount, amount


def _blur(views: np.ndarray) -> np.ndarray:
    blur = _blur_matrix(views.shape[1])
    return blur @ views @ np.ascontiguousarray(blur.T)


@cache
def _blur_matrix(side: int) -> np.ndarray:
    return smoother(places(side, 1), np.array([DETAIL_RADIUS / side]), side)[0]
