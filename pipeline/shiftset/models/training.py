"""Training one model on one benchmark. The train stage and the study both go through here."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.io.errors import ShiftsetError
from shiftset.models.contract import Examples, Model, TrainingData
from shiftset.models.photos import StoredPhotos
from shiftset.models.prompts import kind_prompts
from shiftset.models.stored import Reference
from shiftset.schema.design import Design
from shiftset.schema.features import Arrays
from shiftset.schema.manifests import in_adapt_part, is_restored

FEWEST_TO_ADAPT_ON = 2  # photos; a covariance needs two


@dataclass(frozen=True)
class Trained:
    outputs: list[str]  # what each output stands for
    labels: list[int]  # the label of each output
    losses: list[float]
    results: Arrays  # what the model gave for every photo; NaN for the adapt part, if it adapted
    reference: Reference


def train_and_predict(model: Model, photos: StoredPhotos, design: Design, head: str, seed: int) -> Trained:
    """`photos.rows` has the manifests' columns. The model is fitted on train.csv, val.csv and what its method asks."""
    rows = photos.rows
    in_train, in_val = (np.flatnonzero(rows["manifest"] == name) for name in ("train", "val"))
    adapted_on, with_labels = model.settings.adapts()
    in_target = _adapt_part(rows, adapted_on)
    if with_labels:
        in_train = np.concatenate([in_train, in_target])
        in_target = in_target[:0]

    labelled = rows.iloc[np.concatenate([in_train, in_val])]
    train = labelled.iloc[: len(in_train)]
    if head == "orders" and model.predicts_kinds():
        label_of_kind = train["label"].groupby(design.kind_of(train)).first()
        outputs = list(label_of_kind.index)
        labels = [int(label) for label in label_of_kind]
        targets = pd.Index(outputs).get_indexer(design.kind_of(labelled))
    else:
        outputs = design.classes
        labels = list(range(len(design.classes)))
        targets = labelled["label"].to_numpy(np.int64)
    columns = targets, labelled["label"].to_numpy(np.int64), *_environments_and_groups(labelled, design)
    of_train = slice(len(in_train))
    of_val = slice(len(in_train), None)

    def examples(positions: np.ndarray, part: slice) -> Examples:
        known = targets[part] >= 0  # val.csv may have been given a kind that train.csv lacks
        return Examples(photos.take(positions[known]), *(each[part][known] for each in columns))

    prompts = kind_prompts(train, design.class_rank, design.kind_rank)
    unlabelled = photos.take(in_target).without_labels()
    losses = model.fit(
        TrainingData(examples(in_train, of_train), examples(in_val, of_val), outputs, prompts, unlabelled), seed
    )
    results = model.predict(photos)

    def results_on(positions: np.ndarray, part: slice) -> Arrays:
        return {name: values[positions] for name, values in results.items()} | {"classes": targets[part]}

    reference = Reference(results_on(in_train, of_train), results_on(in_val, of_val), model.head())
    if adapted_on:  # scoring then leaves the adapt part out, for every model
        for values in results.values():
            values[in_adapt_part(rows).to_numpy()] = np.nan
    return Trained(outputs, labels, losses, results, reference)


def _adapt_part(rows: pd.DataFrame, manifests: list[str]) -> np.ndarray:
    """The positions of the manifests' adapt photos, by hash: the order of their paths would give their labels away."""
    positions = np.flatnonzero(in_adapt_part(rows) & rows["manifest"].isin(manifests) & ~is_restored(rows))
    if manifests and len(positions) < FEWEST_TO_ADAPT_ON:
        raise ShiftsetError(
            f"This model's method adapts on the adapt part of {' and '.join(manifests)}, which has {len(positions)} "
            "photos. Leave an environment out of training, or choose a method that does not adapt."
        )
    return positions[np.argsort(rows["sha256"].iloc[positions].to_numpy(), kind="stable")]


def _environments_and_groups(rows: pd.DataFrame, design: Design) -> tuple[np.ndarray, np.ndarray]:
    environments = rows["environment"].to_numpy(np.int64)
    surroundings = design.shortcut.side_of(environments) if design.shortcut else environments
    cells = surroundings * len(design.classes) + rows["label"].to_numpy(np.int64)
    return np.unique(environments, return_inverse=True)[1], np.unique(cells, return_inverse=True)[1]
