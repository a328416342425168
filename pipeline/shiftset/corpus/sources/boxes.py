"""Which part of each photo models see: its centre square, the whole frame, or the box around its animal."""

import re
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.listing import Listing
from shiftset.corpus.sources.names import without_missing
from shiftset.io.errors import ShiftsetError
from shiftset.io.images import WHOLE, Unreadable, upright_size

BOX_HEADINGS = ("box", "bbox")
NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
LARGEST_SHARE = 1.5  # a detector's shares can pass 1 a little; a box with a larger number is in pixels


def choose_boxes(listing: Listing, crop: str | None) -> Listing:
    """Give the photos a `box`, unless models are to see their centre squares."""
    photos = listing.photos
    if crop == "box":
        given = photos["box"] if "box" in photos else pd.Series("", photos.index)
        if (given == "").all():
            raise ShiftsetError("source.crop asks for boxes, and none of the source's photos has one. Set it to null.")
        boxes = [_in_shares(box, listing.root / path) if box else WHOLE for box, path in zip(given, photos["path"])]
        listing.photos = photos.assign(box=pd.array(boxes, dtype="str"))
        whole = boxes.count(WHOLE)
        others = f" The other {whole:,} are seen whole." if whole else ""
        listing.facts.append(f"{len(boxes) - whole:,} photos are cropped to their largest box.{others}")
    elif crop == "whole" or (crop is None and listing.traps):
        listing.photos = photos.assign(box=WHOLE)
        listing.facts.append("Models see the whole of each frame, in place of its centre square (source.crop).")
    return listing


def largest_boxes(boxes: pd.Series, photos: pd.Series) -> pd.Series:
    """For each row, the largest box among the rows of its photo, or "". A box is left, top, width and height."""
    given = without_missing(boxes)
    sides = {text: [float(number) for number in NUMBER.findall(text)] for text in given.unique()}
    if wrong := [text for text, numbers in sides.items() if len(numbers) not in (0, 4)]:
        raise ShiftsetError(f"The box {wrong[0]!r} is not four numbers. Give left, top, width and height.")
    areas = {text: max(box[2], 0) * max(box[3], 0) if box else 0 for text, box in sides.items()}
    rows = pd.DataFrame({"photo": photos, "box": given, "area": given.map(areas)})
    largest = rows[rows["area"] > 0].sort_values(["area", "box"]).groupby("photo")["box"].last()
    return photos.map(largest).astype("str").fillna("")


def _in_shares(box: str, file: Path) -> str:
    """The box within the frame, as `PhotoFile` holds it."""
    x, y, width, height = map(float, NUMBER.findall(box))
    frame = (1, 1)
    if max(x, y, width, height) > LARGEST_SHARE:
        try:
            frame = upright_size(file)
        except Unreadable:  # embed will say so
            return WHOLE
    left, right = (min(max(edge / frame[0], 0), 1) for edge in (x, x + width))
    top, bottom = (min(max(edge / frame[1], 0), 1) for edge in (y, y + height))
    if right <= left or bottom <= top:
        return WHOLE
    return " ".join(f"{round(share, 4):g}" for share in (left, top, right - left, bottom - top))
