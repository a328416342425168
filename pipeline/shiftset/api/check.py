"""`Benchmark.check`: from a fixed model to where it fails."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.answers import (
    TABLES,
    Answers,
    Classes,
    answers_in,
    from_table,
    is_table,
    named_classes,
    open_table,
)
from shiftset.benchmark.scoring.classes import match_classes
from shiftset.benchmark.scoring.slices import Slicing, find_slices
from shiftset.benchmark.versions import check_photos, with_files
from shiftset.evaluate.check import OTHER_CLASS, Graded, grade, seen_kinds
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove, write_text
from shiftset.models.fixed import load_fixed, run_fixed
from shiftset.params import Params
from shiftset.project.outside import outside_params, read_training_photos
from shiftset.report.check import Checked, write_check_page
from shiftset.schema.design import Design
from shiftset.schema.features import with_boxes
from shiftset.schema.results import write_results

if TYPE_CHECKING:
    from shiftset.api.benchmark import Benchmark
    from shiftset.api.guard import Guard
    from shiftset.evaluate.training_photos import TrainingPhotos

PAGE = "check.html"
WRITTEN = (PAGE, "slices.csv", "answers.csv", "classes.csv", "guard.csv", "guard")
IGNORED = f"# shiftset check wrote this folder. Its page shows photos.\n{PAGE}\n"
ANSWER_COLUMNS = ["path", "manifest", "truth", "prediction", "probability", "mistake", "left_out", "seen", "ood_score"]


@dataclass(frozen=True, repr=False)
class Check:
    """Where a model fails. Print it for the findings in words."""

    _checked: Checked
    _root: Path | None
    guard: "Guard | None"  # fitted on the model's training photos, if those were given

    @property
    def model(self) -> str:
        return self._checked.model

    @property
    def slices(self) -> pd.DataFrame:
        """A row for each kind and environment, with those first that cause the most mistakes."""
        return self._checked.slices

    @property
    def answers(self) -> pd.DataFrame:
        """A row for each of the benchmark's photos. `mistake` is empty for those that are `left_out`."""
        photos = self._checked.graded.photos
        mistake = photos["mistake"].astype("Int64").mask(photos["left_out"] != "")
        return photos.assign(mistake=mistake).filter(ANSWER_COLUMNS)

    @property
    def classes(self) -> pd.DataFrame:
        """What each of the model's classes was matched to."""
        return self._checked.graded.class_table()

    @property
    def curve(self) -> pd.DataFrame:
        """What each threshold of the guard, and of the model's own confidence, keeps and lets through."""
        return self._checked.curves

    def __repr__(self) -> str:
        return "\n".join(self._checked.lines())

    def save(self, folder: str | Path) -> Path:
        """Write the page and the tables, in place of an earlier check's, and return the page."""
        folder = Path(folder).expanduser()
        require_room(folder)
        if not (folder / ".gitignore").exists():
            write_text(folder / ".gitignore", IGNORED)
        for name in WRITTEN:
            remove(folder / name)
        tables = {"slices": self.slices, "answers": self.answers, "classes": self.classes, "guard": self.curve}
        for name, table in tables.items():
            if name != "guard" or len(table):
                write_results(folder / f"{name}.csv", table)
        if self.guard:
            self.guard.save(folder / "guard")
        write_check_page(folder / PAGE, self._checked, self._root)
        return folder / PAGE


def require_room(folder: Path) -> None:
    """Only an earlier check is replaced."""
    folder = folder.expanduser()
    marker = folder / ".gitignore"
    if marker.is_file() and marker.read_bytes() == IGNORED.encode():
        return
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise ShiftsetError(f"{folder} holds other files, and check replaces only its own. Name a new folder (--out).")


def default_folder(model: str) -> Path:
    """`checks/NAME`, after the file, the function or the timm model."""
    name = Path(model).stem if model.lower().endswith(TABLES) else Path(model).name
    return Path("checks", re.sub(r"[^\w.-]+", "_", name).strip(".") or "model")


def check_model(
    benchmark: "Benchmark", model: Any, trained_on: Any, classes: Any, settings: Mapping[str, Any] | None
) -> Check:
    design = replace(benchmark.design, id=benchmark.id)
    params = outside_params(settings, benchmark.workspace)
    rows = benchmark.rows()
    root = _photos_at_hand(benchmark, needed=trained_on is not None or not is_table(model))
    rows = with_files(root, rows) if root else rows
    source = (_from_table if is_table(model) else _from_model)(
        model, rows, design, named_classes(classes), root, params
    )
    if trained_on is None or root is None:
        nowhere = np.zeros(len(rows), bool)
        graded = grade(rows, design, *source.answer(nowhere), nowhere, pd.DataFrame())
        return _found(source, graded, design, root, Guarded())

    check_photos(root, rows)  # one that cannot be read would pass for new
    training = read_training_photos(trained_on, params)
    taught = training.rows[training.levels]
    related, relatives = _find_related(rows, root, training, params)
    graded = grade(rows, design, *source.answer(related), related, taught)
    guarded = _guard(graded, source.classes, root, training, params)
    photos = graded.photos.assign(seen=seen_kinds(rows, design, taught, relatives), ood_score=guarded.scores)
    return _found(source, replace(graded, photos=photos), design, root, guarded)


@dataclass(frozen=True)
class AnswerSource:
    """A model or its predictions."""

    name: str
    # Given which rows may be skipped: the answers, and each row's place among them or −1.
    answer: Callable[[np.ndarray], tuple[Answers, np.ndarray]]
    classes: Classes  # its outputs' names in order, if those are known
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Guarded:
    guard: "Guard | None" = None
    scores: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))  # by row
    curves: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["guard"]))
    notes: list[str] = field(default_factory=list)


def _found(source: AnswerSource, graded: Graded, design: Design, root: Path | None, guarded: Guarded) -> Check:
    scored = graded.scored
    wrong, said = (scored[column].to_numpy() for column in ("mistake", "prediction"))
    slices = find_slices(source.name, Slicing(scored, design), wrong, said).assign(benchmark_id=design.id)
    threshold = guarded.guard.threshold if guarded.guard else np.nan
    notes = source.notes + guarded.notes
    checked = Checked(source.name, design, graded, slices.reset_index(drop=True), notes, guarded.curves, threshold)
    return Check(checked, root, guarded.guard)


def _photos_at_hand(benchmark: "Benchmark", needed: bool) -> Path | None:
    try:
        return benchmark.photos
    except ShiftsetError:
        if needed:
            raise
        return None


def _from_model(
    model: Any, rows: pd.DataFrame, design: Design, classes: Classes, root: Any, params: Params
) -> AnswerSource:
    fixed = load_fixed(model, params.embed.device)
    fixed = replace(fixed, classes=classes or fixed.classes)
    if fixed.classes:  # wrong ones are refused before any work
        match_classes(fixed.classes, rows, design.levels, "the benchmark", fewest=1)

    def answer(skipped: np.ndarray) -> tuple[Answers, np.ndarray]:
        if skipped.all():
            raise ShiftsetError("No photo is left to check the model on, since it was trained on them all. Add others.")
        return run_fixed(fixed, root, rows[~skipped]), np.where(skipped, -1, np.cumsum(~skipped) - 1)

    return AnswerSource(fixed.name, answer, fixed.classes)


def _from_table(given: Any, rows: pd.DataFrame, design: Design, classes: Classes, *_: object) -> AnswerSource:
    table, origin = open_table(given)

    def read(lines: pd.DataFrame) -> Answers:
        if classes or not _may_use_labels(lines, design):
            return from_table(lines, classes, origin)
        return from_table(lines, design.classes, origin, names=rows[design.class_rank].unique().tolist())

    answers, places = answers_in(table, rows["path"], origin, read)
    spare = len(table) - len(answers.said)
    notes = [f"Passed over: {spare:,} lines are of photos that are in no manifest."] if spare else []
    return AnswerSource(Path(origin).stem, lambda _: (answers, places), classes, notes)


def _may_use_labels(table: pd.DataFrame, design: Design) -> bool:
    """Whether numbers can be taken for the manifests' labels. Another model may number many classes in its own way."""
    says_so = any(name.startswith(("predicted_label", "probability_label_", "logit_label_")) for name in table)
    return says_so or design.binary or all(name.isdecimal() for name in design.classes)


def _find_related(
    rows: pd.DataFrame, root: Path, training: "TrainingPhotos", params: Params
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's group has a relative among the training photos, and each training photo's row, or −1."""
    from shiftset.corpus.clean.relatives import PhotoSet, find_relatives

    ours = PhotoSet.of_files(with_boxes((f"{root}/{file}" for file in rows["file"]), rows), params.embed)
    theirs = training.photo_set(params.embed)
    relatives = find_relatives(theirs, ours)
    related = find_relatives(ours, theirs) >= 0
    related[relatives[relatives >= 0]] = True
    return rows["group"].isin(rows["group"][related]).to_numpy(), relatives


def _guard(graded: Graded, outputs: Classes, root: Path, training: "TrainingPhotos", params: Params) -> Guarded:
    """A guard on the training photos, tried on the benchmark's; or a note on why there is none."""
    from shiftset.api.guard import Guard
    from shiftset.evaluate import support
    from shiftset.evaluate.guard import decide, see_files
    from shiftset.evaluate.promise import Aim
    from shiftset.evaluate.training_photos import describer, fit_support

    try:
        level = support.choose_level(training.rows, training.levels, list(graded.matched.taxa), training.origin)
        fitted = fit_support(training, level, describer(params), outputs)
    except ShiftsetError as error:
        return Guarded(notes=[f"No guard was fitted. {error}"])
    photos = graded.photos[graded.photos["left_out"].isin(["", OTHER_CLASS])]
    files = photos.filter(["path", "box"]).assign(file=[f"{root}/{file}" for file in photos["file"]])
    given = {"meant": fitted.meant_by(photos["prediction"].to_numpy())}
    scores = decide(fitted, support.score, np.inf, see_files(fitted, files, params.embed), given)["ood_score"]

    guards = {"the guard": scores.to_numpy(), "its own confidence": 1 - photos["probability"].to_numpy()}
    known = (photos["left_out"] == "").to_numpy()
    wrong = photos["mistake"].to_numpy()
    curves = {name: support.trade_off(own, known, wrong) for name, own in guards.items() if not np.isnan(own).any()}
    table = pd.concat(curves, names=["guard", None]).reset_index("guard").reset_index(drop=True)
    return Guarded(Guard.of_support(fitted, Aim(), params.embed), scores.set_axis(photos.index), table)
