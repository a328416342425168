"""Extending an earlier benchmark: its design stays, its photos keep their places, and new photos join them.

A photo's kind and environment say where it belongs, as in any deal. If that is on the other side of training from
where it or a relative has been, it is left out. Training photos never give way, since models have already seen them.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftset.benchmark.split.deal import (
    Deal,
    Plan,
    adapt_part,
    by_kind_and_environment,
    keep_copies_in_one_place,
    keep_groups_whole,
    parts_by_hash,
)
from shiftset.benchmark.split.inherit import check_split_settings, inherited_task, why_not_trained
from shiftset.benchmark.split.kinds import Unusable, balanced_size, check_manifests
from shiftset.benchmark.split.ledger import recall
from shiftset.benchmark.split.pool import Place, Pool, group_hashes
from shiftset.benchmark.split.writing import Manifests, as_benchmark
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import derive
from shiftset.params import Split
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import LEARNABLE, Design, Shortcut
from shiftset.schema.earlier import ANEW, Earlier
from shiftset.schema.manifests import MANIFESTS

NOWHERE = -1
EVEN = 0.5  # the share of a shortcut's val.csv and id_test.csv that is on its class's usual side


@dataclass(frozen=True)
class Past:
    """What earlier versions say of each photo of the corpus. The ledger has the same columns."""

    place: np.ndarray  # the last manifest that it was in, or NOWHERE
    listed: np.ndarray  # whether the earlier benchmark still had it there
    adapt: np.ndarray
    borrowed: np.ndarray
    spare: np.ndarray
    near_train: np.ndarray
    near_adapt: np.ndarray
    near_test: np.ndarray

    @classmethod
    def of(cls, records: pd.DataFrame) -> "Past":
        flags = ("listed", "borrowed", "spare", "near_train", "near_adapt", "near_test")
        return cls(
            place=pd.Index(list(MANIFESTS)).get_indexer(records["manifest"]),
            adapt=(records["part"] == "adapt").to_numpy(),
            **{name: records[name].to_numpy() for name in flags},
        )

    @property
    def placed(self) -> np.ndarray:
        return self.place != NOWHERE


def extend(
    corpus: Corpus, earlier: Earlier, fingerprints: pd.Series, split: Split, seed: int, terms: str
) -> tuple[Pool, Deal, Manifests]:
    """The next version of `earlier`. The corpus must have its environments."""
    design = earlier.design
    check_split_settings(earlier, split, corpus.given)
    included = corpus.photos[corpus.photos["included"]]
    task = inherited_task(included, corpus.levels, design, split)
    pool = Pool(corpus, task, typical_only=design.shortcut is not None)
    past = Past.of(recall(earlier, corpus, fingerprints))
    once_seen = _once_seen(design)
    seen = np.array([kind in once_seen for kind in zip(pool.kinds["taxon"], pool.kinds["name"])], dtype=bool)
    plan = Plan(design.train_environments, seen, derive(seed, "split"), untrained=None, shortcut=design.shortcut)
    dealt = _settle(pool, plan, past)
    _check(pool, dealt, design)

    benchmark = as_benchmark(pool, dealt, terms)
    retired: dict[str, list[str]] = {}
    for taxon, kind in sorted(once_seen):
        if kind not in benchmark.design.seen_kinds[taxon]:
            retired.setdefault(taxon, []).append(kind)
    not_trained = why_not_trained(included, task, design)
    extended = replace(benchmark.design, derived_from=design.id, not_trained=not_trained, retired_kinds=retired)
    return pool, dealt, replace(benchmark, design=extended)


def _once_seen(design: Design) -> set[tuple[str, str]]:
    """The class and name of each kind that any version has trained on."""
    listed = _pairs(design.seen_kinds)
    # Format 1 lists each seen negative kind under every negative class. Its training photos say which is right.
    trained = {(taxon, kind) for taxon, kind in listed if f"{taxon}/{kind}" in design.manifests["train"]["kinds"]}
    placed = {kind for _, kind in trained if kind}
    return trained | {(taxon, kind) for taxon, kind in listed if kind not in placed} | _pairs(design.retired_kinds)


def _pairs(kinds_by_class: dict[str, list[str]]) -> set[tuple[str, str]]:
    return {(taxon, kind) for taxon, kinds in kinds_by_class.items() for kind in kinds}


def _settle(pool: Pool, plan: Plan, past: Past) -> Deal:
    """A kind with too few training photos is retired. It cannot become unseen, since earlier models have seen it."""
    once_seen = plan.seen
    while True:
        dealt = _deal(pool, plan, past, pool.of_kind(once_seen & ~plan.seen, False))
        thin = plan.seen & (pool.count_kinds((dealt.place == Place.TRAIN) & pool.kept) < LEARNABLE)
        if not thin.any():
            return dealt
        plan = replace(plan, seen=plan.seen & ~thin)


def _deal(pool: Pool, plan: Plan, past: Past, retired: np.ndarray) -> Deal:
    groups = pool.corpus.groups
    hashes = group_hashes(pool.corpus, plan.seed)
    place = by_kind_and_environment(pool, plan).astype(np.int8)
    place[retired] = Place.RETIRED
    borrowed = past.borrowed & np.isin(place, [Place.OOD_DA, Place.SAME_SCENE]) & pool.of_kind(~plan.seen, False)
    place[borrowed] = Place.OOD
    at_home = place == Place.TRAIN
    place[at_home] = _parts(past, groups, hashes)[at_home]

    may_fill_up = at_home & (plan.shortcut is not None)
    still_spare = past.spare & ~pool.corpus.corrected.any(axis=1).to_numpy()
    place[still_spare & ~may_fill_up & (place <= Place.FAR_OOD)] = Place.TOGETHER
    place[(past.place == Place.TRAIN) & (place != Place.TRAIN) & (place <= Place.FAR_OOD)] = Place.CROSSING
    if pool.task.binary and not plan.shortcut:
        _balance(pool, place, past, hashes)
    _keep_sides(place, past)
    keep_groups_whole(place, groups, np.isin(groups, groups[(place == Place.TRAIN) & pool.passed]))
    keep_copies_in_one_place(pool, place, first=past.listed)
    if plan.shortcut:
        _keep_shares(pool, plan.shortcut, place, past, hashes)

    away = (place == Place.DA) | (place == Place.OOD_DA)
    adapt = away & (past.near_adapt | (~past.near_test & adapt_part(pool, place, plan.seed)))
    return Deal(plan, place, borrowed & (place == Place.OOD), adapt)


def _parts(past: Past, groups: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """For each photo, its part if it is of a seen kind in a training environment: its own, its group's, or by chance.

    Chance goes by the group's hash alone, so that further photos move none of these.
    """
    cases = [
        (np.isin(past.place, [Place.TRAIN, Place.VAL, Place.ID_TEST]), past.place),
        (past.placed, Place.ID_TEST),
        (np.isin(groups, groups[past.place == Place.ID_TEST]), Place.ID_TEST),
        (np.isin(groups, groups[past.place == Place.VAL]), Place.VAL),
        (past.near_test | past.near_adapt, Place.ID_TEST),
        (past.near_train, Place.TRAIN),
    ]
    conditions, places = zip(*cases)
    return np.select(conditions, places, default=parts_by_hash(hashes))


def _balance(pool: Pool, place: np.ndarray, past: Past, hashes: np.ndarray) -> None:
    """New photos of a binary task's larger label go to id_test.csv, once train.csv has no room for them."""
    counted = (place == Place.TRAIN) & pool.passed
    photos = np.bincount(pool.label[counted], minlength=2)
    surplus = photos.sum() - balanced_size(photos)
    rows = np.flatnonzero(counted & ~past.placed & (pool.label == photos.argmax()))
    rows = rows[np.lexsort((-hashes[rows], past.near_train[rows]))]  # relatives last, as they could not be tested
    place[rows[: max(surplus, 0)]] = Place.ID_TEST


def _keep_sides(place: np.ndarray, past: Past) -> None:
    """Leave out whatever would be tested although a model may have seen it or a relative, in training or to adapt."""
    outside_training = (place != Place.TRAIN) & (place <= Place.FAR_OOD)
    away = (place == Place.DA) | (place == Place.OOD_DA)
    may_adapt = away & (past.adapt | (~past.placed & ~past.near_test))
    place[outside_training & past.near_adapt & ~may_adapt] = Place.ADAPTED
    place[outside_training & past.near_train] = Place.TOGETHER


def _keep_shares(pool: Pool, shortcut: Shortcut, place: np.ndarray, past: Past, hashes: np.ndarray) -> None:
    """Leave out what a shortcut's shares have no room for. Old photos come first, then new ones, then spare ones."""
    turn = np.select([past.listed & (past.place == place), ~past.spare], [0, 1], 2)
    for where, share, strata in (
        (Place.TRAIN, shortcut.share, pool.label),
        (Place.VAL, EVEN, pool.label),
        (Place.ID_TEST, EVEN, pool.species),
    ):
        rows = np.flatnonzero((place == where) & pool.kept)
        rows = rows[np.lexsort((hashes[rows], turn[rows]))]
        place[place == where] = Place.SURPLUS
        for positions in pd.Series(rows).groupby(strata[rows]).indices.values():
            own = rows[positions]
            agrees = shortcut.agrees(pool.label[own], pool.environment[own], pool.task.classes)
            place[_with_share(own[agrees], own[~agrees], turn, share, in_pairs=where == Place.ID_TEST)] = where


def _with_share(usual: np.ndarray, rare: np.ndarray, turn: np.ndarray, share: float, in_pairs: bool) -> np.ndarray:
    """The first of both sides' rows: the fewest that have the share and hold the most old photos, then the most new."""
    sizes = np.arange(0, len(usual) + len(rare) + 1, 2 if in_pairs else 1)
    of_rare = np.round(sizes * (1 - share)).astype(int)
    possible = (of_rare <= len(rare)) & (sizes - of_rare <= len(usual))
    of_usual = (sizes - of_rare)[possible]
    of_rare = of_rare[possible]

    def held(last_turn: int) -> np.ndarray:
        wanted_usual, wanted_rare = (np.count_nonzero(turn[rows] <= last_turn) for rows in (usual, rare))
        return np.minimum(of_usual, wanted_usual) + np.minimum(of_rare, wanted_rare)

    best = np.lexsort((-held(1), -held(0)))[0]
    return np.concatenate([usual[: of_usual[best]], rare[: of_rare[best]]])


def _check(pool: Pool, dealt: Deal, earlier: Design) -> None:
    trained = np.unique(pool.label[(dealt.place == Place.TRAIN) & pool.kept])
    try:
        if lost := [name for label, name in enumerate(earlier.classes) if label not in trained]:
            raise Unusable(f"no seen kind of {some(lost)} would have {LEARNABLE} photos in train.csv")
        check_manifests(pool, dealt)
    except Unusable as why:
        raise ShiftsetError(
            f"Benchmark {earlier.id} cannot be extended, since {why}. Bring back the photos or the names that the "
            f"source had, add such photos, or {ANEW}."
        ) from why
