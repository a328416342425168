"""Which model embeds and how, what is sent to a worker, and what comes back."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from shiftset.encoders.zoom import Square
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import read_json
from shiftset.io.hashes import sha256
from shiftset.io.images import PhotoFile
from shiftset.schema.features import Arrays

JUDGE = "judge"
JUDGE_FIELDS = ("model", "pretrained", "precision", "weights")


@dataclass(frozen=True)
class Spec:
    model: str
    pretrained: str | None  # a published tag or a checkpoint file
    precision: str  # int8, bfloat16, float16 or float32; until it is settled, auto or float
    weights: str  # see `weights_identity`
    family: str = JUDGE  # or the library that runs a further encoder: timm or open_clip
    size: int | None = None  # the input's side in pixels; None is the model's own
    reads_text: bool = True
    zoom: bool = False  # whether a small subject is embedded in the photo's place

    def record(self) -> dict[str, Any]:
        """As model.json holds it: what it takes to embed other photos in the same way later."""
        return {name: value for name, value in asdict(self).items() if self.family != JUDGE or name in JUDGE_FIELDS}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Spec":
        try:
            return cls(**record)
        except TypeError as error:
            raise ShiftsetError(f"{record} describes no encoder that this version knows. Upgrade shiftset.") from error

    @classmethod
    def read(cls, path: Path) -> "Spec":
        return cls.from_record(read_json(path))

    def in_float32(self) -> "Spec":
        """The network itself, as it is loaded."""
        return replace(self, precision="float32", zoom=False)

    def require_same_weights(self) -> None:
        if weights_identity(self.model, self.pretrained) != self.weights:
            weights = self.model if ":" in self.model else self.pretrained
            raise ShiftsetError(f"{weights} is missing, or is not the file that was embedded with. Put that back.")


def weights_identity(model: str, pretrained: str | None) -> str:
    """A published tag stands for its weights. Local files can change, so they are hashed."""
    if model.startswith("local-dir:"):
        return digest([sha256(file) for file in sorted(Path(model.partition(":")[2]).glob("*"))])
    return "" if ":" in model or not pretrained else sha256(pretrained) or pretrained


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Job:
    """All that a worker needs to run an encoder."""

    spec: Spec
    device: str
    key: str  # the network's key in the cache, which covers the code and the prompts
    cache: str | None  # as embed.cache
    prompts: Arrays = field(compare=False, repr=False)  # the text embeddings that the judge compares patches with

    def in_precision(self, precision: str) -> "Job":
        return replace(self, spec=replace(self.spec, precision=precision))


class Photo(NamedTuple):
    file: PhotoFile | str
    sha256: str
    subject: Square | None = None  # the part to zoom in on


class Result(NamedTuple):
    """What an encoder made of some photos."""

    hashes: list[str]  # of the readable photos
    problems: dict[str, str]  # why the others are not, by hash
    features: Arrays  # a row for each hash; empty if no photo is readable
