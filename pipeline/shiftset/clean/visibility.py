"""Animals that cannot be made out: too small, too far, hidden or blurred."""

import numpy as np

from shiftset.core.arrays import unit
from shiftset.core.features import Arrays

SHARE_CAP = 4  # no class or scene loses more than this many times the overall fraction


def unclear_scores(embeddings: np.ndarray, area: np.ndarray, prompts: Arrays) -> np.ndarray:
    """A weighted mean of standardised cues; higher is less clear."""
    style = {name: unit(prompts[name].mean(axis=0)) for name in ("clear", "distant", "hidden", "blurred")}
    worse = style["distant"] + 4 * style["hidden"] + style["blurred"] - 6 * style["clear"]
    scenery = (embeddings @ prompts["scenery"].T).max(axis=1) - (embeddings @ prompts["animals"].T).max(axis=1)
    cues = np.stack([-np.log(area + 0.01), embeddings @ worse, scenery]).astype(np.float64)
    cues = (cues - cues.mean(axis=1, keepdims=True)) / np.maximum(cues.std(axis=1, keepdims=True), 1e-9)
    return np.average(cues, axis=0, weights=[3, 2, 2])


def confusion(classes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """How many more of a photo's neighbours are of other classes than is usual in its class, as a share.

    An animal that is small but plain to see still has neighbours of its own class.
    """
    strangers = ((classes[neighbours] != classes[:, None]) | (neighbours < 0)).mean(axis=1)
    usual = np.array([np.median(strangers[classes == label]) for label in range(classes.max() + 1)])
    return strangers - usual[classes]


def worst(scores: np.ndarray, fraction: float, groupings: list[np.ndarray]) -> np.ndarray:
    """Mark the highest `fraction` of scores, passing over photos whose group has lost its share."""
    marked, wanted = np.zeros(len(scores), dtype=bool), int(fraction * len(scores))
    allowances = [np.floor(np.bincount(groups) * min(SHARE_CAP * fraction, (1 + fraction) / 2)) for groups in groupings]
    for row in np.argsort(-scores, kind="stable"):
        if wanted == 0:
            break
        if all(left[groups[row]] > 0 for left, groups in zip(allowances, groupings)):
            marked[row], wanted = True, wanted - 1
            for left, groups in zip(allowances, groupings):
                left[groups[row]] -= 1
    return marked
