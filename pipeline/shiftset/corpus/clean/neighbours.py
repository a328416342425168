"""Work on all cores whose result does not depend on how many there are.

BLAS and OpenMP round differently with the number of threads that share a sum. So the work is cut into pieces that
follow from the input alone, and each piece gets one thread.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from shiftset.io.arrays import unit
from shiftset.io.console import progress
from shiftset.io.machine import cores

BLOCK = 256  # photos

Piece = TypeVar("Piece")
Result = TypeVar("Result")


EXACT_UP_TO = 4000  # photos; beyond that, comparing all pairs costs more than an index
CELL = 128  # photos in a cell of the inverted index
PROBES = 16  # cells searched for each photo
SAMPLE_PER_CELL, KMEANS_STEPS = 40, 6  # rough cells find as many neighbours as good ones
QUERIES = 8192  # at a time, so that each cell is asked about many of them at once
MOST_COSINES = 4_000_000  # in one product, which bounds its memory


def blocks(count: int, size: int = BLOCK) -> list[np.ndarray]:
    return np.split(np.arange(count), range(size, count, size))


def in_threads(function: Callable[[Piece], Result], pieces: Sequence[Piece], title: str = "Cleaning") -> list[Result]:
    """`function` of each piece, in order."""
    results = []
    with (
        threadpool_limits(1),
        ThreadPoolExecutor(cores(), initializer=threadpool_limits, initargs=(1, "openmp")) as pool,  # set by thread
        progress(title, len(pieces)) as advance,
    ):
        for result in pool.map(function, pieces):
            results.append(result)
            advance(1)
    return results


def nearest(queries: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """(queries, count): the rows of the nearest unit `vectors`, nearest first. A missing neighbour is row −1.

    Large sets are cut into cells by k-means, and each query is compared with the vectors of its nearest cells.
    """
    if not len(queries):
        return np.empty((0, count), int)
    if len(vectors) <= EXACT_UP_TO:
        parts = in_threads(
            lambda part: _best(queries[part], vectors, count)[0], blocks(len(queries)), "Finding neighbours"
        )
        return np.concatenate(parts)
    centres = _cell_centres(vectors)
    cell_of = np.concatenate(in_threads(lambda part: _cells(vectors[part], centres), blocks(len(vectors), QUERIES)))
    members = _rows_by_value(cell_of, len(centres))

    def search(part: np.ndarray) -> np.ndarray:
        probed = _best(queries[part], centres, PROBES)[0].ravel()
        rows = np.full((len(probed), count), -1)
        cosines = np.full((len(probed), count), -np.inf, np.float32)
        for inside, visits in zip(members, _rows_by_value(probed, len(centres))):
            if len(inside) and len(visits):
                places, cosines[visits] = _best(queries[part[visits // PROBES]], vectors[inside], count)
                rows[visits] = np.where(places < 0, -1, inside[places])
        order = np.argsort(-cosines.reshape(len(part), -1), axis=1, kind="stable")[:, :count]
        return np.take_along_axis(rows.reshape(len(part), -1), order, axis=1)

    return np.concatenate(in_threads(search, blocks(len(queries), QUERIES), "Finding neighbours"))


def whitening(residuals: np.ndarray, shrinkage: float) -> np.ndarray:
    """The matrix that discounts what `residuals` vary in, such as pose within a kind, as in discriminant analysis."""
    covariance = residuals.T @ residuals / len(residuals)
    sphere = np.eye(len(covariance)) * max(covariance.diagonal().mean(), 1e-9)
    factor = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * sphere)
    return np.linalg.inv(factor).T.astype(residuals.dtype)


def _best(queries: np.ndarray, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each query's nearest vectors and their cosines, by brute force."""
    rows = np.full((len(queries), count), -1)
    best = np.full((len(queries), count), -np.inf, np.float32)
    found = min(count, len(vectors))
    for part in blocks(len(queries), max(1, MOST_COSINES // len(vectors))):
        cosines = queries[part] @ vectors.T
        each = np.arange(len(part))
        for rank in range(found):  # for so few, quicker than sorting
            rows[part, rank] = nearest_left = cosines.argmax(axis=1)
            best[part, rank] = cosines[each, nearest_left]
            cosines[each, nearest_left] = -np.inf
    return rows, best


def _cells(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return _best(vectors, centres, 1)[0][:, 0]


def _cell_centres(vectors: np.ndarray) -> np.ndarray:
    """A few steps of spherical k-means on a sample."""
    count = len(vectors) // CELL
    sample = vectors[np.random.default_rng(0).choice(len(vectors), count * SAMPLE_PER_CELL, replace=False)]
    centres = sample[:count].copy()
    for _ in range(KMEANS_STEPS):
        cell_of = np.concatenate(in_threads(lambda part: _cells(sample[part], centres), blocks(len(sample), QUERIES)))
        for cell, inside in enumerate(_rows_by_value(cell_of, count)):
            if len(inside):
                centres[cell] = unit(sample[inside].sum(axis=0))
    return centres


def _rows_by_value(values: np.ndarray, count: int) -> list[np.ndarray]:
    """For each number below `count`, where it stands in `values`."""
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=count))[:-1])
