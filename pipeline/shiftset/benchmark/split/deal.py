"""Dealing photos into manifests: a pure function of the pool and a plan."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.benchmark.split.pool import Place, Pool, group_hashes, ranks
from shiftset.benchmark.split.shortcut import deal_shortcut
from shiftset.io.hashes import derive
from shiftset.schema.design import LEARNABLE, Shortcut

SHARES = np.array([0.6, 0.2, 0.2])  # of train, val and id_test, whose places are 0, 1 and 2
NO_PART = -1
ADAPT_SHARE = 0.5  # of the groups of da.csv and ood_da.csv


@dataclass(frozen=True)
class Plan:
    environments: list[int]  # those to train in
    seen: np.ndarray  # for each kind
    seed: int
    ood_min: int = 0  # for each of two labels; more labels share the same total
    train_size: int | None = None  # if set, train.csv is cut down to this, and id_test.csv takes the rest
    cut_before_review: bool = False  # whether that size counts the photos that passed cleaning, or those that are kept
    untrained: Place | None = Place.TOO_FEW  # where a class without a seen kind goes; None: among the unseen kinds
    shortcut: Shortcut | None = None


@dataclass(frozen=True)
class Deal:
    """A place for every photo, kept or not, so that a removed photo's place is known too."""

    plan: Plan
    place: np.ndarray
    borrowed: np.ndarray
    adapt: np.ndarray  # whether a method may see the photo without its label


def deal(pool: Pool, plan: Plan) -> Deal:
    groups = pool.corpus.groups
    hashes = group_hashes(pool.corpus, plan.seed)
    place = by_kind_and_environment(pool, plan)
    at_home = place == Place.TRAIN
    if plan.shortcut:
        parts = deal_shortcut(pool, plan.shortcut, at_home, plan.seed)
        trained = np.isin(groups, groups[parts == Place.TRAIN])
    else:
        seen = pool.of_kind(plan.seen, False)
        parts = _divide(pool, seen & np.isin(pool.basis, plan.environments), hashes)[groups]
        trained = parts == Place.TRAIN
        parts = np.where(parts == NO_PART, parts_by_hash(hashes), parts)  # for groups without a photo that had a say
    place = np.where(at_home, parts, place).astype(np.int8)

    keep_groups_whole(place, groups, trained)
    if plan.train_size is not None:
        _cut_training(pool, place, hashes, plan.train_size, pool.passed if plan.cut_before_review else pool.kept)
    borrowed = _borrow(pool, plan, place, hashes)
    place[borrowed] = Place.OOD
    adapt = adapt_part(pool, place, plan.seed)
    keep_copies_in_one_place(pool, place, first=pool.passed)
    return Deal(plan, place, borrowed & (place == Place.OOD), adapt)


def by_kind_and_environment(pool: Pool, plan: Plan) -> np.ndarray:
    """The two-by-two grid. TRAIN stands for train, val and id_test alike."""
    scenes = pool.corpus.environments["scene"]
    same_scene = np.flatnonzero(scenes.isin(scenes[plan.environments]))
    seen = pool.of_kind(plan.seen, False)
    home = np.isin(pool.environment, plan.environments)
    untrained = pool.of_kind(~pool.kinds["taxon"].isin(pool.kinds["taxon"][plan.seen]).to_numpy(), False)
    cases = [
        (pool.fixed_place >= 0, pool.fixed_place),
        *([] if plan.untrained is None else [(untrained, plan.untrained)]),
        (home, np.where(seen, Place.TRAIN, Place.OOD)),
        (pool.corpus.ordered & (pool.environment < max(plan.environments)), Place.EARLIER),
        (np.isin(pool.environment, same_scene), Place.SAME_SCENE),
    ]
    conditions, places = zip(*cases)
    return np.select(conditions, places, default=np.where(seen, Place.DA, Place.OOD_DA))


def parts_by_hash(hashes: np.ndarray) -> np.ndarray:
    """Train, val or id_test, with the chances that SHARES gives them."""
    return np.searchsorted(SHARES.cumsum()[:-1], hashes)


def _divide(pool: Pool, divided: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """For each group of the corpus, its part: 60/20/20 within each label, kind and environment.

    A group's part follows from the rank of its hash in its stratum, so adding or deleting a photo moves few others.
    What one stratum's rounding leaves over is made up in the label's next.
    """
    rows = np.flatnonzero(divided)
    rows = rows[np.lexsort((hashes[rows], pool.basis[rows], pool.kind[rows]))]
    _, firsts, sizes = np.unique(pool.corpus.groups[rows], return_index=True, return_counts=True)
    in_order = np.argsort(firsts)
    leaders, sizes = rows[firsts[in_order]], sizes[in_order]  # a group counts in the stratum of its first photo
    strata = pool.kind[leaders] * len(pool.corpus.environments) + pool.basis[leaders]
    starts = np.flatnonzero(np.diff(strata, prepend=-1))

    parts = np.full(len(pool.corpus.group_names), NO_PART)
    dealt = np.zeros((len(pool.task.classes), len(SHARES)))
    for start, end in zip(starts, [*starts[1:], len(leaders)]):
        own = sizes[start:end]
        label = pool.label[leaders[start]]
        due = np.maximum(SHARES * (dealt[label].sum() + own.sum()) - dealt[label], 0)
        midpoints = (own.cumsum() - own / 2) / own.sum()
        chosen = np.searchsorted(due.cumsum() / due.sum(), midpoints)
        dealt[label] += np.bincount(chosen, own, len(SHARES))
        parts[pool.corpus.groups[leaders[start:end]]] = chosen
    return parts


def keep_groups_whole(place: np.ndarray, groups: np.ndarray, trained: np.ndarray) -> None:
    """Leave out what would put one group in train.csv and elsewhere.

    `trained` marks the groups that were dealt to train.csv, and their other photos give way. A photo that the review
    brought back gives way itself.
    """
    elsewhere = (place != Place.TRAIN) & (place <= Place.FAR_OOD)
    place[elsewhere & trained] = Place.TOGETHER
    place[(place == Place.TRAIN) & np.isin(groups, groups[elsewhere & ~trained])] = Place.TOGETHER


def _cut_training(pool: Pool, place: np.ndarray, hashes: np.ndarray, size: int, counted: np.ndarray) -> None:
    """Keep `size` of the `counted` training photos, as even over labels and kinds as can be, and test on the rest."""
    rows = np.flatnonzero((place == Place.TRAIN) & counted)
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    rank_in_kind = ranks(pool.kind[rows])
    in_turn = np.argsort(rank_in_kind, kind="stable")
    rows, rank_in_kind = rows[in_turn], rank_in_kind[in_turn]
    rank_in_label = ranks(pool.label[rows])
    chosen = rows[np.lexsort((rank_in_label, rank_in_kind >= LEARNABLE))[:size]]

    surplus = place == Place.TRAIN
    surplus[chosen] = False
    groups = pool.corpus.groups
    place[surplus] = np.where(np.isin(groups[surplus], groups[chosen]), Place.TOGETHER, Place.ID_TEST)


def adapt_part(pool: Pool, place: np.ndarray, seed: int) -> np.ndarray:
    """Half of the groups of da.csv and ood_da.csv, but none that has a photo in another manifest."""
    groups = pool.corpus.groups
    away = (place == Place.DA) | (place == Place.OOD_DA)
    also_elsewhere = np.bincount(groups, ~away & (place <= Place.FAR_OOD))[groups] > 0
    return away & ~also_elsewhere & (group_hashes(pool.corpus, derive(seed, "part")) < ADAPT_SHARE)


def _borrow(pool: Pool, plan: Plan, place: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Mark photos of unseen kinds, nearest environment first, for each label that ood.csv is short of.

    A label borrows fewer than it has of its own, and leaves the larger part of what there is to ood_da.csv.
    """
    borrowed = np.zeros(len(place), dtype=bool)
    if not plan.ood_min:
        return borrowed
    unseen = (pool.basis >= 0) & pool.of_kind(~plan.seen, False)
    at_home = np.isin(pool.basis, plan.environments)
    elsewhere = np.isin(place, [Place.OOD, Place.OOD_DA, Place.SAME_SCENE])
    remoteness = pool.corpus.distances[plan.environments].min(axis=0)
    labels = np.unique(pool.kinds["label"][plan.seen])
    for label in labels:
        candidates = unseen & elsewhere & (pool.label == label)
        own = int((candidates & at_home).sum())
        spare = np.flatnonzero(candidates & ~at_home)
        aim = math.ceil(2 * plan.ood_min / len(labels))
        half_of_all = (own + len(spare)) // 2
        wanted = min(aim - own, half_of_all - own, own - 1)
        nearest_first = spare[np.lexsort((hashes[spare], remoteness[pool.basis[spare]]))]
        borrowed[nearest_first[: max(wanted, 0)]] = True
    return borrowed & ~np.isin(pool.environment, plan.environments)


def keep_copies_in_one_place(pool: Pool, place: np.ndarray, first: np.ndarray) -> None:
    """A copy that the review kept enters a manifest only if its original, one of the `first`, is in the same one."""
    copies = pool.corpus.ties["copy"]
    rows = np.flatnonzero(pool.kept & (place <= Place.FAR_OOD) & (np.bincount(copies)[copies] > 1))
    rows = rows[np.argsort(~first[rows], kind="stable")]
    original_place = pd.Series(place[rows]).groupby(copies[rows]).transform("first").to_numpy()
    place[rows[place[rows] != original_place]] = Place.COPY
