"""Whether other photos of the same source would give the same environments. The audit reports it."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from shiftset.cluster.environments import find_centres
from shiftset.cluster.kmeans import assign
from shiftset.cluster.scene import Scenery
from shiftset.core.features import Features
from shiftset.core.params import Cluster
from shiftset.core.seeds import derive

SAMPLE = 4000  # photos
LEAST_PER_ENVIRONMENT = 4  # photos of the sample, so that each half has two


def measure_stability(
    labels: pd.Series, features: Features, phrases: pd.DataFrame, cluster: Cluster, size_min: int, seed: int
) -> float | None:
    """`labels` is indexed by the photos' rows in `features`, in a random order. None if the photos are too few."""
    sample = labels.head(SAMPLE)
    if len(sample) < LEAST_PER_ENVIRONMENT * cluster.n_clusters:
        return None
    scenery = Scenery.read(features, sample.index.to_numpy(), phrases)
    points = scenery.features() if cluster.features == "scene" else features["embedding"][sample.index]
    size = max(1, size_min * len(sample) // len(labels))
    return stability(points, scenery.shares, sample.to_numpy(), cluster, size, seed)


def stability(
    points: np.ndarray, shares: np.ndarray, labels: np.ndarray, cluster: Cluster, size: int, seed: int
) -> float:
    """Mean adjusted mutual information between the environments and those found again, on half the photos each time.

    `shares` are each photo's shares of the scenes, and `size` is the least size of an environment among `points`.
    """
    agreements = []
    for number in range(2):
        half, own_seed = slice(number, None, 2), derive(seed, "audit", number)
        centres, _ = find_centres(points[half], shares[half], cluster, max(1, size // 2), own_seed)
        agreements.append(adjusted_mutual_info_score(labels, assign(points, centres, size)))
    return round(float(np.mean(agreements)), 3)
