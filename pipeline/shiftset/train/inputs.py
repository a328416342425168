"""The photos that a model is run on: every manifest's, the test photos that were removed, and the extra OOD sets."""

import pandas as pd

from shiftset.core.boxes import boxed_files, extra_files
from shiftset.core.console import warn
from shiftset.core.design import Design
from shiftset.core.errors import some
from shiftset.core.features import Features
from shiftset.core.manifests import IN_DISTRIBUTION, read_manifests, read_restored
from shiftset.core.workspace import Workspace


def list_inputs(work: Workspace, design: Design) -> pd.DataFrame:
    """The manifests' columns, `restored`, and the columns that `StoredPhotos` needs."""
    listed = read_manifests(work.manifests, design)
    restored = read_restored(work.restored, design, listed)
    rows = pd.concat([listed.assign(restored=False), restored.assign(restored=True)], ignore_index=True)
    scanned = pd.Index(pd.read_parquet(work.photos, columns=["path"])["path"])
    rows = rows.assign(row=scanned.get_indexer(rows["path"]), file=boxed_files(work.source_root(), rows), extra=False)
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
