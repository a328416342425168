"""Whether other photos of the same source would give the same environments. The audit reports it."""

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from shiftset.cluster.environments import find_centres
from shiftset.cluster.kmeans import assign
from shiftset.core.params import Cluster
from shiftset.core.seeds import derive

SAMPLE = 4000  # photos
LEAST_PER_ENVIRONMENT = 4  # photos of the sample, so that each half has two


def measure_stability(
    points: np.ndarray, shares: np.ndarray, labels: np.ndarray, cluster: Cluster, size_min: int, seed: int
) -> float | None:
    """Mean adjusted mutual information between the environments and those found again, on half the photos each time.

    The photos come in random order, and `shares` are their shares of the scenes. None if they are too few.
    """
    count = min(SAMPLE, len(points))
    if count < LEAST_PER_ENVIRONMENT * cluster.n_clusters:
        return None
    size, agreements = max(1, size_min * count // len(points)), []
    for number in range(2):
        half, own_seed = slice(number, count, 2), derive(seed, "audit", number)
        centres, _ = find_centres(points[half], shares[half], cluster, max(1, size // 2), own_seed)
        agreements.append(adjusted_mutual_info_score(labels[:count], assign(points[:count], centres, size)))
    return round(float(np.mean(agreements)), 3)
