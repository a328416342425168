"""The manifest format: which manifests exist, their columns, and the design recorded beside them."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from shiftset.core.errors import ShiftsetError
from shiftset.core.files import read_json, sha256, write_json
from shiftset.core.tables import numbers, read_table, write_table
from shiftset.core.taxonomy import RANKS

FORMAT = 1
MANIFESTS = {
    "train": "seen kinds in the training environments, for fitting",
    "val": "the same, for choosing checkpoints and thresholds",
    "id_test": "the same, for testing",
    "da": "seen kinds in other environments",
    "ood": "unseen kinds in the training environments",
    "ood_da": "unseen kinds in other environments",
    "near_ood": "related groups that training lacks altogether",
    "far_ood": "photos from outside the included part of the tree",
}
LABELLED = ("train", "val", "id_test", "da", "ood", "ood_da")
COLUMNS = ("path", "label", "environment", "environment_name", *RANKS, "sha256", "borrowed")
CREDITS = ("license", "rights_holder")
DESIGN_FILE = "benchmark.json"


@dataclass(frozen=True)
class Design:
    """What the manifests claim to be."""

    target: str  # the taxon of label 1
    negatives: list[str]  # the taxa of label 0 in the labelled manifests
    class_rank: str  # the rank of those, usually class
    kind_rank: str  # the rank that is seen or unseen, usually order
    seen_target: list[str]
    seen_negatives: list[str]
    train_environments: list[int]
    sides: list[dict[str, int | str]]  # for each environment: environment, name, positives, negatives
    left_out: dict[str, int]  # kept photos that are in no manifest, by reason
    terms: str
    format: int = FORMAT

    @property
    def seen(self) -> list[str]:
        return self.seen_target + self.seen_negatives


def write_manifests(folder: Path, manifests: dict[str, pd.DataFrame], design: Design) -> None:
    for name, rows in manifests.items():
        write_table(folder / f"{name}.csv", rows[[c for c in (*COLUMNS, *CREDITS) if c in rows]].sort_values("path"))
    write_json(folder / DESIGN_FILE, asdict(design))


def read_design(folder: Path) -> Design:
    if not (folder / DESIGN_FILE).exists():
        raise ShiftsetError(f"{folder} has no {DESIGN_FILE}. Copy it with the manifests, or run `shiftset split`.")
    stored = read_json(folder / DESIGN_FILE)
    if stored.get("format", FORMAT) > FORMAT:
        raise ShiftsetError(f"{folder} is in format {stored['format']}, from a later release. Upgrade shiftset.")
    if missing := [field.name for field in fields(Design) if field.name not in stored]:
        raise ShiftsetError(f"{folder / DESIGN_FILE} lacks {missing[0]}. Restore it, or run `shiftset split`.")
    return Design(**{field.name: stored[field.name] for field in fields(Design)})


def read_manifest(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.csv"
    if not path.exists():
        raise ShiftsetError(f"{folder} has no {path.name}. Copy all eight manifests there, or run `shiftset split`.")
    rows = read_table(path)
    if missing := [column for column in COLUMNS if column not in rows]:
        raise ShiftsetError(f"{path} lacks the column {', '.join(missing)}. Restore it, or run `shiftset split`.")
    label, environment = (numbers(rows, column, str(path)) for column in ("label", "environment"))
    borrowed = rows["borrowed"].str.lower().map({"true": True, "1": True, "false": False, "0": False, "": False})
    for column, wrong, allowed in (
        ("label", ~label.isin([0, 1]), "0 or 1"),
        ("environment", environment % 1 != 0, "a whole number"),
        ("borrowed", borrowed.isna(), "0 or 1"),
    ):
        if wrong.any():
            line = wrong.idxmax()
            raise ShiftsetError(f"{path}, line {line}: {column} must be {allowed}, not {rows[column][line]!r}.")
    rows = rows.assign(label=label.astype(int), environment=environment.astype(int), borrowed=borrowed.astype(bool))
    return rows.assign(sha256=rows["sha256"].str.lower()).sort_values("path", ignore_index=True)


def read_manifests(folder: Path) -> pd.DataFrame:
    """All manifests in one frame, with a `manifest` column."""
    return pd.concat([read_manifest(folder, name).assign(manifest=name) for name in MANIFESTS], ignore_index=True)


def manifest_hashes(folder: Path) -> dict[str, str]:
    return {name: sha256(folder / f"{name}.csv") for name in MANIFESTS}
