"""Scene features: what is around the animal, with as little as possible of what the animal is.

Two cues meet here. Comparing a photo with phrases says which scene it shows, and is often wrong. The texture of its
border knows no words, but it learns each scene from the first cue's examples, and then mends many of the mistakes.
"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.preprocessing import normalize

from shiftset.encoders.vocabulary import NO_SCENE
from shiftset.io.arrays import group_means, principal_axes, unit
from shiftset.schema.features import Features

SAMPLE = 4000  # photos that choose the axes of texture

# Chosen on the tuning part of benchmarks/backgrounds.csv. The result depends little on any one of them.
EMBEDDING_WEIGHT = 0.5  # of the whole photo, beside its border
SHARPNESS = 3  # log-odds for one standard deviation of likeness to a phrase
TEXTURE_AXES = 96
ROUNDS = 3
SHRINKAGE = 0.3  # times the mean variance, added to every axis
TEMPERATURE = 3  # the cues are not independent, so the sum of their log-odds is too sure
TEXTURE_WEIGHT = 0.4  # beside the shares, so that texture only divides a scene
CLOSE = 2 / 3  # of a photo's likeness to its best phrase


class Scenery:
    """The scene cues of some rows of a feature store. All that is learnt comes from the first `fitted` rows, or all.

    `shares` is (photos, scenes), with a column for each of `names`. It weighs a photo against the others of its
    source, which finds contrasts in any source but would find a sky in the bluest photos of a reef.
    """

    def __init__(
        self,
        embedding: np.ndarray,
        surround: np.ndarray,
        texture: np.ndarray,
        phrases: pd.DataFrame,
        fitted: int | None = None,
    ) -> None:
        self.phrases = phrases
        self.fitted = slice(fitted)
        vectors = np.stack(phrases["vector"])
        is_scene = (phrases["scene"] != NO_SCENE).to_numpy()
        directions = unit(vectors - vectors.mean(axis=0)).T
        border_likeness = normalize(surround.astype(np.float32), copy=False) @ directions  # (photos, phrases)
        likeness = border_likeness + EMBEDDING_WEIGHT * (embedding @ directions)
        self._likeness = likeness
        scene_of_phrase, self.names = pd.factorize(phrases["scene"][is_scene])

        view = self._centred(surround)
        view += EMBEDDING_WEIGHT * self._centred(embedding)
        by_text = self._text_odds(view, vectors[is_scene], scene_of_phrase)
        texture = self._centred(texture)
        self.texture = texture @ principal_axes(texture[self.fitted][:SAMPLE], TEXTURE_AXES)

        odds = by_text
        for _ in range(ROUNDS):
            odds = by_text + self._texture_odds(softmax(odds, axis=1))
        self.shares = softmax(odds / TEMPERATURE, axis=1).astype(np.float32)

    @classmethod
    def read(cls, features: Features, rows: np.ndarray, phrases: pd.DataFrame, fitted: int | None = None) -> "Scenery":
        return cls(features["embedding"][rows], features["surround"][rows], features["texture"][rows], phrases, fitted)

    def features(self) -> np.ndarray:
        """Which scene it is, beside what its border looks like."""
        return np.hstack([self.shares, TEXTURE_WEIGHT * unit(self.texture)])

    def votes(self, photos: np.ndarray | slice) -> pd.DataFrame:
        """The `scene` and `phrase` that fit each of `photos` best, judged from that photo alone.

        CLIP sees some foliage in nearly any photo, so the scene that `shares` favour also wins if it comes close.
        """
        likeness = self._likeness[photos]
        scenes = self.phrases["scene"].to_numpy()
        best = likeness.argmax(axis=1)
        favoured = self.names.to_numpy()[self.shares[photos].argmax(axis=1)]
        of_favoured = np.where(scenes == favoured[:, None], likeness, -np.inf)
        comes_close = (of_favoured.max(axis=1) >= CLOSE * likeness.max(axis=1)) & (scenes[best] != NO_SCENE)
        chosen = np.where(comes_close, of_favoured.argmax(axis=1), best)
        return self.phrases[["scene", "phrase"]].iloc[chosen].reset_index(drop=True)

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        """Each row less the mean of the fitted ones, at unit length."""
        mean = rows[self.fitted].mean(axis=0, dtype=np.float64)
        return normalize(np.subtract(rows, mean, dtype=np.float32), copy=False)

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        return values / max(float(values[self.fitted].std()), 1e-12)

    def _text_odds(self, view: np.ndarray, vectors: np.ndarray, scene_of_phrase: np.ndarray) -> np.ndarray:
        """(photos, scenes) log-odds. One fitting phrase is enough for a scene, since sand looks nothing like mud."""
        count = len(self.names)
        directions = unit(vectors - group_means(vectors, scene_of_phrase, count).mean(axis=0))
        by_phrase = SHARPNESS * self._standardised(view @ directions.T)
        by_scene = [logsumexp(by_phrase[:, scene_of_phrase == scene], axis=1) for scene in range(count)]
        return SHARPNESS * self._standardised(np.stack(by_scene, axis=1))

    def _texture_odds(self, shares: np.ndarray) -> np.ndarray:
        """(photos, scenes) log-odds from linear discriminant analysis of texture, with `shares` as soft labels."""
        texture = self.texture[self.fitted].astype(np.float64)
        weights = shares[self.fitted]
        sizes = weights.sum(axis=0) + 1e-6  # (scenes,)
        means = weights.T @ texture / sizes[:, None]  # (scenes, axes)
        within = (texture.T @ texture - (means.T * sizes) @ means) / len(texture)  # (axes, axes)
        ridge = SHRINKAGE * np.trace(within) / len(within) + 1e-6
        slopes = np.linalg.solve(within + ridge * np.eye(len(within)), means.T)  # (axes, scenes)
        return self.texture @ slopes - (means.T * slopes).sum(axis=0) / 2 + np.log(sizes)
