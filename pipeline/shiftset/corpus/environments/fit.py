"""Fitting the environments in the way that `cluster.features` asks for."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from shiftset.corpus.environments.appearance import (
    appearance_points,
    classes_to_take_out,
    clearest_count,
    judge_styles,
    scenes_fit,
)
from shiftset.corpus.environments.carried import carry_over
from shiftset.corpus.environments.clustering import (
    Environments,
    find_environments,
    given_environments,
    measure_stability,
)
from shiftset.corpus.environments.former import Former
from shiftset.corpus.environments.limits import BY_TIME, fitted_size, is_given
from shiftset.corpus.environments.members import Fitted, Unreviewed
from shiftset.corpus.environments.names import Looks
from shiftset.corpus.environments.periods import find_seasons, find_years
from shiftset.corpus.environments.regions import find_regions
from shiftset.corpus.environments.scenes import Scenery
from shiftset.io.arrays import principal_axes
from shiftset.io.dates import read_dates
from shiftset.io.hashes import derive
from shiftset.params import Cluster
from shiftset.schema.design import BY_SOURCE

MAP_SAMPLE = 4000  # photos that choose the two axes of the map


@threadpool_limits.wrap(1)  # a matrix product rounds differently on more threads
def fit_environments(given: Unreviewed, cluster: Cluster, former: Former | None = None) -> Fitted:
    """With `former`, those environments are carried over, and none is searched for."""
    included = given.included
    rows = given.rows
    features = given.features
    size_min = given.size_min
    photos = included.loc[rows]
    passed = int(photos["passed"].sum())
    size = fitted_size(size_min, cluster.n_clusters, passed)
    seed = derive(given.seed, "cluster")
    scenery = Scenery.read(features, rows, given.phrases, fitted=passed or None)
    embedding = features["embedding"][rows]
    fitted = scenery.fitted
    looks = Looks(features, rows, judge_styles(embedding, given.styles))

    may_not_fit = cluster.features == "scene" and not given.keeps_scenes
    choose_count = may_not_fit and not scenes_fit(scenery.votes(fitted)["scene"], looks.styles[fitted])
    if former and former.features not in ("", BY_SOURCE):
        cluster = cluster.model_copy(update={"features": former.features})
    elif choose_count:
        cluster = cluster.model_copy(update={"features": "appearance"})
    if cluster.features == "appearance":
        appearance = appearance_points(embedding, classes_to_take_out(photos, given.levels), fitted)
    else:
        appearance = embedding if cluster.features == "embedding" else scenery.features()

    points = appearance
    stability = None
    if former:
        goes_by = BY_SOURCE if is_given(cluster, included) else cluster.features
        found, points = carry_over(former, photos, goes_by, appearance, fitted)
    elif is_given(cluster, included):
        found = given_environments(points, included, rows)
    elif cluster.features == "place":
        degrees = photos[["latitude", "longitude"]].to_numpy(float)
        found, points = find_regions(degrees, fitted, cluster.n_clusters, size, seed)
    elif cluster.features in BY_TIME:
        found = _find_periods(photos, fitted, cluster, size_min)
        points = found.centres[found.labels]
    else:
        if choose_count:
            cluster.n_clusters = clearest_count(points[fitted], cluster.n_clusters, size, seed)
        found = find_environments(points, scenery, looks, cluster, size, seed)
        stability = measure_stability(points[fitted], scenery.shares, found.labels, cluster, size_min, given.seed)

    on_map: np.ndarray = appearance @ principal_axes(appearance[:MAP_SAMPLE], 2)
    distances = cdist(found.centres, found.centres)
    return Fitted(
        cluster.features, found.names, found.scenes, stability, found.labels, found.typical, distances, on_map
    )


def _find_periods(photos: pd.DataFrame, fitted: slice, cluster: Cluster, size: int) -> Environments:
    days = read_dates(photos["date"])["day"]
    if cluster.features == "year":
        return find_years(days, fitted, cluster.n_clusters, size)
    return find_seasons(days, photos.reindex(columns=["latitude"])["latitude"], fitted, cluster.n_clusters, size)
