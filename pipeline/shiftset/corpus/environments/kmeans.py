"""K-means with a minimum size: a fast search for the centres, and k-means-constrained for the assignment.

The search carries the size limit as a price on each cluster. A point joins the cluster of least cost minus price, and
a cluster that is too small raises its price just enough to fill up. This is coordinate ascent on the dual of the
min-cost flow that the library solves in every iteration.
"""

from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from k_means_constrained import KMeansConstrained
from sklearn.cluster import kmeans_plusplus
from threadpoolctl import threadpool_limits

from shiftset.io.arrays import group_means, principal_axes
from shiftset.io.hashes import derive
from shiftset.io.machine import cores

# Chosen to bring the sum of squares within 0.1% of the library's own search, as tests/test_cluster.py checks.
RESTARTS = 48
FINALISTS = 8  # the best restarts, which go on with all points
SAMPLE, SAMPLE_PER_CLUSTER = 4000, 30  # points that the restarts see: the first number, or the second if that is more
AXES = 48  # principal components that they see
RESTART_STEPS, FINALIST_STEPS, LAST_STEPS = 20, 25, 30  # of Lloyd's algorithm, at most
FIRST_PRICE_ROUNDS = 4  # in the first step, where the prices start from zero; one round does after that
SETTLED = 1000  # a descent ends once fewer than one in this many points move
MOST_THREADS = 4  # each holds a cost for every point and cluster


class Descent(NamedTuple):
    cost: float  # less a constant that depends on the points alone
    centres: np.ndarray  # (clusters, features)
    labels: np.ndarray  # (points,)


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
    share = size_min / len(points)
    sample = slice(max(SAMPLE, SAMPLE_PER_CLUSTER * count))
    projected = points @ principal_axes(points[sample], AXES)  # (points, AXES)

    def restart(number: int) -> Descent:
        start, _ = kmeans_plusplus(projected[sample], count, random_state=derive(seed, number) % 2**32)
        return _descend(projected[sample], start, share, RESTART_STEPS)

    def go_on(rough: Descent) -> Descent:
        return _descend(projected, rough.centres, share, FINALIST_STEPS)

    with threadpool_limits(1), ThreadPoolExecutor(min(cores(), MOST_THREADS)) as pool:
        finalists = sorted(pool.map(restart, range(RESTARTS)), key=attrgetter("cost"))[:FINALISTS]
        best = min(pool.map(go_on, finalists), key=attrgetter("cost"))
    last = _descend(points, group_means(points, best.labels, count), share, LAST_STEPS)
    return last.centres, last.labels


def _descend(points: np.ndarray, centres: np.ndarray, share: float, steps: int) -> Descent:
    """Lloyd's algorithm with prices. Each cluster needs `share` of the points."""
    count = len(centres)
    size = max(1, round(share * len(points)))
    prices = np.zeros(count, dtype=np.float32)
    labels = np.full(len(points), -1)
    sums = np.zeros(centres.shape)  # of each cluster's points; updated from those that move, which soon are few
    clusters = np.arange(count)[:, None]
    for step in range(steps):
        costs = (centres**2).sum(axis=1)[:, None] - 2 * (centres @ points.T)  # (clusters, points)
        for _ in range(1 if step else FIRST_PRICE_ROUNDS):
            _set_prices(costs, prices, size)
        net_costs = costs - prices[:, None]
        previous = labels
        labels = net_costs.argmin(axis=0)

        moved = np.flatnonzero(labels != previous)
        joined, left = clusters == labels[moved], clusters == previous[moved]  # each (clusters, moved points)
        sums += (joined.astype(np.float32) - left) @ points[moved]
        sizes = np.bincount(labels, minlength=count)[:, None]
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres).astype(np.float32)
        if len(moved) <= len(points) // SETTLED:
            break
    cost = net_costs.min(axis=0).sum(dtype=np.float64) + size * prices.sum(dtype=np.float64)
    return Descent(float(cost), centres, labels)


def _set_prices(costs: np.ndarray, prices: np.ndarray, size: int) -> None:
    """Give each cluster in turn the lowest price, from zero up, at which `size` points prefer it."""
    net_costs = costs - prices[:, None]  # (clusters, points)
    # A point's best other cluster is the better of those before this one, at their new prices, and those after it.
    best_after = np.full_like(net_costs, np.inf)
    for cluster in reversed(range(len(costs) - 1)):
        np.minimum(best_after[cluster + 1], net_costs[cluster + 1], out=best_after[cluster])
    best_before = np.full(costs.shape[1], np.inf, dtype=net_costs.dtype)
    for cluster, cost in enumerate(costs):
        price_to_win = cost - np.minimum(best_before, best_after[cluster])  # (points,)
        full_for_free = np.count_nonzero(price_to_win < 0) >= size
        prices[cluster] = 0 if full_for_free else np.partition(price_to_win, size - 1)[size - 1] + 1e-6
        np.minimum(best_before, cost - prices[cluster], out=best_before)
    prices -= prices.min()
