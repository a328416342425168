"""What new surroundings and new kinds cost, with each photo as its own control.

Over the splits, a photo is tested with its environment seen and unseen, and with its kind seen and unseen. "Wrong" is
regressed on "unseen", with labels weighted equally, so a slope is a loss of balanced accuracy.

- Surroundings: among seen kinds, with an effect for each photo and for each split × species. The latter takes out how
  well a split happened to teach a species, which otherwise passes for an effect of the surroundings.
- Kinds: with an effect for each photo and for each split × label, once the cost of surroundings is taken out of the
  photos that had new ones. Only kinds that could have been seen on a split count there.
- Both: kinds, plus what surroundings cost among unseen kinds.
"""

from dataclasses import dataclass

import numpy as np

from shiftset.scoring.classification import mean_over_labels, recalls
from shiftset.split.pool import Place
from shiftset.study.estimates import Estimate, Observed
from shiftset.study.layout import TESTED, Layout
from shiftset.study.regression import FixedEffects

SHIFTED = {"surroundings": Place.DA, "kinds": Place.OOD, "both": Place.OOD_DA}


@dataclass(frozen=True)
class Comparison:
    """The observations of one regression, as positions in arrays of (splits, photos)."""

    where: tuple[np.ndarray, ...]
    observed: Observed
    regression: FixedEffects

    def estimate(self, outcome: np.ndarray) -> Estimate:
        return self.regression.estimate(outcome[self.where].astype(np.float64), self.observed)


class Effects:
    """The regressions depend on the layout alone, so they are set up once for all models."""

    def __init__(self, layout: Layout) -> None:
        self.layout, place = layout, layout.place
        self.is_at = {where: place == where for where in TESTED}
        seen = self.is_at[Place.ID_TEST] | self.is_at[Place.DA]  # these three are (splits, photos)
        unseen = self.is_at[Place.OOD] | self.is_at[Place.OOD_DA]
        away = self.is_at[Place.DA] | self.is_at[Place.OOD_DA]
        self.among_seen = self._compare(seen, away, layout.species, by_kind=False)
        self.among_unseen = self._compare(unseen, away, layout.species, by_kind=False)
        self.kinds = self._compare((seen | unseen) & layout.eligible, unseen, layout.label, by_kind=True)

    def controlled(self, wrong: np.ndarray) -> dict[str, Estimate]:
        """`wrong` is (splits, photos). An effect is left out if too few photos were tested both with and without."""
        if not self.among_seen:
            return {}
        surroundings = self.among_seen.estimate(wrong)
        if not self.kinds or not self.among_unseen:
            return {"surroundings": surroundings}
        surroundings_of_unseen = self.among_unseen.estimate(wrong)
        costs = {Place.DA: surroundings, Place.OOD_DA: surroundings_of_unseen}
        at_home = wrong - sum(np.float32(cost.value) * self.is_at[where] for where, cost in costs.items())
        kinds = self.kinds.estimate(at_home)
        for where, cost in costs.items():  # an error in either cost carries over
            carried = self.kinds.regression.slope(self.is_at[where][self.kinds.where])
            error = Estimate(0, cost.by_split, cost.by_cluster, np.zeros_like(cost.cluster_weights))
            kinds -= self.by_kind(error) * carried
        return {"surroundings": surroundings, "kinds": kinds, "both": kinds + self.by_kind(surroundings_of_unseen)}

    def by_kind(self, estimate: Estimate) -> Estimate:
        return estimate.merged(self.layout.kind_of_cluster)

    def plain(self, wrong: np.ndarray, effect: str) -> np.ndarray:
        """On each split that has the shifted manifest, id_test's balanced accuracy less that manifest's."""
        label, count, drops = self.layout.label, self.layout.label.max() + 1, []
        for errors, *sets in zip(wrong, self.is_at[Place.ID_TEST], self.is_at[SHIFTED[effect]]):
            unshifted, shifted = (recalls(label[rows], ~errors[rows], count) for rows in sets)
            drops.append(mean_over_labels(unshifted - shifted))
        return np.array([drop for drop in drops if not np.isnan(drop)])

    def accuracy(self, wrong: np.ndarray, where: Place) -> Estimate | None:
        """Balanced accuracy on one manifest, as a mean over the splits."""
        splits, photos = np.nonzero(self.is_at[where])
        if not len(photos):
            return None
        cells, count = splits * (self.layout.label.max() + 1) + self.layout.label[photos], len(self.layout.place)
        weights = 1 / np.bincount(cells)[cells]
        weights /= np.bincount(splits, weights, count)[splits]
        observed = self.layout.observed(splits, photos, by_kind=where >= Place.OOD)
        return observed.ratio(weights * ~wrong[splits, photos], weights)

    def _compare(self, among: np.ndarray, treated: np.ndarray, cell: np.ndarray, by_kind: bool) -> Comparison | None:
        """Photos that were never, or always, `treated` are kept: they help to fix the cells' effects."""
        splits, photos = where = np.nonzero(among)
        if not len(photos):
            return None
        # Within a split each label counts equally, as in balanced accuracy.
        label_cells = splits * (self.layout.label.max() + 1) + self.layout.label[photos]
        weights = 1 / np.bincount(label_cells)[label_cells]
        regression = FixedEffects(treated[where], photos, splits * (cell.max() + 1) + cell[photos], weights)
        if not regression.identified:
            return None
        return Comparison(where, self.layout.observed(splits, photos, by_kind), regression)
