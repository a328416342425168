"""Training one model on one benchmark. The train stage and the study both go through here."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.core.features import Arrays
from shiftset.models.contract import Examples, Model, Photos, TrainingData
from shiftset.models.prompts import kind_prompts
from shiftset.models.stored import Reference


@dataclass(frozen=True)
class Trained:
    outputs: list[str]  # what each output stands for
    labels: list[int]  # the label of each output
    losses: list[float]
    results: Arrays  # what the model gave for every photo
    reference: Reference


def train_and_predict(model: Model, photos: Photos, design: Design, head: str, seed: int) -> Trained:
    """`photos.rows` has the manifests' columns. The model is fitted on those of train.csv and val.csv alone."""
    rows = photos.rows
    in_train, in_val = (np.flatnonzero(rows["manifest"] == name) for name in ("train", "val"))
    train, val = rows.iloc[in_train], rows.iloc[in_val]
    if head == "orders" and model.predicts_kinds():
        label_of_kind = train["label"].groupby(design.kind_of(train)).first()
        outputs, labels = list(label_of_kind.index), [int(label) for label in label_of_kind]
        train_targets, val_targets = (pd.Index(outputs).get_indexer(design.kind_of(part)) for part in (train, val))
    else:
        outputs, labels = design.classes, list(range(len(design.classes)))
        train_targets, val_targets = (part["label"].to_numpy(np.int64) for part in (train, val))

    def examples(positions: np.ndarray, targets: np.ndarray) -> Examples:
        known = targets >= 0  # val.csv may have been given a kind that train.csv lacks
        chosen = photos.take(positions[known])
        return Examples(chosen, targets[known], chosen.rows["environment"].to_numpy(np.int64))

    prompts = kind_prompts(train, design.class_rank, design.kind_rank)
    data = TrainingData(examples(in_train, train_targets), examples(in_val, val_targets), outputs, prompts)
    losses = model.fit(data, seed)
    results = model.predict(photos)

    def results_on(positions: np.ndarray, targets: np.ndarray) -> Arrays:
        return {name: values[positions] for name, values in results.items()} | {"classes": targets}

    reference = Reference(results_on(in_train, train_targets), results_on(in_val, val_targets), model.head())
    return Trained(outputs, labels, losses, results, reference)
