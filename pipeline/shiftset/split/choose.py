"""Choosing the main benchmark's training environments and seen kinds, or refusing if no choice is usable."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice

import numpy as np
import pandas as pd

from shiftset.core.design import LEARNABLE
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.manifests import manifests_with_labels
from shiftset.core.params import Split
from shiftset.core.seeds import derive
from shiftset.core.shortcut import Shortcut
from shiftset.split.deal import Deal, Plan, deal
from shiftset.split.pins import pinned_environments, pinned_kinds
from shiftset.split.pool import Place, Pool
from shiftset.split.shortcut import choose_sides

WELL_SEEN = 2 * LEARNABLE  # what shiftset asks of a kind that it picks itself, which leaves room for a review
TRAINING_SHARE = 0.2  # of the environments, as the article trains on two of ten
AMPLE_TRAINING, AMPLE_PER_LABEL = 100, 20  # photos; short of either, more environments are added
LEAST_TRAINING, LEAST_ID_TEST = 40, 12  # photos; short of either, an automatic choice is refused
NO_SHORTCUT = 0.5  # the share at which the surroundings say nothing
LEAST_GROUP = 10  # photos of one class on one side of a shortcut, in id_test.csv
MAX_TRIES = 45  # choices of environments of one size
SPARE_UNITS = 8  # scenes or environments that are tried besides the best


class Unusable(Exception):
    """Says why one choice of environments gives no benchmark."""


def choose_split(pool: Pool, split: Split, seed: int) -> Deal:
    pins = pinned_kinds(pool, split)
    if split.shortcut:
        return _choose_shortcut(pool, split, pins, split.shortcut, derive(seed, "split"))
    if split.train_environments:
        choices = [iter([pinned_environments(split.train_environments, pool.corpus.environments, pool.corpus.given)])]
    else:
        choices = list(_choices_by_size(pool, split, pins))
    usable, refusal = None, ""
    for choices_of_one_size in choices:
        first_refusal = ""
        for environments in choices_of_one_size:
            try:
                usable = _deal_in(pool, environments, pins, split, derive(seed, "split"))
                break
            except Unusable as why:
                names = some(pool.corpus.environments["name"][environments], 6)
                first_refusal = first_refusal or f"Training in {names}, {why}."
        refusal = first_refusal or refusal
        if usable and _is_ample(pool, usable):
            break
    if usable is None:
        raise ShiftsetError(_explain(pool, split, pins, refusal))
    return usable


def _choose_shortcut(pool: Pool, split: Split, pins: dict[int, np.ndarray], share: float, seed: int) -> Deal:
    corpus, pinned = pool.corpus, None
    if split.train_environments:
        pinned = pinned_environments(split.train_environments, corpus.environments, corpus.given)
    refusals = []
    for shortcut in choose_sides(pool, _trainable(pool, pool.typical_counts, pins), share, pinned):
        try:
            return _deal_in(pool, shortcut.environments, pins, split, seed, shortcut)
        except Unusable as why:
            one, other = (some(corpus.environments["name"][side], 4) for side in shortcut.sides)
            refusals.append(f"With a shortcut between {one} and {other}, {why}.")
    refusals.append("A shortcut needs training environments of two different scenes.")
    raise ShiftsetError(_explain(pool, split, pins, refusals[0]))


def count_sides(pool: Pool, pins: dict[int, np.ndarray]) -> pd.DataFrame:
    """For each environment, its name, its scene, and the `photos` that could be trained on."""
    counts = _trainable(pool, pool.counts, pins)
    sides = pool.corpus.environments.rename_axis("environment").reset_index().assign(photos=counts.sum(axis=0))
    return sides.assign(positives=counts[1], negatives=counts[0]) if pool.task.binary else sides


def _trainable(pool: Pool, by_kind: np.ndarray, pins: dict[int, np.ndarray]) -> np.ndarray:
    """(labels, environments): the photos of kinds that are pinned as seen, or of any kind where none is pinned."""
    counts = pool.by_label(by_kind)
    for label, kinds in pins.items():
        counts[label] = by_kind[kinds].sum(axis=0)
    return counts


def _scarce(counts: np.ndarray) -> np.ndarray:
    """The lower quartile over the labels. Of two labels that is the smaller."""
    return np.quantile(counts, 0.25, axis=0, method="lower")


def _choices_by_size(pool: Pool, split: Split, pins: dict[int, np.ndarray]) -> Iterator[Iterator[list[int]]]:
    """For each number of training environments, from the usual one up to half of all, the choices, best first.

    An environment is the better the more typical photos it has of its scarcer labels, so that background says little
    about the label. Unless their number is set, environments of one scene are chosen together. Periods leave no
    choice: training takes the earliest, up to all but the last.
    """
    counts, environments = _trainable(pool, pool.typical_counts, pins), pool.corpus.environments
    usual = max(2, round(TRAINING_SHARE * len(environments)))
    if pool.corpus.ordered:
        most = len(environments) - 1
        ends = [split.n_train_environments] if split.n_train_environments else range(min(usual, most), most + 1)
        return (iter([list(range(min(end, most)))]) for end in ends)
    merit = _scarce(counts) + counts.sum(axis=0) / (counts.sum() + 1)  # the fraction breaks ties
    if split.n_train_environments:
        units, sizes = [[number] for number in environments.index], [split.n_train_environments]
    else:
        units = [list(numbers) for numbers in environments.groupby("scene").indices.values()]
        sizes = [usual]
        while sizes[-1] < len(environments) // 2:
            sizes.append(min(sizes[-1] * 3 // 2, len(environments) // 2))
    units.sort(key=lambda unit: (-merit[unit].mean(), unit[0]))

    def choices(size: int) -> Iterator[list[int]]:
        needed = int(np.searchsorted(np.cumsum([len(unit) for unit in units]), size)) + 1
        needed = max(1, min(needed, len(units) - 1))
        for chosen in islice(combinations(units[: needed + SPARE_UNITS], needed), MAX_TRIES):
            yield sorted(int(number) for unit in chosen for number in unit)

    return map(choices, sizes)


def _deal_in(
    pool: Pool,
    environments: list[int],
    pins: dict[int, np.ndarray],
    split: Split,
    seed: int,
    shortcut: Shortcut | None = None,
) -> Deal:
    """Deal with the largest kinds as seen. One that ends up with too few training photos is unseen instead."""
    at_home, labels = pool.counts[:, environments].sum(axis=1), range(len(pool.task.classes))
    wanted = [pins[label] if label in pins else _largest_kinds(pool, label, at_home, split) for label in labels]
    seen = np.isin(pool.kinds.index, np.concatenate(wanted))
    pinned = np.isin(pool.kinds.index, [kind for kinds in pins.values() for kind in kinds])
    mainstay = np.isin(pool.kinds.index, [kinds[0] for kinds in wanted if len(kinds)])
    may_hold_out = not pool.task.binary and split.held_out is None
    untrained = Place.NEAR_OOD if may_hold_out else Place.TOO_FEW

    def learnable(dealt: Deal) -> np.ndarray:
        training = dealt.place == Place.TRAIN
        before_review, after_review = (pool.count_kinds(training & among) for among in (pool.passed, pool.kept))
        if len(thin := np.flatnonzero(pinned & (after_review < LEARNABLE))):
            counts = some(f"{pool.kinds['name'][kind]} has {after_review[kind]}" for kind in thin)
            raise Unusable(f"a seen kind needs {LEARNABLE} photos in train.csv, and {counts}")
        well_seen = before_review >= WELL_SEEN
        classes_to_spare = may_hold_out and (mainstay & well_seen).sum() >= 2
        enough = well_seen | pinned | (mainstay & (before_review >= LEARNABLE) & (not classes_to_spare))
        return enough & (after_review >= LEARNABLE)

    # A shortcut's kinds are first settled without it, so that different shares make the same task if they can.
    for share in dict.fromkeys([NO_SHORTCUT, shortcut.share]) if shortcut else [None]:
        planted = replace(shortcut, share=share) if shortcut and share else None
        while True:
            dealt = deal(pool, Plan(environments, seen, seed, split.ood_min, untrained=untrained, shortcut=planted))
            if planted:  # a class's kinds share its photos, so the others may have enough once the smallest has gone
                dropped = seen & ~_tested_on_both_sides(pool, dealt, planted)[pool.kinds["label"]]
                dropped |= _smallest_of_each_label(pool, seen & ~learnable(dealt), at_home)
            else:
                dropped = seen & ~learnable(dealt)
            if not dropped.any():
                break
            seen = seen & ~dropped
    check_manifests(pool, dealt)
    if not split.train_environments:
        _check_size(pool, dealt)
    return dealt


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
            f"id_test.csv needs {LEAST_GROUP} photos of a class on each side, of species that are on both, "
            f"and {pool.task.classes[fewest.argmin()]} has {fewest.min()}"
        )
    return enough


def _largest_kinds(pool: Pool, label: int, at_home: np.ndarray, split: Split) -> np.ndarray:
    kinds = pool.kinds_of(label, at_home)
    if not pool.task.kind_rank:
        return kinds
    if pool.task.binary:
        return kinds[: max(1, min(split.n_seen_negatives, len(kinds) - 1))]
    return kinds[: (len(kinds) + 1) // 2]


def check_manifests(pool: Pool, dealt: Deal) -> None:
    """Refuse a deal that leaves a manifest without the two labels that it needs."""
    for name in manifests_with_labels(pool.task.binary and bool(pool.task.kind_rank), dealt.plan.shortcut is None):
        present = np.unique(pool.label[(dealt.place == Place[name.upper()]) & pool.kept])
        if len(present) < 2:
            lacking = [label for label in (1, 0) if label not in present]
            what = f"no photo of label {lacking[0]}" if pool.task.binary else "fewer than two classes"
            raise Unusable(f"{name}.csv would have {what}")


def _check_size(pool: Pool, dealt: Deal) -> None:
    train, id_test = (int(((dealt.place == place) & pool.passed).sum()) for place in (Place.TRAIN, Place.ID_TEST))
    if train < LEAST_TRAINING or id_test < LEAST_ID_TEST:
        raise Unusable(
            f"train.csv would have {train} photos and id_test.csv {id_test}, "
            f"where they need {LEAST_TRAINING} and {LEAST_ID_TEST}"
        )


def _is_ample(pool: Pool, dealt: Deal) -> bool:
    counts = pool.by_label(pool.count_kinds((dealt.place == Place.TRAIN) & pool.passed))
    return bool(counts.sum() >= AMPLE_TRAINING and _scarce(counts[counts > 0]) >= AMPLE_PER_LABEL)


def _explain(pool: Pool, split: Split, pins: dict[int, np.ndarray], refusal: str) -> str:
    sides = count_sides(pool, pins).drop(columns="scene").to_string(index=False, max_rows=30)
    cures = ["add photos"]
    if pool.task.binary:
        needs = "Each label needs seen and unseen kinds, in and outside the training environments."
        cures += ["change split.target or split.negatives", "set split.task=multiclass"]
    else:
        needs = "Two classes need photos in and outside the training environments."
        cures += ["change split.rank"]
    settings = ("train_environments", "n_train_environments", "seen_target", "seen_negatives", "shortcut")
    if pinned := [f"split.{key}" for key in settings if getattr(split, key)]:
        cures.insert(0, f"change {' or '.join(pinned)} (null lets shiftset choose)")
    if not pool.corpus.given:
        cures += ["change cluster.n_clusters"]
    return f"No valid split exists. {refusal}\n{sides}\n{needs} You can {', '.join(cures[:-1])}, or {cures[-1]}."
