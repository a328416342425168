"""Environments, found by clustering or given by the source, before any review."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

from shiftset.cluster.centres import scene_centres
from shiftset.cluster.kmeans import assign, search
from shiftset.cluster.looks import Looks
from shiftset.cluster.names import name_by_style, name_environments
from shiftset.cluster.scene import Scenery
from shiftset.cluster.typical import margins, mark_typical
from shiftset.core.arrays import group_means
from shiftset.core.errors import ShiftsetError
from shiftset.core.params import Cluster

MAX_GIVEN = 1000  # environments; a column with more values is probably an id
NAMING_SAMPLE = 1000  # typical photos of each environment


@dataclass(frozen=True)
class Environments:
    """Environments are numbered in the order of their names."""

    names: list[str]
    scenes: list[str]  # equal for environments that show one scene
    centres: np.ndarray  # (environments, features)
    labels: np.ndarray  # (photos,)
    typical: np.ndarray  # (photos,)


def find_environments(
    points: np.ndarray, scenery: Scenery, looks: Looks, cluster: Cluster, size: int, seed: int
) -> Environments:
    """Cluster the photos that `scenery` is fitted on, and give each of the rest its nearest environment."""
    fitted, count = scenery.fitted, cluster.n_clusters
    centres, origins = find_centres(points[fitted], scenery.shares[fitted], cluster, size, seed)
    labels, typical = assign_photos(points, centres, origins, fitted, size)
    samples = [np.flatnonzero((typical & (labels == label))[fitted])[:NAMING_SAMPLE] for label in range(count)]
    described = [scenery.votes(photos).join(looks.of(photos)) for photos in samples]
    if cluster.features == "appearance":
        names = scenes = name_by_style(described)
    else:
        names, scenes = name_environments(described, origins)
    return numbered_by_name(Environments(names, scenes, centres, labels, typical))


def assign_photos(
    points: np.ndarray, centres: np.ndarray, origins: np.ndarray, fitted: slice, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's environment, and whether it is typical of it. Only the `fitted` ones count for the size limit.

    `origins` has a number for each centre, which is equal for the parts of one scene.
    """
    costs = euclidean_distances(points, centres, squared=True)  # (photos, environments)
    labels = costs.argmin(axis=1)
    labels[fitted] = assign(points[fitted], centres, size)
    margin = margins(costs, euclidean_distances(centres, squared=True), labels, origins)
    return labels, mark_typical(margin, labels, fitted)


def numbered_by_name(found: Environments) -> Environments:
    order = np.argsort(found.names)
    new_number = np.argsort(order)  # by old number
    scenes = [found.scenes[label] for label in order]
    return Environments(sorted(found.names), scenes, found.centres[order], new_number[found.labels], found.typical)


def find_centres(
    points: np.ndarray, shares: np.ndarray, cluster: Cluster, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The centres, and for each the number of the scene that it is a part of. Plain k-means gives each its own."""
    if cluster.features == "scene" and (found := scene_centres(points, shares, cluster.n_clusters, size, seed)):
        return found
    return search(points, cluster.n_clusters, size, seed)[0], np.arange(cluster.n_clusters)


def given_environments(points: np.ndarray, photos: pd.DataFrame, rows: np.ndarray) -> Environments:
    """The source's own, for `rows`. All of `photos` count for the numbering, so that no removal changes it."""
    names = sorted(photos["environment"].unique())
    if not 2 <= len(names) <= MAX_GIVEN:
        raise ShiftsetError(
            f"source.environment_column has {len(names):,} different values, and needs 2 to {MAX_GIVEN:,}. "
            "Choose another column."
        )
    labels = pd.Index(names).get_indexer(photos["environment"][rows])
    return Environments(names, names, group_means(points, labels, len(names)), labels, np.ones(len(rows), dtype=bool))
