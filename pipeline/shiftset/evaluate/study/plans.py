"""The study's splits. Scenes and kinds take turns, each by a draw of its own, and every training set has one size."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shiftset.benchmark.split.deal import SHARES, Deal, Plan, deal
from shiftset.benchmark.split.kinds import Unusable, check_manifests
from shiftset.benchmark.split.pool import Place, Pool, group_hashes
from shiftset.benchmark.split.task import choose_task
from shiftset.benchmark.split.writing import Provenance, as_benchmark
from shiftset.io.errors import ShiftsetError, choose
from shiftset.io.files import atomic
from shiftset.io.hashes import derive
from shiftset.params import Params
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import LEARNABLE, terms_of
from shiftset.schema.workspace import Workspace

TRAINING_SHARE = 1 / 3  # of the scenes; with a fifth, too few photos are ever tested in their own surroundings
ELIGIBLE = 12  # photos of a kind in the training environments, of which 60% leave LEARNABLE and a little more
LARGEST_TRAINING = 1000  # photos; it bounds the time that a split takes
LEAST_TRAINING = 20  # photos; a split with fewer is not worth training on
KIND_JITTER = 2  # turns that chance can outweigh, so that the same kinds do not always alternate
TRIES = 12  # draws of one split, each with a further scene now and then


@dataclass(frozen=True)
class StudySplit:
    deal: Deal
    eligible: np.ndarray  # for each kind, whether the training environments had enough of it for it to be seen


@dataclass(frozen=True)
class TaskSplits:
    pool: Pool
    splits: list[StudySplit]


def plan_study(corpus: Corpus, params: Params) -> tuple[list[TaskSplits], list[str]]:
    """The splits of each task, and why any other task is left out. A task that `study.tasks` names must be possible."""
    planned = []
    notes = []
    included = corpus.photos[corpus.photos["included"]]
    for name in dict.fromkeys(params.study.tasks or ("binary", "multiclass")):
        # What is held out of one task's classes means nothing among the other's.
        held_out = params.split.held_out if name == params.split.task else None
        split = params.split.model_copy(update={"task": name, "held_out": held_out})
        try:
            pool = Pool(corpus, choose_task(included, corpus.levels, corpus.taxonomy, split, params.seed), True)
            planned.append(TaskSplits(pool, plan_splits(pool, params.study.splits, derive(params.seed, "study", name))))
        except ShiftsetError as error:
            if params.study.tasks:
                raise ShiftsetError(f"study.tasks asks for {name}. {error}") from error
            if name == params.split.task:
                notes.append(f"The {name} task is left out. {error}")
    return planned, notes


def restorable(pool: Pool, dealt: Deal) -> np.ndarray:
    """(photos,): those that would be in a test manifest, had cleaning not removed them on a model's judgement.

    Cutting train.csv sends all its removed photos to id_test.csv, where they would then count for too much. So they
    are tested there only as often as the kept photos of their kind.
    """
    judged = pool.corpus.removed_by_judgement
    at_home = pool.count_kinds(pool.kept & (dealt.place <= Place.ID_TEST))
    tested_at_home = pool.count_kinds(pool.kept & (dealt.place == Place.ID_TEST))
    share = pool.of_kind(tested_at_home / np.maximum(at_home, 1) / (1 - SHARES[Place.VAL]), 0)
    drawn = group_hashes(pool.corpus, derive(dealt.plan.seed, "restored")) < share
    shifted = (dealt.place >= Place.DA) & (dealt.place <= Place.FAR_OOD)
    return judged & (shifted | ((dealt.place == Place.ID_TEST) & drawn))


def plan_splits(pool: Pool, count: int, seed: int) -> list[StudySplit]:
    """A first round finds how many photos a split can train on. In the second, splits add scenes to reach that."""
    first_round = _draw_splits(pool, count, seed, LEAST_TRAINING)
    most_kinds = max(split.deal.plan.seen.sum() for split in first_round)
    wanted = np.quantile([_training_size(pool, split.deal) for split in first_round], 0.25)
    wanted = min(int(wanted), max(LARGEST_TRAINING, 2 * LEARNABLE * most_kinds))
    wanted = max(wanted, LEARNABLE * int(most_kinds))
    splits = _draw_splits(pool, count, seed, wanted)
    size = min(wanted, *(_training_size(pool, split.deal) for split in splits))
    return [_cut(pool, split, size) for split in splits]


def _training_size(pool: Pool, dealt: Deal) -> int:
    return int(((dealt.place == Place.TRAIN) & pool.kept).sum())


def _cut(pool: Pool, split: StudySplit, size: int) -> StudySplit:
    """On a very small source, a split can have more seen kinds than `size` photos can teach. It keeps enough."""
    size = max(size, LEARNABLE * int(split.deal.plan.seen.sum()))
    return replace(split, deal=deal(pool, replace(split.deal.plan, train_size=size)))


def _draw_splits(pool: Pool, count: int, seed: int, size: int) -> list[StudySplit]:
    """Each split takes the scenes, and then the kinds, that have had the fewest turns. Chance settles the many ties.

    Periods take turns at being the last that is trained in, with those just before it, and testing is in later ones.
    """
    scenes = list(pool.corpus.environments.groupby("scene").indices.values())
    if pool.corpus.ordered:
        scenes.sort(key=min)
    usual = min(max(2, round(TRAINING_SHARE * len(scenes))), len(scenes) - 1)
    if usual < 1:
        raise ShiftsetError("All environments show one scene, so no surroundings can be new.")
    scene_turns = np.zeros(len(scenes))
    kind_turns = np.zeros(len(pool.kinds))
    splits = []
    for number in range(count):
        best = None
        refusal = ""
        for attempt in range(TRIES):
            random = np.random.default_rng(derive(seed, number, attempt))
            chosen = _draw_scenes(scene_turns, usual, attempt, pool.corpus.ordered, random)
            environments = sorted(int(environment) for scene in chosen for environment in scenes[scene])
            try:
                split = _draw_kinds(pool, environments, kind_turns, random, derive(seed, number))
            except Unusable as why:
                refusal = str(why)
                continue
            if best is None or _training_size(pool, split.deal) > best[0]:
                best = _training_size(pool, split.deal), split, chosen
            if best[0] >= size:
                break
        if best is None or best[0] < LEAST_TRAINING:
            why_not = refusal if best is None else f"train.csv would have only {best[0]} photos"
            raise ShiftsetError(f"The source is too small to be split in many ways: {why_not}. Add photos.")
        _, split, chosen = best
        scene_turns[chosen[-1] if pool.corpus.ordered else chosen] += 1
        kind_turns += np.where(split.deal.plan.seen, 0.5, -0.5) * split.eligible
        splits.append(split)
    return splits


def _draw_scenes(turns: np.ndarray, usual: int, attempt: int, ordered: bool, random: np.random.Generator) -> np.ndarray:
    """The scenes that are most due. Each further attempt leaves more to chance, and takes more of them, up to half."""
    count = len(turns)
    most_due_first = np.argsort(turns + random.random(count) * (1 + attempt // 2))
    how_many = min(usual + usual * attempt // 4, max(usual, count // 2), count - 1)
    if not ordered:
        return most_due_first[:how_many]
    last = most_due_first[most_due_first < count - 1][0]  # the latest period is left for testing
    return np.arange(last + 1)[-how_many:]


def _draw_kinds(
    pool: Pool, environments: list[int], turns: np.ndarray, random: np.random.Generator, seed: int
) -> StudySplit:
    """Half of each label's eligible kinds are seen. The environments decide only which kinds are eligible."""
    at_home = pool.counts[:, environments].sum(axis=1)
    chance = random.random(len(pool.kinds))
    eligible = at_home >= ELIGIBLE
    while True:
        seen = np.zeros(len(pool.kinds), dtype=bool)
        for label in range(len(pool.task.classes)):
            kinds = pool.kinds_of(label, eligible.astype(int))
            odd_one_is_seen = len(kinds) == 1 or (len(kinds) % 2 == 1 and turns[kinds].sum() <= 0)
            how_many = len(kinds) // 2 + int(odd_one_is_seen) if pool.task.kind_rank else len(kinds)
            most_due_first = kinds[np.argsort(turns[kinds] + KIND_JITTER * chance[kinds])]
            seen[most_due_first[:how_many]] = True
        if SHARES[0] * at_home[seen].sum() < LEAST_TRAINING:
            raise Unusable("train.csv would have too few photos of kinds that can be learnt")
        dealt = deal(pool, Plan(environments, seen, seed, untrained=None if pool.task.binary else Place.NEAR_OOD))
        thin = seen & (pool.count_kinds((dealt.place == Place.TRAIN) & pool.kept) < LEARNABLE)
        if not thin.any():
            check_manifests(pool, dealt)
            return StudySplit(dealt, eligible)
        eligible &= ~thin  # large groups took its photos to val.csv or id_test.csv


def write_splits(work: Workspace, params: Params, folder: Path, task: str | None, numbers: list[int]) -> str:
    """Write `folder/TASK/NUMBER/` for the chosen splits, or for all. They are dealt again, just as the study does."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ShiftsetError(f"{folder} is not empty, and shiftset replaces nothing. Choose a new folder.")
    if not params.study.splits:
        raise ShiftsetError("study.splits is 0, so there are no splits. Set it to 30, say.")
    if beyond := [number for number in numbers if not 0 <= number < params.study.splits]:
        raise ShiftsetError(f"There is no split {beyond[0]}. They go from 0 to {params.study.splits - 1}.")
    planned, notes = plan_study(Corpus.read(work), params)
    if not planned:
        raise ShiftsetError(" ".join(notes))
    tasks = {each.pool.task.name: each for each in planned}
    names = [choose(task, tasks, "task in the study")] if task else list(tasks)
    facts = Provenance.read(work, params.seed)
    chosen = sorted(set(numbers)) or list(range(params.study.splits))
    with atomic(folder.resolve()) as aside:
        for name in names:
            for number in chosen:
                terms = terms_of(facts.source.layout)
                benchmark = as_benchmark(tasks[name].pool, tasks[name].splits[number].deal, terms)
                benchmark.write(aside / name / str(number), replace(facts, study_split=number))
    return f"Wrote {len(chosen)} splits each to {' and '.join(str(folder / name) for name in names)}."
