"""A distinct, readable name for each environment."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from shiftset.cluster.scene import Scenery

CORE = 60  # the photos nearest a centre, which its name describes
SECOND_SCENE = 0.6  # of the first scene's share
NO_SCENE = 0.35  # below this share, no scene describes the photos


def name_environments(scenery: Scenery, area: np.ndarray, labels: np.ndarray, distances: np.ndarray) -> list[str]:
    """Name each after its main scene. Where several share one, add the phrase that best tells each from the rest."""
    order = np.argsort(distances, kind="stable")
    cores = [order[labels[order] == label][:CORE] for label in range(labels.max() + 1)]
    shares = np.stack([scenery.shares[core].mean(axis=0) for core in cores])
    likeness = np.stack([scenery.phrase_likeness[core].mean(axis=0) for core in cores])
    first, second = np.argsort(-shares, axis=1, kind="stable")[:, :2].T
    names = [
        f"{scenery.names[a]} and {scenery.names[b]}" if row[b] >= SECOND_SCENE * row[a] else str(scenery.names[a])
        for row, a, b in zip(shares, first, second)
    ]
    for label, core in enumerate(cores):
        if shares[label].max() < NO_SCENE:
            names[label] = "close-ups" if np.median(area[core]) > np.quantile(area, 0.6) else "mixed"
    for name in dict.fromkeys(names):
        alike = [label for label, other in enumerate(names) if other == name]
        if len(alike) > 1:
            phrases = np.flatnonzero(scenery.scene_of_phrase == first[alike[0]])
            chosen: dict[int, int] = dict(zip(*linear_sum_assignment(likeness[alike][:, phrases], maximize=True)))
            for place, label in enumerate(alike):
                phrase = scenery.phrases["phrase"].iloc[phrases[chosen[place]]] if place in chosen else f"no. {label}"
                names[label] = f"{name}: {phrase.removeprefix('a ').removeprefix('an ').removeprefix('the ')}"
    return names
