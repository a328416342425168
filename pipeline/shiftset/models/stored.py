"""A trained model on disk, without pickle. Its folder is all that `shiftset filter` needs.

- `model.json`: the card below.
- `weights-N.safetensors`: the network of seed N. A probe has one only if DFR fitted its head.
- `reference-N.safetensors`: what detectors are fitted on: the outputs for train.csv and val.csv, and the head.
- `units-0.safetensors`: the kind, species, group and hash of each of those photos, as numbers.
- `samples-0.safetensors`: the outputs for a sample of each test set. They only tell what a threshold costs.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from shiftset.io.errors import ShiftsetError
from shiftset.io.files import read_versioned, write_json
from shiftset.models.contract import Context, Model, model_class
from shiftset.params import BUILT_IN
from shiftset.params.models import MODEL_TYPES
from shiftset.schema.design import Design, binary_classes
from shiftset.schema.features import Arrays
from shiftset.schema.taxonomy import finest_taxon

FORMAT = 2
PHOTOS = "photos.parquet"  # among a model's outputs: the path and manifest of each row


SAMPLE = 400  # photos of each test set; a share of them has a standard error of at most 0.025


@dataclass(frozen=True)
class Card:
    name: str
    settings: dict[str, Any]  # the model's section of params.yaml, with its `kind`
    state: dict[str, Any]  # what the model's `save` returned
    description: str
    task: str
    label_names: list[str]
    classes: list[str]  # what each output stands for
    labels: list[int]  # the label of each output
    val_losses: list[list[float]]  # for each seed, after each epoch or at each strength
    classic_detectors: list[str]
    chosen_by: str = ""  # the rule that chose among the candidates of `val_losses`
    whole_frames: bool = False  # whether it saw whole frames or boxes, and not centre squares
    boxes: bool = False  # whether most of the photos that it saw were cropped to their animal
    of_species: bool = False  # whether the finest level of its source is known to be the species
    format: int = FORMAT

    @property
    def seeds(self) -> range:
        return range(len(self.val_losses))

    @property
    def method(self) -> str:
        return self.settings.get("method", "plain")

    @property
    def has_method(self) -> bool:
        return self.method != "plain"

    @property
    def runs_on_new_photos(self) -> bool:
        return model_class(self.settings["kind"]).runs_on_new_photos

    def blank_model(self, context: Context) -> Model:
        """A model of this kind and these settings, ready for `load`."""
        kind = self.settings["kind"]
        given = {key: value for key, value in self.settings.items() if value is not None}
        return model_class(kind)(MODEL_TYPES[kind].settings.model_validate(given), context)

    def save(self, folder: Path) -> None:
        write_json(folder / "model.json", asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Card":
        if not (folder / "model.json").exists():
            raise ShiftsetError(f"{folder} has no model.json. Name a folder of data/models, or a copy of one.")
        stored = read_versioned(folder / "model.json", FORMAT)
        try:
            return cls(**(_from_format_1(stored) if stored["format"] == 1 else stored))
        except (KeyError, TypeError) as error:
            raise ShiftsetError(f"{folder} has no whole model.json ({error}). Copy the folder again.") from error


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had four binary models of fixed names, and kept the probe's encoder among its settings."""
    settings = BUILT_IN[stored["name"]] | stored["settings"]
    state = {}
    if encoder := settings.pop("encoder", None):
        state["encoder"] = {key: value for key, value in encoder.items() if key != "decoder"}
    target = stored["classes"][stored["labels"].index(1)].partition("/")[0]
    described = {"description": "", "task": "binary", "label_names": binary_classes(target), "classic_detectors": []}
    return stored | described | {"settings": settings, "state": state}


@dataclass(frozen=True)
class Reference:
    """All that a detector may learn from. No test photo is in it."""

    train: Arrays  # the model's outputs, and each photo's `classes`
    val: Arrays  # the same; a class that train.csv lacks is −1
    # `bias`, and `weight` unless that has learnt from val.csv. An encoder that reads text adds `text`, a prompt for
    # each seen kind, and `class_text`.
    head: Arrays

    def save(self, folder: Path, seed: int) -> None:
        save_parts(folder, "reference", seed, vars(self))

    @classmethod
    def load(cls, folder: Path, seed: int) -> "Reference":
        parts = load_parts(folder, "reference", seed)
        return cls(*(parts.get(part, {}) for part in ("train", "val", "head")))


def save_parts(folder: Path, kind: str, seed: int, parts: dict[str, Arrays]) -> None:
    flat = {f"{part}.{name}": values for part, arrays in parts.items() for name, values in arrays.items()}
    save_arrays(folder, kind, seed, flat)


def load_parts(folder: Path, kind: str, seed: int) -> dict[str, Arrays]:
    parts: dict[str, Arrays] = {}
    for key, values in load_arrays(folder, kind, seed).items():
        part, _, name = key.rpartition(".")
        parts.setdefault(part, {})[name] = values
    return parts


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


def units_of(rows: pd.DataFrame, design: Design) -> dict[str, Arrays]:
    """For the photos of train.csv and of val.csv, in the order of the reference: numbers for what they share.

    Species are numbered kind by kind.
    """
    own = rows[rows["manifest"].isin(["train", "val"])]
    names = {
        "kind": design.kind_of(own),
        "species": finest_taxon(own, design.levels),
        "group": own.get("group", own["sha256"]),
    }
    numbers = {unit: pd.factorize(values, sort=True)[0].astype(np.int64) for unit, values in names.items()}
    numbers["hash"] = hash_numbers(own["sha256"])
    return {
        part: {unit: values[(own["manifest"] == part).to_numpy()] for unit, values in numbers.items()}
        for part in ("train", "val")
    }


def hash_numbers(hashes: Iterable[str]) -> np.ndarray:
    """The first 60 bits of each SHA-256, or 0 for a file that has none."""
    return np.array([int(digest[:15] or "0", 16) for digest in hashes], dtype=np.int64)


def sample_tests(rows: pd.DataFrame, results: Arrays) -> dict[str, Arrays]:
    """By test set, the model's outputs for the photos of the lowest hashes. `rows` are numbered as `results` are."""
    tested = rows[~rows["restored"] & ~rows["manifest"].isin(["train", "val"])]
    first = next(iter(results.values()))
    tested = tested[~np.isnan(first[tested.index].reshape(len(tested), -1)[:, 0])]  # the model was not run on those
    sample = tested.sort_values("sha256", kind="stable").groupby("manifest").head(SAMPLE)
    return {
        str(manifest): {name: values[own.index] for name, values in results.items()}
        for manifest, own in sample.groupby("manifest")
    }
