"""Which photo is tested how on each split of a task, and which photos count as drawn together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shiftset.scoring.bootstrap import FEWEST_SPECIES, RULE_OF_THREE
from shiftset.split.pool import NO_KIND, Place, Pool
from shiftset.study.estimates import Observed, Units
from shiftset.study.plans import TaskSplits, restorable

TESTED = (Place.ID_TEST, Place.DA, Place.OOD, Place.OOD_DA)


@dataclass(frozen=True)
class Layout:
    """Arrays are of (photos,) unless they say otherwise."""

    place: np.ndarray  # (splits, photos); a photo that was removed is in no manifest
    eligible: np.ndarray  # (splits, photos): whether the photo's kind could have been seen there
    label: np.ndarray
    kind: np.ndarray
    species: np.ndarray
    environment: np.ndarray
    units: Units  # all but `split`

    @classmethod
    def of(cls, task: TaskSplits, test_part_only: bool = False, restored: bool = False) -> Self:
        """With `restored`, the test photos are put back that cleaning removed on a model's judgement."""
        pool = task.pool
        places = []
        for dealt in (split.deal for split in task.splits):
            present = pool.kept | restorable(pool, dealt) if restored else pool.kept
            places.append(np.where(present & ~(dealt.adapt & test_part_only), dealt.place, Place.NOT_CHOSEN))
        eligible = np.stack([pool.of_kind(split.eligible, False) for split in task.splits])
        units = {"group": pool.corpus.groups, "kind": _kind_units(pool), "scene": _scene_units(pool)}
        place = np.stack(places).astype(np.int8)
        return cls(place, eligible, pool.label, pool.kind, pool.species, pool.environment, units)

    @property
    def least_margin(self) -> float:
        """A flawless result has no spread, and is still not certain."""
        return RULE_OF_THREE / int((self.place == Place.ID_TEST).any(axis=0).sum())

    def observed(self, splits: np.ndarray, photos: np.ndarray) -> Observed:
        units = {name: of_photo[photos] for name, of_photo in self.units.items()}
        counts = {name: int(of_photo.max()) + 1 for name, of_photo in self.units.items()}
        return Observed(units | {"split": splits}, counts | {"split": len(self.place)})


def _kind_units(pool: Pool) -> np.ndarray:
    """Each photo's kind, or its species if it is of no class.

    A label's kinds are only compared with each other. If they are few, their errors mirror each other's, and the
    label is what is drawn independently. That needs enough labels.
    """
    labelled = pool.kind != NO_KIND
    kinds_in_label = pd.Series(pool.kind).groupby(pool.label).transform("nunique").to_numpy()
    enough_labels = len(np.unique(pool.label[labelled & (kinds_in_label > 1)])) > 2
    by_label = (kinds_in_label < FEWEST_SPECIES) & enough_labels
    as_label, as_kind, as_species = 3 * pool.label, 3 * pool.kind + 1, 3 * pool.species + 2  # these never meet
    return pd.factorize(np.where(labelled, np.where(by_label, as_label, as_kind), as_species))[0]


def _scene_units(pool: Pool) -> np.ndarray:
    """Environments of one scene are drawn together. A photo without an environment is drawn with its group."""
    scenes, names = pd.factorize(pool.corpus.environments["scene"])
    return np.where(pool.environment >= 0, scenes[pool.environment], len(names) + pool.corpus.groups)
