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
from shiftset.cluster.scene import Scenery
from shiftset.core.features import Features
from shiftset.core.files import write_json
from shiftset.core.limits import fitted_size, minimum_size
from shiftset.core.params import Params
from shiftset.core.seeds import derive
from shiftset.core.tables import write_table
from shiftset.core.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    included = pd.read_parquet(work.photos).join(pd.read_parquet(work.status)[["passed", "kept"]]).query("included")
    features, count, given = Features(work.features), params.cluster.n_clusters, "environment" in included
    photos = fitting_order(included[features.problems()[included.index] == ""])
    rows, passed = photos.index.to_numpy(), int(photos["passed"].sum())
    size_min = 0 if given else minimum_size(params.cluster, passed)

    with threadpool_limits(1):  # a matrix product rounds differently on more threads
        scenery = Scenery.read(features, rows, pd.read_parquet(work.scenes), fitted=passed or None)
        points = scenery.features() if params.cluster.features == "scene" else features["embedding"][rows]
        if given:
            found = given_environments(points, included, rows)
        else:
            size, seed = fitted_size(size_min, count, passed), derive(params.seed, "cluster")
            found = find_environments(points, scenery, Looks(features, rows), params.cluster, size, seed)
        members = list_members(photos, points, found, size_min)

    kept = members[members["kept"]]
    out.members.parent.mkdir()
    members.to_parquet(out.members)
    write_table(out.environments, kept[["path", "environment", "environment_name", "typical"]].astype({"typical": int}))
    method = {"given": given, "features": params.cluster.features, "size_min": size_min}
    distances = cdist(found.centres, found.centres).round(5).tolist()
    write_json(out.clustering, method | {"names": found.names, "scenes": found.scenes, "distances": distances})
    return f"{len(found.names)} environments from the source." if given else _summary(kept, found, size_min)


def _summary(kept: pd.DataFrame, found: Environments, size_min: int) -> str:
    sizes = np.bincount(kept["environment"])
    typical = np.bincount(kept["environment"], weights=kept["typical"]) / sizes
    lines = [f"{len(sizes)} environments of at least {size_min:,}:"]
    for number, name in enumerate(found.names):
        lines.append(f"{number:>2}  {sizes[number]:>6,}  {typical[number]:>4.0%} typical  {name}")
    return "\n  ".join(lines)
