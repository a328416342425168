"""Resizing and cropping a photo as its encoder's library does.

torchvision resizes uint8 tensors with Pillow's filters, about six times as fast as Pillow and to within a level or two.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import center_crop, resize

MAX_ASPECT = 15  # longer photos are cut first, since resizing all of a very long one would take gigabytes
# A large JPEG is decoded at a half, a quarter or an eighth of its size, while it stays this much larger than needed.
OVERSAMPLING = 1.5
SHARED_SIDE = 448  # pixels that are always decoded, so that encoders of the usual sizes share one decoding


@dataclass(frozen=True)
class Framing:
    """A resize towards `scaled`, then a centre crop to `size`. Both are (height, width)."""

    size: tuple[int, int]
    scaled: tuple[int, int]
    fit: Literal["shortest", "longest", "squash"] = "shortest"  # the side that is made to match `scaled`, or both
    interpolation: str = "bicubic"
    border: tuple[int, ...] = (0, 0, 0)  # the colour around a photo that is fitted by its longest side

    def __post_init__(self) -> None:
        if self.fit != "longest":  # no border shows, so framings that differ in it alone are equal
            object.__setattr__(self, "border", (0, 0, 0))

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
            pixels = center_crop(pixels, [min(image.height, longest), min(image.width, longest)])
        pixels = resize(pixels, self._resized(*pixels.shape[1:]), InterpolationMode(self.interpolation))
        if self.fit != "longest":
            return center_crop(pixels, list(self.size)).permute(1, 2, 0)
        border = torch.tensor(self.border, dtype=torch.uint8).view(3, 1, 1)  # center_crop pads with zeros
        return (center_crop(pixels - border, list(self.size)) + border).permute(1, 2, 0)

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
    reduced = resize(squares.permute(0, 3, 1, 2), [side, side], InterpolationMode.BILINEAR)
    return reduced.permute(0, 2, 3, 1).contiguous()
