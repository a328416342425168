"""Near-duplicates: candidates come from the embedding, and only the pixels can confirm them."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftset.clean.alignment import match_scores

CANDIDATES = 20
MIN_COSINE = 0.75


def find_pairs(pixels: np.ndarray, rows: np.ndarray, cosines: np.ndarray, neighbours: np.ndarray) -> pd.DataFrame:
    """Pairs `a` < `b` of positions in `rows` that resemble each other in their pixels, with a `score` up to 1.

    `rows` says where each photo is in `pixels`; `cosines` and `neighbours` are as `nearest` gives them.
    """
    close = (cosines[:, :CANDIDATES] >= MIN_COSINE) & (neighbours[:, :CANDIDATES] >= 0)
    a, b, score = match_scores(pixels, rows, np.where(close, neighbours[:, :CANDIDATES], -1))
    pairs = pd.DataFrame({"a": np.minimum(a, b), "b": np.maximum(a, b), "score": score.astype(float).round(4)})
    return pairs.groupby(["a", "b"], as_index=False)["score"].max()


def connect(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each of `count` items, the first item that a chain of links a[i]–b[i] leads to."""
    groups = connected_components(coo_array((np.ones(len(a)), (a, b)), shape=(count, count)), directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]
