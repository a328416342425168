"""What the sections on environments, manifests and removals show."""

from typing import Any

import pandas as pd

from shiftset.report.cells import Cell, Table, count, figure, written
from shiftset.report.views import Dataset, reason_of
from shiftset.schema.common_names import with_common_names
from shiftset.schema.manifests import MANIFESTS

ENVIRONMENTS_SHOWN = 24  # with a sample of photos; the table lists them all
CLASSES_NAMED = 4
GROUPED_BY = {
    "scene": "what surrounds the subject",
    "appearance": "how they look, whatever their class",
    "embedding": "their whole appearance",
    "place": "where they were taken",
    "season": "the time of year",
    "year": "the year",
}


def shown_environments(data: Dataset) -> list[int]:
    """Those that get a sample: the largest, with half of the places reserved for training ones."""
    by_size = data.members["environment"].value_counts().index.tolist()
    training = [number for number in by_size if number in data.design.train_environments]
    return sorted(list(dict.fromkeys([*training[: ENVIRONMENTS_SHOWN // 2], *by_size]))[:ENVIRONMENTS_SHOWN])


def environments(data: Dataset) -> dict[str, Any]:
    shown = shown_environments(data)
    clustering = data.clustering
    rows: list[dict[str, Cell | str]] = []
    samples = []
    for number, photos in data.members.groupby("environment"):
        name = clustering.names[number]
        training = number in data.design.train_environments
        shows = {"view": "kept", "environment": int(number)}
        make_up = _make_up(photos[data.design.class_rank])
        rows.append(
            {
                "No.": Cell(str(number), number),
                "Environment": Cell(name, shaded=training),
                "Used for": "training" if training else "testing",
                "Photos": count(len(photos), shows),
                "Typical": figure(photos["typical"].mean(), ".0%"),
                "Commonest classes": make_up,
            }
        )
        if number in shown:
            samples.append({"title": f"{number} · {name}", "training": training, "note": make_up, "shows": shows})
    terms = {"Typical": "the share that clearly belongs there. Only those count when surroundings are compared."}
    table = Table("Environments", "../manifests/environments.csv", rows, "Training ones are shaded.", terms=terms)
    by = "" if clustering.given else GROUPED_BY[clustering.features]
    return {"table": table, "samples": samples, "grouped_by": by}


def manifests(data: Dataset) -> dict[str, Any]:
    rows: list[dict[str, Cell | str]] = []
    samples = []
    for name, meaning in MANIFESTS.items():
        if len(own := data.rows[data.rows["manifest"] == name]):
            shows = {"view": "kept", "manifest": name}
            make_up = _make_up(own[data.design.class_rank])
            photos = count(len(own), shows)
            rows.append({"Manifest": name, "Holds": meaning, "Photos": photos, "Commonest classes": make_up})
            samples.append({"title": f"{name}.csv", "training": False, "note": meaning.capitalize(), "shows": shows})
    return {"table": Table("Manifests", "../manifests/", rows), "samples": samples}


def removals(data: Dataset) -> dict[str, Any]:
    photos = data.photos
    rules = []
    rows: list[dict[str, Cell | str]] = []
    for name in data.verdicts["reason"].unique():
        own = photos[photos["reason"] == name]
        reason = reason_of(name)
        rules.append({"name": name, "count": len(own)} | vars(reason))
        flagged = count(len(own), {"view": f"removed/{name}"})
        still = count((~own["kept"]).sum())
        rows.append({"Reason": reason.title, "Flagged": flagged, "Restored": count(own["kept"].sum()), "Out": still})
    if dropped := len(data.dropped):
        rows.append({"Reason": "Dropped by review", "Out": count(dropped, {"view": "removed/review"})})
    table = Table("Removals", "../manifests/removed.csv", rows)
    return {"table": table, "rules": rules, "count": int((~photos["kept"]).sum())}


def corrections(data: Dataset) -> dict[str, int]:
    kept = data.corrected.query("kept")
    return {"count": len(data.corrected), "unlisted": int((kept["manifest"] == "").sum())}


def _make_up(classes: pd.Series) -> str:
    shares = classes.replace("", "unnamed").value_counts(normalize=True).head(CLASSES_NAMED)
    return ", ".join(f"{with_common_names(name)} {written(share, '.0%')}" for name, share in shares.items())
