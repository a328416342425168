"""Which photos show the same picture, however it was turned, cut, blanked or coloured.

Embeddings, outlines and file names propose pairs. Each pair then passes ever dearer tests on its grey thumbnails:
outlines that fit, a rough alignment that holds, and a score for the fine detail.
"""

from collections.abc import Callable
from math import ceil

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from shiftset.corpus.clean import outlines
from shiftset.corpus.clean.alignment import FINE, IDENTITY, are_slight, greys, only_resaved, refine, score
from shiftset.corpus.clean.neighbours import blocks, in_threads, nearest, whitening
from shiftset.io.arrays import unit
from shiftset.schema.features import Arrays, Features

POSE = ["down_by_down", "down_by_across", "shift_down", "across_by_down", "across_by_across", "shift_across"]
MIN_SCORE = 0.5  # on the stand-in photos, most pairs above it are of one sitting, and most below it are not
MIN_TURNED_SCORE = 0.8  # given every angle and crop, two birds in a blue sky come close to it

# Tuned on versions planted with other seeds than benchmarks/cleaning.py reports.
AXES, FIT_ON = 256, 5000  # principal components of a key, and the photos that they are found from
SHRINKAGE = 0.1  # of the mean variance, added to each axis's so that the faintest are not blown up
EDIT_SHRINKAGE = 0.5  # of the covariance between versions, towards a sphere
OUTLINE_WEIGHT = 0.6  # beside the embedding's 1
OUTLINE_SHARE = 1 / 3  # further neighbours by outline alone, for each one by both
MIN_FIT = 0.52  # the correlation of outlines, below which a pair is not aligned
ROUGH, ROUGH_STEPS, FINE_STEPS = 16, 4, 1  # samples along a side, and Gauss-Newton steps
MIN_ROUGH = 0.6  # the correlation of rough detail
PAIRS_AT_ONCE = 64  # few enough to stay in the processor's cache


class Matcher:
    """Photos are known by their rows in `embedding` and `grey`."""

    @threadpool_limits.wrap(1)
    def __init__(self, embedding: np.ndarray, grey: np.ndarray) -> None:
        self.grey = grey
        self.overhang = outlines.NEAR
        parts = blocks(len(grey))
        self.patterns = np.concatenate(in_threads(lambda part: outlines.patterns(grey[part]), parts))
        self.outlines = outlines.central(self.patterns)
        signatures = np.concatenate(in_threads(lambda part: outlines.signatures(self.outlines[part]), parts))
        self.outline_keys = _whitened(signatures)
        self.keys = unit(np.hstack([_whitened(embedding), OUTLINE_WEIGHT * self.outline_keys]))

    @threadpool_limits.wrap(1)
    def learn_edits(self, twins: pd.DataFrame) -> None:
        """Discount what these versions differ by, so that others which are edited alike become neighbours too.

        Crops are from now on looked for further out, which takes longer.
        """
        self.overhang = outlines.FAR
        sample = twins.iloc[:: ceil(len(twins) / FIT_ON)]
        self.keys = unit(self.keys @ whitening(self.keys[sample["a"]] - self.keys[sample["b"]], EDIT_SHRINKAGE))

    def neighbours(self, rows: np.ndarray, among: np.ndarray, count: int) -> pd.DataFrame:
        """Pairs of each row `a` with its nearest `b` of `among`. A pair is `likely` if no other `b` is nearer."""
        found = []
        for keys, wanted in ((self.keys, count), (self.outline_keys, ceil(OUTLINE_SHARE * count))):
            places = nearest(keys[rows], keys[among], wanted + 1)
            query, rank = np.nonzero(places >= 0)
            pairs = pd.DataFrame({"a": rows[query], "b": among[places[query, rank]]})
            found.append(pairs[pairs["a"] != pairs["b"]].groupby("a").head(wanted))
        pairs = pd.concat(found, ignore_index=True)
        return pairs.assign(likely=~pairs["a"].duplicated())

    def match(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Those of `pairs` that could be aligned, as `a` < `b`. A `likely` pair is tried however its outlines fit.

        Each has a `score` up to 1, and the POSE in which one of the two, the `moving` one, shows the `fixed` one.
        """
        moving = np.concatenate([pairs["a"], pairs["b"]])  # either may be a part of the other
        fixed = np.concatenate([pairs["b"], pairs["a"]])
        tries = pd.DataFrame({"moving": moving, "fixed": fixed, "likely": np.tile(pairs["likely"], 2)})
        tries = tries.groupby(["moving", "fixed"], as_index=False).any()
        tries = _in_pieces(self._fit_outlines, tries, 8 * PAIRS_AT_ONCE)
        ends = tries[["moving", "fixed"]].to_numpy()
        tries = tries.assign(a=ends.min(axis=1), b=ends.max(axis=1))
        better_way = tries.index.isin(_better_way(tries).index)
        tries = tries[(tries["fit"] >= MIN_FIT) | (better_way & (tries["likely"] | tries["in_place"]))]
        tries = _in_pieces(self._align_roughly, tries, 4 * PAIRS_AT_ONCE)
        tries = _better_way(tries[(tries["fit"] >= MIN_ROUGH) | tries["in_place"]])
        return _in_pieces(self._score, tries, PAIRS_AT_ONCE)[["a", "b", "score", "moving", "fixed", *POSE]]

    def _fit_outlines(self, tries: pd.DataFrame) -> dict[str, np.ndarray]:
        moving, fixed = tries["moving"].to_numpy(), tries["fixed"].to_numpy()
        rows, places = np.unique(moving, return_inverse=True)
        fit, poses = outlines.best_poses(self.patterns[rows], places, self.outlines[fixed], self.overhang)
        # Before a fixed camera an animal may fill the middle, which is all that outlines see.
        in_place = (self.patterns[moving] * self.patterns[fixed]).sum(axis=1) >= MIN_ROUGH
        return {"fit": fit, "in_place": in_place} | _columns(poses)

    def _align_roughly(self, tries: pd.DataFrame) -> dict[str, np.ndarray]:
        poses, fit = refine(self.grey[tries["moving"]], self.grey[tries["fixed"]], poses_of(tries), ROUGH, ROUGH_STEPS)
        return {"fit": fit} | _columns(poses)

    def _score(self, tries: pd.DataFrame) -> dict[str, np.ndarray]:
        moving, fixed = self.grey[tries["moving"]], self.grey[tries["fixed"]]
        poses = refine(moving, fixed, poses_of(tries), FINE, FINE_STEPS)[0]
        scores = score(moving, fixed, poses)
        # The steps may follow the animal and lose the scene, or follow noise where there is little else.
        own = np.flatnonzero(tries["in_place"])
        unmoved = score(moving[own], fixed[own], np.tile(IDENTITY, (len(own), 1, 1)))
        unmoved = np.maximum(unmoved, only_resaved(moving[own], fixed[own]))
        poses[own[unmoved >= scores[own]]] = IDENTITY
        scores[own] = np.maximum(scores[own], unmoved)
        return {"score": scores.astype(float).round(4)} | _columns(poses)


def poses_of(matches: pd.DataFrame) -> np.ndarray:
    return matches[POSE].to_numpy(np.float32).reshape(-1, 2, 3)


def look_alike(matches: pd.DataFrame) -> pd.Series:
    """Whether the thumbnails alone show each pair to be of one scene."""
    return matches["score"] >= np.where(are_slight(poses_of(matches)), MIN_SCORE, MIN_TURNED_SCORE)


def grey_thumbnails(store: Features | Arrays, rows: np.ndarray) -> np.ndarray:
    """Those rows of a store's thumbnails. It is mapped anew for each block, so the colours never pile up in memory."""
    return np.concatenate(in_threads(lambda part: greys(store["pixels"][rows[part]]), blocks(len(rows))))


def _whitened(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors in which what many photos share, such as being grey or a bird, counts for no more than the rest."""
    sample = vectors[:: ceil(len(vectors) / FIT_ON)].astype(np.float64)
    mean = sample.mean(axis=0)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
    variances = variances[-AXES:].clip(0)
    scaled = (axes[:, -AXES:] / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-9)).astype(np.float32)
    return unit(vectors @ scaled - mean.astype(np.float32) @ scaled)


def _in_pieces(step: Callable[[pd.DataFrame], dict[str, np.ndarray]], tries: pd.DataFrame, size: int) -> pd.DataFrame:
    """`tries` with the columns that `step` gives."""
    starts = range(0, max(len(tries), 1), size)
    parts = in_threads(lambda start: step(tries.iloc[start : start + size]), starts, "Comparing photos")
    return tries.assign(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _better_way(tries: pd.DataFrame) -> pd.DataFrame:
    return tries.sort_values("fit", ascending=False, kind="stable").drop_duplicates(["a", "b"])


def _columns(poses: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(POSE, poses.reshape(-1, len(POSE)).T))
