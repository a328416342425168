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

import numpy as np

from shiftset.scoring.classification import mean_over_labels, recalls
from shiftset.split.pool import Place
from shiftset.study.estimates import Estimate, Observed
from shiftset.study.findings import SAME_CLASSES
from shiftset.study.layout import TESTED, Layout
from shiftset.study.regression import FixedEffects

SHIFTED = {"surroundings": Place.DA, SAME_CLASSES: Place.DA, "kinds": Place.OOD, "both": Place.OOD_DA}


@dataclass(frozen=True)
class Comparison:
    """The observations of one regression, as positions in arrays of (splits, photos)."""

    where: tuple[np.ndarray, ...]
    observed: Observed
    regression: FixedEffects
    tested_both_ways: np.ndarray  # (photos,)

    def estimate(self, outcome: np.ndarray) -> Estimate:
        return self.regression.estimate(outcome[self.where].astype(np.float64), self.observed)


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
        photos, layout = self._comparison(effect).tested_both_ways, self.layout
        counted = {"classes": layout.label, "kinds": layout.kind, "environments": layout.environment}
        return {name: len(np.unique(of_photo[photos])) for name, of_photo in counted.items()}

    def plain(self, wrong: np.ndarray, effect: str) -> np.ndarray:
        """On each split that has the shifted manifest, id_test's balanced accuracy less that manifest's."""
        label, count, drops = self.layout.label, self.layout.label.max() + 1, []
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
        cells, labels = splits * (cell.max() + 1) + cell[photos], self.layout.label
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
