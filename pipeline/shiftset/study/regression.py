"""Weighted least squares with two sets of fixed effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from shiftset.scoring.bootstrap import RULE_OF_THREE
from shiftset.study.estimates import Estimate, Observed

NO_VARIATION = 1e-7  # the share of a regressor's variance that must survive the fixed effects
USELESS_MARGIN = 0.5  # of accuracy; a slope that three answers could move so far is not reported


class FixedEffects:
    """The slope of any outcome on one regressor, with an effect for each photo and each cell.

    By Frisch, Waugh and Lovell, that is the plain slope between what the effects leave of each.
    """

    def __init__(self, regressor: np.ndarray, photos: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> None:
        self.weights, self.photos, self.cells = weights, pd.factorize(photos)[0], pd.factorize(cells)[0]
        self.photo_weights, self.cell_weights = np.bincount(self.photos, weights), np.bincount(self.cells, weights)
        self.shared = csr_array((weights, (self.photos, self.cells)))  # (photos, cells)
        self.regressor = self.residuals(regressor.astype(np.float64))
        varies = np.average(self.regressor**2, weights=weights) > NO_VARIATION
        self.least_margin = RULE_OF_THREE * self._pull_of_one_answer() if varies else np.inf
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
        return float((self.weights * self.regressor) @ outcome / (self.weights @ self.regressor**2))

    def estimate(self, outcome: np.ndarray, observed: Observed) -> Estimate:
        weighted = self.weights * self.regressor
        estimate = observed.ratio(weighted * self.residuals(outcome), weighted * self.regressor)
        return replace(estimate, least_margin=self.least_margin)

    def _pull_of_one_answer(self) -> float:
        """How far the slope moves if one outcome changes by 1, as a mean over the outcomes that it rests on."""
        pulls = np.abs(self.weights * self.regressor) / (self.weights @ self.regressor**2)
        return float(np.average(pulls, weights=pulls))

    def _less_photo_means(self, values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(self.photos, self.weights * values) / self.photo_weights)[self.photos]
