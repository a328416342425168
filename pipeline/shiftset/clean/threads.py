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

from shiftset.core.console import progress
from shiftset.core.machine import cores

BLOCK = 256  # photos

Piece = TypeVar("Piece")
Result = TypeVar("Result")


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
