"""Running every model on every split of a task. Finished trials are kept, so a study that is stopped resumes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from shiftset.audit.checks import find_leaks
from shiftset.core.boxes import boxed_files
from shiftset.core.console import progress
from shiftset.core.files import remove, sha256
from shiftset.core.kinds import model_class
from shiftset.core.machine import cores
from shiftset.core.params import Params
from shiftset.core.seeds import derive
from shiftset.core.workspace import Workspace
from shiftset.models.contract import Context
from shiftset.models.photos import StoredPhotos, stored_records
from shiftset.models.prompts import describe
from shiftset.split.benchmark import as_benchmark, rows_of
from shiftset.study.plans import TaskSplits, restorable
from shiftset.study.trials import Trial, digest, needed_rows, rows_digest, run_trial

LIBRARIES = ("torch", "timm", "scikit-learn", "pytorch-ood")
MAX_THREADS = 4  # each holds one split's features
MAX_LOGITS = 20_000_000  # photos × kinds over all threads, which bounds their memory when the kinds are many


def run_trials(task: TaskSplits, names: list[str], work: Workspace, params: Params) -> dict[str, list[Trial]]:
    """For each model, its trial on each split. Probes run side by side; a network takes all cores by itself."""
    networks = [name for name in names if model_class(params.train.sections[name].kind).random]
    runner, numbers = _Runner(task, names, work, params), range(len(task.splits))
    done: list[dict[str, Trial]] = [{} for _ in numbers]
    with progress(f"Studying the {task.pool.task.name} task", len(names) * len(numbers)) as advance:

        def run_split(number: int, models: list[str]) -> None:
            done[number] |= runner.run(number, models) if models else {}
            advance(len(models))

        quick = [name for name in names if name not in networks]
        with threadpool_limits(1):  # a matrix product rounds differently on more threads
            run_split(0, quick)  # alone, since it fills the caches that the others read
            affordable = max(1, MAX_LOGITS // (len(task.pool.label) * len(task.pool.kinds)))
            pool = ThreadPoolExecutor(min(cores(), MAX_THREADS, affordable))
            try:
                list(pool.map(lambda number: run_split(number, quick), numbers[1:]))
            finally:
                pool.shutdown(cancel_futures=True)
        for number in numbers:
            run_split(number, networks)
    return {name: [trials[name] for trials in done] for name in names}


class _Runner:
    def __init__(self, task: TaskSplits, names: list[str], work: Workspace, params: Params) -> None:
        self.task, self.work, self.params, self.root = task, work, params, work.source_root()
        encoders = [encoder for name in names for encoder in params.train.sections[name].encoders()]
        kinds = task.pool.kinds
        vocabulary = [describe(kind, taxon) for kind, taxon in zip(kinds["name"], kinds["taxon"])]
        self.context = Context(params.embed, work.root, None, stored_records(work, encoders), vocabulary=vocabulary)
        self.decisive = {name: self._decisive(name) for name in names}

    def run(self, number: int, names: list[str]) -> dict[str, Trial]:
        pool, params, work = self.task.pool, self.params, self.work
        dealt = self.task.splits[number].deal
        benchmark = as_benchmark(pool, dealt, terms="")
        rows, design = benchmark.rows.assign(row=benchmark.rows.index), benchmark.design
        for fault, found in find_leaks(rows, pool.corpus, design).items():
            if found:
                raise AssertionError(f"Split {number} of the {design.task} task fails the audit. {fault}: {found[0]}")
        seed = derive(params.seed, "study", design.task, number)
        restored = rows_of(pool, dealt, design, restorable(pool, dealt))
        rows = pd.concat([rows.assign(restored=False), restored.assign(row=restored.index, restored=True)])
        rows = needed_rows(rows, seed)
        photos = StoredPhotos(rows.assign(file=boxed_files(self.root, rows), extra=False), work, self.context.records)

        trials, split_identity = {}, digest(rows_digest(rows), seed, design.seen_kinds, params.train.head)
        for name in names:
            settings, folder = params.train.sections[name], work.scratch / "study" / design.task / name / str(number)
            kept = folder / f"{digest(split_identity, self.decisive[name])}.npz"
            if not (trial := Trial.load(kept)):
                context = replace(self.context, split=number, checkpoints=folder / "checkpoints")
                trial = run_trial(settings, context, photos, design, params.train.head, seed)
                remove(folder)
                trial.save(kept)
            trials[name] = trial
        return trials

    def _decisive(self, name: str) -> list[object]:
        """What decides a model's results on any split: its settings, encoders, files and code."""
        settings, package = self.params.train.sections[name], Path(__file__).parents[1]
        records = [self.context.records[encoder] for encoder in [None, *settings.encoders()]]
        code = [*sorted(package.glob("models/*.py")), package / "evaluate/detectors.py", package / "study/trials.py"]
        hashes = [sha256(file) for file in (*code, *self.work.matching(settings.files()))]
        return [settings.model_dump(), records, hashes, [version(library) for library in LIBRARIES]]
