"""kind: features. A team's own model, known by each photo's features and perhaps its logits.

Without logits, a probe is fitted on the features. With them, they are the model's answers.
"""

from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from shiftset.models.contract import Photos, TrainingData
from shiftset.models.given import GivenModel, GivenSettings
from shiftset.models.probe import STRENGTHS, Strengths

if TYPE_CHECKING:
    import numpy as np

    from shiftset.core.features import Arrays
    from shiftset.models.feature_files import FeatureFile


class GivenFeaturesSettings(GivenSettings):
    strengths: Strengths = STRENGTHS


class GivenFeatures(GivenModel):
    Settings = GivenFeaturesSettings

    @cached_property
    def given(self) -> "FeatureFile":
        from shiftset.models.feature_files import read_feature_file

        return read_feature_file(self.file, self.design)

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        from shiftset.models.linear import fit_head

        if self.given.has_logits:
            self.refuse_one_file_for_all_splits()
            self.weights = self.given.head
            return []
        train, val = ((self._features(part.photos), part.targets) for part in (data.train, data.val))
        self.weights, losses = fit_head(train, val, self.settings.strengths)
        return losses

    def predict(self, photos: Photos) -> "Arrays":
        from shiftset.models.linear import apply_head

        if self.given.has_logits:
            return self.given.arrays_for(photos.rows)
        return apply_head(self.weights, self._features(photos))

    def describe(self) -> str:
        name = PurePath(self.settings.file).name
        if self.given.has_logits:
            return f"an outside model, from the features and logits in {name}"
        return f"a linear probe on the features in {name}"

    def head(self) -> "Arrays":
        return self.weights

    def predicts_kinds(self) -> bool:
        return not self.given.has_logits

    def _features(self, photos: Photos) -> "np.ndarray":
        """Scaled to unit length, like every encoder's, so that the same strengths suit them."""
        from shiftset.core.arrays import unit

        return unit(self.given.arrays_for(photos.rows)["features"])
