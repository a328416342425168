"""What the cleaning rules know about the photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from shiftset.params import Clean
from shiftset.schema.features import Arrays, Features
from shiftset.schema.workspace import Workspace


@dataclass(frozen=True)
class Evidence:
    """Each array has a row for each scanned photo. A frame of photos is indexed by those rows."""

    embeddings: Sequence[np.ndarray]  # unit length: the judge's, then the second encoder's if there is one
    cues: Features | Arrays  # the judge's `area` and `pixels`
    prompts: Arrays  # embedded by the judge
    root: str  # the folder that the photos' paths start from. What is in it counts by their hashes.
    levels: Sequence[str]  # the columns with labels, coarse to fine
    taxonomy: bool  # whether those are Linnaean ranks
    attention: np.ndarray | None = None  # the second encoder's, if it is a plain ViT

    @property
    def area(self) -> np.ndarray:
        return self.cues["area"]

    @property
    def pixels(self) -> np.ndarray:
        """Mapped anew for each rule, so that gigabytes of thumbnails leave memory when that rule is done."""
        return self.cues["pixels"]

    @classmethod
    def read(cls, work: Workspace, params: Clean) -> "Evidence":
        features = Features(work.features)
        source = work.scanned()
        embeddings = [features["embedding"]]
        attention = None
        if params.second_encoder:
            second = Features(work.store(params.second_encoder) / "photos")
            embeddings.append(second["embedding"])
            attention = second.get("attention")
        prompts = load_file(work.prompts)
        return cls(embeddings, features, prompts, str(work.source_root()), source.levels, source.taxonomy, attention)


@dataclass(frozen=True)
class Judged:
    verdicts: pd.DataFrame  # every rule's, by scanned row
    pairs: pd.DataFrame  # of photos that stay together
