"""Scene features: what is around the animal, with as little as possible of what the animal is."""

import numpy as np
import pandas as pd

from shiftset.core.arrays import centred_unit, group_means, unit
from shiftset.core.features import Features

SHARPNESS = 4
TEXTURE_WEIGHT = 1.2


class Scenery:
    """The scene cues of some rows of a feature store, each centred on those rows."""

    def __init__(self, embedding: np.ndarray, surround: np.ndarray, texture: np.ndarray, phrases: pd.DataFrame) -> None:
        self.phrases, self.texture = phrases, texture
        self.scene_of_phrase, self.names = pd.factorize(phrases["scene"])
        vectors = np.stack(phrases["vector"])
        scenes = centred_unit(group_means(vectors, self.scene_of_phrase, len(self.names)))
        view = centred_unit(embedding)
        view += centred_unit(surround)
        self.phrase_likeness = view @ centred_unit(vectors).T
        likeness = view @ scenes.T
        odds = np.exp(SHARPNESS * unit(likeness - likeness.mean(axis=0)))
        self.shares = odds / odds.sum(axis=1, keepdims=True)  # (photos, scenes)

    @classmethod
    def read(cls, features: Features, rows: np.ndarray, phrases: pd.DataFrame) -> "Scenery":
        return cls(features["embedding"][rows], features["surround"][rows], features["texture"][rows], phrases)

    def features(self) -> np.ndarray:
        """Which scene it is, in words, beside what its border looks like."""
        both = np.hstack([centred_unit(self.shares), centred_unit(self.texture)])
        both[:, len(self.names) :] *= TEXTURE_WEIGHT
        return both
