"""Licence, rights holder, date and coordinates from iNaturalist's JSON file."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from shiftset.core.errors import ShiftsetError
from shiftset.core.files import atomic, hash_changed, read_json
from shiftset.scan.details import read_coordinates
from shiftset.scan.listing import COORDINATES
from shiftset.scan.walk import tails

DETAILS = ("license", "rights_holder", "date")
RENAMED = {"2021_valid": "val", "2021_train_mini": "train_mini", "2021_train": "train"}  # by torchvision


def find_json(root: Path, path: str) -> Path | None:
    """The JSON file beside or inside the tree that the photo at `path` is in."""
    tree = (root / path).parents[1]
    names = [f"{RENAMED.get(tree.name, tree.name)}.json", "val.json"]
    return next((file for name in names for file in (tree.parent / name, tree / name) if file.is_file()), None)


def read_credits(file: Path, paths: pd.Series, scratch: Path) -> pd.DataFrame:
    """The details of each path, empty where the file has none. The file is parsed once and kept in `scratch`."""
    parsed = scratch / f"details-{hash_changed([str(file)], scratch / 'credits.json')[0]}.parquet"
    table = None
    with suppress(OSError, ValueError):
        table = pd.read_parquet(parsed)
    if table is None:
        table = _parse(file)
        with atomic(parsed) as temporary:
            table.to_parquet(temporary)
    return table.reindex(tails(paths)).fillna(dict.fromkeys(DETAILS, "")).set_index(paths.index)


def _parse(file: Path) -> pd.DataFrame:
    document = read_json(file)
    try:
        licences = {licence["id"]: licence["name"] for licence in document.get("licenses", [])}
        images = pd.DataFrame(document["images"], columns=["file_name", *DETAILS, *COORDINATES])
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ShiftsetError(f"{file} is not iNaturalist's list of images. Replace it, or move it away.") from error
    images = images.dropna(subset="file_name")
    images["license"] = images["license"].map(licences)
    images = images.astype("str").fillna("").set_index(tails(images["file_name"].astype("str")))
    images = images[~images.index.duplicated()]
    return images[list(DETAILS)].join(read_coordinates(images["latitude"], images["longitude"]))
