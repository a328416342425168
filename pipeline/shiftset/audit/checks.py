"""The checks that fail a run. Each takes the manifests' rows and returns one line for each fault.

None of this is shared with the split stage, so a mistake there cannot hide itself here.
"""

import numpy as np
import pandas as pd

from shiftset.clean.duplicates import CANDIDATES, find_pairs
from shiftset.clean.neighbours import nearest
from shiftset.core.features import Features
from shiftset.core.manifests import LABELLED, Design
from shiftset.core.taxonomy import RANKS, outings

# manifest: (its kinds are seen, its environments are the training ones)
GRID = {
    "train": (True, True),
    "val": (True, True),
    "id_test": (True, True),
    "da": (True, False),
    "ood": (False, True),
    "ood_da": (False, False),
}


def _where(rows: pd.DataFrame) -> pd.Series:
    return rows["path"] + " in " + rows["manifest"] + ".csv"


def _each(rows: pd.DataFrame, fault: str | pd.Series) -> list[str]:
    return list(_where(rows) + " " + (fault if isinstance(fault, str) else fault[rows.index]))


def _together(rows: pd.DataFrame, key: pd.Series) -> list[str]:
    return list(_where(rows).groupby(key[rows.index]).agg(" and ".join))


def shared_paths(rows: pd.DataFrame) -> list[str]:
    return _together(rows[rows["path"].duplicated(keep=False)], rows["path"])


def shared_content(rows: pd.DataFrame) -> list[str]:
    rows = rows.drop_duplicates("path")
    return _together(rows[rows.groupby("sha256")["manifest"].transform("nunique") > 1], rows["sha256"])


def near_duplicates(rows: pd.DataFrame, features: Features, threshold: float) -> list[str]:
    """`rows` needs `row`, the place of each photo's content in the feature store."""
    rows = rows[rows["row"] >= 0].drop_duplicates("sha256").sort_values("row")
    if len(rows) < 2:
        return []
    at = rows["row"].to_numpy()
    pairs = find_pairs(features["pixels"], at, *nearest(features["embedding"][at], CANDIDATES))
    pairs = pairs[pairs["score"] >= threshold]
    where, manifest = _where(rows).to_numpy(), rows["manifest"].to_numpy()
    return [f"{where[a]} and {where[b]}" for a, b in zip(pairs["a"], pairs["b"]) if manifest[a] != manifest[b]]


def shared_outings(rows: pd.DataFrame, source: pd.DataFrame) -> list[str]:
    """`source` holds what scan found for each of `rows`."""
    key = outings(source)
    trained = _where(rows)[(rows["manifest"] == "train") & (key != "")].groupby(key).first()
    astray = rows[(rows["manifest"] != "train") & key.isin(trained.index)]
    return [f"{trained[key[row]]} and {where}" for row, where in _where(astray).items()]


def misplaced_kinds(rows: pd.DataFrame, included: pd.Series, design: Design) -> list[str]:
    group, kind, manifest = rows[design.class_rank], rows[design.kind_rank], rows["manifest"]
    labelled = group.isin([design.target, *design.negatives])
    seen = kind.isin(design.seen_target).where(group == design.target, kind.isin(design.seen_negatives))
    allowed = ~labelled & ((manifest == "far_ood") & ~included | (manifest == "near_ood") & included)
    for name, (wants_seen, _) in GRID.items():
        allowed |= (manifest == name) & included & labelled & (seen == wants_seen)
    return _each(rows[~allowed], "is of " + group + " " + kind + ", which the design puts elsewhere")


def misplaced_environments(rows: pd.DataFrame, clustered: pd.Series, design: Design) -> list[str]:
    """`clustered` holds the environment that the cluster stage gave each of `rows`, or −1."""
    wants_home = rows["manifest"].map({name: home for name, (_, home) in GRID.items()})
    home = rows["environment"].isin(design.train_environments)
    excused = rows["borrowed"] & (rows["manifest"] == "ood")
    forbidden = wants_home.notna() & ((home != wants_home) & ~excused | (rows["environment"] < 0))
    stated = "is in environment " + rows["environment"].astype("str")
    return [
        *_each(rows[forbidden], stated + ", which the design puts elsewhere"),
        *_each(rows[rows["environment"] != clustered], stated + ", but clustering gave it " + clustered.astype("str")),
        *_each(rows[rows["borrowed"] & ~excused], "is marked as borrowed, which only ood.csv may be"),
    ]


def wrong_labels(rows: pd.DataFrame, source: pd.DataFrame, design: Design) -> list[str]:
    listed = source["sha256"] != ""
    positive = (rows[design.class_rank] == design.target) & (rows["manifest"] != "far_ood")
    retaxed = listed & (rows[list(RANKS)] != source[list(RANKS)]).any(axis=1)
    return [
        *_each(rows[rows["label"] != positive], "is of " + rows[design.class_rank] + " but has the other label"),
        *_each(rows[retaxed], "has another taxonomy than in the source"),
    ]


def lacking_labels(rows: pd.DataFrame) -> list[str]:
    present = set(zip(rows["manifest"], rows["label"]))
    return [f"{name}.csv has no label {label}" for name in LABELLED for label in (0, 1) if (name, label) not in present]


def changed_photos(rows: pd.DataFrame, on_disk: np.ndarray, source: pd.DataFrame) -> list[str]:
    missing = on_disk == ""
    changed = ~missing & (on_disk != rows["sha256"])
    return [
        *_each(rows[missing], "is missing or unreadable"),
        *_each(rows[changed], "has changed: its hash differs"),
        *_each(rows[~missing & ~changed & (source["sha256"] != rows["sha256"])], "is not a photo that scan listed"),
    ]
