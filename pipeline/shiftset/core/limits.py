"""The size limit on environments. It is checked before embedding, and again once cleaning has had its share."""

import math

from shiftset.core.errors import ShiftsetError
from shiftset.core.params import Cluster

# A share of the photos. A review that drops 1% of them from one environment then takes 0.4% from the others.
HEADROOM = 0.006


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


def fitted_size(size_min: int, count: int, photos: int) -> int:
    """The size that `count` environments are fitted to: `size_min`, and as much headroom as `photos` leave room for."""
    return min(size_min + math.ceil(HEADROOM * photos), 2 * size_min, photos // count)
