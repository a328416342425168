"""Photos that a running program hands over. They are embedded at once, and nothing of them is kept."""

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import pandas as pd
from PIL import Image

from shiftset.encoders.embedder import Embedder
from shiftset.encoders.preprocessing import SHARED_SIDE, Framing, thumbnails
from shiftset.encoders.running import RunningEncoder, start_encoder
from shiftset.encoders.runtime import one_thread
from shiftset.encoders.spec import Spec
from shiftset.encoders.zoom import find_subjects
from shiftset.io import images
from shiftset.io.errors import ShiftsetError
from shiftset.models.photos import VIEW
from shiftset.params import Embed
from shiftset.schema.features import Arrays


class ReadyEncoders:
    """Each is loaded when it is first needed, and compiled for one photo at a time."""

    def __init__(self, embed: Embed) -> None:
        self.embed = embed
        self.running: dict[Spec, RunningEncoder] = {}

    def __call__(self, spec: Spec, views: list[Image.Image]) -> Arrays:
        if spec not in self.running:
            job = Embedder.as_recorded(spec, self.embed).job()
            self.running[spec] = start_encoder(job, batch=1)
        with one_thread():
            return self.running[spec](self.running[spec].framing.stack(views))


@dataclass(frozen=True)
class Pictures:
    views: list[Image.Image]  # as `open_picture` gives them
    encoders: ReadyEncoders

    @property
    def rows(self) -> pd.DataFrame:
        return pd.DataFrame({"path": [""] * len(self)})

    def __len__(self) -> int:
        return len(self.views)

    def take(self, positions: np.ndarray | slice) -> Self:
        return replace(self, views=[self.views[place] for place in np.arange(len(self))[positions]])

    def pixels(self, size: int) -> np.ndarray:
        return thumbnails(Framing.square(max(VIEW, size)).stack(self.views), size).numpy()

    def embeddings(self, encoder: Spec) -> np.ndarray:
        fields = self.encoders(encoder, self.views)
        for row, square in enumerate(find_subjects(fields["attention"]) if encoder.zoom else []):
            if square:
                fields["embedding"][row] = self.encoders(encoder, [square.cut_from(self.views[row])])["embedding"][0]
        return fields["embedding"]


def open_picture(picture: Any, box: str) -> Image.Image:
    """A PIL image, a file or a file's bytes, as models are given it. It raises `Unreadable`."""
    if isinstance(picture, Image.Image):
        return images.view_of(images.as_shown(picture), box)
    if isinstance(picture, str | PathLike):
        return images.decode_view(images.read_bytes(fspath(picture)), box, SHARED_SIDE)
    if isinstance(picture, bytes):
        return images.decode_view(picture, box, SHARED_SIDE)
    raise ShiftsetError(
        f"A guard takes PIL images, files or their bytes, and was given a {type(picture).__name__}. "
        "Give it the photo as it was before your model's preprocessing."
    )
