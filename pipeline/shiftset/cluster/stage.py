"""cluster: give every kept photo of the included taxa an environment."""

import numpy as np
import pandas as pd

from shiftset.cluster.kmeans import constrained_kmeans
from shiftset.cluster.names import name_environments
from shiftset.cluster.scene import Scenery
from shiftset.core.arrays import group_means, principal_axes
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.features import Features
from shiftset.core.files import write_json
from shiftset.core.limits import minimum_size
from shiftset.core.params import Params
from shiftset.core.seeds import derive
from shiftset.core.tables import write_table
from shiftset.core.workspace import Workspace

MAX_GIVEN = 1000


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos, features = pd.read_parquet(work.photos), Features(work.features)
    photos = photos.loc[pd.read_parquet(work.kept)["row"]].query("included")
    rows, given = photos.index.to_numpy(), "environment" in photos
    size_min = 0 if given else minimum_size(params.cluster, len(photos))
    scenery = Scenery.read(features, rows, pd.read_parquet(work.scenes))
    points = scenery.features() if params.cluster.features == "scene" else features["embedding"][rows]
    if given:
        labels, names = _given(photos)
    else:
        labels = constrained_kmeans(points, params.cluster.n_clusters, size_min, derive(params.seed, "cluster"))
    centres = group_means(points, labels, labels.max() + 1)
    squares = np.einsum("ij,ij->i", points, points) - 2 * (points @ centres.T)[np.arange(len(points)), labels]
    distances = np.sqrt(np.maximum(squares + (centres**2).sum(axis=1)[labels], 0))
    if not given:
        names = name_environments(scenery, features["area"][rows], labels, distances)

    members = pd.DataFrame({"row": rows, "path": photos["path"].to_numpy(), "environment": labels})
    members["environment_name"] = np.array(names)[labels]
    write_table(out.environments, members.drop(columns="row"))
    x, y = (points @ principal_axes(points[:: max(1, len(points) // 4000)], 2)).T
    out.members.parent.mkdir()
    members.assign(distance=distances, x=x, y=y).to_parquet(out.members)
    apart = [np.linalg.norm(centres - centre, axis=1).astype(float).round(5).tolist() for centre in centres]
    method = {"given": given, "features": params.cluster.features, "size_min": size_min}
    write_json(out.clustering, method | {"names": names, "distances": apart})
    sizes = (
        f"\n  {label:>2}  {size:>6,}  {name}" for label, (size, name) in enumerate(zip(np.bincount(labels), names))
    )
    return f"{len(names)} environments" + (
        " from the source." if given else f" of at least {size_min:,}:{''.join(sizes)}"
    )


def _given(photos: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    if len(blank := photos["path"][photos["environment"] == ""]):
        raise ShiftsetError(f"source.environment_column is empty for {some(blank)}. Fill it in, or delete those lines.")
    labels, names = pd.factorize(photos["environment"], sort=True)
    if not 2 <= len(names) <= MAX_GIVEN:
        raise ShiftsetError(
            f"source.environment_column has {len(names):,} different values, and needs 2 to {MAX_GIVEN:,}. "
            "Choose another column."
        )
    return labels, list(names)
