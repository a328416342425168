"""Environments by clustering: where their centres lie, which photos are typical of them, and how stable they are.

Left to itself, k-means with a minimum size cuts a common scene into many parts and blends the rare ones. Here each
scene gets an environment while there is room, and the photos that fill up a rare one are those that fit nowhere well.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.metrics.pairwise import euclidean_distances

from shiftset.corpus.environments.kmeans import assign, search
from shiftset.corpus.environments.names import Looks, name_by_style, name_environments
from shiftset.corpus.environments.scenes import Scenery
from shiftset.io.arrays import group_means
from shiftset.io.errors import ShiftsetError
from shiftset.io.hashes import derive
from shiftset.params import Cluster

MAX_GIVEN = 1000  # environments; a column with more values is probably an id
NAMING_SAMPLE = 1000  # typical photos of each environment


# Chosen on the tuning part of benchmarks/backgrounds.csv.
CLEAR = 0.8  # the share of photos whose scene is taken as known
CERTAIN = 0.99  # a photo that gives one scene this share is among them, however sure the others are
RAREST = 0.15  # a scene needs clear photos for this much of an average environment to get its own
MOST_UNPLACED = 0.05  # of all photos. With more clear ones left out, too few would be typical.


TYPICAL_SHARE = 0.77  # above the three quarters that the study counts on, with room for a review
CLEAR_MARGIN = 0.95  # always typical, however good the other photos are


SAMPLE = 4000  # photos
LEAST_PER_ENVIRONMENT = 4  # photos of the sample, so that each half has two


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


def scene_centres(
    points: np.ndarray, shares: np.ndarray, count: int, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """`count` centres and the scene of each, or None if that many environments of `size` cannot keep scenes apart."""
    scene, certainty = shares.argmax(axis=1), shares.max(axis=1)
    clear = certainty >= min(np.quantile(certainty, 1 - CLEAR), CERTAIN)
    groups = [points[clear & (scene == number)] for number in range(shares.shape[1])]
    sizes = np.array([len(group) for group in groups])
    parts = divide(sizes, np.stack([_gains(group, count) for group in groups]), size, len(points))
    if (parts > sizes).any() or unplaced(sizes, parts, size, len(points)) > MOST_UNPLACED * len(points):
        return None
    centres = []
    for group, part_count in zip(groups, parts):
        if part_count == 1:
            centres.append(group.mean(axis=0, keepdims=True))
        elif part_count > 1:
            centres.append(search(group, part_count, min(size, len(group) // part_count), seed)[0])
    return np.concatenate(centres), np.repeat(np.arange(len(parts)), parts)


def divide(sizes: np.ndarray, gains: np.ndarray, size: int, photos: int) -> np.ndarray:
    """How many environments each scene gets, given its number of clear photos.

    `gains` is (scenes, environments): what a second part of each scene is worth, a third, and so on. The commonest
    scenes get one environment each. The rest go where they gain most, or by D'Hondt's rule if that fits more photos.
    As many scenes take part as leaves the fewest clear photos without a place.
    """
    count = gains.shape[1]
    commonest = np.argsort(-sizes, kind="stable")
    eligible = np.clip(np.count_nonzero(sizes >= RAREST * photos / count), 1, count)
    quotients = sizes[:, None] / np.arange(1, count + 1)
    part_sizes = sizes[:, None] / np.arange(2, count + 2)
    # A part that would be mostly fillers comes after all others, the largest such first.
    by_gain = np.where(part_sizes >= size / 2, gains, part_sizes - size)
    choices = [
        _apportion(priorities, commonest[:scenes])
        for scenes in range(eligible, 0, -1)
        for priorities in (by_gain, quotients)
    ]
    return min(choices, key=lambda parts: unplaced(sizes, parts, size, photos))


def unplaced(sizes: np.ndarray, parts: np.ndarray, size: int, photos: int) -> int:
    """The clear photos whose scene has no environment, and those that must leave it to fill another."""
    needed = np.maximum(sizes, parts * size)[parts > 0].sum()
    return int(sizes[parts == 0].sum() + max(0, needed - photos))


def _apportion(priorities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """One environment for each chosen scene, then each further one for the scene whose next priority is highest."""
    scenes, count = priorities.shape
    parts = np.bincount(chosen, minlength=scenes)
    for _ in range(count - len(chosen)):
        parts[chosen[np.argmax(priorities[chosen, parts[chosen] - 1])]] += 1
    return parts


def _gains(points: np.ndarray, count: int) -> np.ndarray:
    """The `count` largest eigenvalues of the scatter matrix. They bound what more centres save (Ding and He 2004)."""
    centred = points - points.sum(axis=0) / max(len(points), 1)
    return np.pad(np.linalg.eigvalsh(centred.T @ centred), (count, 0))[::-1][:count]


def margins(costs: np.ndarray, apart: np.ndarray, labels: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """How far each photo lies from the border with another scene: 1 at its own centre, 0 on it, negative beyond.

    `costs` is (photos, environments) and `apart` (environments, environments), both squared distances to centres.
    `scenes` has a number for each environment. If all are equal, every other environment counts as a rival.
    """
    if len(np.unique(scenes)) == 1:
        scenes = np.arange(len(scenes))
    own = costs[np.arange(len(labels)), labels]
    leads = (costs - own[:, None]) / np.maximum(apart[labels], 1e-12)
    return np.where(scenes == scenes[labels, None], np.inf, leads).min(axis=1)


def mark_typical(margin: np.ndarray, labels: np.ndarray, fitted: slice) -> np.ndarray:
    """The photos of the widest margins, by thresholds from the fitted ones.

    A photo that is nearer another scene's centre only fills its environment, and is never typical. Of the rest, at
    least half are typical in each environment.
    """
    belongs = margin >= 0
    thresholds = np.full(labels.max() + 1, min(np.quantile(margin[fitted], 1 - TYPICAL_SHARE), CLEAR_MARGIN))
    for label in np.unique(labels[fitted][belongs[fitted]]):
        own = margin[fitted][(belongs & (labels == label))[fitted]]
        thresholds[label] = min(thresholds[label], np.median(own))
    return belongs & (margin >= thresholds[labels])


def measure_stability(
    points: np.ndarray, shares: np.ndarray, labels: np.ndarray, cluster: Cluster, size_min: int, seed: int
) -> float | None:
    """Mean adjusted mutual information between the environments and those found again, on half the photos each time.

    The photos come in random order, and `shares` are their shares of the scenes. None if they are too few.
    """
    count = min(SAMPLE, len(points))
    if count < LEAST_PER_ENVIRONMENT * cluster.n_clusters:
        return None
    size = max(1, size_min * count // len(points))
    agreements = []
    for number in range(2):
        half = slice(number, count, 2)
        own_seed = derive(seed, "audit", number)
        centres, _ = find_centres(points[half], shares[half], cluster, max(1, size // 2), own_seed)
        agreements.append(adjusted_mutual_info_score(labels[:count], assign(points[:count], centres, size)))
    return round(float(np.mean(agreements)), 3)
