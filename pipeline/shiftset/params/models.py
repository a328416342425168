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
    no_boolean,
)

if TYPE_CHECKING:
    import numpy as np

    from shiftset.models.contract import Examples


DINO = "vit_small_patch14_dinov2.lvd142m"


METHOD_KEYS = ("method", "method_weights", "adapt_on")
Target = Annotated[Literal["da", "ood_da"], Word]
DEFAULT_TARGETS: list[Target] = ["da"]  # so that unseen kinds stay unseen


NotNegative = Annotated[float, BeforeValidator(no_boolean), Field(ge=0)]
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

    def starts_plainly(self) -> bool:
        """Whether its method leaves training as it is, and changes the model afterwards."""
        return False

    def plainly(self) -> Self:
        """The same model, trained without any method."""
        return self

    def encoders(self) -> list[Encoder]:
        """The encoders, besides the judge, whose features it needs."""
        return []


@dataclass(frozen=True)
class Method:
    """What there is to know of a training method without running it. `models/methods.py` leads to its formula."""

    title: str
    evens_out: Literal["labels", "groups", "environments"] = "labels"  # each counts equally in total
    adapts_with: Literal["photos", "labels"] | None = None  # what it gets of the adapt part
    weights: tuple[float, ...] = ()  # the values of λ that it tries; none if it has no λ
    # How it trains a probe: by its loss, by a plain fit on the features that it aligns, or not at all.
    on_probes: Literal["loss", "align"] | None = "align"
    afterwards: bool = False  # whether it changes a plainly trained model, and has no loss
    needs: Literal["text", "batch_norm"] | None = None  # of the encoder or backbone. Its λ is then a share.
    stronger_decay: float | None = None  # a weight decay that a network tries besides its own
    rule: str = "{} of least loss on val.csv, as a mean over labels"  # by which it chooses among its candidates


METHODS = {
    "plain": Method("plain training"),
    "balance": Method("group balancing", "groups", rule="{} of least loss on val.csv, as a mean over groups"),
    "groupdro": Method(
        "GroupDRO",
        "groups",
        weights=(10.0,),
        on_probes="loss",
        stronger_decay=0.001,
        rule="{} of least expected error in the worst group of val.csv",
    ),
    "vrex": Method("V-REx", "environments", weights=(1.0, 10.0), on_probes="loss"),
    "dfr": Method(
        "DFR", weights=(0.5,), afterwards=True, rule="the last layer of least loss in cross-validation on val.csv"
    ),
    "zero_shot": Method("zero-shot", afterwards=True, needs="text", rule=""),
    "blend": Method(
        "the zero-shot blend",
        weights=(0.0, 0.1, 0.2, 0.3, 0.4, 0.5),
        afterwards=True,
        needs="text",
        rule="the strength of least loss on val.csv, and the most zero-shot that costs under a point there",
    ),
    "batch_norm": Method(
        "batch-norm adaptation",
        adapts_with="photos",
        weights=(1.0,),
        on_probes=None,
        afterwards=True,
        needs="batch_norm",
    ),
    "coral": Method("CORAL", adapts_with="photos", weights=(1.0,)),
    "dann": Method("DANN", adapts_with="photos", weights=(1.0,), on_probes=None),
    "self_training": Method("self-training", adapts_with="photos", weights=(1.0,), on_probes="loss"),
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
    method_weights: Annotated[list[NotNegative], BeforeValidator(listed), Field(min_length=1)] | None = None
    adapt_on: Annotated[list[Target], BeforeValidator(listed), Field(min_length=1)] = DEFAULT_TARGETS

    @property
    def how(self) -> Method:
        return METHODS[self.method]

    def weights_to_try(self) -> list[float]:
        usual = list(self.how.weights)
        return (self.method_weights or usual) if usual else [0.0]

    def loss_weights(self) -> list[float]:
        """The values of λ to train with."""
        return [0.0] if self.how.afterwards else self.weights_to_try()

    def refusal(self, method: Method) -> str:
        """Why this kind of model cannot be trained by `method`, or ""."""
        return f"{method.title} needs a probe on an encoder that reads text" if method.needs == "text" else ""

    @model_validator(mode="after")
    def _suits_its_method(self) -> Self:
        if refusal := self.refusal(self.how):
            raise ValueError(refusal)
        if self.how.needs and max(self.weights_to_try()) > 1:
            raise ValueError(f"the weight of {self.how.title} is a share, so method_weights go from 0 to 1")
        if self.method == "batch_norm" and len(self.weights_to_try()) > 1:
            raise ValueError("val.csv has no photo of the target to choose batch_norm's weight on. Give just one")
        return self

    def adapts(self) -> tuple[list[str], bool]:
        return (list(self.adapt_on) if self.how.adapts_with else []), self.how.adapts_with == "labels"

    def has_method(self) -> bool:
        return self.method != "plain"

    def starts_plainly(self) -> bool:
        return self.how.afterwards

    @property
    def loss(self) -> str:
        """The method whose loss it is trained by."""
        return "plain" if self.how.afterwards else self.method

    def plainly(self) -> Self:
        return self.model_copy(update={key: MethodSettings.model_fields[key].default for key in METHOD_KEYS})

    def shares(self, examples: "Examples", validating: bool = False) -> "np.ndarray":
        """How much each photo counts. They sum to 1, and labels count equally unless the method evens out more.

        Environments are evened out in training only: a shortcut's are made up for that.
        """
        import numpy as np

        shares = 1 / np.bincount(examples.labels)[examples.labels]
        by = "labels" if validating and self.how.evens_out == "environments" else self.how.evens_out
        evened = getattr(examples, by)
        shares /= np.bincount(evened, shares)[evened]
        return shares / shares.sum()

    def chosen_by(self, what: str) -> str:
        weight = " and the method's weight" if len(self.weights_to_try()) > 1 else ""
        return self.how.rule.format(what + weight)

    def with_method(self, description: str) -> str:
        return f"{description}, with {self.how.title}" if self.has_method() else description


class Schedule(ModelSettings):
    backbone: Text = "resnet18.a1_in1k"
    size: int = Field(default=64, ge=32, le=1024)
    epochs: Count = 12
    batch_size: int = Field(default=64, ge=2)
    learning_rate: Positive = 0.001
    halve_every: int = Field(default=0, ge=0)  # epochs; 0 is a cosine decay
    weight_decay: NotNegative = 0.0  # an L2 penalty: this times each weight is added to its gradient
    augment: bool = True


class HeadSettings(MethodSettings):
    strengths: Strengths = STRENGTHS

    def refusal(self, method: Method) -> str:
        if method.on_probes is None:
            return f"{method.title} changes the features, and a probe's are frozen. Use a classifier"
        return super().refusal(method)


class ProbeSettings(HeadSettings):
    encoder: Text | None = None  # None is the judge
    pretrained: Text | None = None
    size: Count | None = None
    zoom: bool | None = None  # None is true for DINOv2 small

    def in_study(self) -> bool:
        return not self.has_method()

    def refusal(self, method: Method) -> str:
        return "" if method.needs == "text" else super().refusal(method)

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
    weight_decay: NotNegative = 0.0001  # that of plain training in Sagawa et al. (2020)

    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "epochs": 200,
            "batch_size": 64,
            "learning_rate": 0.01,
            "halve_every": 40,
            "weight_decay": 0,
            "augment": False,
        }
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
