"""One model on one split: trained, asked about every test photo, and its detectors run on a sample of them."""

import hashlib
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Arrays
from shiftset.core.files import atomic
from shiftset.core.kinds import model_class
from shiftset.core.manifests import LABELLED, in_adapt_part
from shiftset.core.params import ModelSettings
from shiftset.evaluate.detectors import run_detectors
from shiftset.models.contract import Context
from shiftset.models.linear import by_label
from shiftset.models.photos import StoredPhotos
from shiftset.models.training import train_and_predict
from shiftset.scoring.predictions import NO_ANSWER, answers

DETECTED = 250  # photos of each test manifest that detectors score on one split; the sample is new on each


@dataclass(frozen=True)
class Trial:
    wrong: np.ndarray | None  # the corpus rows of the photos that got another label; None if the model gives none
    sample: np.ndarray  # the corpus rows of the photos that detectors scored
    scores: Arrays  # by detector
    test_part_only: bool = False  # whether it has no answers for the adapt part

    def save(self, path: Path) -> None:
        arrays = {f"scores/{name}": values for name, values in self.scores.items()} | {"sample": self.sample}
        arrays["test_part_only"] = np.array(self.test_part_only)
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **({} if self.wrong is None else {"wrong": self.wrong}))

    @classmethod
    def load(cls, path: Path) -> "Trial | None":
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            scores = {name.removeprefix("scores/"): stored[name] for name in stored if name.startswith("scores/")}
            return cls(stored.get("wrong"), stored["sample"], scores, bool(stored["test_part_only"]))
        return None


def needed_rows(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The labelled manifests whole and a sample of the others. `detected` marks each test manifest's sample."""
    draws = pd.Series(np.random.default_rng(seed).random(len(rows)), rows.index)
    detected = (draws.groupby(rows["manifest"]).rank() <= DETECTED) & ~rows["manifest"].isin(["train", "val"])
    return rows.assign(detected=detected)[detected | rows["manifest"].isin(LABELLED)]


def rows_digest(rows: pd.DataFrame) -> str:
    columns = ["row", "sha256", "manifest", "label", "environment", "part", "detected"]
    return hashlib.sha256(pd.util.hash_pandas_object(rows[columns], index=False).to_numpy().data).hexdigest()


def digest(*decisive: object) -> str:
    """A name for a result that changes with anything that could change the result."""
    return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:20]


def run_trial(
    settings: ModelSettings, context: Context, photos: StoredPhotos, design: Design, head: str, seed: int
) -> Trial:
    model, rows = model_class(settings.kind)(settings, replace(context, design=design)), photos.rows
    trained = train_and_predict(model, photos, design, head, seed)
    predicted, _ = answers(by_label(trained.results, trained.labels, len(design.classes)))
    wrong, adapt = None, in_adapt_part(rows).to_numpy()
    no_scores = any(np.isnan(values[adapt]).any() for values in trained.results.values())
    test_part_only = no_scores or (predicted is not None and bool((predicted[adapt] == NO_ANSWER).any()))
    if predicted is not None:
        tested = rows["manifest"].isin(LABELLED[2:]).to_numpy() & ~(adapt & test_part_only)
        if len(unanswered := rows["manifest"][tested & (predicted == NO_ANSWER)]):
            raise ShiftsetError(
                f"On split {context.split} of the {design.task} task, {model.describe()} has no answer for "
                f"{unanswered.iloc[0]}.csv. The study needs id_test and ood whole, and the test part of da and ood_da."
            )
        wrong = rows["row"].to_numpy()[tested & (predicted != rows["label"].to_numpy())]
    detected = rows["detected"].to_numpy()
    scores = run_detectors(trained.reference, {name: values[detected] for name, values in trained.results.items()})
    return Trial(wrong, rows["row"].to_numpy()[detected], scores, test_part_only)
