"""From a file's bytes to the square that the model sees and the training image."""

import warnings

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from shiftset.core import images

Views = tuple[Tensor, Tensor]  # (size, size, 3) and (64, 64, 3), both uint8
Decoded = list[Views | images.Unreadable]


def with_pillow(files: list[bytes], size: int, interpolation: str, device: torch.device) -> Decoded:
    decoded: Decoded = []
    for data in files:
        try:
            view = images.square(images.decode(data), size, Image.Resampling[interpolation.upper()])
            decoded.append((torch.from_numpy(np.array(view)), torch.tensor(images.thumbnail(view))))
        except images.Unreadable as problem:
            decoded.append(problem)
    return decoded


def on_device(files: list[bytes], size: int, interpolation: str, device: torch.device) -> Decoded:
    """Decode plain JPEGs as one batch and resize them on the device. Every other file goes to Pillow."""
    plain = [row for row, data in enumerate(files) if images.is_plain_jpeg(data)]
    photos = dict(zip(plain, _decode_jpegs([files[row] for row in plain], device)))
    decoded: Decoded = []
    for row, data in enumerate(files):
        if (photo := photos.get(row)) is None:
            decoded += with_pillow([data], size, interpolation, device)
            continue
        wide, high, left, top = images.crop_box(photo.shape[2], photo.shape[1], size)
        view = _resize(photo.to(device), high, wide, interpolation)[:, top : top + size, left : left + size]
        small = _resize(view, images.THUMBNAIL, images.THUMBNAIL, "bilinear")
        decoded.append((view.permute(1, 2, 0), small.permute(1, 2, 0)))
    return decoded


DECODERS = {"pillow": with_pillow, "device": on_device}


def _decode_jpegs(files: list[bytes], device: torch.device) -> list[Tensor | None]:
    """One bad file fails a whole batch, so a batch that fails is halved until that file is alone."""
    from torchvision.io import decode_jpeg

    if not files:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            buffers = [torch.frombuffer(data, dtype=torch.uint8) for data in files]
            return list(decode_jpeg(buffers, device=device if device.type == "cuda" else "cpu"))
    except RuntimeError:
        half = len(files) // 2
        return _decode_jpegs(files[:half], device) + _decode_jpegs(files[half:], device) if half else [None]


def _resize(photo: Tensor, height: int, width: int, mode: str) -> Tensor:
    """As Pillow does it: across, round, then down."""
    for shape in ((photo.shape[1], width), (height, width)):
        photo = interpolate(photo[None].float(), shape, mode=mode, antialias=True)[0].round().clamp(0, 255)
    return photo.to(torch.uint8)
