"""Every model on every split: trained, asked about each test photo, and its detectors run on a sample of them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from shiftset.benchmark.audit.checks import find_leaks
from shiftset.benchmark.scoring.predictions import NO_ANSWER, answers, decide
from shiftset.benchmark.split.writing import as_benchmark, rows_of
from shiftset.evaluate.detectors import run_detectors
from shiftset.evaluate.study.plans import TaskSplits, restorable
from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove
from shiftset.io.hashes import derive
from shiftset.io.machine import cores
from shiftset.models.contract import Context, model_class
from shiftset.models.linear import by_label
from shiftset.models.photos import StoredPhotos, context_in, open_stores
from shiftset.models.prompts import describe
from shiftset.models.training import train_and_predict
from shiftset.models.zero_shot import CLASS_TEXT, zero_shot_probabilities
from shiftset.params import Params
from shiftset.params.models import ModelSettings
from shiftset.schema.design import Design
from shiftset.schema.features import Arrays, source_files
from shiftset.schema.manifests import LABELLED, in_adapt_part
from shiftset.schema.workspace import Workspace

DETECTED = 250  # photos of each test manifest that detectors score on one split; the sample is new on each


MAX_THREADS = 4  # each holds one split's features
MAX_LOGITS = 20_000_000  # photos × kinds over all threads, which bounds their memory when the kinds are many


@dataclass(frozen=True)
class Trial:
    wrong: np.ndarray | None  # the corpus rows of the photos that got another label; None if the model gives none
    sample: np.ndarray  # the corpus rows of the photos that detectors scored
    scores: Arrays  # by detector
    test_part_only: bool = False  # whether it has no answers for the adapt part
    has_restored: bool = False  # whether it has answers for the test photos that cleaning removed
    val: np.ndarray | None = None  # (3, photos of val.csv): corpus row, label and answer, if it gave answers there
    zero_shot_wrong: np.ndarray | None = None  # these two are the same for zero-shot, if it is a probe that reads text
    zero_shot_val: np.ndarray | None = None


def needed_rows(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The labelled manifests whole and a sample of the others. `detected` marks each test manifest's sample.

    Restored photos come last in `rows`. They are sampled at the same rate, and do not change the rest of the sample.
    """
    shuffled = rows.iloc[np.argsort(np.random.default_rng(seed).random(len(rows)))]
    listed_so_far = (~shuffled["restored"]).groupby(shuffled["manifest"]).cumsum().reindex(rows.index)
    detected = (listed_so_far <= DETECTED) & ~rows["manifest"].isin(["train", "val"])
    return rows.assign(detected=detected)[detected | rows["manifest"].isin(LABELLED)]


def run_trial(settings: ModelSettings, context: Context, photos: StoredPhotos, head: str, seed: int) -> Trial:
    model = model_class(settings.kind)(settings, context)
    rows = photos.rows
    design = context.design
    assert design
    trained = train_and_predict(model, photos, design, head, seed)
    predicted, _ = answers(by_label(trained.results, trained.labels, len(design.classes)))
    restored = rows["restored"].to_numpy()
    adapt = in_adapt_part(rows).to_numpy() & ~restored
    no_scores = any(np.isnan(values[adapt]).any() for values in trained.results.values())
    test_part_only = no_scores or (predicted is not None and bool((predicted[adapt] == NO_ANSWER).any()))
    detected = rows["detected"].to_numpy()
    scores = run_detectors(trained.reference, {name: values[detected] for name, values in trained.results.items()})
    photo = rows["row"].to_numpy()
    label = rows["label"].to_numpy()
    if predicted is None:
        return Trial(None, photo[detected], scores, test_part_only)

    answered = predicted != NO_ANSWER
    tested = (rows["manifest"].isin(LABELLED[2:]) & ~(in_adapt_part(rows) & test_part_only)).to_numpy()
    if len(unanswered := rows["manifest"][tested & ~restored & ~answered]):
        raise ShiftsetError(
            f"On split {context.split} of the {design.task} task, {model.describe()} has no answer for "
            f"{unanswered.iloc[0]}.csv. The study needs id_test and ood whole, and the test part of da and ood_da."
        )
    in_val = (rows["manifest"] == "val").to_numpy()
    val = np.stack([photo, label, predicted])[:, in_val] if answered[in_val].all() else None
    has_restored = bool(answered[tested & restored].all())
    trial = Trial(photo[tested & (predicted != label)], photo[detected], scores, test_part_only, has_restored, val)
    probe = trained.reference.head
    if CLASS_TEXT not in probe:
        return trial
    untrained, _ = decide(zero_shot_probabilities(probe, trained.results["features"], trained.labels))
    wrong = photo[tested & (untrained != label)]
    return replace(trial, zero_shot_wrong=wrong, zero_shot_val=np.stack([photo, label, untrained])[:, in_val])


def run_trials(task: TaskSplits, names: list[str], work: Workspace, params: Params) -> dict[str, list[Trial]]:
    """For each model, its trial on each split. Probes run side by side; a network takes all cores by itself."""
    networks = [name for name in names if model_class(params.train.sections[name].kind).random]
    numbers = range(len(task.splits))
    done: list[dict[str, Trial]] = [{} for _ in numbers]
    with progress(f"Studying the {task.pool.task.name} task", len(names) * len(numbers)) as advance:

        def run_split(number: int, models: list[str]) -> None:
            done[number] |= _trials_on(task, number, models, work, params) if models else {}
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


def _trials_on(task: TaskSplits, number: int, names: list[str], work: Workspace, params: Params) -> dict[str, Trial]:
    """Each model's trial on one split. Finished trials are kept, so a study that is stopped resumes."""
    kinds = task.pool.kinds
    seed = derive(params.seed, "study", task.pool.task.name, number)
    rows, design = _audited_rows(task, number, seed)
    rows = rows.assign(file=source_files(work.source_root(), rows), extra=False)
    vocabulary = [describe(kind, taxon) for kind, taxon in zip(kinds["name"], kinds["taxon"])]
    vocabulary += [describe(taxon) for taxon in kinds["taxon"].unique()]

    trials = {}
    for name in names:
        settings = params.train.sections[name]
        shelf = work.shelf("study") / design.task / name / number
        checkpoints = shelf / "checkpoints"
        context = replace(
            context_in(work, params.embed, settings, checkpoints, design), split=number, vocabulary=vocabulary
        )
        photos = StoredPhotos(rows, open_stores(work, params.embed, settings))
        trials[name] = (shelf / "trial").keep(Trial, run_trial, settings, context, photos, params.train.head, seed)
        remove(checkpoints.folder)
    return trials


def _audited_rows(task: TaskSplits, number: int, seed: int) -> tuple[pd.DataFrame, Design]:
    pool = task.pool
    dealt = task.splits[number].deal
    benchmark = as_benchmark(pool, dealt, terms="")
    rows = benchmark.rows.assign(row=benchmark.rows.index)
    design = benchmark.design
    for fault, found in find_leaks(rows, pool.corpus, design).items():
        if found:
            raise AssertionError(f"Split {number} of the {design.task} task fails the audit. {fault}: {found[0]}")
    restored = rows_of(pool, dealt, design, restorable(pool, dealt))
    rows = pd.concat([rows.assign(restored=False), restored.assign(row=restored.index, restored=True)])
    return needed_rows(rows, seed), design
