"""What the cleaning rules know about the photos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from shiftset.corpus.stores import require_still_readable
from shiftset.encoders.embedder import Embedder
from shiftset.params import Embed, Params
from shiftset.params.models import Encoder
from shiftset.schema.features import Arrays, Features, source_files, view_hashes, with_boxes
from shiftset.schema.workspace import Workspace


@dataclass(frozen=True)
class SecondOpinion:
    """The second encoder, which sees only the photos that a rule asks about."""

    encoder: Encoder
    weights: list[Path]  # the user's files, which count by their content where verdicts are kept
    embed: Embed
    root: str

    def __call__(self, photos: pd.DataFrame) -> Arrays:
        """The `embedding` of each, and its `attention` if the encoder is a plain ViT."""
        hashes = view_hashes(photos).tolist()
        paths = dict(zip(hashes, with_boxes(source_files(self.root, photos), photos)))
        arrays, problems = Embedder(self.embed, self.encoder).collect(paths, hashes)
        require_still_readable(paths, problems)
        return arrays


@dataclass(frozen=True)
class Evidence:
    """Each array has a row for each scanned photo. A frame of photos is indexed by those rows."""

    embedding: np.ndarray  # the judge's, of unit length
    cues: Features | Arrays  # the judge's `area` and `pixels`
    prompts: Arrays  # embedded by the judge
    root: str  # the folder that the photos' paths start from. What is in it counts by their hashes.
    levels: Sequence[str]  # the columns with labels, coarse to fine
    taxonomy: bool  # whether those are Linnaean ranks
    second_opinion: Callable[[pd.DataFrame], Arrays] | None = None

    @property
    def area(self) -> np.ndarray:
        return self.cues["area"]

    @property
    def pixels(self) -> np.ndarray:
        """Mapped anew for each rule, so that gigabytes of thumbnails leave memory when that rule is done."""
        return self.cues["pixels"]

    @classmethod
    def read(cls, work: Workspace, params: Params) -> "Evidence":
        features = Features(work.features)
        source = work.scanned()
        root = str(work.source_root())
        encoder = params.clean.second_encoder
        second = SecondOpinion(encoder, work.files_named_in(encoder), params.embed, root) if encoder else None
        return cls(
            features["embedding"], features, load_file(work.prompts), root, source.levels, source.taxonomy, second
        )


@dataclass(frozen=True)
class Judged:
    verdicts: pd.DataFrame  # every rule's, by scanned row
    pairs: pd.DataFrame  # of photos that stay together
