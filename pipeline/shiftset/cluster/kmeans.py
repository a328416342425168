"""K-means with a minimum size: a fast search for the centres, and k-means-constrained for the assignment.

The search carries the size limit as a price on each cluster. A point joins the cluster of least cost minus price, and
a cluster that is too small raises its price just enough to fill up. This is coordinate ascent on the dual of the
min-cost flow that the library solves in every iteration.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from k_means_constrained import KMeansConstrained
from sklearn.cluster import kmeans_plusplus
from threadpoolctl import threadpool_limits

from shiftset.core.arrays import group_means, principal_axes
from shiftset.core.machine import cores
from shiftset.core.seeds import derive

RESTARTS = 48
FINALISTS = 8
SAMPLE = 4000  # points that the restarts see
AXES = 48  # dimensions that they see


def constrained_kmeans(points: np.ndarray, count: int, size_min: int, seed: int) -> np.ndarray:
    """A cluster for each point; every cluster has at least `size_min`. The points come in random order."""
    return assign(points, search(points, count, size_min, seed)[0], size_min)


def assign(points: np.ndarray, centres: np.ndarray, size_min: int) -> np.ndarray:
    """The labels of least total distance that give every centre at least `size_min` points."""
    model = KMeansConstrained(len(centres), size_min=size_min)
    model.cluster_centers_ = centres
    return model.predict(points)


def search(points: np.ndarray, count: int, size_min: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Centres, and labels that meet the limit nearly. Many rough restarts are narrowed to one exact descent.

    The points come in random order, and the restarts see the first of them.
    """
    points = np.ascontiguousarray(points, dtype=np.float32)
    share, sample = size_min / len(points), slice(max(SAMPLE, 30 * count))
    reduced = points @ principal_axes(points[sample], AXES)
    few = reduced[sample]

    def restart(number: int) -> tuple[float, np.ndarray, np.ndarray]:
        start, _ = kmeans_plusplus(few, count, random_state=derive(seed, number) % 2**32)
        return _descend(few, start, share, 20)

    with threadpool_limits(1), ThreadPoolExecutor(min(cores(), 4)) as pool:
        rough = sorted(pool.map(restart, range(RESTARTS)), key=lambda result: result[0])[:FINALISTS]
        best = min(
            pool.map(lambda result: _descend(reduced, result[1], share, 25), rough), key=lambda result: result[0]
        )
    return _descend(points, group_means(points, best[2], count), share, 30)[1:]


def _descend(points: np.ndarray, centres: np.ndarray, share: float, steps: int) -> tuple[float, np.ndarray, np.ndarray]:
    """Lloyd's algorithm with prices. Returns the cost less a constant, the centres and the labels."""
    count, size = len(centres), max(1, round(share * len(points)))
    prices, labels = np.zeros(count, dtype=np.float32), np.full(len(points), -1)
    sums = np.zeros(centres.shape)  # updated from the points that move, which soon are few
    for step in range(steps):
        costs = (centres**2).sum(axis=1)[:, None] - 2 * (centres @ points.T)
        for _ in range(1 if step else 4):
            _set_prices(costs, prices, size)
        net = costs - prices[:, None]
        previous, labels = labels, net.argmin(axis=0)
        moved = np.flatnonzero(labels != previous)
        change = (np.arange(count)[:, None] == labels[moved]).astype(np.float32)
        sums += (change - (np.arange(count)[:, None] == previous[moved])) @ points[moved]
        sizes = np.bincount(labels, minlength=count)[:, None]
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres).astype(np.float32)
        if len(moved) <= len(points) // 1000:
            break
    return float(net.min(axis=0).sum(dtype=np.float64) + size * prices.sum(dtype=np.float64)), centres, labels


def _set_prices(costs: np.ndarray, prices: np.ndarray, size: int) -> None:
    """Give each cluster in turn the lowest price, from zero up, at which `size` points prefer it."""
    net = costs - prices[:, None]
    later = np.full_like(net, np.inf)
    for cluster in range(len(net) - 2, -1, -1):
        np.minimum(later[cluster + 1], net[cluster + 1], out=later[cluster])
    earlier = np.full(net.shape[1], np.inf, dtype=net.dtype)
    for cluster, cost in enumerate(costs):
        gaps = cost - np.minimum(earlier, later[cluster])
        enough = np.count_nonzero(gaps < 0) >= size
        prices[cluster] = 0 if enough else np.partition(gaps, size - 1)[size - 1] + 1e-6
        np.minimum(earlier, cost - prices[cluster], out=earlier)
    prices -= prices.min()
