"""All that the page's script knows: each photo, the views, the decisions so far, and where the originals are."""

import base64
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from PIL import Image

from shiftset.corpus.decisions import DECISION, ENVIRONMENT, LABELS, labels_value, values_about
from shiftset.corpus.environments.limits import BY_TIME
from shiftset.corpus.history import History
from shiftset.io.images import WHOLE, Unreadable, cropped, decode, read_bytes
from shiftset.io.machine import cores
from shiftset.report.sections import shown_environments
from shiftset.report.views import Dataset, View, removal_notes
from shiftset.schema.common_names import with_common_names
from shiftset.schema.features import Features, boxes_of
from shiftset.schema.taxonomy import UNKNOWN
from shiftset.schema.workspace import Workspace

ROOM = 12_000_000  # bytes for the catalogue with its pictures, which leaves the page under 15 MB
STRIP = 6  # photos in a row of cards
TILES = 18  # photos in a sample of an environment or manifest


SIDE = 240  # pixels
MOST_READ = 400e6  # bytes of originals, which bounds the time that decoding takes
MOST_THUMBNAILS = 2500  # which bounds the time that encoding them takes
SHARE_FOR_PREVIEWS = 0.7  # of the room


def catalogue(work: Workspace, data: Dataset, views: dict[str, View]) -> dict[str, Any]:
    photos = data.photos
    notes = removal_notes(data)
    source = work.source_root()
    parts = photos["path"].str.rpartition("/")
    folder, folders = pd.factorize(parts[0] + parts[1])
    taxon, filed_taxon, taxa = _taxa(data)
    latest = History(work).latest()[["value", "decided"]]
    listed = {
        "workspace": work.root.absolute().as_posix(),
        "roots": [quote(Path(os.path.relpath(source, work.report.parent)).as_posix()), source.absolute().as_uri()],
        "folders": folders.tolist(),
        "taxa": taxa,
        "environments": data.clustering.names,
        "movable": data.clustering.features not in BY_TIME,
        "ranks": [data.design.class_rank, data.design.kind_rank],
        "choices": _choices(data),
        "filed": {
            number: {"taxon": filed_taxon[number], "environment": int(data.filed["environment"][number])}
            for number in data.corrected.index.tolist()
        },
        "photos": {"folder": folder.tolist(), "file": parts[2].tolist(), "taxon": taxon}
        | {name: photos[name].tolist() for name in ("environment", "manifest", "reason")}
        | {name: photos[name].astype(int).tolist() for name in ("kept", "typical")},
        "boxes": {number: box for number, box in enumerate(boxes_of(photos)) if box not in ("", WHOLE)},
        "notes": notes,
        "views": [{"name": name} | _packed(view) for name, view in views.items()],
        "decisions": {about: values_about(latest, about).to_dict("index") for about in (DECISION, LABELS, ENVIRONMENT)},
        "sizes": {"strip": STRIP, "tiles": TILES},
    }
    room = ROOM - len(json.dumps(listed, separators=(",", ":")))
    return listed | carried(work, photos, _seen_first(data, views, notes), room)


def _packed(view: View) -> dict[str, Any]:
    """The view with each distinct note once, and each photo's number among them, so a list of any length is small."""
    noted, distinct = pd.factorize(pd.Series([json.dumps(note) for note in view.notes], dtype="str"))
    return vars(view) | {"notes": [json.loads(note) for note in distinct], "noted": noted.tolist()}


def _taxa(data: Dataset) -> tuple[list[int], list[int], list[dict[str, str]]]:
    """Each photo's number among the distinct taxa, the same before any correction, and those taxa.

    A taxon has its `class`, `kind`, finest `name` and `lineage`.
    """
    design = data.design
    both = pd.concat([data.photos[design.levels], data.filed[design.levels]])
    numbers, distinct = pd.MultiIndex.from_frame(both).factorize()
    taxa = []
    for names in distinct:
        known = {level: with_common_names(name) for level, name in zip(design.levels, names) if name not in UNKNOWN}
        finest = [*known.values()][-1] if known else "Unnamed"
        above = [known[level] for level in (design.class_rank, design.kind_rank) if known.get(level, finest) != finest]
        ranked = {"class": known.get(design.class_rank, "Unnamed"), "kind": known.get(design.kind_rank, "")}
        taxa.append(ranked | {"name": finest, "lineage": " › ".join(above)})
    now, filed = np.split(numbers, 2)
    return now.tolist(), filed.tolist(), taxa


def _choices(data: Dataset) -> list[dict[str, Any]]:
    """The classes and kinds that a photo can be given, each with the `labels` that say so in a review.

    A class is `unfinished` if the manifests take its photos only with a kind.
    """
    design = data.design
    down_to_class = design.levels[: design.levels.index(design.class_rank) + 1]
    named = data.filed[~data.filed[design.class_rank].isin(UNKNOWN)]
    lineages = named[down_to_class].drop_duplicates()
    homonyms = set(lineages[design.class_rank][lineages[design.class_rank].duplicated()])
    choices = []
    for name, own in named.groupby(design.class_rank):
        # Only where one name occurs under several coarser ones does a correction need those too.
        levels = down_to_class if name in homonyms else [design.class_rank]
        for lineage, members in own.groupby(levels):
            labels = {level: each for level, each in zip(levels, lineage) if each not in UNKNOWN}
            kinds = sorted(set(members[design.kind_rank]) - set(UNKNOWN)) if design.kind_rank else []
            choices.append(
                {
                    "name": with_common_names(name),
                    "title": with_common_names(" › ".join(labels.values())),
                    "labels": labels_value(labels),
                    "unfinished": bool(kinds) and name in design.labels,
                    "kinds": [
                        {"name": with_common_names(kind), "labels": labels_value(labels | {design.kind_rank: kind})}
                        for kind in kinds
                    ],
                }
            )
    return choices


def _seen_first(data: Dataset, views: dict[str, View], notes: dict[int, dict[str, Any]]) -> list[int]:
    """The photos that are on the page before anyone asks for more."""
    first = []
    for name, view in views.items():
        if not name.startswith("spared/"):
            first += (sorted(view.photos) if name.startswith("removed") else view.photos)[:STRIP]
    first += [notes[number]["other"] for number in first if "other" in notes.get(number, {})]
    members = data.members[data.members["environment"].isin(shown_environments(data))]
    listed = data.photos[data.photos["manifest"] != ""]
    return [*first, *members.groupby("environment").head(TILES).index, *listed.groupby("manifest").head(TILES).index]


def carried(work: Workspace, photos: pd.DataFrame, first: list[int], room: int) -> dict[str, dict[int, str]]:
    """In `room` bytes: `previews` of the `first` photos, and `thumbnails` from the feature store of some others."""
    readable = photos[photos["reason"] != "unreadable"]
    first = [number for number in dict.fromkeys(first) if number in readable.index]
    root = work.source_root()
    files = [root / path for path in photos["path"][first]]
    affordable = np.cumsum([_size(file) for file in files]) <= MOST_READ
    with ThreadPoolExecutor(cores()) as pool:
        made = zip(first, pool.map(preview, files[: affordable.sum()]))
        previews = _within(((number, text) for number, text in made if text), room * SHARE_FOR_PREVIEWS)

    removed = readable.index[~readable["kept"] | (readable["reason"] != "")]
    others = [number for number in dict.fromkeys([*first, *removed, *readable.index]) if number not in previews]
    pixels = Features(work.features)["pixels"]
    small = ((int(n), data_address(Image.fromarray(pixels[photos["row"][n]]))) for n in others[:MOST_THUMBNAILS])
    return {"previews": previews, "thumbnails": _within(small, room - sum(map(len, previews.values())))}


def data_address(image: Image.Image) -> str:
    image.save(data := BytesIO(), "JPEG", quality=70, optimize=True, comment=b"", xmp=b"")  # either may say where
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def preview(file: Path, box: str = "") -> str:
    try:
        image = cropped(decode(read_bytes(file), 2 * SIDE if box in ("", WHOLE) else None), box)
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
