"""Choosing the main benchmark's training environments, or refusing if no choice is usable."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftset.benchmark.split.deal import SHARES, Deal
from shiftset.benchmark.split.kinds import LEAST_TRAINING, WELL_SEEN, Unusable, deal_in, trained_photos
from shiftset.benchmark.split.pins import pinned_environments, pinned_kinds
from shiftset.benchmark.split.pool import Place, Pool
from shiftset.benchmark.split.shortcut import choose_sides
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import derive
from shiftset.params import Split

TRAINING_SHARE = 0.2  # of the environments, as the article trains on two of ten
# More environments are added until train.csv has this share of the clustered photos, within these limits.
AMPLE_SHARE, AMPLE_LIMITS = 0.05, (100, 1000)
AMPLE_PER_LABEL = 20  # photos
LEAST_ID_TEST = 12  # photos
MAX_TRIES = 45  # choices of environments of one size
SPARE_UNITS = 8  # scenes or environments that are tried besides the best

Pins = dict[int, np.ndarray]  # by label, the kinds that must be seen


class Merit(NamedTuple):
    """What a deal is judged by, the weightiest first."""

    classes: int  # those of a binary task that are trained
    shortfall: int  # minus the photos that train.csv lacks to be ample


def choose_split(pool: Pool, split: Split, seed: int) -> Deal:
    """The first deal that trains every class on ample photos, or else the best with up to half of the environments."""
    pins = pinned_kinds(pool, split)
    seed = derive(seed, "split")
    if split.shortcut:
        return _choose_shortcut(pool, split, pins, split.shortcut, seed)
    flawless = Merit(len(pool.task.labels) if pool.task.binary else 0, 0)
    usable: list[tuple[Merit, Deal]] = []
    refusal = ""
    for size in _sizes(pool, split):
        if usable and size > len(pool.corpus.environments) // 2:
            break
        try:
            dealt = _first_usable(pool, _choices(pool, split, pins, size), pins, split, seed)
        except Unusable as why:
            refusal = str(why)
            continue
        usable.append((_merit(pool, dealt), dealt))
        if usable[-1][0] == flawless:
            break
    if not usable:
        raise ShiftsetError(_explain(pool, split, pins, refusal))
    return max(usable, key=lambda each: each[0])[1]


def count_sides(pool: Pool, pins: Pins) -> pd.DataFrame:
    """For each environment, its name, its scene, and the `photos` that could be trained on."""
    counts = pool.by_label(_trainable(pool, pool.counts, pins))
    sides = pool.corpus.environments.rename_axis("environment").reset_index().assign(photos=counts.sum(axis=0))
    return sides.assign(positives=counts[1], negatives=counts[0]) if pool.task.binary else sides


def _first_usable(pool: Pool, choices: list[list[int]], pins: Pins, split: Split, seed: int) -> Deal:
    refusals = []
    for environments in choices:
        try:
            return large_enough(pool, deal_in(pool, environments, pins, split, seed), split)
        except Unusable as why:
            refusals.append(f"Training in {some(pool.corpus.environments['name'][environments], 6)}, {why}.")
    raise Unusable(refusals[0] if refusals else "")


def _choose_shortcut(pool: Pool, split: Split, pins: Pins, share: float, seed: int) -> Deal:
    corpus = pool.corpus
    pinned = None
    if split.train_environments:
        pinned = pinned_environments(split.train_environments, corpus.environments, corpus.given)
    refusals = []
    for shortcut in choose_sides(pool, pool.by_label(_trainable(pool, pool.typical_counts, pins)), share, pinned):
        try:
            return large_enough(pool, deal_in(pool, shortcut.environments, pins, split, seed, shortcut), split)
        except Unusable as why:
            one, other = (some(corpus.environments["name"][side], 4) for side in shortcut.sides)
            refusals.append(f"With a shortcut between {one} and {other}, {why}.")
    refusals.append("A shortcut needs training environments of two different scenes.")
    raise ShiftsetError(_explain(pool, split, pins, refusals[0]))


def _sizes(pool: Pool, split: Split) -> Iterator[int]:
    """The numbers of training environments to try: from the usual one, by way of half of all, to all but one."""
    count = len(pool.corpus.environments)
    if split.train_environments or split.n_train_environments:
        yield split.n_train_environments or 0
        return
    size = min(max(2, round(TRAINING_SHARE * count)), count - 1)
    while size < count - 1:
        yield size
        limit = count // 2 if size < count // 2 else count - 1
        size = size + 1 if pool.corpus.ordered else min(size * 3 // 2, limit)
    yield size


def _choices(pool: Pool, split: Split, pins: Pins, size: int) -> list[list[int]]:
    """Choices of about `size` training environments, best first.

    An environment is the better the more typical photos it has of its scarcer labels, so that background says little
    about the label. Unless their number is set, environments of one scene are chosen together. A binary task first
    takes the choices that have enough of each of its classes. Periods leave no choice: training takes the earliest.
    """
    environments = pool.corpus.environments
    if split.train_environments:
        return [pinned_environments(split.train_environments, environments, pool.corpus.given)]
    if pool.corpus.ordered:
        return [list(range(min(size, len(environments) - 1)))]

    by_label = pool.by_label(_trainable(pool, pool.typical_counts, pins))
    merit = _scarce(by_label) + by_label.sum(axis=0) / (by_label.sum() + 1)  # the fraction breaks ties
    together = environments.index if split.n_train_environments else environments["scene"]
    units = [numbers.tolist() for numbers in environments.groupby(together).indices.values()]
    units.sort(key=lambda unit: (-merit[unit].mean(), unit[0]))
    needed = int(np.searchsorted(np.cumsum([len(unit) for unit in units]), size)) + 1
    needed = max(1, min(needed, len(units) - 1))

    by_kind = _trainable(pool, pool.counts, pins)
    classes = list(pool.kinds.groupby("taxon").indices.values()) if pool.task.binary else []
    richest = {int(by_kind[kinds].max(axis=0).argmax()) for kinds in classes}
    tried = [unit for place, unit in enumerate(units) if place < needed + SPARE_UNITS or richest & set(unit)]
    choices = [sorted(np.concatenate(chosen).tolist()) for chosen in islice(combinations(tried, needed), MAX_TRIES)]

    def coverage(chosen: list[int]) -> float:
        trained = SHARES[0] * by_kind[:, chosen].sum(axis=1)
        return sum(min(trained[kinds].max(), WELL_SEEN) for kinds in classes)

    return sorted(choices, key=coverage, reverse=True)


def _trainable(pool: Pool, by_kind: np.ndarray, pins: Pins) -> np.ndarray:
    """(kinds, environments) counts, with zeros for the kinds that a pin of their label leaves out."""
    counts = by_kind * ~pool.kinds["label"].isin(pins).to_numpy()[:, None]
    for kinds in pins.values():
        counts[kinds] = by_kind[kinds]
    return counts


def _scarce(counts: np.ndarray) -> np.ndarray:
    """The lower quartile over the labels. Of two labels that is the smaller."""
    return np.quantile(counts, 0.25, axis=0, method="lower")


def large_enough(pool: Pool, dealt: Deal, split: Split) -> Deal:
    """The deal, unless shiftset chose its environments and they give too few photos."""
    train, id_test = (int(((dealt.place == place) & pool.passed).sum()) for place in (Place.TRAIN, Place.ID_TEST))
    if not split.train_environments and (train < LEAST_TRAINING or id_test < LEAST_ID_TEST):
        raise Unusable(
            f"train.csv would have {train} photos and id_test.csv {id_test}, "
            f"where they need {LEAST_TRAINING} and {LEAST_ID_TEST}"
        )
    return dealt


def _merit(pool: Pool, dealt: Deal) -> Merit:
    photos = pool.by_label(trained_photos(pool, dealt))
    ample = int(np.clip(AMPLE_SHARE * np.count_nonzero(pool.corpus.photos["basis"] >= 0), *AMPLE_LIMITS))
    lacking = max(ample - photos.sum(), 0) + max(AMPLE_PER_LABEL - _scarce(photos[photos > 0]), 0)
    classes = pool.kinds["taxon"][dealt.plan.seen].nunique() if pool.task.binary else 0
    return Merit(classes, -int(lacking))


def _explain(pool: Pool, split: Split, pins: Pins, refusal: str) -> str:
    sides = count_sides(pool, pins).drop(columns="scene").to_string(index=False, max_rows=30)
    cures = ["add photos"]
    if pool.task.binary:
        needs = "Each label needs seen and unseen kinds, in and outside the training environments."
        cures += ["change split.target or split.negatives", "set split.task=multiclass"]
    else:
        needs = "Two classes need photos in and outside the training environments."
        cures += ["change split.rank"] if len(pool.corpus.levels) > 1 else []
    settings = ("train_environments", "n_train_environments", "seen_target", "seen_negatives", "shortcut")
    if pinned := [f"split.{key}" for key in settings if getattr(split, key)]:
        cures.insert(0, f"change {' or '.join(pinned)} (null lets shiftset choose)")
    if not pool.corpus.given:
        cures += ["change cluster.n_clusters"]
    return f"No valid split exists. {refusal}\n{sides}\n{needs} You can {', or '.join(cures)}."
