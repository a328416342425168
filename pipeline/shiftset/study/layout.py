"""Which photo is tested how on each split of a task, and which photos count as drawn together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shiftset.scoring.bootstrap import FEWEST_SPECIES
from shiftset.split.pool import Place
from shiftset.study.estimates import Observed
from shiftset.study.plans import TaskSplits

TESTED = (Place.ID_TEST, Place.DA, Place.OOD, Place.OOD_DA)


@dataclass(frozen=True)
class Layout:
    """Arrays are of (photos,) unless they say otherwise."""

    place: np.ndarray  # (splits, photos); a photo that was removed is in no manifest
    eligible: np.ndarray  # (splits, photos): whether the photo's kind could have been seen there
    label: np.ndarray
    species: np.ndarray
    cluster: np.ndarray  # the photo's species, or its group if the source names too few species
    kind_of_cluster: np.ndarray  # (clusters,): the larger cluster that figures about kinds use

    @classmethod
    def of(cls, task: TaskSplits, test_part_only: bool = False) -> Self:
        pool, corpus = task.pool, task.pool.corpus
        deals = [split.deal for split in task.splits]
        place = np.stack(
            [np.where(pool.kept & ~(each.adapt & test_part_only), each.place, Place.NOT_CHOSEN) for each in deals]
        )
        eligible = np.stack([pool.of_kind(split.eligible, False) for split in task.splits])
        return cls.clustered(place.astype(np.int8), eligible, pool.label, pool.kind, pool.species, corpus.groups)

    @classmethod
    def clustered(
        cls,
        place: np.ndarray,
        eligible: np.ndarray,
        label: np.ndarray,
        kind: np.ndarray,
        species: np.ndarray,
        groups: np.ndarray,
    ) -> Self:
        labelled = kind >= 0
        enough_species = len(np.unique(species[labelled])) >= FEWEST_SPECIES
        cluster = pd.factorize(species if enough_species else groups * (species.max() + 1) + species)[0]
        # A label's kinds are only compared with each other. If they are few, their errors mirror each other's, and
        # the label is what is drawn independently. That needs enough labels.
        kinds_in_label = pd.Series(kind).groupby(label).transform("nunique").to_numpy()
        by_label = (kinds_in_label < FEWEST_SPECIES) & (len(np.unique(label[labelled & (kinds_in_label > 1)])) > 2)
        as_label, as_kind, as_itself = 3 * label, 3 * kind + 1, 3 * cluster + 2  # three numberings that never meet
        larger = np.where(labelled, np.where(by_label, as_label, as_kind), as_itself)
        kind_of_cluster = pd.factorize(pd.Series(larger).groupby(cluster).min())[0]
        return cls(place, eligible, label, species, cluster, kind_of_cluster)

    def observed(self, splits: np.ndarray, photos: np.ndarray, by_kind: bool = False) -> Observed:
        clusters = self.kind_of_cluster[self.cluster[photos]] if by_kind else self.cluster[photos]
        count = self.kind_of_cluster.max() + 1 if by_kind else len(self.kind_of_cluster)
        return Observed(splits, clusters, len(self.place), count)
