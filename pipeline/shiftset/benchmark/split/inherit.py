"""The task that an extension inherits, and the settings that would contradict it."""

import json
import shlex
from collections.abc import Iterable, Iterator

import pandas as pd

from shiftset.benchmark.split.pins import pinned_environments
from shiftset.benchmark.split.task import Task
from shiftset.benchmark.split.writing import NO_PINNED_KIND, TOO_FEW_TO_TRAIN
from shiftset.io.errors import ShiftsetError
from shiftset.params import Split
from shiftset.schema.design import Design
from shiftset.schema.earlier import ANEW, Earlier
from shiftset.schema.taxonomy import UNKNOWN, level_column, spelling_key

NEW_CLASS = "the benchmark that this one extends did not have them"
NEW_AND_UNNAMED = "they are new, and split.held_out does not name them"


def inherited_task(photos: pd.DataFrame, levels: list[str], earlier: Design, split: Split) -> Task:
    """The earlier task. A new class is held out, unless split.held_out lists those that are and lacks it."""
    for level in (earlier.class_rank, earlier.kind_rank):
        if level and level not in levels:
            raise ShiftsetError(
                f"Benchmark {earlier.id} goes by the level {level}, and the source's levels are {', '.join(levels)}. "
                f"Give it that name again with source.ranks, or {ANEW}."
            )
    taxa = set(photos[earlier.class_rank].unique()) - set(UNKNOWN) - set(earlier.labels)
    if isinstance(split.held_out, list):
        added = {taxon for taxon in taxa if spelling_key(taxon) in _keys(split.held_out)}
    else:
        added = taxa - {taxon for listed in earlier.not_trained.values() for taxon in listed}
    return Task(
        name=earlier.task,
        class_rank=earlier.class_rank,
        kind_rank=earlier.kind_rank,
        classes=earlier.classes,
        labels=dict(sorted(earlier.labels.items(), key=lambda item: 0 if earlier.binary else item[1])),
        held_out=sorted({*earlier.held_out, *added}),
        why_held_out=NEW_CLASS,
        whole=tuple(taxon for taxon, kinds in earlier.seen_kinds.items() if kinds == [""]),
    )


def why_not_trained(photos: pd.DataFrame, task: Task, earlier: Design) -> dict[str, list[str]]:
    """The earlier reasons, and those for the new classes. The classes of one reason share their fate."""
    reasons = {}
    for reason, taxa in earlier.not_trained.items():
        reasons[reason] = [taxon for taxon in taxa if (taxon in task.held_out) == (taxon in earlier.held_out)]
    explained = {*task.labels, *earlier.held_out, *UNKNOWN, *(taxon for taxa in reasons.values() for taxon in taxa)}
    for taxon in sorted(set(photos[task.class_rank].unique()) - explained):
        reasons.setdefault(NEW_CLASS if taxon in task.held_out else NEW_AND_UNNAMED, []).append(taxon)
    return {reason: taxa for reason, taxa in reasons.items() if taxa}


def split_settings_of(earlier: Design) -> dict[str, object]:
    """What a new workspace must set to extend this benchmark."""
    classes = {"split.target": earlier.target} if earlier.binary else {"split.rank": earlier.class_rank}
    return {"split.task": earlier.task, **classes, "split.shortcut": _share(earlier)}


def check_split_settings(earlier: Earlier, split: Split, given: bool) -> None:
    """Refuse settings that ask for another design than the earlier one. A null leaves the choice to that."""
    if wanted := dict(_contradictions(earlier, split, given)):
        keys = " and ".join(f"split.{key}" for key in wanted)
        assignments = (f"split.{key}={json.dumps(value, ensure_ascii=False)}" for key, value in wanted.items())
        cure = " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)
        raise ShiftsetError(
            f"split.extends keeps the design of {earlier.design.id} ({earlier.design.title}), and {keys} would change "
            f"it. Keep it with `{cure}`, or {ANEW}."
        )


def _contradictions(earlier: Earlier, split: Split, given: bool) -> Iterator[tuple[str, object]]:
    """Each key of `split` that contradicts the earlier design, with a value that does not."""
    design = earlier.design
    if split.task != design.task:
        yield "task", design.task
    if split.shortcut != _share(design):
        yield "shortcut", _share(design)
    if not design.binary and split.rank and spelling_key(level_column(split.rank)) != spelling_key(design.class_rank):
        yield "rank", design.class_rank
    if design.binary:
        yield from _binary_contradictions(design, split)
    if _holds_others_out(design, split.held_out):
        yield "held_out", design.held_out
    if split.n_train_environments not in (None, len(design.train_environments)) and not split.train_environments:
        yield "n_train_environments", None
    if split.train_environments and _pinned(earlier, split.train_environments, given) != design.train_environments:
        yield "train_environments", None


def _binary_contradictions(design: Design, split: Split) -> Iterator[tuple[str, object]]:
    if spelling_key(split.target) != spelling_key(design.target):
        yield "target", design.target
    possible = _keys([*design.labels, *_given_up(design)])
    if split.negatives and not _keys(design.negatives) <= _keys(split.negatives) <= possible:
        yield "negatives", None
    retired = _keys(kind for kinds in design.retired_kinds.values() for kind in kinds)
    for key in ("seen_target", "seen_negatives"):
        typed = getattr(split, key)
        if typed and design.kind_rank and _keys(typed) - retired != _keys(getattr(design, key)) - retired:
            yield key, None


def _holds_others_out(design: Design, held_out: float | list[str] | None) -> bool:
    if isinstance(held_out, list):
        return not _keys(design.held_out) <= _keys(held_out) or bool(_keys(held_out) & _keys(design.labels))
    return held_out is not None and not design.held_out


def _given_up(design: Design) -> list[str]:
    """The classes that were to have a label, and could not be trained."""
    return [taxon for reason in (TOO_FEW_TO_TRAIN, NO_PINNED_KIND) for taxon in design.not_trained.get(reason, [])]


def _pinned(earlier: Earlier, typed: list[str], given: bool) -> list[int]:
    try:
        return pinned_environments(typed, earlier.environments, given)
    except ShiftsetError:  # it names an environment that the earlier benchmark lacks
        return []


def _share(design: Design) -> float | None:
    return design.shortcut.share if design.shortcut else None


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(spelling_key, names))
