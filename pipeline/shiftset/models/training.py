"""Training one model on one benchmark. The train stage and the study both go through here."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.io.errors import ShiftsetError
from shiftset.models.contract import Examples, Model, TrainingData
from shiftset.models.linear import apply_head
from shiftset.models.photos import StoredPhotos
from shiftset.models.prompts import class_prompts, kind_prompts
from shiftset.models.reweighting import reweight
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
    of_train = slice(len(in_train))
    of_val = slice(len(in_train), None)
    train = labelled.iloc[of_train]
    if head == "orders" and model.predicts_kinds():
        label_of_output = train["label"].groupby(model.output_of(train, design)).first()
        outputs = list(label_of_output.index)
        labels = [int(label) for label in label_of_output]
        targets = pd.Index(outputs).get_indexer(model.output_of(labelled, design))
    else:
        outputs = design.classes
        labels = list(range(len(design.classes)))
        targets = labelled["label"].to_numpy(np.int64)
    columns = targets, labelled["label"].to_numpy(np.int64), *_environments_and_groups(labelled, design)

    def examples(positions: np.ndarray, part: slice) -> Examples:
        known = targets[part] >= 0  # val.csv may have been given a kind that train.csv lacks
        return Examples(photos.take(positions[known]), *(each[part][known] for each in columns))

    data = TrainingData(
        train=examples(in_train, of_train),
        val=examples(in_val, of_val),
        outputs=outputs,
        prompts=kind_prompts(train, design.class_rank, design.kind_rank),
        unlabelled=photos.take(in_target).without_labels(),
        labels=labels,
        class_prompts=class_prompts(train[design.class_rank], targets[of_train]),
    )
    losses = model.fit(data, seed)
    results = model.predict(photos)
    for_detectors = model.head()
    if getattr(model.settings, "method", None) == "dfr":
        results, losses = _reweight(model, data, results["features"], in_train, in_val[targets[of_val] >= 0])
        for_detectors = {name: values for name, values in model.head().items() if name != "weight"}

    def results_on(positions: np.ndarray, part: slice) -> Arrays:
        return {name: values[positions] for name, values in results.items()} | {"classes": targets[part]}

    reference = Reference(results_on(in_train, of_train), results_on(in_val, of_val), for_detectors)
    if adapted_on:  # scoring then leaves the adapt part out, for every model
        for values in results.values():
            values[in_adapt_part(rows).to_numpy()] = np.nan
    return Trained(outputs, labels, losses, results, reference)


def _reweight(
    model: Model, data: TrainingData, features: np.ndarray, in_train: np.ndarray, in_val: np.ndarray
) -> tuple[Arrays, list[float]]:
    """Give the model DFR's last layer, and return its new results and its candidates' losses.

    Thresholds, temperatures and the test against chance take val.csv for new photos, and this layer has learnt from it.
    So val.csv gets the logits of the cross-validation, and no detector gets the layer's `weight` to make others with.
    """
    val_rows = data.val.photos.rows
    relatives = pd.factorize(val_rows.get("group", val_rows["sha256"]), sort=True)[0]
    learnt_from = features[np.concatenate([in_train, in_val])]
    reweighted = reweight(data.train, data.val, learnt_from, relatives, model.settings.weights_to_try())
    model.replace_head(reweighted.head)
    results = apply_head(reweighted.head, features)
    results["logits"][in_val] = reweighted.held_out_logits
    return results, reweighted.losses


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
    if design.shortcut:
        environments = shortcut_environments(rows, design)
    return np.unique(environments, return_inverse=True)[1], np.unique(cells, return_inverse=True)[1]


def shortcut_environments(rows: pd.DataFrame, design: Design) -> np.ndarray:
    """0 or 1 for each photo: two halves of each label in each manifest. Half 0 has all exceptions to the shortcut.

    The photos' own environments would be the shortcut itself, and a model that follows it does equally well in all.
    At a share of 0.95 it holds in 90% of one half and in all of the other, much as in Coloured MNIST's environments.
    """
    assert design.shortcut
    labels = rows["label"].to_numpy(np.int64)
    agrees = design.shortcut.agrees(labels, rows["environment"].to_numpy(np.int64), design.classes)
    in_turn = rows.reset_index(drop=True).assign(agrees=agrees).sort_values(["agrees", "sha256"])
    places = in_turn.groupby(["manifest", "label"])["sha256"]
    return (2 * places.cumcount() >= places.transform("size")).sort_index().to_numpy(np.int64)
