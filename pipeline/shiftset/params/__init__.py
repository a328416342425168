"""The parameters: their types, limits and defaults."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, SerializeAsAny, model_validator
from pydantic_core import PydanticKnownError

from shiftset.io.errors import suggest
from shiftset.io.hashes import derive as derive
from shiftset.params.models import DINO, MODEL_TYPES, Encoder, ModelSettings
from shiftset.params.values import (
    Count,
    Names,
    Section,
    Share,
    TaskName,
    Text,
    Word,
    listed,
    lower_case,
    no_boolean,
)
from shiftset.params.values import Positive as Positive

# What the built-in names stand for. A section of such a name needs only the keys that it changes.
BUILT_IN: dict[str, dict[str, Any]] = {
    "resnet": {"kind": "classifier"},
    "resnet_smooth": {"kind": "classifier", "alpha": 0.9},
    "vae": {"kind": "vae"},
    "clip": {"kind": "probe"},
    "dino": {"kind": "probe", "encoder": DINO},
}
MODEL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")  # it names a folder and a DVC stage


def _lineage(value: Any) -> Any:
    return "/".join(map(str, value)) if isinstance(value, list) else "" if value is None else value


def _names_or_share(value: Any) -> Any:
    """A number below 1 is a share. Anything else names classes, which may themselves be called 3 or 7."""
    is_share = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1
    if value is None or (is_share and value > 0):
        return value
    return [] if is_share else [str(name) for name in listed(value)]


class Source(Section):
    path: Text = "data/inat2021/val"
    download: Annotated[Literal["val", "train_mini"] | None, Word] = "val"
    include: Annotated[str, BeforeValidator(_lineage)] = "Animalia/Chordata"
    far_ood: int = Field(default=1000, ge=0)
    ranks: Names | None = None
    root: Text | None = None
    columns: Annotated[dict[Text, Text | None], BeforeValidator(lambda value: value or {})] = {}
    tables: Annotated[list[Text], BeforeValidator(listed)] | None = None
    skip: Annotated[list[Text], BeforeValidator(listed)] | None = None
    max_missing: Share = 0.2
    environment_column: Text | None = None
    environments: Annotated[Literal["cluster"] | None, Word] = None
    crop: Annotated[Literal["box", "whole", "centre"] | None, Word] = None
    boxes: Annotated[Literal["sizes", "corners", "centres"] | None, Word] = None
    box_frame: Annotated[Literal["stated", "photo"] | None, Word] = None
    roles: dict[Text, Annotated[Text, Word]] | None = None
    wildlife: bool | None = None
    keep_doubtful: bool = False
    date_order: Annotated[Literal["day_first", "month_first"] | None, Word] = None
    extra_ood: Annotated[dict[Text, Text], BeforeValidator(lambda value: value or {})] = {}

    @model_validator(mode="before")
    @classmethod
    def _crop_as_a_switch(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and isinstance(values.get("crop"), bool):
            return {**values, "crop": "box" if values["crop"] else None}
        return values

    def photo_folder(self, beside: Path) -> Path:
        """`root`, which is seen from the table's own folder."""
        return beside / Path(self.root or "").expanduser()


class Embed(Section):
    model: Text = "ViT-B-32-quickgelu"
    pretrained: Text | None = "openai"
    device: Annotated[str, Word, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    precision: Annotated[Literal["auto", "float32", "int8"], Word] = "auto"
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
    size_min: Annotated[float, BeforeValidator(no_boolean), Field(ge=0)] = 2000
    features: Annotated[Literal["scene", "appearance", "embedding", "place", "season", "year"], Word] = "scene"

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.size_min >= 1 and self.size_min % 1:
            raise ValueError("size_min is a whole number of photos, or a share below 1")
        if self.size_min < 1 and self.size_min * self.n_clusters > 1 + 1e-9:
            largest = int(1e4 / self.n_clusters) / 1e4
            raise ValueError(f"{self.n_clusters} environments leave room for a size_min of at most {largest}")
        return self


class Split(Section):
    task: TaskName = "binary"
    rank: Text | None = None
    held_out: Annotated[float | list[Text] | None, BeforeValidator(_names_or_share)] = None
    target: Text = "Aves"
    negatives: Names | None = None
    seen_target: Names | None = None
    seen_negatives: Names | None = None
    n_seen_negatives: Count = 4
    train_environments: Names | None = None
    n_train_environments: Count | None = None
    ood_min: Count = 50
    shortcut: Annotated[Share, Field(ge=0.5)] | None = None
    extends: Text | None = None


def _settings_of_its_kind(section: Any) -> Any:
    if isinstance(section, ModelSettings):
        return section
    if not isinstance(section, Mapping):
        raise PydanticKnownError("extra_forbidden")
    if (kind := lower_case(section.get("kind"))) not in list(MODEL_TYPES):
        raise ValueError(f"a model's section needs a known `kind`. {suggest(str(kind or ''), MODEL_TYPES)}")
    return MODEL_TYPES[kind].settings.model_validate(section)


def _completed(name: str, section: Any, recipe: Any) -> Any:
    """A model's section with its name's defaults, and with the recipe's values in place of its nulls."""
    if not isinstance(section, Mapping):
        return section
    given = {key: value for key, value in section.items() if value is not None}
    built_in = BUILT_IN.get(name, {})
    kind = lower_case(given.get("kind", built_in.get("kind")))
    if kind not in list(MODEL_TYPES):
        return section
    settings = MODEL_TYPES[kind].settings
    unknown = {key: None for key in section if key not in settings.model_fields}  # a mistyped key is still named
    return unknown | settings.recipes.get(str(recipe), {}) | (built_in if built_in.get("kind") == kind else {}) | given


class Train(Section):
    """Besides these keys, it has a section for each model."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[SerializeAsAny[ModelSettings], BeforeValidator(_settings_of_its_kind)]]

    models: Names = list(BUILT_IN)
    recipe: Annotated[Literal["paper"] | None, Word] = None
    seeds: Count = 1
    head: Annotated[Literal["orders", "binary"], Word] = "orders"

    @property
    def sections(self) -> dict[str, ModelSettings]:
        return self.__pydantic_extra__

    @model_validator(mode="before")
    @classmethod
    def _complete_sections(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        recipe = lower_case(values.get("recipe"))
        with_built_in: dict[str, Any] = {name: {} for name in BUILT_IN} | dict(values)
        return {
            key: value if key in cls.model_fields else _completed(key, value, recipe)
            for key, value in with_built_in.items()
        }

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name in self.sections:
            if not MODEL_NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a model: use a letter, then up to 39 letters, digits, _ or -")
        if len({name.lower() for name in self.sections}) < len(self.sections):
            raise ValueError("two models' names differ only in letter case; rename one")
        self.models = self.resolve(self.models, "train.models")
        return self

    def probes(self) -> list[str]:
        """The models that are fitted on an encoder's embeddings."""
        return [name for name in self.models if self.sections[name].kind == "probe"]

    def baselines(self, names: list[str]) -> dict[str, str]:
        """For each of these models that has a method, the first of them that is its plain training, if any is."""
        sections = {name: self.sections[name] for name in names}
        plain = [name for name, section in sections.items() if not section.has_method()]
        return {
            name: baseline
            for name, section in sections.items()
            for baseline in reversed(plain)
            if section.has_method() and section.plainly() == sections[baseline].plainly()
        }

    def resolve(self, typed: list[str], key: str) -> list[str]:
        """The sections that a list of names means, in any letter case and each once."""
        spelling = {name.lower(): name for name in self.sections}
        for name in typed:
            if name.lower() not in spelling:
                raise ValueError(f"{key} lists {name}, and there is no section train.{name}. {suggest(name, spelling)}")
        return list(dict.fromkeys(spelling[name.lower()] for name in typed))


def with_plain_models(baselines: dict[str, str]) -> dict[str, str]:
    """`Train.baselines`, after an entry for each plain model in it, which is its own baseline."""
    return {plain: plain for plain in baselines.values()} | baselines


class Evaluate(Section):
    draws: int = Field(default=1000, ge=100, le=20_000)
    keep: Annotated[Share, Field(gt=0)] = 0.95


class Study(Section):
    splits: Annotated[int, BeforeValidator(no_boolean), Field(ge=0, le=1000)] = 30
    models: Annotated[list[Text], BeforeValidator(listed)] | None = None
    tasks: Annotated[list[TaskName], BeforeValidator(listed), Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _enough_splits(self) -> Self:
        if 0 < self.splits < 4:
            raise ValueError("splits must be at least 4 to give an interval, or 0 for no study")
        return self


class Params(Section):
    seed: int = 0
    source: Source = Field(default_factory=Source)
    embed: Embed = Field(default_factory=Embed)
    clean: Clean = Field(default_factory=Clean)
    cluster: Cluster = Field(default_factory=Cluster)
    split: Split = Field(default_factory=Split)
    train: Train = Field(default_factory=lambda: Train.model_validate({}))
    evaluate: Evaluate = Field(default_factory=Evaluate)
    study: Study = Field(default_factory=Study)

    @model_validator(mode="after")
    def _check_study_models(self) -> Self:
        if self.study.models is not None:
            self.study.models = self.train.resolve(self.study.models, "study.models")
        return self

    def study_models(self) -> list[str]:
        if self.study.models is not None:
            return self.study.models
        return [name for name in self.train.models if self.train.sections[name].in_study()]

    def encoders(self) -> list[Encoder]:
        """The encoders that a run needs besides the judge."""
        wanted = [self.clean.second_encoder] if self.clean.second_encoder else []
        for name in [*self.train.models, *self.study_models()]:
            wanted += self.train.sections[name].encoders()
        return sorted(set(wanted), key=lambda encoder: encoder.slug)
