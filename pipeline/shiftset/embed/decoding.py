"""From a few files to the encoders' inputs. A photo is decoded and resized once for all that frame it alike."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from shiftset.core import images
from shiftset.core.errors import ShiftsetError
from shiftset.embed.framing import Framing, thumbnails
from shiftset.embed.job import Photo
from shiftset.embed.zoom import Square


class Decoded(NamedTuple):
    hashes: list[str]  # of the readable photos, which the tensors have a row for
    problems: dict[str, str]  # why the others are not, by hash
    inputs: dict[Framing, Tensor]  # each (photos, height, width, 3) uint8
    thumbnails: Tensor | None  # (photos, 64, 64, 3) uint8


def decode_photos(photos: list[Photo], framings: Collection[Framing], thumbnails_of: Framing | None) -> Decoded:
    """`thumbnails_of` is the framing that the training images are made from, if they are wanted."""
    hashes, problems, framed = [], {}, []
    for photo in photos:
        try:
            framed.append(_frame(photo, framings))
            hashes.append(photo.sha256)
        except images.Unreadable as problem:
            problems[photo.sha256] = str(problem)
    if not hashes:
        return Decoded([], problems, {}, None)
    inputs = {framing: torch.stack([own[framing] for own in framed]) for framing in set(framings)}
    small = thumbnails(inputs[thumbnails_of], images.THUMBNAIL) if thumbnails_of else None
    return Decoded(hashes, problems, inputs, small)


def _frame(photo: Photo, framings: Collection[Framing]) -> dict[Framing, Tensor]:
    file, box = images.without_box(photo.path)
    data = images.read_bytes(file)
    if images.view_hash(hashlib.sha256(data).hexdigest(), box) != photo.sha256:
        raise ShiftsetError(f"{file} has changed since it was listed. Run `shiftset scan` again.")
    views = {side: _view(data, box, side, photo.subject) for side in {framing.least_side for framing in framings}}
    return {framing: framing.apply(views[framing.least_side]) for framing in set(framings)}


def _view(data: bytes, box: str, least_side: int, subject: Square | None) -> Image.Image:
    if subject is None:
        return images.decode_view(data, box, least_side)
    return subject.cut_from(images.decode_view(data, box, round(least_side / subject.side)))
