"""An estimate over many splits, with what it takes to give it an interval, and to add or subtract it from another."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from shiftset.scoring.bootstrap import effective_number

TINY = 1e-30  # keeps an estimate without any variance from dividing by zero
LEAST_REST = 0.05  # of the weight that counts as left when one split or cluster is taken out


@dataclass(frozen=True)
class Estimate:
    """The estimate's error is about the sum of `by_split`, or of `by_cluster`: each one's part in it (its influence).

    A cluster is a species, or whatever else is taken to be drawn independently.
    """

    value: float
    by_split: np.ndarray
    by_cluster: np.ndarray
    cluster_weights: np.ndarray  # how much each cluster counts, which decides the degrees of freedom
    least_margin: float = 0.0  # what a few other answers would change; answers that all agree have no spread to show it

    def __add__(self, other: "Estimate") -> "Estimate":
        weights = self._variance_by_cluster() + other._variance_by_cluster()
        return Estimate(
            self.value + other.value,
            self.by_split + other.by_split,
            self.by_cluster + other.by_cluster,
            weights,
            self.least_margin + other.least_margin,
        )

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(
            self.value * factor,
            self.by_split * factor,
            self.by_cluster * factor,
            self.cluster_weights * abs(factor),
            self.least_margin * abs(factor),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def _variance_by_cluster(self) -> np.ndarray:
        """The weights, scaled to its variance: a nearly exact term then adds no degrees of freedom to a sum."""
        variance = np.square(self.by_cluster).sum() + TINY
        return variance * self.cluster_weights / (self.cluster_weights.sum() + TINY)

    def merged(self, coarser: np.ndarray) -> "Estimate":
        """The same with larger clusters. `coarser` gives the new cluster of each present one."""
        by_cluster, weights = (np.bincount(coarser, values) for values in (self.by_cluster, self.cluster_weights))
        return Estimate(self.value, self.by_split, by_cluster, weights, self.least_margin)

    def interval(self, least_margin: float = 0.0) -> tuple[float, float]:
        """95%, from the two-way clustered variance: that over splits plus that over clusters.

        Both count the noise of single answers, and it is not taken out again, so the interval errs on the wide side.
        Student's t has Satterthwaite's degrees of freedom.
        """
        variances = np.array([np.square(self.by_split).sum(), np.square(self.by_cluster).sum()])
        counts = np.array([len(self.by_split), effective_number(self.cluster_weights)])
        margin = 0.0
        if variances.sum() > 0:
            freedom = variances.sum() ** 2 / (variances**2 / np.maximum(counts - 1, 1)).sum()
            margin = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
        margin = max(margin, least_margin, self.least_margin)
        return self.value - margin, self.value + margin


@dataclass(frozen=True)
class Observed:
    """Where each observation comes from."""

    split: np.ndarray
    cluster: np.ndarray
    split_count: int
    cluster_count: int

    def ratio(self, top: np.ndarray, bottom: np.ndarray, errors: np.ndarray | None = None) -> Estimate:
        """Σ top / Σ bottom. Each split's and cluster's influence is the change on leaving it out (the jackknife).

        `errors` is what each observation adds to Σ top beyond its due, if that is not top − ratio × bottom.
        """
        value = top.sum() / bottom.sum()
        errors = top - value * bottom if errors is None else errors

        def influence(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
            share = np.bincount(groups, bottom, count) / bottom.sum()
            return np.bincount(groups, errors, count) / bottom.sum() / np.maximum(1 - share, LEAST_REST), share

        by_split, _ = influence(self.split, self.split_count)
        by_cluster, cluster_weights = influence(self.cluster, self.cluster_count)
        return Estimate(float(value), by_split, by_cluster, cluster_weights)
