"""Resizing and cropping a photo as its encoder's library does.

torch resizes uint8 tensors with Pillow's filters, about six times as fast as Pillow and to within a level or two.
"""

import hashlib
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, pad

from shiftset.encoders.spec import Photo
from shiftset.encoders.zoom import Square
from shiftset.io import images
from shiftset.io.errors import ShiftsetError

MAX_ASPECT = 15  # longer photos are cut first, since resizing all of a very long one would take gigabytes
# A large JPEG is decoded at a half, a quarter or an eighth of its size, while it stays this much larger than needed.
OVERSAMPLING = 1.5
SHARED_SIDE = 448  # pixels that are always decoded, so that encoders of the usual sizes all see the same picture


@dataclass(frozen=True)
class Framing:
    """A resize towards `scaled`, then a centre crop to `size`. Both are (height, width)."""

    size: tuple[int, int]
    scaled: tuple[int, int]
    fit: Literal["shortest", "longest", "squash"] = "shortest"  # the side that is made to match `scaled`, or both
    interpolation: str = "bicubic"
    border: tuple[int, ...] = (0, 0, 0)  # the colour around a photo that is fitted by its longest side

    @classmethod
    def square(cls, side: int) -> Self:
        """The centre square, as CLIP takes it."""
        return cls((side, side), (side, side))

    @property
    def least_side(self) -> int:
        """How small a photo's shorter side may be decoded."""
        return max(SHARED_SIDE, round(OVERSAMPLING * max(self.scaled)))

    def apply(self, image: Image.Image) -> Tensor:
        """An RGB photo as (height, width, 3) uint8."""
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)
        longest = MAX_ASPECT * min(image.size)
        if max(image.size) > longest:
            pixels = _centre(pixels, (min(image.height, longest), min(image.width, longest)))
        pixels = _resize(pixels[None], self._resized(*pixels.shape[1:]), self.interpolation)[0]
        if self.fit != "longest":
            return _centre(pixels, self.size).permute(1, 2, 0)
        border = torch.tensor(self.border, dtype=torch.uint8).view(3, 1, 1)
        return (_centre(pixels - border, self.size) + border).permute(1, 2, 0)

    def stack(self, images: list[Image.Image]) -> Tensor:
        """RGB photos as (photos, height, width, 3) uint8."""
        return torch.stack([self.apply(image) for image in images])

    def _resized(self, height: int, width: int) -> list[int]:
        """The size before cropping. torchvision rounds down, where timm's and open_clip's own resize rounds off."""
        if self.fit == "squash":
            return list(self.scaled)
        if self.fit == "shortest" and self.scaled[0] == self.scaled[1]:
            return [int(self.scaled[0] * side / min(height, width)) for side in (height, width)]
        ratios = height / self.scaled[0], width / self.scaled[1]
        ratio = max(ratios) if self.fit == "longest" else min(ratios)
        return [max(1, round(side / ratio)) for side in (height, width)]


def thumbnails(squares: Tensor, side: int) -> Tensor:
    """The training images: (photos, height, width, 3) uint8, reduced to `side`."""
    return _resize(squares.permute(0, 3, 1, 2), [side, side], "bilinear").permute(0, 2, 3, 1).contiguous()


def _resize(pixels: Tensor, size: list[int], interpolation: str) -> Tensor:
    """(photos, 3, height, width) uint8. This is torchvision's resize, which takes seconds to import."""
    in_rows = pixels.permute(0, 2, 3, 1).contiguous()
    channels_last = in_rows.view(-1).view(in_rows.shape).permute(0, 3, 1, 2)  # the layout that has SIMD code
    return interpolate(channels_last, size, mode=interpolation, antialias=interpolation != "nearest")


def _centre(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """Cut to `size` or padded with zeros, at the offsets of torchvision's centre crop."""
    margins = []
    for have, want in zip(pixels.shape[:0:-1], size[::-1]):
        before = (want - have) // 2 if want > have else -round((have - want) / 2)
        margins += [before, want - have - before]
    return pad(pixels, margins)


class Decoded(NamedTuple):
    hashes: list[str]  # of the readable photos, which the tensors have a row for
    problems: dict[str, str]  # why the others are not, by hash
    inputs: Tensor | None  # (photos, height, width, 3) uint8
    thumbnails: Tensor | None  # (photos, 64, 64, 3) uint8


def decode_photos(photos: list[Photo], framing: Framing, with_thumbnails: bool) -> Decoded:
    hashes = []
    problems = {}
    framed = []
    for photo in photos:
        try:
            framed.append(_frame(photo, framing))
            hashes.append(photo.sha256)
        except images.Unreadable as problem:
            problems[photo.sha256] = str(problem)
    if not hashes:
        return Decoded([], problems, None, None)
    inputs = torch.stack(framed)
    return Decoded(hashes, problems, inputs, thumbnails(inputs, images.THUMBNAIL) if with_thumbnails else None)


def _frame(photo: Photo, framing: Framing) -> Tensor:
    file = images.PhotoFile.of(photo.file)
    data = images.read_bytes(file.path)
    if images.view_hash(hashlib.sha256(data).hexdigest(), file.box) != photo.sha256:
        raise ShiftsetError(f"{file} has changed since it was listed. Run `shiftset scan` again.")
    return framing.apply(_view(data, file.box, framing.least_side, photo.subject))


def _view(data: bytes, box: str, least_side: int, subject: Square | None) -> Image.Image:
    if subject is None:
        return images.decode_view(data, box, least_side)
    return subject.cut_from(images.decode_view(data, box, round(least_side / subject.side)))
