"""kind: classifier. Any timm backbone with a new linear head, fine-tuned whole."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from shiftset.core.params import Share
from shiftset.models.method_settings import MethodSettings
from shiftset.models.neural import NeuralModel, weights_of
from shiftset.models.schedule import Schedule

if TYPE_CHECKING:
    from shiftset.core.features import Arrays
    from shiftset.models.networks import Classifier
    from shiftset.models.objectives import Objective


class ClassifierSettings(Schedule, MethodSettings):
    alpha: Annotated[Share, Field(gt=0.5)] = 1.0  # the true class's share of the target

    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"epochs": 200, "batch_size": 64, "learning_rate": 0.01, "halve_every": 40, "augment": False}
    }


class FineTuned(NeuralModel):
    Settings = ClassifierSettings
    network: "Classifier"

    def build(self, outputs: int, pretrained: bool) -> "Classifier":
        from shiftset.models.networks import Classifier

        return Classifier(self.settings.backbone, self.settings.size, outputs, pretrained)

    def objective(self, weight: float, group_count: int) -> "Objective":
        from shiftset.models.objectives import Classification

        method = self.settings.how(weight, self.network.head.in_features, group_count)
        return Classification(self.network, self.settings.alpha, method)

    @property
    def method(self) -> MethodSettings:
        return self.settings

    def describe(self) -> str:
        smoothing = " with label smoothing" if self.settings.alpha < 1 else ""
        return self.settings.with_method(f"{self.settings.backbone}, fine-tuned at {self.settings.size} px{smoothing}")

    def head(self) -> "Arrays":
        return weights_of(self.network.head)

    def classic_detectors(self) -> list[str]:
        if self.settings.has_method():
            return []
        return ["softmax", "mahalanobis", *(["temperature"] if self.settings.alpha == 1 else [])]
