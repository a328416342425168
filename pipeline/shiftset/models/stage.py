"""train: fit one model on train.csv, choose it on val.csv, and record its outputs for every photo."""

from typing import Any

import numpy as np
import pandas as pd

from shiftset.io.console import warn
from shiftset.io.errors import some
from shiftset.io.hashes import derive
from shiftset.io.images import WHOLE
from shiftset.models.contract import Model, model_class
from shiftset.models.photos import StoredPhotos, context_in, open_stores
from shiftset.models.stored import PHOTOS, Card, sample_tests, save_arrays, save_parts, units_of
from shiftset.models.training import Trained, train_and_predict
from shiftset.params import Params
from shiftset.params.models import ModelSettings, Schedule
from shiftset.schema.design import Design, read_design
from shiftset.schema.features import Features, extra_files, source_files
from shiftset.schema.manifests import IN_DISTRIBUTION, read_manifests, read_restored
from shiftset.schema.workspace import Workspace

EXAMPLES = 4  # reconstructions of each manifest, for the report


def run(work: Workspace, out: Workspace, params: Params, name: str) -> str:
    settings = params.train.sections[name]
    design = read_design(work.manifests)
    rows = list_inputs(work, design)
    photos = StoredPhotos(rows, open_stores(work, params.embed, settings))
    plain = params.train.baselines(list(params.train.sections)).get(name, name)
    checkpoints = work.shelf("checkpoints") / (plain if settings.starts_plainly() else name)  # it is the same network
    context = context_in(work, params.embed, settings, checkpoints, design)
    kind = model_class(settings.kind)
    folder = out.models / name
    outputs = out.outputs / name

    losses = []
    for number in range(params.train.seeds if kind.random else 1):
        model = kind(settings, context)
        trained = train_and_predict(model, photos, design, params.train.head, derive(params.seed, "train", number))
        losses.append(trained.losses)
        state = model.save(folder, number)
        trained.reference.save(folder, number)
        save_arrays(outputs, "outputs", number, trained.results)
        if number == 0:
            save_parts(folder, "units", number, units_of(rows, design))
            save_parts(folder, "samples", number, sample_tests(rows, trained.results))
            shown = rows[~rows["restored"]].sort_values("sha256").groupby("manifest").head(EXAMPLES).index.sort_values()
            if pictures := model.reconstruct(photos.take(shown.to_numpy())):
                save_arrays(outputs, "reconstructions", number, pictures | {"rows": shown.to_numpy()})

    card_of(name, model, trained, state, losses, design, rows).save(folder)
    rows[["path", "manifest", "restored"]].to_parquet(outputs / PHOTOS)
    if not losses[0]:
        return f"{model.describe()}."
    trained_on = len(trained.reference.train["classes"])
    return f"{model.describe()}, trained on {trained_on:,} photos.{_kept_epochs(settings, losses)}"


def _kept_epochs(settings: ModelSettings, losses: list[list[float]]) -> str:
    """For a network, each seed's best epoch. Its `losses` run through the epochs of each candidate in turn."""
    if not isinstance(settings, Schedule) or getattr(settings, "method", None) == "dfr":  # DFR's are of last layers
        return ""
    epochs = [np.argmin(own) % settings.epochs + 1 for own in losses]
    return f" Kept {'epochs' if len(epochs) > 1 else 'epoch'} {some(epochs)} of {settings.epochs}."


def list_inputs(work: Workspace, design: Design) -> pd.DataFrame:
    """The manifests' columns, `restored`, and the columns that `StoredPhotos` needs."""
    listed = read_manifests(work.manifests, design)
    restored = read_restored(work.restored, design, listed)
    rows = pd.concat([listed.assign(restored=False), restored.assign(restored=True)], ignore_index=True)
    scanned = pd.Index(pd.read_parquet(work.photos, columns=["path"])["path"])
    rows = rows.assign(row=scanned.get_indexer(rows["path"]), file=source_files(work.source_root(), rows), extra=False)
    extra = _extra_sets(work, listed["sha256"][listed["manifest"].isin(IN_DISTRIBUTION)])
    return pd.concat([rows, extra], ignore_index=True) if len(extra) else rows


def _extra_sets(work: Workspace, in_distribution: pd.Series) -> pd.DataFrame:
    extra = pd.read_parquet(work.extra_photos)
    extra = extra.assign(file=extra_files(work, extra)).rename(columns={"set": "manifest"}).reset_index(names="row")
    if (unreadable := Features(work.extra_features).problems() != "").any():
        warn(f"Unreadable, and left out of the extra OOD sets: {some(extra['file'][unreadable])}.")
    if (own := extra["sha256"].isin(in_distribution)).any():
        warn(f"In train, val or id_test, so left out of the extra OOD sets: {some(extra['file'][own])}.")
    return extra[~unreadable & ~own].assign(extra=True, restored=False)


def card_of(
    name: str,
    model: Model,
    trained: Trained,
    state: dict[str, Any],
    losses: list[list[float]],
    design: Design,
    rows: pd.DataFrame,
) -> Card:
    """`losses` has each seed's, and `rows` are the photos that the model was run on."""
    boxes = rows["box"][rows["manifest"] == "train"] if "box" in rows else None
    return Card(
        name=name,
        settings=model.settings.model_dump(),
        state=state,
        description=model.describe(),
        task=design.task,
        label_names=design.classes,
        classes=trained.outputs,
        labels=trained.labels,
        val_losses=losses,
        classic_detectors=model.classic_detectors(),
        chosen_by=model.chosen_by(),
        whole_frames=boxes is not None,
        boxes=boxes is not None and bool((boxes != WHOLE).mean() > 0.5),
        of_species=design.levels[-1] == "species",
    )
