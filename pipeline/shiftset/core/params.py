"""The parameters: their types, limits and defaults."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from shiftset.core.seeds import derive


def _listed(value: Any) -> Any:
    """Take `A` and `A, B` for lists."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


def _lineage(value: Any) -> Any:
    return "/".join(map(str, value)) if isinstance(value, list) else "" if value is None else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


Word = BeforeValidator(_lower)
Text = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]
Names = Annotated[list[Text], BeforeValidator(_listed), Field(min_length=1)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1)]
Share = Annotated[float, BeforeValidator(_number), Field(ge=0, le=1)]
Positive = Annotated[float, BeforeValidator(_number), Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


class Encoder(Section):
    """An image encoder besides the judge: any timm or open_clip model."""

    model_config = ConfigDict(frozen=True)

    name: Text
    pretrained: Text | None = None  # an open_clip tag, or a checkpoint file
    size: Count | None = None  # the input's side in pixels; None lets shiftset choose

    @property
    def slug(self) -> str:
        """A folder name that no other encoder has."""
        readable = re.sub(r"[^A-Za-z0-9-]+", "_", self.name)[-40:]
        return f"{readable}-{derive(0, self.name, self.pretrained, self.size):016x}"


DINO = "vit_small_patch14_dinov2.lvd142m"


class Source(Section):
    path: Text = "data/inat2021/val"
    download: Annotated[Literal["val", "train_mini"] | None, Word] = "val"
    include: Annotated[str, BeforeValidator(_lineage)] = "Animalia/Chordata"
    far_ood: int = Field(default=1000, ge=0)
    ranks: Names | None = None
    root: Text | None = None
    environment_column: Text | None = None
    extra_ood: Annotated[dict[Text, Text], BeforeValidator(lambda value: value or {})] = {}


class Embed(Section):
    model: Text = "ViT-B-32-quickgelu"
    pretrained: Text | None = "openai"
    device: Annotated[str, Word, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    precision: Annotated[Literal["auto", "float32"], Word] = "auto"
    decoder: Annotated[Literal["pillow", "device"], Word] = "pillow"
    scenes: Annotated[dict[Text, Names], Field(min_length=2)] | None = None
    max_unreadable: Share = 0.1
    cache: Text | None = None
    scheduler: Text | None = None


class Clean(Section):
    duplicate_threshold: Annotated[Share, Field(ge=0.5)] = 0.7
    label_threshold: Annotated[Share, Field(ge=0.5)] = 0.9
    unclear_fraction: Annotated[Share, Field(le=0.5)] = 0.02
    second_opinion: Text | None = DINO

    @property
    def second_encoder(self) -> Encoder | None:
        return Encoder(name=self.second_opinion) if self.second_opinion else None


class Cluster(Section):
    n_clusters: Annotated[Count, Field(ge=2, le=200)] = 10
    size_min: Annotated[float, BeforeValidator(_number), Field(ge=0)] = 2000
    features: Annotated[Literal["scene", "embedding"], Word] = "scene"

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.size_min >= 1 and self.size_min % 1:
            raise ValueError("size_min is a whole number of photos, or a share below 1")
        if self.size_min < 1 and self.size_min * self.n_clusters > 1 + 1e-9:
            largest = int(1e4 / self.n_clusters) / 1e4
            raise ValueError(f"{self.n_clusters} environments leave room for a size_min of at most {largest}")
        return self


class Split(Section):
    target: Text = "Aves"
    negatives: Names | None = None
    seen_target: Names | None = None
    seen_negatives: Names | None = None
    n_seen_negatives: Count = 4
    train_environments: Names | None = None
    n_train_environments: Count = 2
    ood_min: Count = 50


class Schedule(Section):
    backbone: Text = "resnet18.a1_in1k"
    size: int = Field(default=64, ge=32, le=1024)
    epochs: Count = 12
    batch_size: int = Field(default=64, ge=2)
    learning_rate: Positive = 0.001
    halve_every: Count | None = None
    augment: bool = True


class Classifier(Schedule):
    alpha: Annotated[Share, Field(gt=0.5)] = 1.0


class SmoothClassifier(Classifier):
    alpha: Annotated[Share, Field(gt=0.5)] = 0.9


class Vae(Schedule):
    backbone: Text = "resnet18"
    size: int = Field(default=64, ge=32, le=1024, multiple_of=32)
    epochs: Count = 20
    batch_size: int = Field(default=32, ge=2)
    latents: Count = 256


class Probe(Section):
    strengths: Annotated[list[Positive], BeforeValidator(_listed), Field(min_length=1)] = [1, 10, 100, 1000]


PAPER_CLASSIFIER = {"size": 64, "epochs": 200, "batch_size": 64, "learning_rate": 0.01, "halve_every": 40}
PAPER_VAE = {"size": 64, "epochs": 100, "batch_size": 128, "learning_rate": 0.001, "halve_every": 100}


class Train(Section):
    recipe: Annotated[Literal["paper"] | None, Word] = None
    seeds: Count = 1
    head: Annotated[Literal["orders", "binary"], Word] = "orders"
    resnet: Classifier = Field(default_factory=Classifier)
    resnet_smooth: SmoothClassifier = Field(default_factory=SmoothClassifier)
    vae: Vae = Field(default_factory=Vae)
    clip: Probe = Field(default_factory=Probe)

    @model_validator(mode="after")
    def _follow_recipe(self) -> Self:
        if self.recipe == "paper":
            for model, paper in (
                (self.resnet, PAPER_CLASSIFIER),
                (self.resnet_smooth, PAPER_CLASSIFIER),
                (self.vae, PAPER_VAE),
            ):
                for key, value in (paper | {"augment": False}).items():
                    if getattr(model, key) == type(model).model_fields[key].default:  # what the user changed stands
                        setattr(model, key, value)
        return self


class Evaluate(Section):
    draws: int = Field(default=1000, ge=100, le=20_000)
    keep: Annotated[Share, Field(gt=0)] = 0.95


class Params(Section):
    seed: int = 0
    source: Source = Field(default_factory=Source)
    embed: Embed = Field(default_factory=Embed)
    clean: Clean = Field(default_factory=Clean)
    cluster: Cluster = Field(default_factory=Cluster)
    split: Split = Field(default_factory=Split)
    train: Train = Field(default_factory=Train)
    evaluate: Evaluate = Field(default_factory=Evaluate)

    def encoders(self) -> list[Encoder]:
        """The encoders that embed must run besides the judge."""
        return [self.clean.second_encoder] if self.clean.second_encoder else []


MODELS = ("resnet", "resnet_smooth", "vae", "clip")
