"""Nearest neighbours in bounded memory."""

import faiss
import numpy as np

EXACT_UP_TO = 4000
CELL = 128  # photos in a cell of the inverted index
PROBES = 16


def nearest(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and rows, each (n, count), of each unit vector's nearest others. A missing neighbour is row −1.

    Large sets are cut into cells by k-means, and each vector is compared with those of its nearest cells.
    """
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    total, width = vectors.shape
    if total <= EXACT_UP_TO:
        cosines, rows = faiss.knn(vectors, vectors, count + 1, metric=faiss.METRIC_INNER_PRODUCT)
    else:
        index = faiss.index_factory(width, f"IVF{total // CELL},Flat", faiss.METRIC_INNER_PRODUCT)
        index.cp.max_points_per_centroid, index.cp.niter, index.nprobe = 40, 6, PROBES
        index.train(vectors)
        index.add(vectors)
        cosines, rows = index.search(vectors, count + 1)
    others = np.argsort(rows == np.arange(total)[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(cosines, others, axis=1), np.take_along_axis(rows, others, axis=1)
