"""`shiftset.Guard`: accepting or rejecting photos in serving code. `shiftset filter` is its command line."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor

from shiftset.benchmark.scoring.answers import (
    Answers,
    Classes,
    answers_in,
    from_result,
    from_table,
    is_table,
    named_classes,
    open_table,
)
from shiftset.evaluate import support
from shiftset.evaluate.good_photos import files_in, read_good_photos
from shiftset.evaluate.guard import Rule, Screen, Seen, decide, see_files, see_pictures, surprise
from shiftset.evaluate.promise import Aim, Population, Promise, promise
from shiftset.evaluate.stored_screen import StoredScreen, calibrated_rule, describe_costs, usual_rule
from shiftset.evaluate.support import Support
from shiftset.evaluate.training_photos import describer, fit_support
from shiftset.io.errors import ShiftsetError, choose, some, suggest
from shiftset.models.pictures import ReadyEncoders
from shiftset.params import Embed
from shiftset.project.outside import outside_params, read_training_photos

Place = str | PathLike[str]
Settings = Mapping[str, Any] | None
UNTRAINED = "its answer is no class of the training photos"
UNPROMISED = "Nothing is promised for other subjects, surroundings or cameras."


class Guard:
    """Accepts photos like a model's training photos and, given its answers, only those that they bear out.

    Make one with `fit` or `load`. A photo is accepted if its `ood_score` is at most `threshold`, which can be set.
    """

    def __init__(self, screen: Screen, rule: Rule, aim: Aim, embed: Embed, good: Place | None = None) -> None:
        self.threshold = rule.promised.threshold
        self._screen = screen
        self._rule = rule
        self._aim = aim
        self._embed = embed
        self._good = good
        self._encoders = ReadyEncoders(embed)

    @classmethod
    def fit(
        cls,
        source: Place | pd.DataFrame,
        *,
        level: str | None = None,
        classes: Sequence[str] | Mapping[Any, Any] | None = None,
        predictions: Place | pd.DataFrame | None = None,
        keep: float = 0.95,
        confidence: float = 0.95,
        calibrate: Place | None = None,
        settings: Settings = None,
    ) -> "Guard":
        """Fit on a model's training photos: a folder of classes, a table, or any other source.

        `classes` names the model's outputs in order, so that it may answer with numbers. If the photos have several
        levels of labels, the model's is `level`, or that of its `classes` or of a table of its `predictions`. The
        threshold keeps `keep` of good photos: those like the training photos, or like those in the folder `calibrate`.
        """
        aim = Aim(keep, confidence)
        params = outside_params(settings)
        training = read_training_photos(source, params)
        outputs = said = named_classes(classes)
        if said is None and predictions is not None:
            table, origin = open_table(predictions)
            said = from_table(table, None, origin).classes
        level = level or support.choose_level(training.rows, training.levels, said, training.origin)
        fitted = fit_support(training, choose(level, training.levels, "level"), describer(params), outputs)
        return cls.of_support(fitted, aim, params.embed, calibrate)

    @classmethod
    def of_support(cls, fitted: Support, aim: Aim, embed: Embed, calibrate: Place | None = None) -> "Guard":
        if calibrate:
            good = read_good_photos(fitted, Path(calibrate).expanduser(), embed).without_repeats()
            promised = good.promise(support.score(good.outputs), aim)
        else:
            photos = "an average group of new photos like the training ones, unless it disputes their answer"
            promised = promise([Population(fitted.held_out, photos, "groups of related photos")], aim, [UNPROMISED])
        return cls(fitted, Rule("support", support.score, promised), aim, embed, calibrate)

    @classmethod
    def load(
        cls,
        folder: Place,
        *,
        detector: str | None = None,
        keep: float | None = None,
        confidence: float | None = None,
        new_species: bool = True,
        calibrate: Place | None = None,
        settings: Settings = None,
    ) -> "Guard":
        """Open a saved guard, or the folder of one of the pipeline's models.

        A saved guard keeps its threshold, unless `keep`, `confidence` or `calibrate` is given.
        """
        folder = Path(folder).expanduser()
        embed = outside_params(settings).embed
        asked: dict[str, Any] = {"keep": keep, "confidence": confidence}
        asked = {name: value for name, value in asked.items() if value is not None}
        if (folder / support.CARD).is_file():
            if detector:
                raise ShiftsetError(f"{folder} is a saved guard, which has a score of its own. Name no detector.")
            fitted, aim, promised = Support.load(folder)
            if asked or calibrate:
                return cls.of_support(fitted, replace(aim, **asked), embed, calibrate)
            return cls(fitted, Rule("support", support.score, promised), aim, embed)
        if not (folder / "model.json").is_file():
            raise ShiftsetError(f"{folder} is no guard. Name a folder that `save` wrote, or one of data/models.")

        aim = Aim(**asked, new_species=new_species)
        screen = StoredScreen.load(folder, embed)
        if calibrate:
            rule = calibrated_rule(screen, detector, read_good_photos(screen, Path(calibrate).expanduser(), embed), aim)
        else:
            rule = usual_rule(screen, detector, aim)
        lines = [*screen.chance_notes(), *rule.promised.lines, *describe_costs(screen, rule, refuse=bool(calibrate))]
        rule = Rule(rule.detector, rule.scorer, Promise(rule.promised.threshold, lines))
        return cls(screen, rule, aim, embed, calibrate)

    def save(self, folder: Place) -> None:
        """Write it to a folder that is new, empty or an earlier guard's. That holds no photo and no pickle."""
        fitted = self._fitted("Only a guard from `Guard.fit` is saved. To keep this one, copy its model's folder.")
        folder = Path(folder).expanduser()
        if folder.exists() and not (folder / support.CARD).is_file() and (folder.is_file() or any(folder.iterdir())):
            raise ShiftsetError(f"{folder} exists and is no guard, so it is not replaced. Name a new folder.")
        lines = [] if self._good else self.promises  # those of calibration name the user's files
        fitted.save(folder, self._aim, Promise(float(self.threshold), lines))

    @property
    def promises(self) -> list[str]:
        """What the threshold keeps, and of which photos. One that was set by hand promises nothing."""
        return self._rule.promised.lines if self.threshold == self._rule.promised.threshold else []

    def __repr__(self) -> str:
        return " ".join([f"<Guard {self._title()}>", *self.promises])

    def __call__(self, images: Any, predictions: Any = None) -> pd.DataFrame:
        """A row for each photo, with `path`, `prediction`, `probability`, `ood_score`, `decision` and `problem`.

        `images` is a PIL image, a file or its bytes, a list of those, or a folder. `predictions` are the model's
        answers, as a class's name or a mapping from names to scores for each; or they are a predictions table.
        """
        if isinstance(images, str | PathLike) and Path(images).expanduser().is_dir():
            files = files_in(Path(images).expanduser())
            return self._decide(see_files(self._screen, files, self._embed), files, predictions)
        is_one = isinstance(images, Image.Image | str | PathLike | bytes) or not hasattr(images, "__iter__")
        pictures = [images] if is_one else list(images)
        names = [str(each if isinstance(each, str | PathLike) else getattr(each, "filename", "")) for each in pictures]
        files = pd.DataFrame({"path": [name or f"photo {place}" for place, name in enumerate(names)]}, dtype="str")
        return self._decide(see_pictures(self._screen, pictures, self._encoders), files, predictions)

    def describe(self, table: pd.DataFrame, with_answers: bool = False) -> str:
        """What became of the photos of one call, in words."""
        accepted = (table["decision"] == "accept").sum()
        unreadable = table["ood_score"].isna().sum()
        outcome = f"{accepted:,} of {len(table):,} photos accepted by {self._title()}. {unreadable:,} unreadable."
        surprising = surprise(table, self._aim.keep, self._good, with_answers) if self.promises else []
        return "\n".join([outcome, *self.promises, *surprising])

    def curve(self, table: pd.DataFrame, truth: Sequence[str]) -> pd.DataFrame:
        """What each `threshold` would do, from a table that this guard gave and each photo's true class.

        `kept` is the share of the photos of its classes, `mistakes` the share of those kept that have a wrong
        prediction, and `foreign` the share that is accepted of the photos of any other class.
        """
        fitted = self._fitted("Only a guard from `Guard.fit` draws its curve. The report has those of its own models.")
        if len(truth) != len(table):
            raise ShiftsetError(f"There are {len(truth):,} true classes for {len(table):,} photos. Give one for each.")
        readable = table["ood_score"].notna().to_numpy()
        truths = pd.Series(np.asarray(truth, str)[readable])
        taxa = fitted.match(list(truths.unique())).taxa
        if not taxa:
            raise ShiftsetError(f"None of {some(truths.unique())} is a class of the guard's: {some(fitted.classes)}.")
        classes = pd.Index(fitted.classes).get_indexer(truths.map({name: own[0] for name, own in taxa.items()}))
        right = fitted.meant_by(table["prediction"].to_numpy()[readable])[np.arange(len(classes)), classes]
        return support.trade_off(table["ood_score"].to_numpy()[readable], classes >= 0, ~right)

    def _title(self) -> str:
        return f"{self._screen.name}/{self._rule.detector} at ood_score ≤ {self.threshold:.6g}"

    def _fitted(self, otherwise: str) -> Support:
        if not isinstance(self._screen, Support):
            raise ShiftsetError(otherwise)
        return self._screen

    def _decide(self, seen: Seen, files: pd.DataFrame, predictions: Any) -> pd.DataFrame:
        if predictions is None or files.empty:
            return decide(self._screen, self._rule.scorer, self.threshold, seen, {})
        fitted = self._fitted("A model of the pipeline gives its own answers. To guard another, use --trained-on.")
        answers, places = _answers_for(files["path"], predictions, fitted.outputs)
        meant = fitted.meant_by(answers.said)
        if not meant.any() and not set(answers.said) <= set(fitted.outputs or ()):
            raise ShiftsetError(
                f"The model answers {some(pd.unique(answers.said))}, and the guard's training photos have no such "
                f"{fitted.level}. {suggest(answers.said[0], fitted.classes)} Or fit the guard with its `classes`."
            )
        given = {"prediction": answers.said[places], "probability": answers.sure[places], "meant": meant[places]}
        table = decide(self._screen, self._rule.scorer, self.threshold, seen, given)
        readable = table["problem"] == ""
        if len(lacking := table["path"][(places < 0) & readable]):
            raise ShiftsetError(f"The predictions lack {len(lacking):,} photos: {some(lacking)}. Add a line for each.")
        table.loc[readable & ~given["meant"].any(axis=1), ["decision", "problem"]] = "reject", UNTRAINED
        return table


def _answers_for(paths: pd.Series, predictions: Any, classes: Classes) -> tuple[Answers, np.ndarray]:
    """The answers, and each path's place among them, or −1."""
    if isinstance(predictions, pd.DataFrame) and not is_table(predictions) and "prediction" in predictions:
        predictions = predictions[["prediction"]].to_numpy().ravel()
    if not is_table(predictions):
        if isinstance(predictions, str | Mapping | int | np.integer):
            predictions = [predictions]
        elif len(paths) == 1 and isinstance(predictions, np.ndarray | Tensor) and predictions.ndim < 2:
            predictions = predictions.squeeze()[None]  # one photo's number, or its row of scores
        return from_result(predictions, paths.tolist(), classes, "predictions"), np.arange(len(paths))
    table, origin = open_table(predictions)
    if not table["path"].str.contains("/").any() and (names := paths.map(os.path.basename)).is_unique:
        paths = names  # single files go by their names too
    return answers_in(table, paths, origin, lambda lines: from_table(lines, classes, origin))
