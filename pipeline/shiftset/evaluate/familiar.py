"""Pointing out an extra OOD set that is not foreign to the training classes."""

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.embed.service import Embedder
from shiftset.models.prompts import THINGS, describe, kind_prompts

FAMILIAR = 0.1  # the share of an extra set that may look like training classes before that is pointed out


def familiar_sets(
    extra: pd.DataFrame, embeddings: np.ndarray, train: pd.DataFrame, design: Design, judge: Embedder
) -> list[str]:
    """`extra` has the `manifest` and `path` of each row of the judge's `embeddings`."""
    own = kind_prompts(train, design.class_rank, design.kind_rank) + kind_prompts(train, design.class_rank, "")
    closest = (embeddings @ judge.text(own + [describe(thing) for thing in THINGS]).T).argmax(axis=1)
    notes = []
    for name, rows in extra.assign(familiar=closest < len(own)).groupby("manifest"):
        if (share := rows["familiar"].mean()) > FAMILIAR:
            folders = rows["familiar"].groupby(rows["path"].str.rpartition("/")[0]).mean().drop("", errors="ignore")
            where = f", mainly in {', '.join(folders.index[folders > 0.5][:8])}" if (folders > 0.5).any() else ""
            notes.append(
                f"{share:.0%} of the OOD set {name} looks like the training classes to CLIP{where}. "
                "Those photos are not foreign, so its scores understate the detectors."
            )
    return notes
