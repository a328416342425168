"""kind: features. A team's own model, known by each photo's features and perhaps its logits.

Without logits, a probe is fitted on the features. With them, they are the model's answers.
"""

from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from shiftset.core.errors import ShiftsetError
from shiftset.models.contract import Photos, TrainingData
from shiftset.models.given import GivenModel, GivenSettings
from shiftset.models.probe import HeadSettings

if TYPE_CHECKING:
    import numpy as np

    from shiftset.core.features import Arrays
    from shiftset.models.feature_files import FeatureFile


class GivenFeaturesSettings(GivenSettings, HeadSettings):
    pass


class GivenFeatures(GivenModel):
    Settings = GivenFeaturesSettings

    @cached_property
    def given(self) -> "FeatureFile":
        from shiftset.models.feature_files import read_feature_file

        return read_feature_file(self.file, self.design)

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        from shiftset.models.probe_training import fit_probe

        if self.given.has_logits:
            if self.settings.has_method():
                raise ShiftsetError(f"{self.file} has logits, so nothing is left to train. Remove them, or the method.")
            self.refuse_one_file_for_all_splits()
            self.weights = self.given.head
            return []
        self.weights, losses = fit_probe(data, self._features, self.settings)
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
        return self.settings.with_method(f"a linear probe on the features in {name}")

    def chosen_by(self) -> str:
        return "" if self.given.has_logits else self.settings.chosen_by("the strength")

    def head(self) -> "Arrays":
        return self.weights

    def predicts_kinds(self) -> bool:
        return not self.given.has_logits

    def _features(self, photos: Photos) -> "np.ndarray":
        """Scaled to unit length, like every encoder's, so that the same strengths suit them."""
        from shiftset.core.arrays import unit

        return unit(self.given.arrays_for(photos.rows)["features"])
