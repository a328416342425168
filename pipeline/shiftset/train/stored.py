"""A trained model on disk, without pickle. Its folder is all that `shiftset filter` needs.

- `model.json`: the card below.
- `weights-N.safetensors`: the network of seed N. The CLIP probe has none but its head.
- `reference-N.safetensors`: what detectors are fitted on: the outputs for train.csv and val.csv, and the head.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Arrays
from shiftset.core.files import read_json, write_json

FORMAT = 1
PHOTOS = "photos.parquet"  # among a model's outputs: the path and manifest of each row


@dataclass(frozen=True)
class Card:
    name: str
    settings: dict[str, Any]  # the model's section of params.yaml; for the probe, also the encoder's
    classes: list[str]  # what each output stands for
    labels: list[int]  # the binary label of each output
    val_losses: list[list[float]]  # for each seed, after each epoch or at each strength
    format: int = FORMAT

    @property
    def seeds(self) -> range:
        return range(len(self.val_losses))

    def save(self, folder: Path) -> None:
        write_json(folder / "model.json", asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Card":
        if not (folder / "model.json").exists():
            raise ShiftsetError(f"{folder} has no model.json. Name a folder of data/models, or a copy of one.")
        stored = read_json(folder / "model.json")
        if stored["format"] > FORMAT:
            raise ShiftsetError(f"{folder} is in format {stored['format']}, from a later release. Upgrade shiftset.")
        return cls(**stored)


@dataclass(frozen=True)
class Reference:
    """All that a detector may learn from. No test photo is in it."""

    train: Arrays  # the model's outputs, and each photo's `classes`
    val: Arrays  # the same; a class that train.csv lacks is −1
    head: Arrays  # `weight` and `bias`; for CLIP also `text`, a prompt for each class

    def save(self, folder: Path, seed: int) -> None:
        flat = {f"{part}.{name}": values for part, arrays in vars(self).items() for name, values in arrays.items()}
        save_arrays(folder, "reference", seed, flat)

    @classmethod
    def load(cls, folder: Path, seed: int) -> "Reference":
        reference = cls({}, {}, {})
        for key, values in load_arrays(folder, "reference", seed).items():
            part, name = key.split(".")
            getattr(reference, part)[name] = values
        return reference


def save_arrays(folder: Path, kind: str, seed: int, arrays: Arrays) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    ordered = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    (folder / f"{kind}-{seed}.safetensors").write_bytes(save(ordered))


def load_arrays(folder: Path, kind: str, seed: int) -> Arrays:
    path = folder / f"{kind}-{seed}.safetensors"
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ShiftsetError(
            f"{path} is missing or damaged ({error}). Copy it again, or run `shiftset train`."
        ) from error
