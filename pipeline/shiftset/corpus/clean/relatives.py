"""Which photos of one set are copies, versions or look-alikes of those of another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.corpus.clean.alignment import align
from shiftset.corpus.clean.neighbours import _index
from shiftset.encoders.embedder import Embedder
from shiftset.io.hashes import hash_files
from shiftset.io.images import PhotoFile, view_hash
from shiftset.params import Embed
from shiftset.schema.features import Features, view_hashes
from shiftset.schema.workspace import Workspace


@dataclass(frozen=True)
class PhotoSet:
    hashes: list[str]
    problems: list[str]
    embedding: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of_files(cls, files: list[PhotoFile], embed: Embed) -> "PhotoSet":
        digests = hash_files([file.path for file in files])
        hashes = [view_hash(digest, file.box) for digest, file in zip(digests, files)]
        arrays, problems = Embedder(embed).collect(dict(zip(hashes, files)), hashes)
        return cls(hashes, [problems.get(digest, "") for digest in hashes], arrays["embedding"], arrays["pixels"])

    @classmethod
    def of_workspace(cls, work: Workspace, rows: np.ndarray) -> "PhotoSet":
        features = Features(work.features)
        hashes = view_hashes(work.read_photos().iloc[rows]).tolist()
        return cls(
            hashes, features.problems().iloc[rows].tolist(), features["embedding"][rows], features["pixels"][rows]
        )


def find_relatives(photos: PhotoSet, others: PhotoSet) -> np.ndarray:
    """For each of `photos`, the place among `others` of a relative, or −1."""
    count = len(others.hashes)
    candidates = np.vstack([np.full((count, 20), -1), _index(others.embedding).search(photos.embedding, 20)[1]])
    matches = align(np.concatenate([others.pixels, photos.pixels]), np.arange(len(candidates)), candidates)
    best = matches[matches["score"] >= 0.5].sort_values("score").groupby("moving")["fixed"].last()
    return best.reindex(pd.RangeIndex(count, len(candidates)), fill_value=-1).to_numpy()
