"""cluster: give every readable photo of the included taxa an environment.

Environments are fitted on the photos that passed cleaning, whatever the review says, so a review cannot reshape them.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from shiftset.cluster.environments import Environments, find_environments, given_environments
from shiftset.cluster.looks import Looks
from shiftset.cluster.members import fitting_order, list_members
from shiftset.cluster.periods import find_seasons, find_years
from shiftset.cluster.regions import find_regions
from shiftset.cluster.scene import Scenery
from shiftset.core.dates import read_dates
from shiftset.core.features import Features
from shiftset.core.files import write_json
from shiftset.core.limits import check_values, fitted_size, has_value, is_given, minimum_size
from shiftset.core.params import Cluster, Params
from shiftset.core.seeds import derive
from shiftset.core.tables import write_table
from shiftset.core.workspace import Workspace

BY_TIME = ("season", "year")


def run(work: Workspace, out: Workspace, params: Params) -> str:
    included = pd.read_parquet(work.photos).join(pd.read_parquet(work.status)[["passed", "kept"]]).query("included")
    features, cluster = Features(work.features), params.cluster
    given, placed = is_given(cluster, included), has_value(cluster.features, included)
    check_values(cluster, included)
    photos = fitting_order(included[placed & (features.problems()[included.index] == "")])
    rows, passed = photos.index.to_numpy(), int(photos["passed"].sum())
    size_min = 0 if given else minimum_size(cluster, passed)
    size, seed = fitted_size(size_min, cluster.n_clusters, passed), derive(params.seed, "cluster")

    with threadpool_limits(1):  # a matrix product rounds differently on more threads
        scenery = Scenery.read(features, rows, pd.read_parquet(work.scenes), fitted=passed or None)
        points = looks = features["embedding"][rows] if cluster.features == "embedding" else scenery.features()
        if given:
            found = given_environments(points, included, rows)
        elif cluster.features == "place":
            degrees = photos[["latitude", "longitude"]].to_numpy(float)
            found, points = find_regions(degrees, scenery.fitted, cluster.n_clusters, size, seed)
        elif cluster.features in BY_TIME:
            found = _find_periods(photos, scenery.fitted, cluster, size_min)
            points = found.centres[found.labels]
        else:
            found = find_environments(points, scenery, Looks(features, rows), cluster, size, seed)
        refilled_to = 0 if cluster.features in BY_TIME else size_min  # a photo cannot be moved to another date
        members = list_members(photos, points, found, refilled_to, looks)

    kept = members[members["kept"]]
    out.members.parent.mkdir()
    members.to_parquet(out.members)
    write_table(out.environments, kept[["path", "environment", "environment_name", "typical"]].astype({"typical": int}))
    method = {"given": given, "features": cluster.features, "size_min": size_min, "ordered": cluster.features == "year"}
    distances = cdist(found.centres, found.centres).round(5).tolist()
    write_json(out.clustering, method | {"names": found.names, "scenes": found.scenes, "distances": distances})
    summary = f"{len(found.names)} environments from the source." if given else _summary(kept, found, size_min)
    if unplaced := (~placed & included["kept"]).sum():
        summary += f"\n  {unplaced:,} photos have no {cluster.features}, and are left out."
    return summary


def _find_periods(photos: pd.DataFrame, fitted: slice, cluster: Cluster, size: int) -> Environments:
    days = read_dates(photos["date"])["day"]
    if cluster.features == "year":
        return find_years(days, fitted, cluster.n_clusters, size)
    return find_seasons(days, photos.reindex(columns=["latitude"])["latitude"], fitted, cluster.n_clusters, size)


def _summary(kept: pd.DataFrame, found: Environments, size_min: int) -> str:
    sizes = np.bincount(kept["environment"], minlength=len(found.names))
    typical = np.bincount(kept["environment"], kept["typical"], len(sizes)) / np.maximum(sizes, 1)
    lines = [f"{len(sizes)} environments of at least {size_min:,}:"]
    for number, name in enumerate(found.names):
        lines.append(f"{number:>2}  {sizes[number]:>6,}  {typical[number]:>4.0%} typical  {name}")
    return "\n  ".join(lines)
