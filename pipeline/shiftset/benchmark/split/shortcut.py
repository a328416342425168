"""Planting a shortcut with natural photos: choosing the two sides, and dealing the seen kinds to give its share."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftset.benchmark.split.pool import Place, Pool, group_hashes, ranks
from shiftset.io.hashes import derive
from shiftset.schema.design import Shortcut

NEW_SHARE = 0.2  # of the scenes, and at least one of three, stay out of training for da.csv
TEST_SHARE = 0.5  # of a species' photos on its rarer side; it gets as many from the other
VAL_SHARE = 0.25  # of the rest stay out of train.csv, so that val.csv has photos from both sides at any share
BALANCED = 0.5  # the share of val.csv that is on its class's usual side
RARE_WEIGHT = 4  # a class needs about a quarter as many photos off its usual side as on it, mostly for testing
MOST_CUTS = 12  # ways of dividing the scenes that are tried


def choose_sides(pool: Pool, counts: np.ndarray, share: float, pinned: list[int] | None) -> Iterator[Shortcut]:
    """Ways to divide the scenes into two sides, best first. `counts` is (labels, environments).

    Scenes are put in a row by their mix of labels, and the row is cut in two. Each class is then usually on the side
    where it is common anyway, which leaves the most photos to train on.
    """
    environments = pool.corpus.environments.loc[slice(None) if pinned is None else pinned]
    scenes = [list(map(int, numbers)) for numbers in environments.groupby("scene").groups.values()]
    if pinned is None and len(scenes) > 2:
        scenes = _without_new_surroundings(scenes, counts, pool.corpus.ordered)
    by_scene = np.stack([counts[:, scene].sum(axis=1) for scene in scenes], axis=1)  # (labels, scenes)
    row = np.argsort(_first_axis(by_scene), kind="stable")

    choices = []
    for cut in range(1, len(scenes)):
        by_side = np.stack([by_scene[:, row[:cut]].sum(axis=1), by_scene[:, row[cut:]].sum(axis=1)], axis=1)
        leaning = by_side[:, 1] / np.maximum(by_side.sum(axis=1), 1)
        usual = (pd.Series(leaning).rank(method="first") > len(leaning) / 2).to_numpy(int)
        labels = np.arange(len(usual))
        room = np.minimum(by_side[labels, usual], RARE_WEIGHT * by_side[labels, 1 - usual])
        sides = [sorted(number for scene in half for number in scenes[scene]) for half in (row[:cut], row[cut:])]
        choices.append((np.sqrt(room).prod() if pool.task.binary else np.sqrt(room).sum(), sides, usual.tolist()))
    for _, sides, usual_sides in sorted(choices, key=lambda choice: -choice[0])[:MOST_CUTS]:
        yield Shortcut(share, sides, dict(zip(pool.task.classes, usual_sides)))


def _without_new_surroundings(scenes: list[list[int]], counts: np.ndarray, ordered: bool) -> list[list[int]]:
    """Keep back the latest periods, or else the smallest scenes that together have two labels."""
    scenes = sorted(scenes, key=lambda scene: -max(scene) if ordered else counts[:, scene].sum())
    kept_back = max(1, round(NEW_SHARE * len(scenes)))

    def labels_kept_back() -> int:
        return int(np.count_nonzero(counts[:, np.concatenate(scenes[:kept_back])].sum(axis=1)))

    while kept_back < len(scenes) - 2 and labels_kept_back() < 2:
        kept_back += 1
    return scenes[kept_back:]


def _first_axis(by_scene: np.ndarray) -> np.ndarray:
    """Each scene's place along the direction in which the scenes' mixes of labels differ most."""
    equal_labels = by_scene / np.maximum(by_scene.sum(axis=1, keepdims=True), 1)
    mixes = equal_labels / np.maximum(equal_labels.sum(axis=0), 1e-12)
    centred = mixes - mixes.mean(axis=1, keepdims=True)
    axis = np.linalg.svd(centred, full_matrices=False)[0][:, 0]
    return (axis @ centred).round(9) * (1 if axis[-1] >= 0 else -1)  # the sign of a singular vector is arbitrary


def deal_shortcut(pool: Pool, shortcut: Shortcut, at_home: np.ndarray, seed: int) -> np.ndarray:
    """The place of each photo that is `at_home`: of a seen kind and on one of the sides.

    id_test.csv is dealt first and does not depend on the share, so benchmarks of different shares test alike.
    val.csv has each class equally often on both sides, as Waterbirds' has (Sagawa et al. 2020). It is dealt last, and
    so gets the many photos from the rarer side that train.csv has no room for.
    """
    place = np.full(len(at_home), Place.SURPLUS, dtype=np.int8)
    groups = pool.corpus.groups
    rows = np.flatnonzero(at_home & pool.kept)
    rows = rows[np.argsort(group_hashes(pool.corpus, seed)[rows], kind="stable")]
    tested = _matched_test(pool, shortcut, rows)
    place[tested] = Place.ID_TEST

    rest = rows[~np.isin(groups[rows], groups[tested])]
    for_val = group_hashes(pool.corpus, derive(seed, "val"))[rest] < VAL_SHARE
    trained = _with_share(pool, shortcut, rest[~for_val])
    place[trained] = Place.TRAIN

    spare = rest[~np.isin(groups[rest], groups[trained])]
    place[_with_share(pool, replace(shortcut, share=BALANCED), spare)] = Place.VAL
    return place


def _matched_test(pool: Pool, shortcut: Shortcut, rows: np.ndarray) -> np.ndarray:
    """Of each species, equally many from both sides."""
    species = pool.species[rows]
    side = shortcut.side_of(pool.environment[rows])
    cells = 2 * species + side
    rarer = np.bincount(cells, minlength=2 * (pool.species.max() + 1)).reshape(-1, 2).min(axis=1)
    return rows[ranks(cells) < np.ceil(TEST_SHARE * rarer)[species]]


def _with_share(pool: Pool, shortcut: Shortcut, rows: np.ndarray) -> np.ndarray:
    """As many of `rows` as give each label the share. Species take turns, and no label gets more than the median."""
    agrees = shortcut.agrees(pool.label[rows], pool.environment[rows], pool.task.classes)
    cells = 2 * pool.label[rows] + agrees
    disagreeing, agreeing = np.bincount(cells, minlength=2 * len(pool.task.classes)).reshape(-1, 2).T
    sizes = agreeing / shortcut.share
    if shortcut.share < 1:
        sizes = np.minimum(sizes, disagreeing / (1 - shortcut.share))
    if not sizes.any():
        return rows[:0]
    sizes = np.floor(np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.5, method="lower")) + 1e-9)
    exceptions = np.round(sizes * (1 - shortcut.share))
    wanted = np.column_stack([exceptions, sizes - exceptions]).ravel()  # by cell

    in_turn = np.argsort(ranks(2 * pool.species[rows] + agrees), kind="stable")
    return rows[in_turn][ranks(cells[in_turn]) < wanted[cells[in_turn]]]
