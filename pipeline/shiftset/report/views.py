"""What a workspace knows about its photos, and the lists of them that a page can show."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shiftset.schema.common_names import with_common_names
from shiftset.schema.corpus import join_photos
from shiftset.schema.design import Design, read_design
from shiftset.schema.manifests import read_manifests
from shiftset.schema.records import Clustering
from shiftset.schema.taxonomy import OUTSIDE
from shiftset.schema.workspace import Workspace

CLOSE_CALLS = 200  # kept photos that are listed for each rule


@dataclass(frozen=True)
class Dataset:
    """`photos` is in the order of their hashes, so the first of any selection are a random sample of it.

    Its index is the number by which the page knows a photo. Beside scan's columns it has `row` (in the scan), `kept`,
    `reason` (why a rule removed it, or ""), `environment` (or −1), `typical`, `x`, `y` and `manifest` (or "").
    """

    design: Design
    photos: pd.DataFrame
    rows: pd.DataFrame  # all manifests
    verdicts: pd.DataFrame  # with the `photo` that each is about
    clustering: Clustering
    synthetic: bool

    @classmethod
    def read(cls, work: Workspace) -> "Dataset":
        design = read_design(work.manifests)
        rows = read_manifests(work.manifests, design)
        on_the_map = pd.read_parquet(work.members).set_index("row")[["x", "y"]]
        photos = join_photos(work).drop(columns=["latitude", "longitude"], errors="ignore")
        photos = photos.assign(
            x=on_the_map["x"],
            y=on_the_map["y"],
            manifest=photos["path"].map(rows.drop_duplicates("path").set_index("path")["manifest"]).fillna(""),
        )
        photos = photos.sort_values(["sha256", "path"]).reset_index(names="row")
        verdicts = pd.read_parquet(work.verdicts)
        verdicts["photo"] = pd.Index(photos["path"]).get_indexer(verdicts["path"])
        return cls(design, photos, rows, verdicts, Clustering.read(work.clustering), work.demo_truth.exists())

    @property
    def members(self) -> pd.DataFrame:
        """The kept photos that have an environment."""
        return self.photos[self.photos["kept"] & (self.photos["environment"] >= 0)]

    def numbers(self, paths: pd.Series) -> list[int]:
        """Each path's photo, or −1."""
        return pd.Index(self.photos["path"]).get_indexer(paths).tolist()


@dataclass(frozen=True)
class View:
    group: str
    title: str
    photos: list[int]
    orders: list[str] = field(default_factory=list)  # words for the list's order and its reverse; none if it is random
    notes: list[dict[str, Any]] = field(default_factory=list)  # for each photo: a `text`, and perhaps an `other` photo


@dataclass(frozen=True)
class Reason:
    title: str
    why: str
    score: str = ""  # a format for one photo's score


REASONS = {
    "unreadable": Reason("Unreadable files", "The file is no usable image, so it stays out whatever you decide."),
    "duplicate": Reason(
        "Duplicates",
        "The pixels match those of another photo. One of them is kept, or neither if their labels conflict. "
        "The match runs from 0 (unrelated) to 1 (the same). Your decision is about the framed photo, on the left.",
        "Pixel match {:.2f} of 1.",
    ),
    "label": Reason(
        "Wrong labels",
        "Its neighbours and a classifier both place the photo in another class. "
        "The doubt is how sure they are that the label is wrong.",
        "Doubt {:.0%}.",
    ),
    "unclear": Reason(
        "Unclear photos",
        "The animal is too small, hidden or blurred for the encoders to make out. "
        "Clarity is counted in standard deviations from that of the average photo.",
        "{:.1f} deviations less clear than average.",
    ),
}


def reason_of(name: str) -> Reason:
    return REASONS.get(name) or Reason(name.capitalize(), "A higher score is a plainer case.", "Score {:.2f}.")


def removal_views(data: Dataset) -> dict[str, View]:
    """All that the rules removed, whatever the review has made of it, and for each rule the closest calls it kept."""
    photos = data.photos
    removed = photos.index[~photos["kept"] | (photos["reason"] != "")]
    views = {"removed": View("Removed photos", "Every removed or restored photo", removed.tolist())}
    for name, verdicts in data.verdicts.groupby("reason", sort=False):
        title = reason_of(name).title
        ranked = verdicts.sort_values(["score", "photo"], ascending=[False, True])
        if len(flagged := ranked[ranked["flagged"]]):
            orders = ["Plainest first", "Closest calls first"]
            views[f"removed/{name}"] = View("Removed photos", title, flagged["photo"].tolist(), orders)
        if len(spared := _spared(ranked, photos).head(CLOSE_CALLS)):
            listed = spared["photo"].tolist()
            orders = ["Closest calls first", "Closest calls last"]
            views[f"spared/{name}"] = View(
                "Close calls", f"{title}: nearly removed", listed, orders, _say(data, spared)
            )
    return views


def removal_notes(data: Dataset) -> dict[int, dict[str, Any]]:
    """Why a rule removed each photo that one did."""
    flagged = data.verdicts[data.verdicts["flagged"]]
    return dict(zip(flagged["photo"].tolist(), _say(data, flagged)))


def _spared(ranked: pd.DataFrame, photos: pd.DataFrame) -> pd.DataFrame:
    """The verdicts on photos that no rule removed. A pair comes once, and the kept one of two copies not at all."""
    passed = ranked["photo"].map(photos["reason"]) == ""
    spared = ranked[passed & ~ranked["path"].isin(ranked["other"][ranked["flagged"]])]
    return spared[~(spared["other"].isin(spared["path"]) & (spared["path"] < spared["other"]))]


def _say(data: Dataset, verdicts: pd.DataFrame) -> list[dict[str, Any]]:
    notes = []
    for verdict, other in zip(verdicts.itertuples(), data.numbers(verdicts["other"])):
        detail = verdict.detail.replace(OUTSIDE, "something that the benchmark does not cover")
        detail = with_common_names(detail.replace(verdict.other, "the other photo") if other >= 0 else detail)
        text = f"{detail[:1].upper()}{detail[1:]}. {reason_of(verdict.reason).score.format(verdict.score)}"
        notes.append({"text": text.strip()} | ({"other": other} if other >= 0 else {}))
    return notes
