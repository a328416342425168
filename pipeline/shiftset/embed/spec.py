"""Which model embeds, and how. A store's `model.json` and a probe's card hold this as a record."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from shiftset.core.errors import ShiftsetError
from shiftset.core.files import sha256

JUDGE = "judge"
JUDGE_FIELDS = ("model", "pretrained", "precision", "weights")


@dataclass(frozen=True)
class Spec:
    model: str
    pretrained: str | None  # a published tag or a checkpoint file
    precision: str
    weights: str  # see `weights_identity`
    family: str = JUDGE  # or the library that runs a further encoder: timm or open_clip
    size: int | None = None  # the input's side in pixels; None is the model's own
    reads_text: bool = True
    zoom: bool = False  # whether a small subject is embedded in the photo's place

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if self.family != JUDGE or name in JUDGE_FIELDS}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Spec":
        """Models of format 1 also name a decoder, which no longer matters."""
        try:
            spec = cls(**{name: value for name, value in record.items() if name != "decoder"})
        except TypeError as error:
            raise ShiftsetError(f"{record} describes no encoder that this version knows. Upgrade shiftset.") from error
        if weights_identity(spec.model, spec.pretrained) != spec.weights:
            weights = spec.model if ":" in spec.model else spec.pretrained
            raise ShiftsetError(f"{weights} is missing, or is not the file that was embedded with. Put that back.")
        return spec


def weights_identity(model: str, pretrained: str | None) -> str:
    """A published tag stands for its weights. Local files can change, so they are hashed."""
    if model.startswith("local-dir:"):
        return digest([sha256(file) for file in sorted(Path(model.partition(":")[2]).glob("*"))])
    return "" if ":" in model or not pretrained else sha256(pretrained) or pretrained


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
