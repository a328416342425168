"""The audit's own search for versions of training photos in the other manifests.

It reads nothing that cleaning concluded. Cleaning asks which photos of the whole source belong together, within limits
on a group's size. This asks of each photo outside train.csv which training photos it is most like. A find fails a run,
so both files are always opened, and to be a look-alike is not enough.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.corpus.clean.alignment import are_slight
from shiftset.corpus.clean.closeup import Closeup
from shiftset.corpus.clean.matching import Matcher, grey_thumbnails, poses_of
from shiftset.io.files import atomic
from shiftset.schema.features import Features

NEIGHBOURS = 2  # training photos that each other photo is compared with
MIN_SCORE = 0.6


def find_twins(
    rows: pd.DataFrame, photos: pd.DataFrame, features: Features, root: Path, cleared: Path | None = None
) -> pd.DataFrame:
    """The `path` and `manifest` of each photo that is a copy or version of a training photo, and that `twin`'s path.

    `rows` is as the checks take it, with only scanned photos whose files are as they were. `photos` is the corpus's.
    The file `cleared` remembers the pairs that did not match, so that after a review only new ones are aligned.
    """
    trained = np.unique(rows["row"][rows["manifest"] == "train"])
    tested = np.setdiff1d(rows["row"], trained)
    if not len(trained) or not len(tested):
        return pd.DataFrame(columns=["path", "manifest", "twin"], dtype="str")
    # Of all scanned photos, so that dropping one twin changes no other photo's neighbours.
    matcher = Matcher(features["embedding"], grey_thumbnails(features, np.arange(len(photos))))
    matches = _matches(matcher, matcher.neighbours(tested, trained, NEIGHBOURS), cleared)

    closeup = Closeup.of(photos, root, features["pixels"])
    is_version = closeup.are_versions(matches)
    others = matches[~is_version & are_slight(poses_of(matches))]
    proven = pd.concat([matches[is_version], others[closeup.are_copies(others)]])
    row, twin = np.where(proven["a"].isin(tested), proven[["a", "b"]].T, proven[["b", "a"]].T).astype(int)
    pairs = pd.DataFrame({"row": row, "twin": photos["path"].array[twin]})
    return rows.merge(pairs.drop_duplicates("row"))[["path", "manifest", "twin"]]


def _matches(matcher: Matcher, pairs: pd.DataFrame, cleared: Path | None) -> pd.DataFrame:
    pairs = pairs.groupby(["a", "b"], as_index=False).any()
    earlier = pd.read_parquet(cleared) if cleared and cleared.exists() else pairs[:0]
    matches = matcher.match(pairs[~pd.MultiIndex.from_frame(pairs).isin(pd.MultiIndex.from_frame(earlier))])
    matches = matches[matches["score"] >= MIN_SCORE]
    if cleared:
        with atomic(cleared) as aside:
            pairs[~pairs["a"].isin(matches[["a", "b"]].to_numpy().ravel())].to_parquet(aside)
    return matches
