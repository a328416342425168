"""What new surroundings and new kinds cost, with each photo as its own control.

Over the splits, a photo is tested with its environment seen and unseen, and with its kind seen and unseen. "Wrong" is
regressed on "unseen", with labels weighted equally, so a slope is a loss of balanced accuracy.

- Surroundings: among seen kinds, with an effect for each photo and for each split × species. The latter takes out how
  well a split happened to teach a species, which otherwise passes for an effect of the surroundings.
- Kinds: with an effect for each photo and for each split × label, once the cost of surroundings is taken out of the
  photos that had new ones. Only kinds that could have been seen on a split count there.
- Both: kinds, plus what surroundings cost among unseen kinds.

A class with one kind has no cost of kinds. The two shifts are compared on the classes that have both costs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.bootstrap import FEWEST_SPECIES, RULE_OF_THREE
from shiftset.benchmark.scoring.claims import SAME_CLASSES
from shiftset.benchmark.scoring.classification import mean_over_labels, recalls
from shiftset.benchmark.split.pool import NO_KIND, Place, Pool
from shiftset.evaluate.study.estimates import Estimate, FixedEffects, Observed, Units
from shiftset.evaluate.study.plans import TaskSplits, restorable

SHIFTED = {"surroundings": Place.DA, SAME_CLASSES: Place.DA, "kinds": Place.OOD, "both": Place.OOD_DA}


TESTED = (Place.ID_TEST, Place.DA, Place.OOD, Place.OOD_DA)


@dataclass(frozen=True)
class Comparison:
    """The observations of one regression, as positions in arrays of (splits, photos)."""

    where: tuple[np.ndarray, ...]
    observed: Observed
    regression: FixedEffects
    tested_both_ways: np.ndarray  # (photos,)

    def estimate(self, outcome: np.ndarray) -> Estimate:
        return self.regression.estimate(outcome[self.where].astype(np.float64), self.observed)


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


class Effects:
    """The regressions depend on the layout alone, so they are set up once for all models."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.is_at = {where: layout.place == where for where in TESTED}
        seen = self.is_at[Place.ID_TEST] | self.is_at[Place.DA]  # these four are (splits, photos)
        unseen = self.is_at[Place.OOD] | self.is_at[Place.OOD_DA]
        away = self.is_at[Place.DA] | self.is_at[Place.OOD_DA]
        contested = (seen | unseen) & layout.eligible

        self.surroundings = self._compare(seen, away, layout.species)
        self.kinds = self._compare(contested & self._of_classes_in(self.surroundings), unseen, layout.label)
        same_classes = self._of_classes_in(self.kinds)
        self.among_seen = self.surroundings
        if (same_classes != self._of_classes_in(self.surroundings)).any():
            self.among_seen = self._compare(seen & same_classes, away, layout.species)
        self.among_unseen = self._compare(unseen & same_classes, away, layout.species)

    def controlled(self, wrong: np.ndarray) -> dict[str, Estimate]:
        """`wrong` is (splits, photos). An effect is left out if too few photos were tested both with and without."""
        if not self.surroundings:
            return {}
        effects = {"surroundings": self.surroundings.estimate(wrong)}
        if not (self.kinds and self.among_seen and self.among_unseen):
            return effects
        if self.among_seen is not self.surroundings:
            effects[SAME_CLASSES] = self.among_seen.estimate(wrong)

        costs = {
            Place.DA: effects.get(SAME_CLASSES, effects["surroundings"]),
            Place.OOD_DA: self.among_unseen.estimate(wrong),
        }
        at_home = wrong - sum(np.float32(cost.value) * self.is_at[where] for where, cost in costs.items())
        kinds = self.kinds.estimate(at_home)
        for where, cost in costs.items():  # an error in either cost carries over
            carried = self.kinds.regression.slope(self.is_at[where][self.kinds.where])
            kinds -= replace(cost, value=0, least_margin=0) * carried
        return effects | {"kinds": kinds, "both": kinds + costs[Place.OOD_DA]}

    def rests_on(self, effect: str) -> dict[str, int]:
        """How many classes, kinds and environments had photos that were tested both with and without the shift."""
        photos = self._comparison(effect).tested_both_ways
        layout = self.layout
        counted = {"classes": layout.label, "kinds": layout.kind, "environments": layout.environment}
        return {name: len(np.unique(of_photo[photos])) for name, of_photo in counted.items()}

    def plain(self, wrong: np.ndarray, effect: str) -> np.ndarray:
        """On each split that has the shifted manifest, id_test's balanced accuracy less that manifest's."""
        label = self.layout.label
        count = self.layout.label.max() + 1
        drops = []
        counted = self._comparison(effect).regression.labels if effect == SAME_CLASSES else np.arange(count)
        for errors, *sets in zip(wrong, self.is_at[Place.ID_TEST], self.is_at[SHIFTED[effect]]):
            unshifted, shifted = (recalls(label[rows], ~errors[rows], count) for rows in sets)
            drops.append(mean_over_labels((unshifted - shifted)[counted]))
        return np.array([drop for drop in drops if not np.isnan(drop)])

    def accuracy(self, wrong: np.ndarray, where: Place) -> Estimate | None:
        """Balanced accuracy on one manifest, as a mean over the splits."""
        splits, photos = np.nonzero(self.is_at[where])
        if not len(photos):
            return None
        weights = self._equal_labels(splits, photos)
        weights /= np.bincount(splits, weights)[splits]
        return self.layout.observed(splits, photos).mean(~wrong[splits, photos], weights)

    def _comparison(self, effect: str) -> Comparison:
        comparison = {"surroundings": self.surroundings, SAME_CLASSES: self.among_seen}.get(effect, self.kinds)
        assert comparison, f"{effect} was not measured"
        return comparison

    def _compare(self, among: np.ndarray, treated: np.ndarray, cell: np.ndarray) -> Comparison | None:
        """Photos that were never, or always, `treated` are kept: they help to fix the cells' effects."""
        splits, photos = where = np.nonzero(among)
        if not len(photos):
            return None
        cells = splits * (cell.max() + 1) + cell[photos]
        labels = self.layout.label
        regression = FixedEffects(treated[where], photos, cells, labels[photos], self._equal_labels(splits, photos))
        if not regression.identified:
            return None
        both_ways = (among & treated).any(axis=0) & (among & ~treated).any(axis=0) & np.isin(labels, regression.labels)
        return Comparison(where, self.layout.observed(splits, photos), regression, both_ways)

    def _of_classes_in(self, comparison: Comparison | None) -> np.ndarray:
        """(photos,): whether each is of a class that the comparison has a slope for."""
        return np.isin(self.layout.label, comparison.regression.labels if comparison else [])

    def _equal_labels(self, splits: np.ndarray, photos: np.ndarray) -> np.ndarray:
        """Weights under which each label counts equally within a split, as in balanced accuracy."""
        cells = splits * (self.layout.label.max() + 1) + self.layout.label[photos]
        return 1 / np.bincount(cells)[cells]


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
