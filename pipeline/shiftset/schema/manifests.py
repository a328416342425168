"""The manifest format: which manifests exist, their columns, and the id that follows from what they say."""

import hashlib
import json
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import sha256
from shiftset.io.paths import composed
from shiftset.io.tables import numbers, read_table, write_table
from shiftset.schema.design import Design, write_design
from shiftset.schema.taxonomy import RANKS, spelling_key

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
IN_DISTRIBUTION = ("train", "val", "id_test")
SEEN_KINDS = (*IN_DISTRIBUTION, "da")
LABELLED = (*SEEN_KINDS, "ood", "ood_da")
NEW_SURROUNDINGS = ("da", "ood_da")  # their photos are of the `part` adapt or test
TESTS = tuple(name for name in MANIFESTS if name not in ("train", "val"))
LABELLED_TESTS = tuple(name for name in TESTS if name in LABELLED)

REQUIRED = ("path", "label", "environment", "environment_name", *RANKS, "sha256", "borrowed")
CREDITS = ("license", "rights_holder")
FLAGS = ("borrowed", "typical")
TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "": False}


# With the levels, these are all that can change a score. Credits and environments' names are not among them.
DECISIVE = ("label", "environment", "sha256", "borrowed", "typical", "group", "part", "box")


def manifests_with_labels(binary_with_kinds: bool, has_new_surroundings: bool) -> list[str]:
    """Those that must hold two labels. A multi-class task can lack unseen kinds, and a shortcut other environments."""
    names = LABELLED if binary_with_kinds else SEEN_KINDS
    return [name for name in names if has_new_surroundings or name not in NEW_SURROUNDINGS]


def required_manifests(design: Design) -> list[str]:
    return manifests_with_labels(design.binary and bool(design.kind_rank), design.shortcut is None)


def columns_of(rows: pd.DataFrame, design: Design) -> list[str]:
    """The manifests' columns in order. Those that format 2 added come last, so the others keep their places."""
    wanted = dict.fromkeys([*REQUIRED, *CREDITS, *design.levels, "group", "typical", "part", "box"])
    return [name for name in wanted if name in rows]


def write_rows(path: Path, rows: pd.DataFrame, columns: list[str]) -> None:
    write_table(path, rows[columns].astype(dict.fromkeys(FLAGS, int)).sort_values("path"))


def write_manifests(folder: Path, rows: pd.DataFrame, design: Design) -> None:
    """`rows` has a column `manifest`."""
    for name in MANIFESTS:
        write_rows(folder / f"{name}.csv", rows[rows["manifest"] == name], columns_of(rows, design))
    write_design(folder, design)


def read_manifest(folder: Path, name: str, design: Design) -> pd.DataFrame:
    path = folder / f"{name}.csv"
    if not path.exists():
        raise ShiftsetError(f"{folder} has no {path.name}. Copy all eight manifests there, or run `shiftset split`.")
    return read_rows(path, design, lowest_label=0 if name in LABELLED else design.stranger_label)


def read_rows(path: Path, design: Design, lowest_label: int) -> pd.DataFrame:
    """A file with the manifests' columns, typed and sorted by path."""
    rows = read_table(path)
    if missing := [column for column in dict.fromkeys([*REQUIRED, *design.levels]) if column not in rows]:
        raise ShiftsetError(f"{path} lacks the column {', '.join(missing)}. Restore it, or run `shiftset split`.")
    if "group" not in rows:  # format 1
        rows = rows.assign(group=rows["path"])
    if "typical" not in rows:
        rows = rows.assign(typical="1")

    def refuse(column: str, wrong: pd.Series, allowed: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            raise ShiftsetError(f"{path}, line {line}: {column} must be {allowed}, not {rows[column][line]!r}.")

    label, environment = (numbers(rows, column, str(path)) for column in ("label", "environment"))
    labels = range(lowest_label, len(design.classes))
    refuse("label", ~label.isin(labels), "0 or 1" if design.binary else f"from {labels[0]} to {labels[-1]}")
    refuse("environment", environment % 1 != 0, "a whole number")
    typed = {"label": label.astype(int), "environment": environment.astype(int), "sha256": rows["sha256"].str.lower()}
    for column in FLAGS:
        flags = rows[column].str.lower().map(TRUTHS)
        refuse(column, flags.isna(), "0 or 1")
        typed[column] = flags.astype(bool)
    if "part" in rows:
        typed["part"] = rows["part"].str.lower()
        refuse("part", ~typed["part"].isin(["adapt", "test", ""]), "adapt or test")
    return rows.assign(**typed).sort_values("path", ignore_index=True)


def read_manifests(folder: Path, design: Design) -> pd.DataFrame:
    """All manifests in one frame, with a `manifest` column."""
    parts = [read_manifest(folder, name, design).assign(manifest=name) for name in MANIFESTS]
    return pd.concat(parts, ignore_index=True)


def read_restored(path: Path, design: Design, listed: pd.DataFrame) -> pd.DataFrame:
    """The test photos that cleaning removed, each with the `manifest` that it would be in."""
    rows = read_rows(path, design, design.stranger_label)
    return rows[~rows["path"].isin(listed["path"])]  # a manifest that was edited by hand may have taken one back


def is_restored(rows: pd.DataFrame) -> pd.Series:
    """Whether each row is of a test photo that cleaning removed, and so in no manifest's file."""
    return rows["restored"].astype(bool) if "restored" in rows else pd.Series(False, rows.index)


def in_adapt_part(rows: pd.DataFrame) -> pd.Series:
    """Format 1 has no parts."""
    return rows["part"] == "adapt" if "part" in rows else pd.Series(False, rows.index)


def manifest_hashes(folder: Path) -> dict[str, str]:
    return {name: sha256(folder / f"{name}.csv") for name in MANIFESTS}


def sealed(design: Design, rows: pd.DataFrame) -> Design:
    """The design with the id, hashes and counts of these rows, which have a column `manifest`."""
    manifests = {name: _describe(rows[rows["manifest"] == name], design) for name in MANIFESTS}
    hashes = [manifest["content_sha256"] for manifest in manifests.values()]
    meaning: list[object] = [
        design.task,
        design.classes,
        design.class_rank,
        design.kind_rank,
        design.train_environments,
    ]
    meaning += [asdict(design.shortcut)] if design.shortcut else []
    digest = hashlib.sha256(json.dumps([hashes, meaning]).encode()).hexdigest()
    return replace(design, id=f"ss-{digest[:16]}", manifests=manifests, shiftset_version=version("shiftset"))


def _describe(rows: pd.DataFrame, design: Design) -> dict[str, object]:
    columns = [[composed(path) for path in rows["path"].tolist()]]
    columns += [rows[name].astype("str").tolist() for name in DECISIVE if name in rows]
    for level in design.levels:
        columns.append(rows[level].map({name: spelling_key(name) for name in rows[level].unique()}).tolist())
    text = "\n".join(sorted("\t".join(cells) for cells in zip(*columns)))
    kinds = design.kind_of(rows).value_counts().sort_index()
    return {"content_sha256": hashlib.sha256(text.encode()).hexdigest(), "rows": len(rows), "kinds": kinds.to_dict()}


def differences(recorded: Design, actual: Design) -> list[str]:
    """How the manifests, as `sealed` found them, differ from what benchmark.json records. Format 1 records nothing."""
    if not recorded.id or recorded.id == actual.id:
        return []
    lines = []
    for name, now in actual.manifests.items():
        then = recorded.manifests.get(name, {})
        if then.get("content_sha256") == now["content_sha256"]:
            continue
        changes = pd.Series(now["kinds"], dtype=int).sub(pd.Series(then.get("kinds", {}), dtype=int), fill_value=0)
        counts = [f"{abs(int(n))} {'more' if n > 0 else 'fewer'} of {kind}" for kind, n in changes.items() if n]
        lines.append(f"{name}.csv has {some(counts)}" if counts else f"{name}.csv has rows that were edited or swapped")
    return lines or ["benchmark.json has been edited"]
