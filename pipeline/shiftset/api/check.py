"""`Benchmark.check`: from a fixed model to where it fails."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.answers import TABLES, Answers, Classes, from_table, places_among
from shiftset.benchmark.scoring.classes import match_classes
from shiftset.benchmark.scoring.slices import Slicing, find_slices
from shiftset.benchmark.versions import with_files
from shiftset.evaluate.check import OTHER_CLASS, Graded, grade, seen_kinds
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import decode_text, remove, write_text
from shiftset.io.tables import read_table, tidy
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
        folder = Path(folder)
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
    marker = folder / ".gitignore"
    if marker.is_file() and marker.read_bytes() == IGNORED.encode():
        return
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise ShiftsetError(f"{folder} holds other files, and check replaces only its own. Name a new folder (--out).")


def default_folder(model: str) -> Path:
    """`checks/NAME`, after the file, the function or the timm model."""
    name = Path(model).stem if model.lower().endswith(TABLES) else Path(model).name
    return Path("checks", re.sub(r"[^\w.-]+", "_", name).strip(".") or "model")


def listed_classes(typed: str) -> list[str]:
    """Names between commas, or a file with one to a line."""
    if not os.path.isfile(typed):
        if typed.lower().endswith(TABLES):
            raise ShiftsetError(f"There is no file {typed}. Check the name.")
        return [name.strip() for name in typed.split(",")]
    if (text := decode_text(Path(typed).read_bytes())) is None:
        raise ShiftsetError(f"{typed} is not a text file. Write a class's name on each line.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def check_model(
    benchmark: "Benchmark", model: Any, trained_on: Any, classes: Classes, settings: Mapping[str, Any] | None
) -> Check:
    design = replace(benchmark.design, id=benchmark.id)
    params = outside_params(settings, benchmark.workspace)
    is_table = isinstance(model, pd.DataFrame) or (
        isinstance(model, str | PathLike) and str(model).lower().endswith(TABLES)
    )
    root = benchmark.photos if benchmark.has_photos or trained_on is not None or not is_table else None
    rows = benchmark.rows()
    rows = with_files(root, rows) if root else rows
    classes = _named(classes)

    if is_table:
        name, answers, places, notes = _read_answers(model, rows, design, classes)
    else:
        fixed = load_fixed(model, params.embed.device)
        name, notes = fixed.name, []
        fixed = replace(fixed, classes=classes or fixed.classes)
        if fixed.classes:  # wrong ones are refused before any work
            match_classes(fixed.classes, rows, design.levels, "the benchmark")

    training = None if trained_on is None else read_training_photos(trained_on, params)
    related, relatives = np.zeros(len(rows), bool), np.zeros(0, int)
    if training and root:
        related, relatives = _find_related(rows, root, training, params)
    if not is_table and root:
        answers = run_fixed(fixed, root, rows[~related] if not related.all() else rows[:1])
        places = np.where(related, -1, np.cumsum(~related) - 1)

    taught = training.rows[training.levels] if training else pd.DataFrame()
    graded = grade(rows, design, answers, places, related, taught)
    guard, curves = None, pd.DataFrame(columns=["guard"])
    if training and root:
        graded.photos["seen"] = seen_kinds(rows, design, taught, relatives)
        guard, curves, why_not = _guard(graded, root, training, params)
        notes += why_not
    scored = graded.scored
    slices = find_slices(name, Slicing(scored, design), scored["mistake"].to_numpy(), scored["prediction"].to_numpy())
    slices = slices.assign(benchmark_id=design.id).reset_index(drop=True)
    return Check(
        Checked(name, design, graded, slices, notes, curves, guard.threshold if guard else np.nan), root, guard
    )


def _named(classes: Any) -> list[str] | None:
    """A list, or a mapping such as torchvision's `class_to_idx` or transformers' `id2label`."""
    if classes is None:
        return None
    if isinstance(classes, str) or not hasattr(classes, "__iter__"):
        raise ShiftsetError("`classes` must be a list of names, in the order of the model's outputs.")
    if isinstance(classes, Mapping):
        numbered = all(isinstance(key, int) for key in classes)
        return [str(classes[key]) for key in sorted(classes)] if numbered else sorted(classes, key=classes.__getitem__)
    return [str(name) for name in classes]


def _read_answers(
    given: str | PathLike[str] | pd.DataFrame, rows: pd.DataFrame, design: Design, classes: Classes
) -> tuple[str, Answers, np.ndarray, list[str]]:
    """The model's name, its answers, each row's place among them or −1, and a note on the lines that are not used."""
    if isinstance(given, pd.DataFrame):
        name = origin = "predictions"
        table = tidy(given.reset_index(drop=given.index.name != "path"), origin)
    else:
        name, origin = Path(given).stem, str(given)
        table = read_table(Path(given))
    places = places_among(table["path"], rows["path"], origin)
    used = np.unique(places[places >= 0])
    if not len(used):
        raise ShiftsetError(
            f"No path of {origin} ({some(table['path'], 2)}) is in a manifest ({some(rows['path'][:2])}). "
            "Spell them as the manifests do, or as absolute paths."
        )
    spare = table["path"].drop(table.index[used])
    notes = (
        [f"Passed over: {len(spare):,} lines are of photos in no manifest, such as {spare.iloc[0]}."]
        if len(spare)
        else []
    )
    table = table.iloc[used]
    answers = from_table(table, classes or _implied_classes(table, design), origin)
    return name, answers, np.where(places < 0, -1, np.searchsorted(used, places)), notes


def _implied_classes(table: pd.DataFrame, design: Design) -> Classes:
    """The task's own, for a file in the forms of `score` that name no class: numbers, or a binary `probability`."""
    columns = [name for name in table if name.startswith(("probability_", "logit_"))]
    named = [table[name].astype("str") for name in ("prediction", "predicted_class") if name in table]
    names = pd.concat(named) if named else pd.Series([name.partition("_")[2] for name in columns], dtype="str")
    if not names.str.fullmatch(r"\d+(\.0)?").all():
        return None
    has_numbered_classes = all(name.isdecimal() for name in design.classes)
    if design.binary or has_numbered_classes or "predicted_label" in table:
        return design.classes
    return None


def _find_related(
    rows: pd.DataFrame, root: Path, training: "TrainingPhotos", params: Params
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's group has a relative among the training photos, and each training photo's row, or −1."""
    from shiftset.corpus.clean.relatives import PhotoSet, find_relatives

    ours = PhotoSet.of_files(with_boxes((f"{root}/{file}" for file in rows["file"]), rows), params.embed)
    theirs = PhotoSet.of_files(training.files, params.embed)
    relatives = find_relatives(theirs, ours)
    related = find_relatives(ours, theirs) >= 0
    related[relatives[relatives >= 0]] = True
    return rows["group"].isin(rows["group"][related]).to_numpy(), relatives


def _guard(
    graded: Graded, root: Path, training: "TrainingPhotos", params: Params
) -> tuple["Guard | None", pd.DataFrame, list[str]]:
    """A guard on the training photos and the curves, or a note on why there is none. It adds each `ood_score`."""
    from shiftset.api.guard import Guard
    from shiftset.evaluate import support
    from shiftset.evaluate.guard import decide, see_files
    from shiftset.evaluate.promise import Aim
    from shiftset.evaluate.training_photos import describer, fit_support

    try:
        level = support.choose_level(training.rows, training.levels, list(graded.matched.taxa), training.origin)
        fitted = fit_support(training, level, describer(params))
    except ShiftsetError as error:
        return None, pd.DataFrame(columns=["guard"]), [f"No guard was fitted. {error}"]
    photos = graded.photos[graded.photos["left_out"].isin(["", OTHER_CLASS])]
    files = photos.filter(["path", "box"]).assign(file=[f"{root}/{file}" for file in photos["file"]])
    given = {"meant": fitted.meant_by(photos["prediction"].to_numpy(), strict=False)}
    scores = decide(fitted, support.score, np.inf, see_files(fitted, files, params.embed), given)["ood_score"]
    graded.photos["ood_score"] = scores.set_axis(photos.index)

    guards = {"the guard": scores.to_numpy(), "its own confidence": 1 - photos["probability"].to_numpy()}
    known, wrong = (photos["left_out"] == "").to_numpy(), photos["mistake"].to_numpy()
    curves = {name: support.trade_off(own, known, wrong) for name, own in guards.items() if not np.isnan(own).any()}
    table = pd.concat(curves, names=["guard", None]).reset_index("guard").reset_index(drop=True)
    return Guard.of_support(fitted, Aim(), params.embed), table, []
