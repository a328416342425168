"""The size limit on environments. It is checked before embedding, and again once cleaning has had its share."""

import math

import pandas as pd

from shiftset.io.dates import read_dates, unknown_order
from shiftset.io.errors import ShiftsetError
from shiftset.params import Cluster

# A share of the photos, so that a review can drop some from an environment and still leave it the minimum.
HEADROOM = 0.006
BY_TIME = ("season", "year")  # the values of cluster.features that go by dates


def minimum_size(cluster: Cluster, photos: int) -> int:
    """The least number of photos in an environment. Refuses a limit that `photos` cannot meet."""
    size = max(1, int(cluster.size_min if cluster.size_min >= 1 else cluster.size_min * photos + 1e-9))
    if photos < cluster.n_clusters:
        raise ShiftsetError(f"{photos} photos cannot fill {cluster.n_clusters} environments. Lower cluster.n_clusters.")
    if size * cluster.n_clusters > photos:
        raise ShiftsetError(
            f"{cluster.n_clusters} environments of {size:,} need {size * cluster.n_clusters:,} photos, and cleaning "
            f"leaves at most {photos:,}. The largest cluster.size_min that fits is {photos // cluster.n_clusters}; "
            f"a share, such as {0.8 / cluster.n_clusters:.3g}, fits however many photos are removed."
        )
    return size


def is_given(cluster: Cluster, photos: pd.DataFrame) -> bool:
    """Whether the source's own environments are used. Asking for place or time overrules them."""
    return "environment" in photos and cluster.features in ("scene", "appearance", "embedding")


def has_value(features: str, photos: pd.DataFrame) -> pd.Series:
    """Whether each photo has what `cluster.features` goes by."""
    if features == "place":
        return photos.reindex(columns=["latitude", "longitude"]).notna().all(axis=1)
    if features not in BY_TIME:
        return pd.Series(True, photos.index)
    dated = read_dates(photos.get("date", pd.Series("", photos.index)))["day"].notna()
    latitudes = photos.reindex(columns=["latitude"])["latitude"]
    # Where the source has southern photos, a date without a latitude could be of either season.
    return dated & latitudes.notna() if features == "season" and (latitudes < 0).any() else dated


def check_values(cluster: Cluster, photos: pd.DataFrame) -> pd.Series:
    """As `has_value`, but refuses a source in which no photo of the benchmark has it, or whose dates are guessed."""
    if cluster.features in BY_TIME and "guessed_date" in photos:
        raise unknown_order(photos["guessed_date"].iloc[0], f"cluster.features={cluster.features} goes by dates")
    placed = has_value(cluster.features, photos)
    if not placed[photos["included"]].any():
        what = "latitude and longitude" if cluster.features == "place" else "date"
        raise ShiftsetError(
            f"cluster.features is {cluster.features}, and no photo has a {what}. Put iNaturalist's JSON file beside "
            f"the photos, or use a table that gives the {what}, or set cluster.features=scene."
        )
    return placed


def fitted_size(size_min: int, count: int, photos: int) -> int:
    """The size that `count` environments are fitted to: `size_min`, and as much headroom as `photos` leave room for."""
    return min(size_min + math.ceil(HEADROOM * photos), 2 * size_min, photos // count)
