"""Boxes around animals, from the numbers that a source gives to shares of the upright photo."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.corpus.sources.names import without_missing
from shiftset.corpus.sources.records import ask
from shiftset.io.errors import ShiftsetError
from shiftset.io.images import WHOLE, Unreadable, upright_size
from shiftset.params import Source

NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
LARGEST_SHARE = 1.5  # a detector's shares can pass 1 a little; a box with a larger number is in pixels
MARGIN = 0.02  # of the frame, by which a box may pass its edge, and a size differ
SLIPS = 0.1  # the share of boxes that may be wrong without casting doubt on how to read them all
MEANINGS = {
    "sizes": "They are left, top, width and height",
    "corners": "They are left, top, right and bottom",
    "centres": "They are the centre's x and y, width and height",
}


def largest_boxes(texts: pd.Series, paths: pd.Series, stated: pd.DataFrame, root: Path, source: Source) -> pd.Series:
    """For each row, its photo's largest box as `PhotoFile` holds it. `stated` has the source's width and height."""
    sides = without_missing(texts).map(NUMBER.findall)
    if len(wrong := texts[~sides.map(len).isin([0, 4])]):
        raise ShiftsetError(f"The box {wrong.iloc[0]!r} is not four numbers. Give left, top, width and height.")
    sides = sides[sides.map(len) == 4]
    if sides.empty:
        raise ShiftsetError("source.crop asks for boxes, and none of the source's photos has one. Set it to null.")
    numbers = np.array(sides.tolist(), float)
    files = paths[sides.index]
    frames = _frames(numbers, files, stated.loc[sides.index].to_numpy(float), root, source)
    shares = numbers / np.tile(frames, 2)
    edges = _edges(shares, source.boxes or _meaning(shares, texts[sides.index])).clip(0, 1)

    boxes = pd.DataFrame(np.hstack([edges[:, :2], edges[:, 2:] - edges[:, :2]]), files.to_numpy())
    boxes = boxes[(boxes[2] > 0) & (boxes[3] > 0)]
    ordered = boxes.assign(area=boxes[2] * boxes[3]).sort_values(["area", 0, 1, 2]).drop(columns="area")
    largest = {path: " ".join(f"{round(share, 4):g}" for share in box) for path, *box in ordered.itertuples()}
    return paths.map(largest).fillna(WHOLE).astype("str")


def _frames(numbers: np.ndarray, paths: pd.Series, stated: np.ndarray, root: Path, source: Source) -> np.ndarray:
    """[box, 2]: the width and height that its numbers refer to, or NaN. A stated size also fits a reduced copy."""
    in_pixels = numbers.max(axis=1) > LARGEST_SHARE
    sizes = {}
    for path in paths[in_pixels].unique():
        with suppress(Unreadable):  # embed will say so
            sizes[path] = upright_size(root / path)
    actual = np.array([sizes.get(path, (np.nan, np.nan)) for path in paths], float)
    stated = np.where(stated > 0, stated, actual)
    scale = stated / actual
    differs = (abs(scale - 1) > MARGIN).any(axis=1)
    is_scaled_copy = (abs(scale[differs, 0] / scale[differs, 1] - 1) <= MARGIN).all()
    fits_the_photos = (numbers[:, :2] + numbers[:, 2:] <= actual * (1 + MARGIN))[differs].all()
    if source.box_frame is None and differs.any() and (fits_the_photos or not is_scaled_copy):
        row = differs.argmax()
        raise ask(
            f"{paths[differs].nunique():,} photos are not of the size that the source states: {paths.iloc[row]} is "
            f"{actual[row, 0]:g} × {actual[row, 1]:g}, and not {stated[row, 0]:g} × {stated[row, 1]:g}.",
            {
                "The photos were resized after the boxes were drawn": {"box_frame": "stated"},
                "The boxes are in pixels of the photos as they are": {"box_frame": "photo"},
            },
        )
    return np.where(in_pixels[:, None], actual if source.box_frame == "photo" else stated, 1)


def _edges(shares: np.ndarray, meaning: str) -> np.ndarray:
    """[box, 4]: left, top, right and bottom."""
    if meaning == "corners":
        return shares
    start = shares[:, :2] - (shares[:, 2:] / 2 if meaning == "centres" else 0)
    return np.hstack([start, start + shares[:, 2:]])


def _meaning(shares: np.ndarray, texts: pd.Series) -> str:
    """Sizes, unless boxes then fall outside their photos: many of them, or a few where another meaning fits all."""
    outside = {}
    for meaning in MEANINGS:
        edges = _edges(shares, meaning)
        outside[meaning] = (abs(edges - 0.5) > 0.5 + MARGIN).any(axis=1) | (edges[:, 2:] < edges[:, :2]).any(axis=1)
    as_sizes = outside["sizes"]
    if as_sizes.mean() <= SLIPS and (as_sizes.sum() < 3 or all(boxes.any() for boxes in outside.values())):
        return "sizes"
    readings = {
        f"{MEANINGS[meaning]}, which cuts off {boxes.sum():,}": {"boxes": meaning}
        for meaning, boxes in sorted(outside.items(), key=lambda item: item[1].sum())
        if meaning == "sizes" or boxes.sum() < as_sizes.sum()
    }
    problem = f"{as_sizes.sum():,} of {len(shares):,} boxes fall outside their photos"
    raise ask(f"{problem}, as {texts[as_sizes].iloc[0]} does. What are the four numbers?", readings)
