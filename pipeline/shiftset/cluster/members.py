"""The table of which photo is in which environment, once the review has had its say."""

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances

from shiftset.cluster.environments import Environments
from shiftset.cluster.refill import refill
from shiftset.core.arrays import principal_axes

MAP_SAMPLE = 4000  # photos that choose the two axes of the map


def fitting_order(photos: pd.DataFrame) -> pd.DataFrame:
    """Those that passed cleaning, then the rest, each by hash: a random order that follows from content alone."""
    return photos.sort_values(["passed", "sha256", "path"], ascending=[False, True, True])


def list_members(
    photos: pd.DataFrame, points: np.ndarray, found: Environments, size_min: int, looks: np.ndarray
) -> pd.DataFrame:
    """A row for each of `photos`, which are in fitting order, sorted by its row in the scan.

    `x` and `y`, for the report's map, come from `looks` and never from `points`, which may be coordinates.
    """
    kept, passed = photos["kept"].to_numpy(), photos["passed"].to_numpy()
    costs = euclidean_distances(points, found.centres, squared=True)  # (photos, environments)
    labels = found.labels.copy()
    labels[kept] = refill(labels[kept], costs[kept], size_min)
    x, y = (looks @ principal_axes(looks[:MAP_SAMPLE], 2)).T
    members = {
        "row": photos.index,
        "path": photos["path"].to_numpy(),
        "kept": kept,
        "environment": labels,
        "environment_name": np.array(found.names)[labels],
        "basis": np.where(passed, found.labels, -1),
        "typical": found.typical & (labels == found.labels),
        "x": x,
        "y": y,
    }
    return pd.DataFrame(members).sort_values("row", ignore_index=True)
