"""Copies: the embedding proposes pairs, their thumbnails must match, and a close look must find no difference.

Look-alikes, such as the frames of a burst or one product in two colours, all stay, on one side of the split. Every
frame of a fixed camera matches every other, so to follow all matches would make one group of a whole site.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftset.corpus.clean.alignment import POSE, align
from shiftset.corpus.clean.closeup import difference
from shiftset.corpus.clean.evidence import Evidence
from shiftset.corpus.clean.neighbours import in_threads, nearest
from shiftset.io.errors import ShiftsetError
from shiftset.io.images import Unreadable, open_view
from shiftset.schema.features import source_files, with_boxes

CANDIDATES = 20  # nearest neighbours of a photo whose thumbnails it is compared with
MIN_COSINE = 0.75  # lower than between any planted copy and its original
CLOSE_LOOKS = 3  # best matches of a photo that are opened, so that a site's thousand frames cost no million looks
PLAINLY_DIFFERENT = 1.75  # a `difference` of thumbnails that spares opening the originals; copies stay below it


MIN_SCORE = 0.5  # on the stand-in photos, most pairs above it are of one sitting, and most below it are not
LARGEST_GROUP = 12  # a camera trap's burst has up to ten frames


def match_photos(photos: pd.DataFrame, evidence: Evidence, threshold: float) -> pd.DataFrame:
    """Rows `a` < `b` of similar photos, their thumbnails' `score` up to 1, and whether one is a `copy`.

    A copy needs a score of `threshold`. A file that is repeated to the byte is matched only with its first instance.
    """
    first = photos.index.to_series().groupby(photos["sha256"]).transform("min")
    repeated = first != photos.index
    exact = pd.DataFrame({"a": first[repeated], "b": photos.index[repeated], "score": 1.0, "copy": True})

    matches = _match_thumbnails(photos.index[~repeated].to_numpy(), evidence)
    suspects = _best_of_each_photo(matches[matches["score"] >= threshold])
    files = pd.Series(with_boxes(source_files(evidence.root, photos), photos), photos.index)
    confirmed = _look_closely(suspects, files, evidence)
    matches["copy"] = matches.index.isin(suspects.index[confirmed])
    matches = pd.concat([exact, matches[exact.columns]]).astype({"a": int, "b": int, "copy": bool})
    return matches.sort_values(["a", "b"], ignore_index=True)


def first_of_group(pairs: pd.DataFrame, count: int) -> np.ndarray:
    """For each of `count` rows, the first row that a chain of `pairs` leads to."""
    links = coo_array((np.ones(len(pairs)), (pairs["a"].to_numpy(), pairs["b"].to_numpy())), shape=(count, count))
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def both_ways(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair as (a, b) and as (b, a), best score first, with its index kept."""
    doubled = pd.concat([pairs, pairs.rename(columns={"a": "b", "b": "a"})])
    return doubled.sort_values(["score", "a", "b"], ascending=[False, True, True])


def _match_thumbnails(rows: np.ndarray, evidence: Evidence) -> pd.DataFrame:
    """As `align`, with `a` and `b`. A pair that was aligned both ways keeps the better."""
    cosines, neighbours = nearest(evidence.embeddings[0][rows], CANDIDATES)
    matches = align(evidence.pixels, rows, np.where(cosines >= MIN_COSINE, neighbours, -1))
    ends = matches[["moving", "fixed"]]
    matches = matches.assign(a=ends.min(axis=1), b=ends.max(axis=1))
    return matches.sort_values("score", ascending=False, kind="stable").drop_duplicates(["a", "b"])


def _best_of_each_photo(matches: pd.DataFrame) -> pd.DataFrame:
    return matches.loc[both_ways(matches).groupby("a").head(CLOSE_LOOKS).index.unique()]


def _look_closely(suspects: pd.DataFrame, files: pd.Series, evidence: Evidence) -> np.ndarray:
    """Whether each of the aligned pairs is a copy."""
    moving, fixed, mirrored = (suspects[column].to_numpy() for column in ("moving", "fixed", "mirrored"))
    poses = suspects[POSE].to_numpy()
    pixels = evidence.pixels

    def thumbnail(row: int) -> Image.Image:
        return Image.fromarray(pixels[row])

    def original(row: int) -> Image.Image:
        try:
            return open_view(files[row])
        except Unreadable as problem:
            raise ShiftsetError(
                f"{files[row]} has gone or changed since it was listed ({problem}). Put it back, or run `shiftset run`."
            ) from problem

    def is_copy(pair: int) -> bool:
        def apart(show: Callable[[int], Image.Image]) -> float:
            return difference(show(moving[pair]), show(fixed[pair]), poses[pair], mirrored[pair], show is thumbnail)

        return apart(thumbnail) <= PLAINLY_DIFFERENT and apart(original) <= 1

    return np.array(in_threads(is_copy, range(len(suspects)), "Looking at likely copies"), dtype=bool)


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
    groups = DisjointSet(np.union1d(a, b))
    taken = np.zeros(len(pairs), dtype=bool)
    for pair in np.argsort(-closeness, kind="stable"):
        one, other = a[pair], b[pair]
        if groups.connected(one, other) or groups.subset_size(one) + groups.subset_size(other) <= LARGEST_GROUP:
            groups.merge(one, other)
            taken[pair] = True
    return pairs[taken]
