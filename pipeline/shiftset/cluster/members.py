"""The table of which photo is in which environment, once the review has had its say."""

import numpy as np
import pandas as pd

from shiftset.cluster.fitted import Fitted
from shiftset.cluster.refill import refill


def fitting_order(photos: pd.DataFrame) -> pd.DataFrame:
    """Those that passed cleaning, then the rest, each by hash: a random order that follows from content alone."""
    return photos.sort_values(["passed", "sha256", "path"], ascending=[False, True, True])


def list_members(photos: pd.DataFrame, fitted: Fitted, size_min: int) -> pd.DataFrame:
    """A row for each of `photos`, which are in fitting order, sorted by its row in the scan."""
    kept, passed = photos["kept"].to_numpy(), photos["passed"].to_numpy()
    labels = fitted.labels.copy()
    labels[kept] = refill(labels[kept], fitted.costs[kept], size_min)
    members = {
        "row": photos.index,
        "path": photos["path"].to_numpy(),
        "kept": kept,
        "environment": labels,
        "environment_name": np.array(fitted.names)[labels],
        "basis": np.where(passed, fitted.labels, -1),
        "typical": fitted.typical & (labels == fitted.labels),
        "x": fitted.on_map[:, 0],
        "y": fitted.on_map[:, 1],
    }
    return pd.DataFrame(members).sort_values("row", ignore_index=True)
