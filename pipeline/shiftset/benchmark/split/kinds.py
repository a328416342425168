"""Which kinds are seen, once the training environments are chosen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftset.benchmark.split.deal import Deal, Plan, deal
from shiftset.benchmark.split.pool import Place, Pool
from shiftset.io.errors import some
from shiftset.params import Split
from shiftset.schema.design import LEARNABLE, Shortcut
from shiftset.schema.manifests import manifests_with_labels

WELL_SEEN = 2 * LEARNABLE  # what shiftset asks of a kind that it picks itself, which leaves room for a review
LEAST_TRAINING = 40  # photos
LARGER_LABEL = 0.58  # its share of a binary train.csv, at most. That leaves a review room below 60%.
NO_SHORTCUT = 0.5  # the share at which the surroundings say nothing
LEAST_GROUP = 10  # photos of one class on one side of a shortcut, in id_test.csv


class Unusable(Exception):
    """Says why one choice of environments gives no benchmark."""


@dataclass(frozen=True)
class Wanted:
    """The kinds that should be seen. Each mask has an entry for each kind."""

    seen: np.ndarray
    pinned: np.ndarray  # these must be
    mainstay: np.ndarray  # the largest of each class
    may_lose_classes: bool  # whether a class is better held out than trained on a handful of photos


def deal_in(
    pool: Pool,
    environments: list[int],
    pins: dict[int, np.ndarray],
    split: Split,
    seed: int,
    shortcut: Shortcut | None = None,
) -> Deal:
    """Deal with the largest kinds as seen. One that ends up with too few training photos is unseen instead."""
    at_home = pool.counts[:, environments].sum(axis=1)
    wanted = _wanted_kinds(pool, at_home, pins, split)
    untrained = Place.NEAR_OOD if split.held_out is None else Place.TOO_FEW
    plan = Plan(environments, wanted.seen, seed, split.ood_min, untrained=untrained)
    if shortcut:
        # The kinds are first settled without it, so that different shares make the same task if they can.
        neutral = replace(plan, shortcut=replace(shortcut, share=NO_SHORTCUT))
        plan = replace(_settle(pool, neutral, wanted, at_home).plan, shortcut=shortcut)
    dealt = _settle(pool, plan, wanted, at_home)
    if pool.task.binary and _lacks_a_label(pool, dealt):  # a class that is not trained may be the only unseen kind
        dealt = deal(pool, replace(dealt.plan, untrained=None))
    check_manifests(pool, dealt)
    return dealt


def check_manifests(pool: Pool, dealt: Deal) -> None:
    """Refuse a deal that leaves a manifest without the two labels that it needs."""
    if why := _lacks_a_label(pool, dealt):
        raise Unusable(why)


def trained_photos(pool: Pool, dealt: Deal) -> np.ndarray:
    """For each kind, its photos in train.csv before any review."""
    return pool.count_kinds((dealt.place == Place.TRAIN) & pool.passed)


def _lacks_a_label(pool: Pool, dealt: Deal) -> str:
    for name in manifests_with_labels(pool.task.binary and bool(pool.task.kind_rank), dealt.plan.shortcut is None):
        present = np.unique(pool.label[(dealt.place == Place[name.upper()]) & pool.kept])
        if len(present) < 2 and pool.task.binary:
            return f"{name}.csv would have no photo of label {0 if 1 in present else 1}"
        if len(present) < 2:
            return f"{name}.csv would have fewer than two classes"
    return ""


def _wanted_kinds(pool: Pool, at_home: np.ndarray, pins: dict[int, np.ndarray], split: Split) -> Wanted:
    labels = range(len(pool.task.classes))
    seen = np.concatenate([pins.get(label, _largest_kinds(pool, label, at_home, split)) for label in labels])
    pinned = [kind for kinds in pins.values() for kind in kinds]
    mainstays = pool.kinds["taxon"][seen].drop_duplicates().index
    return Wanted(
        seen=pool.kinds.index.isin(seen),
        pinned=pool.kinds.index.isin(pinned),
        mainstay=pool.kinds.index.isin(mainstays),
        may_lose_classes=not pool.task.binary and split.held_out is None,
    )


def _largest_kinds(pool: Pool, label: int, at_home: np.ndarray, split: Split) -> np.ndarray:
    """Half of a class's kinds. Of a binary task's negatives: one of each class, then the largest, but never all."""
    kinds = pool.kinds_of(label, at_home)
    if not pool.task.kind_rank:
        return kinds
    if not pool.task.binary:
        return kinds[: (len(kinds) + 1) // 2]
    is_further = pool.kinds["taxon"][kinds].duplicated().to_numpy()
    count = max(split.n_seen_negatives, np.count_nonzero(~is_further))
    return kinds[np.argsort(is_further, kind="stable")][: max(1, min(count, len(kinds) - 1))]


def _settle(pool: Pool, plan: Plan, wanted: Wanted, at_home: np.ndarray) -> Deal:
    """Deal again and again, until every kind that is still seen has enough training photos."""
    while True:
        dealt = _balanced(pool, deal(pool, plan))
        if plan.shortcut:  # a class's kinds share its photos, so the others may have enough once the smallest has gone
            dropped = plan.seen & ~_tested_on_both_sides(pool, dealt, plan.shortcut)[pool.kinds["label"]]
            dropped |= _smallest_of_each_label(pool, plan.seen & ~_learnable(pool, dealt, wanted), at_home)
        else:
            dropped = plan.seen & ~_learnable(pool, dealt, wanted)
        if not dropped.any():
            return dealt
        plan = replace(plan, seen=plan.seen & ~dropped)


def balanced_size(photos: np.ndarray) -> int:
    """The most that a binary train.csv may have, given the photos that each label could put in it."""
    return max(int(photos.min() / (1 - LARGER_LABEL)), LEAST_TRAINING)


def _balanced(pool: Pool, dealt: Deal) -> Deal:
    """Cut a binary task's larger label down, as far as that leaves enough to train on."""
    if not pool.task.binary or dealt.plan.shortcut:
        return dealt
    photos = pool.by_label(trained_photos(pool, dealt))
    size = balanced_size(photos)
    if photos.sum() <= size:
        return dealt
    return deal(pool, replace(dealt.plan, train_size=size, cut_before_review=True))


def _learnable(pool: Pool, dealt: Deal, wanted: Wanted) -> np.ndarray:
    before_review = trained_photos(pool, dealt)
    after_review = pool.count_kinds((dealt.place == Place.TRAIN) & pool.kept)
    if len(thin := np.flatnonzero(wanted.pinned & (after_review < LEARNABLE))):
        counts = some(f"{pool.kinds['name'][kind]} has {after_review[kind]}" for kind in thin)
        raise Unusable(f"a seen kind needs {LEARNABLE} photos in train.csv, and {counts}")
    enough = (before_review >= WELL_SEEN) | wanted.pinned
    classes_to_spare = wanted.may_lose_classes and (wanted.mainstay & enough).sum() >= 2
    if not classes_to_spare:
        enough |= wanted.mainstay & (before_review >= LEARNABLE)
    return enough & (after_review >= LEARNABLE)


def _smallest_of_each_label(pool: Pool, kinds: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    smallest = pd.Series(sizes)[kinds].groupby(pool.kinds["label"]).idxmin()
    return np.isin(pool.kinds.index, smallest)


def _tested_on_both_sides(pool: Pool, dealt: Deal, shortcut: Shortcut) -> np.ndarray:
    """For each label, whether id_test.csv has enough of it on each side. A multi-class task can do without some."""
    tested = dealt.place == Place.ID_TEST
    cells = 2 * pool.label[tested] + shortcut.side_of(pool.environment[tested])
    fewest = np.bincount(cells, minlength=2 * len(pool.task.classes)).reshape(-1, 2).min(axis=1)
    enough = fewest >= LEAST_GROUP
    if {shortcut.usual_side[name] for name in np.array(pool.task.classes)[enough]} != {0, 1}:
        raise Unusable(
            f"id_test.csv needs {LEAST_GROUP} photos of a class on each side, matched by {pool.corpus.levels[-1]}, "
            f"and {pool.task.classes[fewest.argmin()]} has {fewest.min()}"
        )
    return enough
