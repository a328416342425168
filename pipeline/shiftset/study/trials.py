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
    has_restored: bool = False  # whether it has answers for the test photos that cleaning removed
    val: np.ndarray | None = None  # (3, photos of val.csv): corpus row, label and answer, if it gave answers there

    def save(self, path: Path) -> None:
        arrays = {f"scores/{name}": values for name, values in self.scores.items()} | {"sample": self.sample}
        for name in ("wrong", "val", "test_part_only", "has_restored"):
            if (value := getattr(self, name)) is not None:
                arrays[name] = np.asarray(value)
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Trial | None":
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            scores = {name.removeprefix("scores/"): stored[name] for name in stored if name.startswith("scores/")}
            test_part_only, has_restored = bool(stored["test_part_only"]), bool(stored["has_restored"])
            return cls(stored.get("wrong"), stored["sample"], scores, test_part_only, has_restored, stored.get("val"))
        return None


def needed_rows(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The labelled manifests whole and a sample of the others. `detected` marks each test manifest's sample.

    Restored photos come last in `rows`. They are sampled at the same rate, and do not change the rest of the sample.
    """
    shuffled = rows.iloc[np.argsort(np.random.default_rng(seed).random(len(rows)))]
    listed_so_far = (~shuffled["restored"]).groupby(shuffled["manifest"]).cumsum().reindex(rows.index)
    detected = (listed_so_far <= DETECTED) & ~rows["manifest"].isin(["train", "val"])
    return rows.assign(detected=detected)[detected | rows["manifest"].isin(LABELLED)]


def rows_digest(rows: pd.DataFrame) -> str:
    columns = ["row", "sha256", "manifest", "label", "environment", "part", "detected", "restored"]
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
    restored = rows["restored"].to_numpy()
    adapt = in_adapt_part(rows).to_numpy() & ~restored
    no_scores = any(np.isnan(values[adapt]).any() for values in trained.results.values())
    test_part_only = no_scores or (predicted is not None and bool((predicted[adapt] == NO_ANSWER).any()))
    detected = rows["detected"].to_numpy()
    scores = run_detectors(trained.reference, {name: values[detected] for name, values in trained.results.items()})
    photo, label = rows["row"].to_numpy(), rows["label"].to_numpy()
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
    return Trial(photo[tested & (predicted != label)], photo[detected], scores, test_part_only, has_restored, val)
