"""The settings of each type of model and each training method. They stand apart from torch."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from shiftset.io.errors import suggest
from shiftset.io.hashes import derive
from shiftset.params.values import (
    Count,
    Positive,
    Section,
    Share,
    Text,
    Word,
    listed,
)

if TYPE_CHECKING:
    import numpy as np

    from shiftset.models.contract import Examples


DINO = "vit_small_patch14_dinov2.lvd142m"


METHOD_KEYS = ("method", "method_weights", "adapt_on")
Target = Annotated[Literal["da", "ood_da"], Word]
DEFAULT_TARGETS: list[Target] = ["da"]  # so that unseen kinds stay unseen


Strengths = Annotated[list[Positive], BeforeValidator(listed), Field(min_length=1)]
STRENGTHS = [1.0, 10.0, 100.0, 1000.0]  # scikit-learn's C, for features of unit length


class Encoder(Section):
    """An image encoder besides the judge: any timm or open_clip model."""

    model_config = ConfigDict(frozen=True)

    name: Text
    pretrained: Text | None = None  # an open_clip tag, or a checkpoint file
    size: Count | None = None  # the input's side in pixels; None lets shiftset choose
    zoom: bool = False  # whether a small subject is embedded in the photo's place

    @property
    def slug(self) -> str:
        """A folder name that no other encoder has."""
        readable = re.sub(r"[^A-Za-z0-9-]+", "_", self.name)[-40:]
        return f"{readable}-{derive(0, self.name, self.pretrained, self.size):016x}" + ("-zoomed" if self.zoom else "")


class ModelSettings(Section):
    """One model's section of `train`. Each kind of model adds its own keys."""

    kind: Annotated[str, Word]
    recipes: ClassVar[dict[str, dict[str, Any]]] = {}  # values that stand in for nulls, by `train.recipe`

    def in_study(self) -> bool:
        """Whether it is quick enough to be trained on every split by default."""
        return False

    def adapts(self) -> tuple[list[str], bool]:
        """The manifests whose adapt part it is given, and whether with their labels."""
        return [], False

    def has_method(self) -> bool:
        return False

    def plainly(self) -> Self:
        """The same model, trained without any method."""
        return self

    def encoders(self) -> list[Encoder]:
        """The encoders, besides the judge, whose features it needs."""
        return []


@dataclass(frozen=True)
class Method:
    """What there is to know of a training method without running it. Its loss is in `models/methods.py`."""

    title: str
    evens_out: Literal["labels", "groups", "environments"] = "labels"  # each counts equally in total
    adapts_with: Literal["photos", "labels"] | None = None  # what it gets of the adapt part
    usual_weight: float | None = None  # λ; None if it has none
    # How it trains a probe: by its loss, by a plain fit on the features that it aligns, or not at all.
    on_probes: Literal["loss", "align"] | None = "align"


METHODS = {
    "plain": Method("plain training"),
    "balance": Method("group balancing", evens_out="groups"),
    "groupdro": Method("GroupDRO", evens_out="groups", usual_weight=10.0, on_probes="loss"),
    "vrex": Method("V-REx", evens_out="environments", usual_weight=10.0, on_probes="loss"),
    "coral": Method("CORAL", adapts_with="photos", usual_weight=1.0),
    "dann": Method("DANN", adapts_with="photos", usual_weight=1.0, on_probes=None),
    "self_training": Method("self-training", adapts_with="photos", usual_weight=1.0, on_probes="loss"),
    "oracle": Method("the target's labels", adapts_with="labels"),
}


def method_name(typed: Any) -> str:
    """A method goes by its name or its title, whatever the letter case and the hyphens."""

    def letters(text: object) -> str:
        return re.sub("[^a-z]", "", str(text).lower())

    known = {letters(word): name for name, method in METHODS.items() for word in (name, method.title)}
    if name := (known | {"erm": "plain"}).get(letters(typed)):
        return name
    raise ValueError(f"there is no such method. {suggest(str(typed), METHODS)}")


class MethodSettings(ModelSettings):
    method: Annotated[str, BeforeValidator(method_name)] = "plain"
    method_weights: Annotated[list[Positive], BeforeValidator(listed), Field(min_length=1)] | None = None
    adapt_on: Annotated[list[Target], BeforeValidator(listed), Field(min_length=1)] = DEFAULT_TARGETS

    @property
    def how(self) -> Method:
        return METHODS[self.method]

    def weights_to_try(self) -> list[float]:
        usual = self.how.usual_weight
        return [0.0] if usual is None else self.method_weights or [usual]

    def adapts(self) -> tuple[list[str], bool]:
        return (list(self.adapt_on) if self.how.adapts_with else []), self.how.adapts_with == "labels"

    def has_method(self) -> bool:
        return self.method != "plain"

    def plainly(self) -> Self:
        return self.model_copy(update={key: MethodSettings.model_fields[key].default for key in METHOD_KEYS})

    def shares(self, examples: "Examples") -> "np.ndarray":
        """How much each photo counts. They sum to 1, and labels count equally unless the method evens out more."""
        import numpy as np

        shares = 1 / np.bincount(examples.labels)[examples.labels]
        evened = getattr(examples, self.how.evens_out)
        shares /= np.bincount(evened, shares)[evened]
        return shares / shares.sum()

    def chosen_by(self, what: str) -> str:
        weight = " and the method's weight" if len(self.weights_to_try()) > 1 else ""
        return f"{what}{weight} of least loss on val.csv, as a mean over {self.how.evens_out}"

    def with_method(self, description: str) -> str:
        return f"{description}, with {self.how.title}" if self.has_method() else description


class Schedule(ModelSettings):
    backbone: Text = "resnet18.a1_in1k"
    size: int = Field(default=64, ge=32, le=1024)
    epochs: Count = 12
    batch_size: int = Field(default=64, ge=2)
    learning_rate: Positive = 0.001
    halve_every: int = Field(default=0, ge=0)  # epochs; 0 is a cosine decay
    augment: bool = True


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


class ClassifierSettings(Schedule, MethodSettings):
    alpha: Annotated[Share, Field(gt=0.5)] = 1.0  # the true class's share of the target

    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"epochs": 200, "batch_size": 64, "learning_rate": 0.01, "halve_every": 40, "augment": False}
    }


class VaeSettings(Schedule):
    backbone: Text = "resnet18"
    size: int = Field(default=64, ge=32, le=1024, multiple_of=32)
    epochs: Count = 20
    batch_size: int = Field(default=32, ge=2)
    latents: Count = 256

    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"epochs": 100, "batch_size": 128, "learning_rate": 0.001, "halve_every": 100, "augment": False}
    }


class GivenSettings(ModelSettings):
    file: Text  # may hold {task} and {split}


class GivenFeaturesSettings(GivenSettings, HeadSettings):
    pass


@dataclass(frozen=True)
class ModelType:
    settings: type[ModelSettings]
    model: str  # the class, which is named here and not imported, since it needs torch


# By the `kind` that a model's section names.
MODEL_TYPES = {
    "probe": ModelType(ProbeSettings, "shiftset.models.probe:Probe"),
    "classifier": ModelType(ClassifierSettings, "shiftset.models.neural:FineTuned"),
    "vae": ModelType(VaeSettings, "shiftset.models.neural:Autoencoder"),
    "predictions": ModelType(GivenSettings, "shiftset.models.outside:GivenPredictions"),
    "features": ModelType(GivenFeaturesSettings, "shiftset.models.outside:GivenFeatures"),
}
