"""A benchmark's id. It is made from what the manifests say, so saving one from a spreadsheet does not change it."""

import hashlib
import json
import unicodedata
from dataclasses import asdict, replace
from importlib.metadata import version

import pandas as pd

from shiftset.core.design import Design
from shiftset.core.errors import some
from shiftset.core.manifests import MANIFESTS
from shiftset.core.taxonomy import spelling_key

# With the levels, these are all that can change a score. Credits and environments' names are not among them.
DECISIVE = ("label", "environment", "sha256", "borrowed", "typical", "group", "part", "box")


def sealed(design: Design, rows: pd.DataFrame) -> Design:
    """The design with the id, hashes and counts of these rows, which have a column `manifest`."""
    manifests = {name: _describe(rows[rows["manifest"] == name], design) for name in MANIFESTS}
    hashes = [manifest["content_sha256"] for manifest in manifests.values()]
    meaning: list[object] = [
        design.task,
        design.classes,
        design.class_rank,
        design.kind_rank,
        design.train_environments,
    ]
    meaning += [asdict(design.shortcut)] if design.shortcut else []
    digest = hashlib.sha256(json.dumps([hashes, meaning]).encode()).hexdigest()
    return replace(design, id=f"ss-{digest[:16]}", manifests=manifests, shiftset_version=version("shiftset"))


def _describe(rows: pd.DataFrame, design: Design) -> dict[str, object]:
    columns = [[unicodedata.normalize("NFC", path) for path in rows["path"].tolist()]]
    columns += [rows[name].astype("str").tolist() for name in DECISIVE if name in rows]
    for level in design.levels:
        columns.append(rows[level].map({name: spelling_key(name) for name in rows[level].unique()}).tolist())
    text = "\n".join(sorted("\t".join(cells) for cells in zip(*columns)))
    kinds = design.kind_of(rows).value_counts().sort_index()
    return {"content_sha256": hashlib.sha256(text.encode()).hexdigest(), "rows": len(rows), "kinds": kinds.to_dict()}


def differences(recorded: Design, actual: Design) -> list[str]:
    """How the manifests, as `sealed` found them, differ from what benchmark.json records. Format 1 records nothing."""
    if not recorded.id or recorded.id == actual.id:
        return []
    lines = []
    for name, now in actual.manifests.items():
        then = recorded.manifests.get(name, {})
        if then.get("content_sha256") == now["content_sha256"]:
            continue
        changes = pd.Series(now["kinds"], dtype=int).sub(pd.Series(then.get("kinds", {}), dtype=int), fill_value=0)
        counts = [f"{abs(int(n))} {'more' if n > 0 else 'fewer'} of {kind}" for kind, n in changes.items() if n]
        lines.append(f"{name}.csv has {some(counts)}" if counts else f"{name}.csv has rows that were edited or swapped")
    return lines or ["benchmark.json has been edited"]
