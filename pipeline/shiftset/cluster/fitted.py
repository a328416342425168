"""What clustering finds before any review. It is kept between runs, so that a review need not find it again."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from shiftset.core.files import atomic

ARRAYS = ("labels", "typical", "costs", "distances", "on_map")


@dataclass(frozen=True)
class Fitted:
    """Photos are in fitting order."""

    features: str  # what the environments go by
    names: list[str]
    scenes: list[str]  # equal for environments that show one scene
    stability: float | None  # see stability.py
    labels: np.ndarray  # (photos,)
    typical: np.ndarray  # (photos,)
    costs: np.ndarray  # (photos, environments): squared distances to the centres
    distances: np.ndarray  # (environments, environments)
    on_map: np.ndarray  # (photos, 2): for the report, from how the photos look and never from coordinates

    def save(self, path: Path) -> None:
        described = json.dumps([self.features, self.names, self.scenes, self.stability])
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, described=described, **{name: getattr(self, name) for name in ARRAYS})

    @classmethod
    def load(cls, path: Path) -> Self | None:
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            features, names, scenes, stability = json.loads(str(stored["described"]))
            return cls(features, names, scenes, stability, **{name: stored[name] for name in ARRAYS})
        return None
