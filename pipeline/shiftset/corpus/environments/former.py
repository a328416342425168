"""The environments of the benchmark that is extended, and the settings that would contradict them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.io.errors import ShiftsetError
from shiftset.params import Cluster
from shiftset.schema.design import BY_SOURCE, Design
from shiftset.schema.earlier import ANEW, Earlier

COUNTED = ("scene", "appearance", "embedding", "place")  # the features that give cluster.n_clusters environments


@dataclass(frozen=True)
class Former:
    """The arrays have an entry for each photo, in fitting order."""

    features: str  # what the environments went by; "" if that was not recorded
    names: list[str]
    scenes: list[str]
    labels: np.ndarray  # −1 for a photo that is new
    typical: np.ndarray

    @classmethod
    def of(cls, earlier: Earlier, photos: pd.DataFrame) -> "Former":
        records = earlier.records_of(photos)
        labels = records["environment"].to_numpy()
        if not (labels >= 0).any():
            raise ShiftsetError(
                f"None of the photos of {earlier.folder} is in the source with the same content, so there is nothing "
                f"to extend. Check source.path and split.extends, or {ANEW}."
            )
        environments = earlier.environments
        typical = records["typical"].to_numpy() & (labels >= 0)
        return cls(earlier.design.grouped_by, list(environments["name"]), list(environments["scene"]), labels, typical)

    @property
    def old(self) -> np.ndarray:
        return self.labels >= 0


def check_cluster_settings(earlier: Design, cluster: Cluster, given: bool) -> None:
    """Refuse settings that ask for other environments. `given` says that the source's own would be used."""
    then = earlier.grouped_by
    now = BY_SOURCE if given else cluster.features
    count = len(earlier.sides)
    if then and now != then and (now, then) != ("scene", "appearance"):  # `scene` can turn to appearance by itself
        cure = f"Set cluster.features={then}" + (" and source.environments=cluster" if given else "")
        if then == BY_SOURCE:
            cure = "Give the source its sites again, with cluster.features=scene and source.environments=null"
        raise ShiftsetError(
            f"split.extends keeps the environments of {earlier.id}, which go by {then}, and would now go by {now}. "
            f"{cure}, or {ANEW}."
        )
    is_only_a_limit = now == "scene" and then != "scene" and cluster.n_clusters > count
    if now in COUNTED and cluster.n_clusters not in (count, Cluster().n_clusters) and not is_only_a_limit:
        raise ShiftsetError(
            f"split.extends keeps the {count} environments of {earlier.id}, and cluster.n_clusters is "
            f"{cluster.n_clusters}. Set cluster.n_clusters={count}, or {ANEW}."
        )


def cluster_settings_of(earlier: Design) -> dict[str, object]:
    """What a new workspace must set to extend this benchmark."""
    if earlier.grouped_by in ("", BY_SOURCE):
        return {}
    count = {"cluster.n_clusters": len(earlier.sides)} if earlier.grouped_by in COUNTED else {}
    return {"cluster.features": earlier.grouped_by, **count}
