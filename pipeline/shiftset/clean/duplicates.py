"""Copies: the embedding proposes pairs, their thumbnails must match, and a close look must find no difference."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftset.clean.alignment import POSE, align
from shiftset.clean.closeup import difference
from shiftset.clean.evidence import Evidence
from shiftset.clean.neighbours import nearest
from shiftset.clean.threads import in_threads
from shiftset.core.boxes import boxed_files
from shiftset.core.errors import ShiftsetError
from shiftset.core.images import Unreadable, open_view

CANDIDATES = 20  # nearest neighbours of a photo whose thumbnails it is compared with
MIN_COSINE = 0.75  # lower than between any planted copy and its original
CLOSE_LOOKS = 3  # best matches of a photo that are opened, so that a site's thousand frames cost no million looks
PLAINLY_DIFFERENT = 1.75  # a `difference` of thumbnails that spares opening the originals; copies stay below it


def match_photos(photos: pd.DataFrame, evidence: Evidence, threshold: float) -> pd.DataFrame:
    """Rows `a` < `b` of similar photos, their thumbnails' `score` up to 1, and whether one is a `copy`.

    A copy needs a score of `threshold`. A file that is repeated to the byte is matched only with its first instance.
    """
    first = photos.index.to_series().groupby(photos["sha256"]).transform("min")
    repeated = first != photos.index
    exact = pd.DataFrame({"a": first[repeated], "b": photos.index[repeated], "score": 1.0, "copy": True})

    matches = _match_thumbnails(photos.index[~repeated].to_numpy(), evidence)
    suspects = _best_of_each_photo(matches[matches["score"] >= threshold])
    confirmed = _look_closely(suspects, pd.Series(boxed_files(evidence.root, photos), photos.index), evidence)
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
    poses, pixels = suspects[POSE].to_numpy(), evidence.pixels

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
