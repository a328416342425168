"""Which photos may speak for their environment."""

import numpy as np

TYPICAL_SHARE = 0.77  # above the three quarters that the study counts on, with room for a review
CLEAR_MARGIN = 0.95  # always typical, however good the other photos are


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
