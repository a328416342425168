"""The contract that every type of model keeps: fit, predict, save and load."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from shiftset.encoders.spec import Spec
from shiftset.io.kept import Shelf
from shiftset.params import Embed
from shiftset.params.models import MODEL_TYPES
from shiftset.schema.design import Design
from shiftset.schema.features import Arrays


class Photos(Protocol):
    """Some photos, in whichever form a model wants them."""

    @property
    def rows(self) -> pd.DataFrame:
        """A row for each, with `path`, and with the manifests' columns if they are a benchmark's."""

    def __len__(self) -> int: ...

    def take(self, positions: np.ndarray | slice) -> Self: ...

    def pixels(self, size: int) -> np.ndarray:
        """(photos, size, size, 3) uint8."""

    def embeddings(self, encoder: Spec) -> np.ndarray:
        """(photos, width) float32 of unit length, from that encoder."""


@dataclass(frozen=True)
class Examples:
    photos: Photos
    targets: np.ndarray  # for each photo, the number of the output that it should raise
    labels: np.ndarray  # which may each have several outputs
    environments: np.ndarray  # numbered from 0; with a shortcut, two halves in which it holds less and more
    groups: np.ndarray  # numbered from 0: a label in one environment, or on one side of a shortcut


@dataclass(frozen=True)
class TrainingData:
    """All that a model may learn from. No test photo is in it."""

    train: Examples
    val: Examples
    outputs: list[str]  # what each output stands for
    prompts: list[str]  # each seen kind in words
    unlabelled: Photos  # the adapt part, if the model's method adapts; its rows have no label
    labels: list[int] = field(default_factory=list)  # the label of each output
    class_prompts: list[list[str]] = field(default_factory=list)  # for each output, its classes in words


@dataclass(frozen=True)
class Context:
    """Where a model runs. A model that is loaded to filter new photos has `embed` only."""

    embed: Embed  # the device, precision and cache
    root: str = ""  # what relative paths in the settings start from
    files: list[Path] = field(default_factory=list)  # the user's files that the settings name
    checkpoints: Shelf | None = None
    encoders: list[Spec] = field(default_factory=list)  # the judge, and then the model's own
    design: Design | None = None
    split: int | None = None  # the number of the study's split; None is the main benchmark
    vocabulary: list[str] = field(default_factory=list)  # prompts that other splits will need, to embed at one go


class Model(ABC):
    random: ClassVar[bool] = False  # whether another seed gives another model
    runs_on_new_photos: ClassVar[bool] = True

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    def fit(self, data: TrainingData, seed: int) -> list[float]:
        """Learn from `data.train`, choose on `data.val`, and return the loss there of each candidate."""

    @abstractmethod
    def predict(self, photos: Photos) -> Arrays:
        """A row for each photo in any of the arrays below. Detectors go by which of them there are.

        - `features` (photos, width) and `logits` (photos, outputs);
        - `probabilities` (photos, outputs), or `predicted` (photos,) and `confidence`, in place of logits;
        - `error` or `ood_score` (photos,), both higher for a stranger.
        """

    @abstractmethod
    def describe(self) -> str:
        """A phrase for the report, such as "a linear probe on ViT-B-32"."""

    def save(self, folder: Path, seed: int) -> dict[str, Any]:
        """Write any weights besides the head, and return whatever else `load` needs, as JSON values."""
        return {}

    @abstractmethod
    def load(self, folder: Path, seed: int, state: dict[str, Any], head: Arrays) -> None:
        """Become the model that `save` wrote."""

    def head(self) -> Arrays:
        """The `weight` and `bias` that turn features into logits, and any `text` embedding of the prompts."""
        return {}

    def replace_head(self, head: Arrays) -> None:
        """Take this `weight` and `bias` as its last layer. Only a model whose settings have a `method` is asked to."""
        raise NotImplementedError

    def predicts_kinds(self) -> bool:
        """Whether it can have an output for each seen kind. If not, it has one for each label."""
        return True

    def output_of(self, rows: pd.DataFrame, design: Design) -> pd.Series:
        """If it `predicts_kinds`, the name of each photo's output."""
        return design.kind_of(rows)

    def chosen_by(self) -> str:
        """The rule by which `fit` chose among its candidates."""
        return ""

    def classic_detectors(self) -> list[str]:
        """The detectors that, on this model, are among those compared by Dang et al. (2020)."""
        return []

    def reconstruct(self, photos: Photos) -> Arrays:
        """For the report, if the model can draw: `pixels` and `rebuilt`, both (photos, size, size, 3) uint8."""
        return {}


def model_class(kind: str) -> type[Model]:
    return resolve_name(MODEL_TYPES[kind].model)
