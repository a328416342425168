"""Which photos of one set are copies, versions or look-alikes of those of another."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from shiftset.corpus.clean.alignment import greys
from shiftset.corpus.clean.closeup import PLAINLY_DIFFERENT
from shiftset.corpus.clean.matching import MIN_SCORE, Matcher, grey_thumbnails, look_alike, poses_of
from shiftset.corpus.clean.versions import change
from shiftset.encoders.embedder import Embedder
from shiftset.io.hashes import hash_files
from shiftset.io.images import THUMBNAIL, PhotoFile, view_hash
from shiftset.params import Embed
from shiftset.schema.features import Arrays, Features, view_hashes
from shiftset.schema.workspace import Workspace

NEIGHBOURS = 8  # among the others, that each photo is compared with
AT_ONCE = 25_000  # photos, which bounds the memory


@dataclass(frozen=True)
class PhotoSet:
    """Each field has an entry for each photo. An unreadable photo's arrays are zeros."""

    hashes: list[str]  # that its features are kept under: the file's own, unless the photo is a box in it
    problems: list[str]  # why it cannot be read, or ""
    embedding: np.ndarray  # the judge's
    grey: np.ndarray  # its thumbnail

    @classmethod
    def of_files(cls, files: list[PhotoFile], embed: Embed) -> "PhotoSet":
        """Hash the files, and embed those that the cache lacks."""
        digests = hash_files([file.path for file in files])
        hashes = [view_hash(digest, file.box) for digest, file in zip(digests, files)]
        rows = pd.Series(hashes).groupby(hashes).indices
        vectors: dict[str, np.ndarray] = {}
        grey = np.zeros((len(files), THUMBNAIL, THUMBNAIL), np.uint8)

        def receive(found: list[str], arrays: Arrays) -> None:
            vectors.update(zip(found, arrays["embedding"]))
            for digest, thumbnail in zip(found, greys(arrays["pixels"])):
                grey[rows[digest]] = thumbnail

        problems = Embedder(embed).photos(dict(zip(hashes, files)), receive)
        missing = np.zeros_like(next(iter(vectors.values()), []), np.float32)
        embedding = np.array([vectors.get(digest, missing) for digest in hashes])
        return cls(hashes, [problems.get(digest, "") for digest in hashes], embedding, grey)

    @classmethod
    def of_workspace(cls, work: Workspace, rows: np.ndarray) -> "PhotoSet":
        """Scanned rows, from the feature store."""
        features = Features(work.features)
        hashes = view_hashes(work.read_photos().iloc[rows]).tolist()
        problems = features.problems().iloc[rows].tolist()
        return cls(hashes, problems, features["embedding"][rows], grey_thumbnails(features, rows))

    @property
    def readable(self) -> np.ndarray:
        """The places of the photos that have no problem."""
        return np.flatnonzero([not problem for problem in self.problems])


def find_relatives(photos: PhotoSet, others: PhotoSet) -> np.ndarray:
    """For each of `photos`, the place among `others` of one that it is a copy, version or look-alike of, or −1.

    Both sets must have been embedded by the same judge.
    """
    known = others.readable
    same_file = {others.hashes[place]: place for place in known[::-1]}
    found = np.array([same_file.get(digest, -1) for digest in photos.hashes], dtype=int)
    new = np.intersect1d(photos.readable, np.flatnonzero(found < 0))
    for start in range(0, len(new) if len(known) else 0, AT_ONCE):
        part = new[start : start + AT_ONCE]
        embedding = np.concatenate([others.embedding[known], photos.embedding[part]])
        matcher = Matcher(embedding, np.concatenate([others.grey[known], photos.grey[part]]))
        among, rows = np.split(np.arange(len(embedding)), [len(known)])
        matches = matcher.match(matcher.neighbours(rows, among, NEIGHBOURS))
        best = _related(matches, matcher.grey).sort_values("score", kind="stable").groupby("b")["a"].last()
        found[part[best.index - len(known)]] = known[best]
    return found


def _related(matches: pd.DataFrame, grey: np.ndarray) -> pd.DataFrame:
    """The look-alikes, and those weaker matches whose thumbnails pass for versions. No file is opened."""
    alike = look_alike(matches)
    weak = matches[~alike & (matches["score"] >= MIN_SCORE)]
    changes = []
    for moving, fixed, pose in zip(weak["moving"], weak["fixed"], poses_of(weak)):
        one, other = (Image.fromarray(grey[row]).convert("RGB") for row in (moving, fixed))
        changes.append(change(one, other, pose))
    return pd.concat([matches[alike], weak[np.array(changes) <= PLAINLY_DIFFERENT]])
