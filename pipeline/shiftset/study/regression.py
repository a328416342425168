"""Weighted least squares with two sets of fixed effects."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from shiftset.scoring.bootstrap import RULE_OF_THREE
from shiftset.study.estimates import ROUNDING, Estimate, Observed

NO_VARIATION = 1e-7  # the share of a regressor's variance that must survive the fixed effects
USELESS_MARGIN = 0.5  # of accuracy; a slope that three answers could move so far is not reported
THIN_LABEL = 0.25  # of the labels' mean evidence; a label with less counts less, since its own slope is mostly noise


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
