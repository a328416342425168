"""benchmark.json: what the manifests beside it claim to be."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import read_versioned, write_json
from shiftset.schema.taxonomy import RANKS

NO_SIDE = -1


FORMAT = 2
DESIGN_FILE = "benchmark.json"
NO_LABEL = -1  # in a multi-class task, the label of a photo that is of none of its classes
BY_SOURCE = "source"  # what environments go by, where the source gives them
LEARNABLE = 5  # the fewest training photos that let a kind count as seen


INATURALIST = (
    "iNaturalist 2021 is for non-commercial research and education only, and its images may not be redistributed. "
    "Manifests may be shared; photos, thumbnails and pages that show them may not."
)


@dataclass(frozen=True)
class Shortcut:
    share: float  # of the photos of train.csv that are on their class's usual side
    sides: list[list[int]]  # the environments of side 0, and of side 1
    usual_side: dict[str, int]  # by class name

    @property
    def environments(self) -> list[int]:
        return sorted([*self.sides[0], *self.sides[1]])

    def classes_of(self, side: int) -> list[str]:
        return [name for name, usual in self.usual_side.items() if usual == side]

    def side_of(self, environments: np.ndarray) -> np.ndarray:
        return np.select([np.isin(environments, side) for side in self.sides], [0, 1], NO_SIDE)

    def agrees(self, labels: np.ndarray, environments: np.ndarray, classes: list[str]) -> np.ndarray:
        """Whether each photo is on its class's usual side. `classes` names the labels."""
        return self.side_of(environments) == np.array([self.usual_side[name] for name in classes])[labels]


@dataclass(frozen=True)
class Design:
    task: str  # binary or multiclass
    classes: list[str]  # the name of each label
    labels: dict[str, int]  # the label of each taxon in the labelled manifests; a binary task's label 0 has several
    levels: list[str]  # the columns that say what a photo shows, coarse to fine
    class_rank: str  # the level of the taxa in `labels`
    kind_rank: str  # the level that is seen or unseen; "" if the source has none below the classes
    seen_kinds: dict[str, list[str]]  # for each taxon in `labels`
    held_out: list[str]  # the taxa of near_ood.csv
    train_environments: list[int]
    sides: list[dict[str, Any]]  # for each environment: its number, name, scene and counts
    left_out: dict[str, int]  # kept photos that are in no manifest, by reason
    terms: str
    shortcut: Shortcut | None = None
    not_trained: dict[str, list[str]] = field(default_factory=dict)  # included classes that train.csv lacks, by reason
    retired_kinds: dict[str, list[str]] = field(default_factory=dict)  # by taxon: once seen, and now too few to train
    grouped_by: str = ""  # what the environments go by: `source`, or a value of cluster.features
    format: int = FORMAT
    # These come from the manifests' rows; see identity.py.
    id: str = ""
    derived_from: str = ""  # the id of the benchmark that this one is an edit or an extension of
    shiftset_version: str = ""
    manifests: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's hash and counts

    @property
    def binary(self) -> bool:
        return self.task == "binary"

    @property
    def stranger_label(self) -> int:
        """The label in near_ood.csv and far_ood.csv. In a binary task, whatever is not the target is 0."""
        return 0 if self.binary else NO_LABEL

    @property
    def title(self) -> str:
        if self.binary:
            return f"{self.target} against {' and '.join(self.negatives)}"
        return f"{len(self.classes)} classes by {self.class_rank}"

    @property
    def target(self) -> str:
        return self.classes[1] if self.binary else ""

    @property
    def negatives(self) -> list[str]:
        """The classes of a binary task's label 0 that are trained."""
        return [taxon for taxon, label in self.labels.items() if self.binary and label == 0 and self.seen_kinds[taxon]]

    @property
    def seen_target(self) -> list[str]:
        return self._seen_of([self.target])

    @property
    def seen_negatives(self) -> list[str]:
        return self._seen_of(self.negatives)

    @property
    def seen(self) -> list[str]:
        return self._seen_of([self.target, *self.labels])

    def _seen_of(self, taxa: list[str]) -> list[str]:
        return list(dict.fromkeys(kind for taxon in taxa for kind in self.seen_kinds.get(taxon, []) if kind))

    def why_not_trained(self, most: int = 8) -> list[str]:
        """A sentence for each reason why classes or kinds are missing from training, with up to `most` names."""
        sentences = []
        for reason, taxa in self.not_trained.items():
            fate = "Held out for near_ood.csv" if taxa[0] in self.held_out else "Not trained"
            sentences.append(f"{fate}, since {reason}: {some(taxa, most)}.")
        if retired := [kind or taxon for taxon, kinds in self.retired_kinds.items() for kind in kinds]:
            sentences.append(f"Once seen, and now in no manifest for want of training photos: {some(retired, most)}.")
        return sentences

    def side_name(self, side: int) -> str:
        """The environments on one side of the shortcut."""
        assert self.shortcut
        return some((self.sides[number]["name"] for number in self.shortcut.sides[side]), 4)

    def kind_of(self, rows: pd.DataFrame) -> pd.Series:
        return kind_names(rows, self.class_rank, self.kind_rank)


def kind_names(rows: pd.DataFrame, class_rank: str, kind_rank: str) -> pd.Series:
    """Each photo's kind as `taxon/kind`, since a kind's name can recur under another taxon."""
    return rows[class_rank] + "/" + rows[kind_rank] if kind_rank else rows[class_rank]


def binary_classes(target: str) -> list[str]:
    return [f"not {target}", target]


def write_design(folder: Path, design: Design) -> None:
    binary_keys = ("target", "negatives", "seen_target", "seen_negatives") if design.binary else ()
    write_json(folder / DESIGN_FILE, {key: getattr(design, key) for key in ("id", *binary_keys)} | asdict(design))


def read_design(folder: Path) -> Design:
    if not (folder / DESIGN_FILE).exists():
        raise ShiftsetError(f"{folder} has no {DESIGN_FILE}. Copy it with the manifests, or run `shiftset split`.")
    stored = read_versioned(folder / DESIGN_FILE, FORMAT)
    try:
        if stored["format"] == 1:
            stored = _from_format_1(stored)
        stored = {"not_trained": {}, "retired_kinds": {}, "grouped_by": ""} | stored
        stored["shortcut"] = Shortcut(**stored["shortcut"]) if stored.get("shortcut") else None
        return Design(**{each.name: stored[each.name] for each in fields(Design)})
    except KeyError as error:
        raise ShiftsetError(
            f"{folder / DESIGN_FILE} lacks {error.args[0]}. Restore it, or run `shiftset split`."
        ) from error


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew the binary task only, and did not say which negative taxon each seen kind is of."""
    target, negatives = stored["target"], stored["negatives"]
    return stored | {
        "task": "binary",
        "classes": binary_classes(target),
        "labels": {target: 1} | dict.fromkeys(negatives, 0),
        "levels": list(RANKS),
        "seen_kinds": {target: stored["seen_target"]} | dict.fromkeys(negatives, stored["seen_negatives"]),
        "held_out": [],
        **{"id": "", "derived_from": "", "shiftset_version": "", "manifests": {}},
    }


def terms_of(layout: str) -> str:
    general = "The manifests hold no photos. The photos stay under their owners' terms."
    return f"{general} If they are iNaturalist's: {INATURALIST}" if layout == "inaturalist" else general
