"""Where the photos go that a review has corrected, while every other photo stays where it was.

The benchmark is first chosen and dealt as the photos are filed. Its plan is then dealt again with the corrections, and
only the corrected photos take their place from that second deal.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from shiftset.benchmark.split.deal import Deal, deal
from shiftset.benchmark.split.pool import REASONS, Place, Pool
from shiftset.benchmark.split.task import Task
from shiftset.io.console import warn
from shiftset.io.errors import some
from shiftset.schema.corpus import Corpus

AWAY = [Place.DA, Place.OOD_DA]


def as_filed(corpus: Corpus, task: Task) -> Corpus:
    """The corpus to choose on. A photo that will be placed anew counts as dropped, so no kind relies on it."""
    filed = corpus.uncorrected()
    return replace(filed, photos=filed.photos.assign(kept=filed.photos["kept"] & ~_displaced(corpus, task)))


def with_corrections(corpus: Corpus, filed: Pool, dealt: Deal) -> tuple[Pool, Deal]:
    """The pool and the deal with the corpus's corrections, from those that were made `as_filed`."""
    if not corpus.corrected.any(axis=None):
        return filed, dealt
    pool = Pool(corpus, filed.task, typical_only=dealt.plan.shortcut is not None)
    seen = pd.MultiIndex.from_frame(pool.kinds).isin(pd.MultiIndex.from_frame(filed.kinds[dealt.plan.seen]))
    again = deal(pool, replace(dealt.plan, seen=seen))
    if not dealt.plan.shortcut:  # whose shares must hold for the corrected labels, so it is dealt whole
        again = _merged(pool, dealt, again, _displaced(corpus, pool.task))
    return pool, again


def _displaced(corpus: Corpus, task: Task) -> np.ndarray:
    """Whether a correction bears on a photo's place. One of a level below its kind does not."""
    deciding = ["included", "environment", task.class_rank, *([task.kind_rank] if task.kind_rank else [])]
    return (corpus.photos[deciding] != corpus.uncorrected().photos[deciding]).any(axis=1).to_numpy()


def _merged(pool: Pool, first: Deal, second: Deal, displaced: np.ndarray) -> Deal:
    """The first deal, with the second's places for the `displaced` photos. These give way to the rest of a group."""
    at_home_in_both = (first.place <= Place.ID_TEST) & (second.place <= Place.ID_TEST)
    place = np.where(displaced & ~at_home_in_both, second.place, first.place)
    adapt = np.where(displaced, second.adapt, first.adapt)

    groups = pool.corpus.groups
    copies = pool.corpus.ties["copy"]
    members = pd.Series(groups).groupby(groups).indices
    listed = pool.kept & ~displaced & (place <= Place.FAR_OOD)
    for row in np.flatnonzero(displaced & pool.kept & (place <= Place.FAR_OOD)):
        group = members[groups[row]]
        if len(mates := group[listed[group]]):
            place[row] = _beside(Place(place[row]), place[mates], bool(adapt[mates].any()))
            adapt[row] = adapt[mates].any()
            if (place[mates[copies[mates] == copies[row]]] != place[row]).any():
                place[row] = Place.COPY
        listed[row] = place[row] <= Place.FAR_OOD
    borrowed = np.where(displaced, second.borrowed, first.borrowed)
    return replace(second, place=place, borrowed=borrowed & (place == Place.OOD), adapt=adapt & np.isin(place, AWAY))


def _beside(wanted: Place, mates: np.ndarray, mates_adapt: bool) -> Place:
    """The nearest place to the `wanted` one that keeps a group out of training and the adapt part, or wholly in."""
    if (mates == Place.TRAIN).any():
        return Place.TRAIN if wanted <= Place.ID_TEST else Place.TOGETHER
    if mates_adapt and wanted not in AWAY:
        return Place.TOGETHER
    return Place.ID_TEST if wanted == Place.TRAIN else wanted


def half_corrected(pool: Pool) -> pd.Series:
    """The paths of the corrected photos that wait for a kind or an environment."""
    waiting = pool.kept & np.isin(pool.fixed_place, [Place.UNNAMED, Place.UNPLACED])
    return pool.corpus.photos["path"][waiting & pool.corpus.corrected.any(axis=1)]


def name_those_left_out(pool: Pool, place: np.ndarray) -> None:
    """Say which corrected photos are in no manifest, and why.

    One of no known kind could be of a seen or an unseen one, so it would blur whichever manifest took it.
    """
    corpus = pool.corpus
    levels = " and ".join(filter(None, [pool.task.class_rank, pool.task.kind_rank]))
    reasons = REASONS | {
        Place.UNNAMED: f"its kind is not known. Give its {levels} on the page or in review.csv",
        Place.UNPLACED: "it has no environment. Give it one on the page or in review.csv",
    }
    left_out = {reason: pool.kept & (place == where) for where, reason in reasons.items()}
    left_out["it is removed. To have it back, keep it on the page or in review.csv"] = ~pool.kept & ~pool.passed
    corrected = corpus.corrected.any(axis=1).to_numpy()
    for reason, concerned in left_out.items():
        if len(paths := corpus.photos["path"][corrected & concerned]):
            warn(f"A corrected photo is in no manifest if {reason}. That is so for {len(paths):,}: {some(paths)}.")
