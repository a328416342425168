"""Writing the study's splits out as ordinary benchmarks."""

from pathlib import Path

from shiftset.core.corpus import Corpus
from shiftset.core.errors import ShiftsetError, choose
from shiftset.core.files import atomic
from shiftset.core.params import Params
from shiftset.core.terms import terms_of
from shiftset.core.workspace import Workspace
from shiftset.split.benchmark import as_benchmark
from shiftset.split.datasheet import read_facts
from shiftset.study.plans import plan_study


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
    names, facts = [choose(task, tasks, "task in the study")] if task else list(tasks), read_facts(work, params.seed)
    chosen = sorted(set(numbers)) or list(range(params.study.splits))
    with atomic(folder.resolve()) as aside:
        for name in names:
            for number in chosen:
                terms = terms_of(facts["source"]["layout"])
                benchmark = as_benchmark(tasks[name].pool, tasks[name].splits[number].deal, terms)
                benchmark.write(aside / name / str(number), facts | {"study_split": number})
    return f"Wrote {len(chosen)} splits each to {' and '.join(str(folder / name) for name in names)}."
