"""kind: probe. A logistic regression on the frozen features of any encoder."""

from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from shiftset.core.params import DINO, Count, Encoder, Positive, Text, listed
from shiftset.models.contract import Model, Photos, TrainingData
from shiftset.models.method_settings import MethodSettings

if TYPE_CHECKING:
    from shiftset.core.features import Arrays

Strengths = Annotated[list[Positive], BeforeValidator(listed), Field(min_length=1)]
STRENGTHS = [1.0, 10.0, 100.0, 1000.0]  # scikit-learn's C, for features of unit length


class HeadSettings(MethodSettings):
    strengths: Strengths = STRENGTHS

    @model_validator(mode="after")
    def _suits_a_probe(self) -> Self:
        if self.how.on_probes is None:
            raise ValueError(f"{self.how.title} changes the features, and a probe's are frozen. Use a classifier")
        return self

    def weights_to_try(self) -> list[float]:
        return super().weights_to_try() if self.how.on_probes == "loss" else [0.0]


class ProbeSettings(HeadSettings):
    encoder: Text | None = None  # None is the judge
    pretrained: Text | None = None
    size: Count | None = None
    zoom: bool | None = None  # None is true for DINOv2 small

    def in_study(self) -> bool:
        return not self.has_method()

    @model_validator(mode="after")
    def _names_its_encoder(self) -> Self:
        if self.encoder is None and (self.pretrained or self.size or self.zoom):
            raise ValueError("pretrained, size and zoom describe an encoder, so set `encoder` too")
        return self

    def encoders(self) -> list[Encoder]:
        if self.encoder is None:
            return []
        zoom = self.encoder == DINO if self.zoom is None else self.zoom
        return [Encoder(name=self.encoder, pretrained=self.pretrained, size=self.size, zoom=zoom)]


class Probe(Model):
    Settings = ProbeSettings

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        from shiftset.embed.service import Embedder
        from shiftset.models.probe_training import fit_probe

        self.record = self.context.records[next(iter(self.settings.encoders()), None)]
        self.weights, losses = fit_probe(data, lambda photos: photos.embeddings(self.record), self.settings)
        embedder = Embedder.as_recorded(self.record, self.context.embed)
        if embedder.reads_text:
            vocabulary = sorted({*self.context.vocabulary, *data.prompts})
            rows = [vocabulary.index(prompt) for prompt in data.prompts]
            self.weights["text"] = embedder.text(vocabulary)[rows]
        return losses

    def predict(self, photos: Photos) -> "Arrays":
        from shiftset.models.linear import apply_head

        return apply_head(self.weights, photos.embeddings(self.record))

    def describe(self) -> str:
        zoomed = ", zoomed in on small subjects" if self.record.get("zoom") else ""
        return self.settings.with_method(f"a linear probe on {PurePath(self.record['model']).name}{zoomed}")

    def chosen_by(self) -> str:
        return self.settings.chosen_by("the strength")

    def head(self) -> "Arrays":
        return self.weights

    def save(self, folder: Path, seed: int) -> dict[str, Any]:
        return {"encoder": self.record}

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: "Arrays") -> None:
        self.record, self.weights = state["encoder"], head
