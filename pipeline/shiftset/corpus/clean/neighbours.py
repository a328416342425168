"""Work on all cores whose result does not depend on how many there are.

BLAS and OpenMP round differently with the number of threads that share a sum. So the work is cut into pieces that
follow from the input alone, and each piece gets one thread.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from shiftset.io.console import progress
from shiftset.io.machine import cores

BLOCK = 256  # photos

Piece = TypeVar("Piece")
Result = TypeVar("Result")


EXACT_UP_TO = 4000  # photos; beyond that, comparing all pairs costs more than an index
CELL = 128  # photos in a cell of the inverted index
PROBES = 16  # cells searched for each photo
SAMPLE_PER_CELL, KMEANS_STEPS = 40, 6  # rough cells find as many neighbours as good ones


def blocks(count: int) -> list[np.ndarray]:
    return np.split(np.arange(count), range(BLOCK, count, BLOCK))


def in_threads(function: Callable[[Piece], Result], pieces: Sequence[Piece], title: str = "Cleaning") -> list[Result]:
    """`function` of each piece, in order."""
    results = []
    with (
        threadpool_limits(1),
        ThreadPoolExecutor(cores(), initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool,  # set by thread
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
    index = _index(vectors)
    found = in_threads(lambda part: index.search(queries[part], count)[1], blocks(len(queries)), "Finding neighbours")
    return np.concatenate(found)


def whitening(residuals: np.ndarray, shrinkage: float) -> np.ndarray:
    """The matrix that discounts what `residuals` vary in, such as pose within a kind, as in discriminant analysis."""
    covariance = residuals.T @ residuals / len(residuals)
    sphere = np.eye(len(covariance)) * max(covariance.diagonal().mean(), 1e-9)
    factor = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * sphere)
    return np.linalg.inv(factor).T.astype(residuals.dtype)


def _index(vectors: np.ndarray) -> faiss.Index:
    total, width = vectors.shape
    with threadpool_limits(1):
        if total <= EXACT_UP_TO:
            index = faiss.IndexFlatIP(width)
        else:
            index = faiss.index_factory(width, f"IVF{total // CELL},Flat", faiss.METRIC_INNER_PRODUCT)
            index.cp.max_points_per_centroid = SAMPLE_PER_CELL
            index.cp.niter = KMEANS_STEPS
            index.nprobe = PROBES
            index.train(vectors)
        index.add(vectors)
    return index
