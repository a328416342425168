"""Environments for photos that are not of nature, such as sketches and product shots: by looks, less the class."""

import numpy as np
import pandas as pd
from sklearn.metrics import silhouette_score

from shiftset.corpus.environments.kmeans import search
from shiftset.encoders.vocabulary import NO_SCENE, NOT_NATURE, PHOTOS, STYLES
from shiftset.io.arrays import principal_axes, unit
from shiftset.schema.taxonomy import finest_taxon

AXES = 32  # principal components
SAMPLE = 2000  # photos that choose the axes and the number of environments
FEWEST = 3  # environments; with two, the study could never train in a choice of them
AMPLE_CLASS = 30  # photos; the mean of fewer holds much of their environments too


def judge_styles(embedding: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    """The name of the style that each photo is most like. `prompts` are the judge's for the styles."""
    directions = unit(prompts.reshape(len(STYLES), -1, prompts.shape[1]).mean(axis=1))
    return np.array(list(STYLES))[(embedding @ directions.T).argmax(axis=1)]


def scenes_fit(scenes: pd.Series, styles: np.ndarray) -> bool:
    """Whether most pictures are photos of the outdoors, going by the scene and the style that each is most like."""
    return bool((~scenes.isin([*NOT_NATURE, NO_SCENE]) & (styles == PHOTOS)).mean() >= 0.5)


def appearance_points(embedding: np.ndarray, classes: np.ndarray, fitted: slice) -> np.ndarray:
    """The embedding less the mean of the photo's class, in its main directions and at unit length."""
    rows = pd.DataFrame(embedding[fitted])
    means = rows.groupby(classes[fitted]).mean().reindex(classes).fillna(rows.mean())
    residuals = embedding - means.to_numpy(np.float32)
    return unit(residuals @ principal_axes(residuals[fitted][:SAMPLE], AXES))


def classes_to_take_out(photos: pd.DataFrame, levels: list[str]) -> np.ndarray:
    """Each photo's finest label that has ample photos, or else its coarsest."""
    classes = finest_taxon(photos, levels[:1])
    for depth in range(2, len(levels) + 1):
        finer = finest_taxon(photos, levels[:depth])
        classes = classes.mask(finer.map(finer[photos["passed"]].value_counts()) >= AMPLE_CLASS, finer)
    return classes.to_numpy()


def clearest_count(points: np.ndarray, most: int, size: int, seed: int) -> int:
    """The number of environments, of at least `size` of `points` each, that has the best silhouette."""
    sample = points[:SAMPLE]
    size_in_sample = max(1, size * len(sample) // len(points))

    def silhouette(count: int) -> float:
        labels = search(sample, count, size_in_sample, seed)[1]
        return silhouette_score(sample, labels) if 1 < len(np.unique(labels)) < len(sample) else -1

    return max(range(min(FEWEST, most), most + 1), key=silhouette)
