"""The two places that a model's photos come from: the feature stores, and files that are new to the workspace."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from shiftset.corpus.stores import further_store
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.spec import Spec
from shiftset.io import images
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import hash_files
from shiftset.io.kept import Shelf
from shiftset.io.machine import cores
from shiftset.models.contract import Context
from shiftset.params import Embed
from shiftset.params.models import Encoder, ModelSettings
from shiftset.schema.design import Design
from shiftset.schema.features import Features, view_hashes, with_boxes
from shiftset.schema.workspace import Workspace

VIEW = 224  # the side of the square that embed makes training images from


@dataclass(frozen=True)
class Store:
    """One encoder's features of a workspace's photos."""

    photos: Features
    extra: Features  # of the extra OOD sets
    encoder: Spec

    @classmethod
    def open(cls, work: Workspace, embed: Embed, encoder: Encoder | None) -> Self:
        folder = further_store(work, embed, encoder) if encoder else work.store(None)
        return cls(Features(folder / "photos"), Features(folder / "extra"), Spec.read(folder / "model.json"))


def open_stores(work: Workspace, embed: Embed, settings: ModelSettings) -> list[Store]:
    """The judge's store, and then those of the model's own encoders."""
    return [Store.open(work, embed, encoder) for encoder in [None, *settings.encoders()]]


def context_in(work: Workspace, embed: Embed, settings: ModelSettings, checkpoints: Shelf, design: Design) -> Context:
    encoders = [store.encoder for store in open_stores(work, embed, settings)]
    return Context(embed, str(work.root), work.files_named_in(settings), checkpoints, encoders, design)


@dataclass(frozen=True)
class StoredPhotos:
    """`rows` has `file`, the whole path; `extra`, true in an extra OOD set; and `row`, the place in its store."""

    rows: pd.DataFrame
    stores: list[Store]  # the judge's comes first

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows.iloc[positions])

    def without_labels(self) -> Self:
        return replace(self, rows=self.rows.filter(["path", "file", "box", "extra", "row", "environment"]))

    def pixels(self, size: int) -> np.ndarray:
        if size == images.THUMBNAIL:
            return self._field(self.stores[0], "pixels")
        pixels, problems = decode_pixels(with_boxes(self.rows["file"], self.rows), size)
        if broken := [file for file, problem in zip(self.rows["file"], problems) if problem]:
            raise ShiftsetError(f"No longer readable: {some(broken)}. Run `shiftset run` to list the photos again.")
        return pixels

    def embeddings(self, encoder: Spec) -> np.ndarray:
        return self._field(next(store for store in self.stores if store.encoder == encoder), "embedding")

    def _field(self, store: Store, name: str) -> np.ndarray:
        rows = self.rows["row"].to_numpy()
        extra = self.rows["extra"].to_numpy()
        values = store.photos[name][np.where(extra, 0, rows)]
        if extra.any():
            values[extra] = store.extra[name][rows[extra]]
        return values


@dataclass(frozen=True)
class NewPhotos:
    """`rows` has `file` and perhaps `box`. An unreadable file gives zeros, and its reason goes into `problems`."""

    rows: pd.DataFrame
    embed: Embed
    problems: dict[str, str]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows.iloc[positions])

    def pixels(self, size: int) -> np.ndarray:
        pixels, problems = decode_pixels(with_boxes(self.rows["file"], self.rows), size)
        self.problems.update(zip(self.rows["file"], problems))
        return pixels

    def embeddings(self, encoder: Spec) -> np.ndarray:
        files = with_boxes(self.rows["file"], self.rows)
        hashes = view_hashes(self.rows.assign(sha256=hash_files(self.rows["file"].tolist()))).tolist()
        arrays, problems = Embedder.as_recorded(encoder, self.embed).collect(dict(zip(hashes, files)), hashes)
        self.problems.update({file.path: problems.get(digest, "") for file, digest in zip(files, hashes)})
        if not arrays:
            raise NothingReadable
        return arrays["embedding"]


class NothingReadable(Exception):
    """No file of some new photos could be read, so not even the width of their embeddings is known."""


def decode_pixels(files: list[images.PhotoFile], size: int) -> tuple[np.ndarray, list[str]]:
    """Training images made as embed makes them, and why each unreadable file's is black."""
    import torch

    from shiftset.encoders.preprocessing import Framing, thumbnails
    from shiftset.encoders.runtime import one_thread

    pixels = np.zeros((len(files), size, size, 3), dtype=np.uint8)
    framing = Framing.square(max(VIEW, size))

    def decode(row: int) -> str:
        try:
            square = framing.apply(images.open_view(files[row], framing.least_side))
            pixels[row] = thumbnails(square[None], size)[0].numpy()
        except images.Unreadable as problem:
            return str(problem)
        return ""

    with one_thread(), ThreadPoolExecutor(cores(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return pixels, list(pool.map(decode, range(len(files))))
