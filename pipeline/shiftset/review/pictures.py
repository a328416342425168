"""The copies of photos that a page carries, for when the originals are not at hand."""

import base64
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from shiftset.core.features import Features
from shiftset.core.images import Unreadable, decode, read_bytes
from shiftset.core.machine import cores
from shiftset.core.workspace import Workspace

SIDE = 240  # pixels
MOST_READ = 400e6  # bytes of originals, which bounds the time that decoding takes
MOST_THUMBNAILS = 2500  # which bounds the time that encoding them takes
SHARE_FOR_PREVIEWS = 0.7  # of the room


def carried(work: Workspace, photos: pd.DataFrame, first: list[int], room: int) -> dict[str, dict[int, str]]:
    """In `room` bytes: `previews` of the `first` photos, and `thumbnails` from the feature store of some others."""
    readable = photos[photos["reason"] != "unreadable"]
    first = [number for number in dict.fromkeys(first) if number in readable.index]
    root = work.source_root()
    files = [root / path for path in photos["path"][first]]
    affordable = np.cumsum([_size(file) for file in files]) <= MOST_READ
    with ThreadPoolExecutor(cores()) as pool:
        made = zip(first, pool.map(_preview, files[: affordable.sum()]))
        previews = _within(((number, text) for number, text in made if text), room * SHARE_FOR_PREVIEWS)

    removed = readable.index[~readable["kept"] | (readable["reason"] != "")]
    others = [number for number in dict.fromkeys([*first, *removed, *readable.index]) if number not in previews]
    pixels = Features(work.features)["pixels"]
    small = ((int(n), data_address(Image.fromarray(pixels[photos["row"][n]]))) for n in others[:MOST_THUMBNAILS])
    return {"previews": previews, "thumbnails": _within(small, room - sum(map(len, previews.values())))}


def data_address(image: Image.Image) -> str:
    image.save(data := BytesIO(), "JPEG", quality=70, optimize=True, comment=b"", xmp=b"")  # either may say where
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def _preview(file: Path) -> str:
    try:
        image = decode(read_bytes(file), 2 * SIDE)
    except Unreadable:
        return ""
    image.thumbnail((SIDE, SIDE))
    return data_address(image)


def _size(file: Path) -> int:
    with suppress(OSError):
        return file.stat().st_size
    return 0


def _within(addresses: Iterable[tuple[int, str]], room: float) -> dict[int, str]:
    taken = {}
    for number, address in addresses:
        if (room := room - len(address)) < 0:
            break
        taken[number] = address
    return taken
