"""Scene features: what is around the animal, with as little as possible of what the animal is."""

import numpy as np
import pandas as pd

from shiftset.core.arrays import centred_unit, group_means, unit
from shiftset.core.features import Features

SHARPNESS = 4
TEXTURE_WEIGHT = 1.2


class Scenery:
    """The scene cues of some rows of a feature store. Each is centred on the first `fitted` rows, or on all."""

    def __init__(
        self,
        embedding: np.ndarray,
        surround: np.ndarray,
        texture: np.ndarray,
        phrases: pd.DataFrame,
        fitted: int | None = None,
    ) -> None:
        self.phrases, self.texture, self.fitted = phrases, texture, fitted
        self.scene_of_phrase, self.names = pd.factorize(phrases["scene"])
        vectors = np.stack(phrases["vector"])
        scenes = centred_unit(group_means(vectors, self.scene_of_phrase, len(self.names)))
        view = self._centred(embedding)
        view += self._centred(surround)
        self.phrase_likeness = view @ centred_unit(vectors).T
        odds = np.exp(SHARPNESS * self._centred(view @ scenes.T))
        self.shares = odds / odds.sum(axis=1, keepdims=True)  # (photos, scenes)

    @classmethod
    def read(cls, features: Features, rows: np.ndarray, phrases: pd.DataFrame, fitted: int | None = None) -> "Scenery":
        return cls(features["embedding"][rows], features["surround"][rows], features["texture"][rows], phrases, fitted)

    def features(self) -> np.ndarray:
        """Which scene it is, in words, beside what its border looks like."""
        return np.hstack([self._centred(self.shares), TEXTURE_WEIGHT * self._centred(self.texture)])

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        """Each row less the mean of the fitted ones, at unit length."""
        return unit(np.subtract(rows, rows[: self.fitted].mean(axis=0, dtype=np.float64), dtype=np.float32))
