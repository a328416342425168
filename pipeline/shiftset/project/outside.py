"""The settings of `check`, `filter` and `collect`, which work with or without a workspace."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import can_write
from shiftset.io.tables import as_table
from shiftset.params import Params
from shiftset.project import settings
from shiftset.schema.workspace import LOCAL, Workspace

if TYPE_CHECKING:
    from shiftset.evaluate.training_photos import TrainingPhotos

# What is taken from a workspace. The rest of its parameters may be of an earlier release, or name a cluster.
INHERITED = {"embed": ("model", "pretrained", "precision", "device", "cache"), "clean": ("second_opinion",)}


def outside_params(chosen: Mapping[str, Any] | None, work: Workspace | None = None) -> Params:
    """The encoders, device and cache of a workspace, by default the current one, and the `chosen` settings.

    `source` is about the model's training photos, all of which are included.
    """
    changes = settings.as_changes(chosen or {})
    if unused := [key for key in changes if key.partition(".")[0] not in ("source", *INHERITED)]:
        raise ShiftsetError(f"{some(unused)} has no say here. Only the keys of source, embed and clean do.")
    with suppress(ShiftsetError):
        work = work or Workspace.find()
    inherited = _inherited(work) if work and work.params.exists() else {}
    return settings.validate(settings.change({}, {"source.include": None} | inherited | changes))


def _inherited(work: Workspace) -> dict[str, Any]:
    stored = settings.read_yaml(work.params)
    values = {}
    for section, keys in INHERITED.items():
        for key, value in (stored.get(section) or {}).items():
            if key in keys:
                values[f"{section}.{key}"] = _seen_from_anywhere(work, value)
    if cache := values.pop("embed.cache", None):
        values |= {"embed.cache": str(work.locate(cache))} if can_write(work.locate(cache)) else {}
    return values


def _seen_from_anywhere(work: Workspace, value: Any) -> Any:
    """A folder or a file of weights is named from the workspace."""
    if isinstance(value, str) and value.startswith(LOCAL):
        return f"{LOCAL}{work.locate(value.removeprefix(LOCAL)).absolute()}"
    return str(work.locate(value).absolute()) if isinstance(value, str) and work.locate(value).is_file() else value


def read_training_photos(source: str | PathLike[str] | pd.DataFrame, params: Params) -> "TrainingPhotos":
    from shiftset.evaluate.training_photos import TrainingPhotos

    if isinstance(source, str | PathLike):
        return TrainingPhotos.read(Path(source).expanduser(), params.source)
    if not isinstance(source, pd.DataFrame):
        raise ShiftsetError(f"The training photos must be a path or a DataFrame, and are a {type(source).__name__}.")
    root = str(Path(params.source.root or ".").expanduser().absolute())  # a frame lies in no folder
    with TemporaryDirectory() as folder:
        as_table(source).to_parquet(file := Path(folder, "frame.parquet"))
        return TrainingPhotos.read(file, params.source.model_copy(update={"root": root}))
