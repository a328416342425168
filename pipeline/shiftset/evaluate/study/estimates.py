"""An estimate over many splits, with what it takes to give it intervals, and to add or subtract it from another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import stdtrit

from shiftset.benchmark.scoring.bootstrap import RULE_OF_THREE, effective_number

# What would be drawn anew in a repeat of the study with these kinds and environments, and with others like them
THESE = ("split", "group")
OTHERS = ("split", "kind", "scene")
LIMITS = ("low", "high", "others_low", "others_high")  # the columns of the two intervals
FEWEST_UNITS = 3  # kinds or scenes; two are only compared with each other, and so show no spread
TINY = 1e-30  # keeps an estimate without any variance from dividing by zero
LEAST_REST = 0.05  # of the weight that counts as left when one unit is taken out
ROUNDING = 1e-9  # what sums can leave of a weight that is zero

Units = dict[str, np.ndarray]  # for each name in THESE and OTHERS, the unit that each observation is of


NO_VARIATION = 1e-7  # the share of a regressor's variance that must survive the fixed effects
USELESS_MARGIN = 0.5  # of accuracy; a slope that three answers could move so far is not reported
THIN_LABEL = 0.25  # of the labels' mean evidence; a label with less counts less, since its own slope is mostly noise


@dataclass(frozen=True)
class Spread:
    """How an estimate varies over one sort of unit, such as the splits. Both arrays are (units,)."""

    influence: np.ndarray  # the change on leaving the unit out (the jackknife)
    weights: np.ndarray  # how much the unit counts, which decides the degrees of freedom

    @classmethod
    def of(cls, units: np.ndarray, count: int, errors: np.ndarray, shares: np.ndarray) -> "Spread":
        """From what leaving each observation out takes from the estimate's error, and from its weight of 1."""
        weights = np.bincount(units, shares, count)
        influence = np.bincount(units, errors, count) / np.maximum(1 - weights, LEAST_REST)
        return cls(influence, np.where(weights > ROUNDING, weights, 0))

    @property
    def variance(self) -> float:
        return float(np.square(self.influence).sum())

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(self.influence + other.influence, self._variance_by_unit() + other._variance_by_unit())

    def __mul__(self, factor: float) -> "Spread":
        return Spread(self.influence * factor, self.weights)

    def _variance_by_unit(self) -> np.ndarray:
        """The weights, scaled to the variance: a nearly exact term then adds no degrees of freedom to a sum."""
        return (self.variance + TINY) * self.weights / self.weights.sum()


@dataclass(frozen=True)
class Estimate:
    value: float
    spreads: dict[str, Spread]  # for each name in THESE and OTHERS
    least_margin: float = 0.0  # what a few other answers would change; answers that all agree have no spread to show it

    def __add__(self, other: "Estimate") -> "Estimate":
        spreads = {name: spread + other.spreads[name] for name, spread in self.spreads.items()}
        return Estimate(self.value + other.value, spreads, self.least_margin + other.least_margin)

    def __mul__(self, factor: float) -> "Estimate":
        spreads = {name: spread * factor for name, spread in self.spreads.items()}
        return Estimate(self.value * factor, spreads, self.least_margin * abs(factor))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def interval(self, least_margin: float = 0.0) -> tuple[float, float]:
        """95%, for these kinds and environments."""
        margin = max(self._margin(THESE), least_margin, self.least_margin)
        return self.value - margin, self.value + margin

    def interval_for_others(self, least_margin: float = 0.0) -> tuple[float, float]:
        """95%, for other kinds and environments like these. It is NaN if there are too few to speak for others."""
        if any(np.count_nonzero(self.spreads[name].weights) < FEWEST_UNITS for name in ("kind", "scene")):
            return np.nan, np.nan
        return self.interval(max(self._margin(OTHERS), least_margin))

    def columns(self, name: str, least_margin: float, share: bool = False) -> dict[str, float]:
        """The value as `name`, and both intervals. The limits of a `share` stay between 0 and 1."""
        limits = np.array([*self.interval(least_margin), *self.interval_for_others(least_margin)])
        limits = limits.clip(0, 1) if share else limits
        return {name: self.value} | dict(zip(LIMITS, limits.tolist()))

    def _margin(self, drawn: tuple[str, ...]) -> float:
        """From the multi-way clustered variance, which is the sum of the variances over each sort of unit.

        Each counts the noise of single answers, and it is not taken out again, so the margin errs on the wide side.
        Student's t has Satterthwaite's degrees of freedom.
        """
        variances = np.array([self.spreads[name].variance for name in drawn]) + TINY
        counts = np.array([effective_number(self.spreads[name].weights) for name in drawn])
        freedom = variances.sum() ** 2 / (variances**2 / np.maximum(counts - 1, 1)).sum()
        return float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))


@dataclass(frozen=True)
class Observed:
    """Where each observation comes from."""

    units: Units
    counts: dict[str, int]  # how many units of each sort the study has

    def mean(self, values: np.ndarray, weights: np.ndarray, errors: np.ndarray | None = None) -> Estimate:
        """`errors` is what each observation adds to Σ weights × values beyond its due, if that is not its deviation."""
        value = float(np.average(values, weights=weights))
        errors = weights * (values - value) if errors is None else errors
        total = weights.sum()
        return Estimate(value, {name: self.spread(name, errors / total, weights / total) for name in self.units})

    def spread(self, name: str, errors: np.ndarray, shares: np.ndarray) -> Spread:
        return Spread.of(self.units[name], self.counts[name], errors, shares)


class FixedEffects:
    """The slope of any outcome on one regressor, with an effect for each photo and each cell.

    By Frisch, Waugh and Lovell, that is the plain slope between what the effects leave of each. No photo or cell is
    of two labels, so each label has a slope of its own, and the result is their mean.
    """

    def __init__(
        self, regressor: np.ndarray, photos: np.ndarray, cells: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self.weights = weights
        self.photos = pd.factorize(photos)[0]
        self.cells = pd.factorize(cells)[0]
        self.photo_weights = np.bincount(self.photos, weights)
        self.cell_weights = np.bincount(self.cells, weights)
        self.shared = csr_array((weights, (self.photos, self.cells)))  # (photos, cells)
        self.regressor = self.residuals(regressor.astype(np.float64))

        evidence = np.bincount(labels, weights * self.regressor**2)
        varies = evidence > NO_VARIATION * np.bincount(labels, weights)
        self.labels = np.flatnonzero(varies)  # those that have a slope
        self.identified = False
        if varies.any():
            scale = varies / np.maximum(evidence, THIN_LABEL * evidence[varies].mean())
            self.scaled_weights = weights * scale[labels] / (scale @ evidence)
            self.pulls = self.scaled_weights * self.regressor  # how far the slope moves if one outcome changes by 1
            self.least_margin = RULE_OF_THREE * float(np.average(np.abs(self.pulls), weights=np.abs(self.pulls)))
            self.identified = self.least_margin < USELESS_MARGIN

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """The photos' effects are means, so they are taken out directly. Conjugate gradients find the cells'."""
        count = len(self.cell_weights)

        def normal_equations(effects: np.ndarray) -> np.ndarray:
            return self.cell_weights * effects - self.shared.T @ (self.shared @ effects / self.photo_weights)

        sums = np.bincount(self.cells, self.weights * self._less_photo_means(values))
        operator = LinearOperator((count, count), normal_equations, dtype=np.float64)
        scaling = LinearOperator((count, count), lambda vector: vector / self.cell_weights, dtype=np.float64)
        effects, _ = cg(operator, sums, M=scaling, rtol=1e-7, atol=1e-12, maxiter=2000)
        return self._less_photo_means(values - effects[self.cells])

    def slope(self, outcome: np.ndarray) -> float:
        return float(self.pulls @ outcome)

    def estimate(self, outcome: np.ndarray, observed: Observed) -> Estimate:
        left = self.residuals(outcome)
        slope = self.slope(left)
        errors = left - slope * self.regressor
        spreads = {}
        for name, units in observed.units.items():
            pulls = self._pulls_on_leaving_out(units)
            spreads[name] = observed.spread(name, pulls * errors, pulls * self.regressor)
        return Estimate(slope, spreads, self.least_margin)

    def _pulls_on_leaving_out(self, units: np.ndarray) -> np.ndarray:
        """Leaving a unit out also moves the effect of each cell that it shares with others, which adds to its pull."""
        parts = pd.factorize(self.cells * (units.max() + 1) + units)[0]  # one unit's part of one cell
        rest = self.cell_weights[self.cells] - np.bincount(parts, self.weights)[parts]
        shift = np.bincount(parts, self.weights * self.regressor)[parts] / np.where(rest > ROUNDING, rest, np.inf)
        return self.scaled_weights * (self.regressor + shift)

    def _less_photo_means(self, values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(self.photos, self.weights * values) / self.photo_weights)[self.photos]
