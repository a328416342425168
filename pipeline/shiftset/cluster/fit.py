"""Fitting the environments in the way that `cluster.features` asks for."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances
from threadpoolctl import threadpool_limits

from shiftset.cluster.environments import Environments, find_environments, given_environments
from shiftset.cluster.fitted import Fitted
from shiftset.cluster.looks import Looks
from shiftset.cluster.periods import find_seasons, find_years
from shiftset.cluster.regions import find_regions
from shiftset.cluster.scene import Scenery
from shiftset.cluster.stability import measure_stability
from shiftset.core.arrays import principal_axes
from shiftset.core.dates import read_dates
from shiftset.core.features import Features
from shiftset.core.limits import BY_TIME, fitted_size, is_given
from shiftset.core.params import Cluster, Params
from shiftset.core.seeds import derive

MAP_SAMPLE = 4000  # photos that choose the two axes of the map


@threadpool_limits.wrap(1)  # a matrix product rounds differently on more threads
def fit_environments(
    photos: pd.DataFrame,
    included: pd.DataFrame,
    features: Features,
    phrases: pd.DataFrame,
    params: Params,
    size_min: int,
) -> Fitted:
    """`photos` are those of the `included` ones that can get an environment, in fitting order."""
    cluster, rows, passed = params.cluster, photos.index.to_numpy(), int(photos["passed"].sum())
    size, seed = fitted_size(size_min, cluster.n_clusters, passed), derive(params.seed, "cluster")
    scenery = Scenery.read(features, rows, phrases, fitted=passed or None)
    appearance = features["embedding"][rows] if cluster.features == "embedding" else scenery.features()

    points, stability = appearance, None
    if is_given(cluster, included):
        found = given_environments(points, included, rows)
    elif cluster.features == "place":
        degrees = photos[["latitude", "longitude"]].to_numpy(float)
        found, points = find_regions(degrees, scenery.fitted, cluster.n_clusters, size, seed)
    elif cluster.features in BY_TIME:
        found = _find_periods(photos, scenery.fitted, cluster, size_min)
        points = found.centres[found.labels]
    else:
        found = find_environments(points, scenery, Looks(features, rows), cluster, size, seed)
        labels = pd.Series(found.labels[:passed], rows[:passed])
        stability = measure_stability(labels, features, phrases, cluster, size_min, params.seed)

    costs = euclidean_distances(points, found.centres, squared=True)
    on_map: np.ndarray = appearance @ principal_axes(appearance[:MAP_SAMPLE], 2)
    distances = cdist(found.centres, found.centres)
    return Fitted(found.names, found.scenes, stability, found.labels, found.typical, costs, distances, on_map)


def _find_periods(photos: pd.DataFrame, fitted: slice, cluster: Cluster, size: int) -> Environments:
    days = read_dates(photos["date"])["day"]
    if cluster.features == "year":
        return find_years(days, fitted, cluster.n_clusters, size)
    return find_seasons(days, photos.reindex(columns=["latitude"])["latitude"], fitted, cluster.n_clusters, size)
