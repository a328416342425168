"""Environments, found by clustering or given by the source, before any review."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from shiftset.cluster.kmeans import constrained_kmeans
from shiftset.cluster.names import name_environments
from shiftset.cluster.scene import Scenery
from shiftset.core.arrays import group_means
from shiftset.core.errors import ShiftsetError, some

MAX_GIVEN = 1000
TYPICAL_SHARE = 0.78


@dataclass(frozen=True)
class Environments:
    """Environments are numbered in the order of their names."""

    names: list[str]
    scenes: list[str]  # equal for environments that show one scene
    centres: np.ndarray  # (environments, features)
    labels: np.ndarray  # (photos,)
    typical: np.ndarray  # (photos,)


def find_environments(
    points: np.ndarray, scenery: Scenery, area: np.ndarray, count: int, size: int, seed: int
) -> Environments:
    """Cluster the photos that `scenery` is fitted on, and give each of the rest its nearest environment."""
    fitted = slice(scenery.fitted)
    basis = constrained_kmeans(points[fitted], count, size, seed)
    centres = group_means(points[fitted], basis, count)
    costs = cdist(points, centres, "sqeuclidean")
    labels = costs.argmin(axis=1)
    labels[fitted] = basis
    own = costs[np.arange(len(labels)), labels]
    names = np.array(name_environments(scenery, area[fitted], basis, own[fitted]))
    scenes = np.array([name if name.startswith("mixed") else name.split(":")[0] for name in names])
    margins = np.where(scenes == scenes[labels, None], costs.max(), costs).min(axis=1) - own
    typical = margins >= np.quantile(margins[fitted], 1 - TYPICAL_SHARE)
    order = np.argsort(names)
    return Environments(names[order].tolist(), scenes[order].tolist(), centres[order], order.argsort()[labels], typical)


def given_environments(points: np.ndarray, photos: pd.DataFrame, rows: np.ndarray) -> Environments:
    """The source's own, for `rows`. All of `photos` count for the numbering, so that no removal changes it."""
    if len(blank := photos["path"][photos["environment"] == ""]):
        raise ShiftsetError(f"source.environment_column is empty for {some(blank)}. Fill it in, or delete those lines.")
    names = sorted(photos["environment"].unique())
    if not 2 <= len(names) <= MAX_GIVEN:
        raise ShiftsetError(
            f"source.environment_column has {len(names):,} different values, and needs 2 to {MAX_GIVEN:,}. "
            "Choose another column."
        )
    labels = pd.Index(names).get_indexer(photos["environment"][rows])
    return Environments(names, names, group_means(points, labels, len(names)), labels, np.ones(len(rows), dtype=bool))
