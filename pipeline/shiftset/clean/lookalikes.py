"""Look-alikes, such as the frames of a burst or one product in two colours: all stay, and on one side of the split.

Every frame of a fixed camera matches every other, so to follow all matches would make one group of a whole site.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from shiftset.clean.duplicates import first_of_group

MIN_SCORE = 0.5  # on the stand-in photos, most pairs above it are of one sitting, and most below it are not
LARGEST_GROUP = 12  # a camera trap's burst has up to ten frames


def alike(matches: pd.DataFrame, count: int) -> pd.DataFrame:
    """The pairs `a` < `b` of different photos that show one scene. The first of a set of copies stands for them all."""
    original = first_of_group(matches[matches["copy"]], count)
    close = matches[matches["score"] >= MIN_SCORE]
    a, b = np.sort(original[close[["a", "b"]].to_numpy()], axis=1).T
    pairs = pd.DataFrame({"a": a, "b": b, "score": close["score"].to_numpy()})
    return pairs[a != b].groupby(["a", "b"], as_index=False)[["score"]].max()


def told_apart(pairs: pd.DataFrame, keys: Sequence[pd.Series]) -> np.ndarray:
    """Which pairs share only a backdrop, since one of `keys` (a label, a visit; "" if unknown) differs within them.

    Two photos that match nothing else are more likely one photo, retouched and filed twice.
    """
    differ = np.zeros(len(pairs), dtype=bool)
    for key in keys:
        a, b = key[pairs["a"]].to_numpy(), key[pairs["b"]].to_numpy()
        differ |= (a != b) & (a != "") & (b != "")
    partners = pd.concat([pairs["a"], pairs["b"]]).value_counts()
    alone = (pairs["a"].map(partners) == 1) & (pairs["b"].map(partners) == 1)
    return differ & ~alone.to_numpy()


def in_small_groups(pairs: pd.DataFrame, embeddings: Sequence[np.ndarray]) -> pd.DataFrame:
    """Take the pairs, closest first, but none that would chain more than LARGEST_GROUP photos together.

    This is single linkage with a limit on size. Thumbnails mostly see the scene, so the embeddings have a say too.
    """
    a, b = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    cosines = [[vectors[one] @ vectors[other] for one, other in zip(a, b)] for vectors in embeddings]
    closeness = pairs["score"].to_numpy() + np.sum(cosines, axis=0)
    groups, taken = DisjointSet(np.union1d(a, b)), np.zeros(len(pairs), dtype=bool)
    for pair in np.argsort(-closeness, kind="stable"):
        one, other = a[pair], b[pair]
        if groups.connected(one, other) or groups.subset_size(one) + groups.subset_size(other) <= LARGEST_GROUP:
            groups.merge(one, other)
            taken[pair] = True
    return pairs[taken]
