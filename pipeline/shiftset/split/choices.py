"""What counts as seen: the taxa of each label, their seen kinds and the training environments."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import pandas as pd

from shiftset.core.errors import ShiftsetError, choose, some
from shiftset.core.params import Split
from shiftset.core.taxonomy import UNKNOWN, commonest_first, find_taxon, given_ranks

ARTICLE_CLASSES = ("Aves", "Mammalia", "Amphibia")
MAX_TRIES = 45


@dataclass(frozen=True)
class Task:
    """The binary task. A `kind` is a taxon one rank below the target: an order, when the target is a class."""

    class_rank: str
    kind_rank: str
    target: str
    negatives: list[str]
    seen_target: list[str]


def choose_task(photos: pd.DataFrame, split: Split) -> Task:
    rank, target = find_taxon(photos, split.target, "split.target")
    ranks = given_ranks(photos)
    if rank == ranks[-1]:
        raise ShiftsetError(f"split.target: the source has no rank below {rank}, so no kind of {target} can be unseen.")
    kind = ranks[ranks.index(rank) + 1]
    named = photos[~photos[kind].isin(UNKNOWN) & ~photos[rank].isin(UNKNOWN)]
    others = commonest_first(named[rank][named[rank] != target])
    if split.negatives:
        negatives = [choose(name, others, f"{rank} besides the target for split.negatives") for name in split.negatives]
    elif target in ARTICLE_CLASSES and set(others) & set(ARTICLE_CLASSES):
        negatives = [name for name in ARTICLE_CLASSES if name in others]
    else:
        negatives = others[:2]
    if not negatives:
        raise ShiftsetError(f"Every included photo is of {target}, so label 0 has none. Widen source.include.")
    kinds = commonest_first(named[kind][named[rank] == target])
    if len(kinds) < 2:
        raise ShiftsetError(f"split.target: {target} needs one {kind} to see and one to keep unseen, and has {kinds}.")
    seen = [choose(name, kinds, f"{kind} of {target} for split.seen_target") for name in split.seen_target or kinds[:1]]
    return Task(rank, kind, target, list(dict.fromkeys(negatives)), list(dict.fromkeys(seen)))


def count_sides(photos: pd.DataFrame, task: Task, split: Split) -> pd.DataFrame:
    """For each environment, the photos that could be trained on: `positives` and `negatives`."""
    kind, group = photos[task.kind_rank], photos[task.class_rank]
    negative = group.isin(task.negatives) & ~kind.isin(UNKNOWN)
    if split.seen_negatives:
        negative &= kind.isin(seen_negatives(photos, task, split, []))
    sides = pd.DataFrame({"positives": (group == task.target) & kind.isin(task.seen_target), "negatives": negative})
    return sides.groupby([photos["environment"], photos["environment_name"].rename("name")]).sum().reset_index()


def candidate_environments(sides: pd.DataFrame, split: Split) -> Iterator[list[int]]:
    """Sets of training environments, best first: those with the most photos of their smaller side."""
    if split.train_environments:
        numbers = {str(number): number for number in sides["environment"]} | dict(
            zip(sides["name"], sides["environment"])
        )
        what = "environment for split.train_environments"
        yield sorted({int(numbers[choose(name, numbers, what)]) for name in split.train_environments})
        return
    smaller = sides.set_index("environment")[["positives", "negatives"]].min(axis=1)
    count = min(split.n_train_environments, len(sides) - 1)
    best = smaller.sort_values(ascending=False, kind="stable").index[: max(10, count + 1)]
    for chosen in islice(sorted(combinations(best, count), key=lambda group: -smaller[list(group)].sum()), MAX_TRIES):
        yield sorted(map(int, chosen))


def seen_negatives(photos: pd.DataFrame, task: Task, split: Split, environments: list[int]) -> list[str]:
    """The largest negative kinds within the training environments, short of leaving none unseen."""
    negatives = photos[photos[task.class_rank].isin(task.negatives) & ~photos[task.kind_rank].isin(UNKNOWN)]
    kinds = negatives[task.kind_rank]
    if split.seen_negatives:
        what = f"{task.kind_rank} of {some(task.negatives)} for split.seen_negatives"
        return list(dict.fromkeys(choose(name, kinds.unique(), what) for name in split.seen_negatives))
    count = max(1, min(split.n_seen_negatives, kinds.nunique() - 1))
    return commonest_first(kinds[negatives["environment"].isin(environments)])[:count]
