"""All that the page's script knows: each photo, the views, the decisions so far, and where the originals are."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from shiftset.core.boxes import boxes_of
from shiftset.core.images import WHOLE
from shiftset.core.taxonomy import UNKNOWN
from shiftset.core.workspace import Workspace
from shiftset.review.dataset import Dataset
from shiftset.review.history import History
from shiftset.review.names import with_common_names
from shiftset.review.pictures import carried
from shiftset.review.sections import shown_environments
from shiftset.review.views import View, removal_notes

ROOM = 12_000_000  # bytes for the catalogue with its pictures, which leaves the page under 15 MB
STRIP = 6  # photos in a row of cards
TILES = 18  # photos in a sample of an environment or manifest


def catalogue(work: Workspace, data: Dataset, views: dict[str, View]) -> dict[str, Any]:
    photos, notes, source = data.photos, removal_notes(data), work.source_root()
    parts = photos["path"].str.rpartition("/")
    folder, folders = pd.factorize(parts[0] + parts[1])
    taxon, taxa = _taxa(data)
    listed = {
        "workspace": work.root.absolute().as_posix(),
        "roots": [quote(Path(os.path.relpath(source, work.report.parent)).as_posix()), source.absolute().as_uri()],
        "folders": folders.tolist(),
        "taxa": taxa,
        "environments": data.clustering["names"],
        "photos": {"folder": folder.tolist(), "file": parts[2].tolist(), "taxon": taxon}
        | {name: photos[name].tolist() for name in ("environment", "manifest", "reason")}
        | {name: photos[name].astype(int).tolist() for name in ("kept", "typical")},
        "boxes": {number: box for number, box in enumerate(boxes_of(photos)) if box not in ("", WHOLE)},
        "notes": notes,
        "views": [{"name": name} | vars(view) for name, view in views.items()],
        "decisions": History(work).latest().to_dict("index"),
        "sizes": {"strip": STRIP, "tiles": TILES},
    }
    room = ROOM - len(json.dumps(listed, separators=(",", ":")))
    return listed | carried(work, photos, _seen_first(data, views, notes), room)


def _taxa(data: Dataset) -> tuple[list[int], list[dict[str, str]]]:
    """Each photo's number among the distinct taxa, and their `class`, finest `name` and `lineage`."""
    design = data.design
    numbers, distinct = pd.MultiIndex.from_frame(data.photos[design.levels]).factorize()
    taxa = []
    for names in distinct:
        known = {level: with_common_names(name) for level, name in zip(design.levels, names) if name not in UNKNOWN}
        finest = [*known.values()][-1] if known else "Unnamed"
        above = [known[level] for level in (design.class_rank, design.kind_rank) if known.get(level, finest) != finest]
        taxa.append({"class": known.get(design.class_rank, "Unnamed"), "name": finest, "lineage": " › ".join(above)})
    return numbers.tolist(), taxa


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
