"""kind: classifier. Any timm backbone with a new linear head, fine-tuned whole."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from shiftset.core.params import Share
from shiftset.models.neural import NeuralModel, weights_of
from shiftset.models.schedule import Schedule

if TYPE_CHECKING:
    from shiftset.core.features import Arrays
    from shiftset.models.networks import Classifier


class ClassifierSettings(Schedule):
    alpha: Annotated[Share, Field(gt=0.5)] = 1.0  # the true class's share of the target

    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"epochs": 200, "batch_size": 64, "learning_rate": 0.01, "halve_every": 40, "augment": False}
    }


class FineTuned(NeuralModel):
    Settings = ClassifierSettings
    network: "Classifier"

    def build(self, outputs: int, pretrained: bool) -> "Classifier":
        from shiftset.models.networks import Classifier

        return Classifier(self.settings.backbone, self.settings.size, outputs, self.settings.alpha, pretrained)

    def describe(self) -> str:
        smoothing = " with label smoothing" if self.settings.alpha < 1 else ""
        return f"{self.settings.backbone}, fine-tuned at {self.settings.size} px{smoothing}"

    def head(self) -> "Arrays":
        return weights_of(self.network.head)

    def classic_detectors(self) -> list[str]:
        return ["softmax", "mahalanobis", *(["temperature"] if self.settings.alpha == 1 else [])]
