"""Where the environments lie. Their centres come from photos whose scene is clear, so fillers cannot drag them.

Left to itself, k-means with a minimum size cuts a common scene into many parts and blends the rare ones. Here each
scene gets an environment while there is room, and the photos that fill up a rare one are those that fit nowhere well.
"""

import numpy as np

from shiftset.cluster.kmeans import search

# Chosen on the tuning part of benchmarks/backgrounds.csv.
CLEAR = 0.8  # the share of photos whose scene is taken as known
CERTAIN = 0.99  # a photo that gives one scene this share is among them, however sure the others are
RAREST = 0.15  # a scene needs clear photos for this much of an average environment to get its own
MOST_UNPLACED = 0.05  # of all photos. With more clear ones left out, too few would be typical.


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
    count, commonest = gains.shape[1], np.argsort(-sizes, kind="stable")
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
