"""What a workspace knows about its photos, and the lists of them that a page can show."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shiftset.corpus.decisions import labels_value
from shiftset.schema.common_names import with_common_names
from shiftset.schema.corpus import join_photos, what_changed
from shiftset.schema.design import Design, read_design
from shiftset.schema.manifests import read_manifests
from shiftset.schema.records import Clustering
from shiftset.schema.taxonomy import OUTSIDE, finest_taxon
from shiftset.schema.workspace import Workspace

CLOSE_CALLS = 200  # kept photos that are listed for each rule
NO_COPY = "Both are kept, since one is turned or edited, or a close look found a difference."


@dataclass(frozen=True)
class Dataset:
    """`photos` is in the order of their hashes, so the first of any selection are a random sample of it.

    Its index is the number by which the page knows a photo. Beside scan's columns it has `row` (in the scan), `kept`,
    `reason` (why a rule removed it, or ""), `environment` (or −1), `typical`, `x`, `y` and `manifest` (or "").
    It has the review's corrections.
    """

    design: Design
    photos: pd.DataFrame
    filed: pd.DataFrame  # the levels and `environment` of the same photos, without the corrections
    rows: pd.DataFrame  # all manifests
    verdicts: pd.DataFrame  # with the `photo` that each is about
    clustering: Clustering
    synthetic: bool

    @classmethod
    def read(cls, work: Workspace) -> "Dataset":
        design = read_design(work.manifests)
        rows = read_manifests(work.manifests, design)
        on_the_map = pd.read_parquet(work.members).set_index("row")[["x", "y"]]
        photos, filed = join_photos(work)
        photos = photos.drop(columns=["latitude", "longitude"], errors="ignore").assign(
            x=on_the_map["x"],
            y=on_the_map["y"],
            manifest=photos["path"].map(rows.drop_duplicates("path").set_index("path")["manifest"]).fillna(""),
        )
        photos = photos.sort_values(["sha256", "path"]).reset_index(names="row")
        filed = filed.loc[photos["row"], [*design.levels, "environment"]].reset_index(drop=True)
        verdicts = pd.read_parquet(work.verdicts)
        verdicts["photo"] = pd.Index(photos["path"]).get_indexer(verdicts["path"])
        return cls(design, photos, filed, rows, verdicts, Clustering.read(work.clustering), work.demo_truth.exists())

    @property
    def members(self) -> pd.DataFrame:
        """The kept photos that have an environment."""
        return self.photos[self.photos["kept"] & (self.photos["environment"] >= 0)]

    @property
    def corrected(self) -> pd.DataFrame:
        """The photos whose labels or environment the review has changed."""
        return self.photos[what_changed(self.photos, self.filed, self.design.levels).any(axis=1)]

    @property
    def dropped(self) -> pd.DataFrame:
        """The photos that no rule removed, but the review did."""
        return self.photos[~self.photos["kept"] & (self.photos["reason"] == "")]

    def numbers(self, paths: pd.Series) -> list[int]:
        """Each path's photo, or −1."""
        return pd.Index(self.photos["path"]).get_indexer(paths).tolist()


@dataclass(frozen=True)
class View:
    group: str
    title: str
    photos: list[int]
    orders: list[str] = field(default_factory=list)  # words for the list's order and its reverse; none if it is random
    notes: list[dict[str, Any]] = field(default_factory=list)  # each photo's `text`, perhaps `other` and `suggests`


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
    """What the rules and the review removed or corrected, and for each rule the closest calls that it kept."""
    photos = data.photos
    corrected = data.corrected
    removed = photos.index[~photos["kept"] | (photos["reason"] != "")]
    views = {"removed": View("Removed photos", "Every removed or restored photo", removed.tolist())}
    by_review = {
        "removed/review": ("Dropped by review", data.dropped),
        "corrected": ("Corrected by review", corrected),
        "corrected/unlisted": ("Corrected, and in no manifest", corrected.query("kept and manifest == ''")),
    }
    views |= {name: View("Review", title, own.index.tolist()) for name, (title, own) in by_review.items() if len(own)}
    for name, verdicts in data.verdicts.groupby("reason", sort=False):
        title = reason_of(name).title
        ranked = verdicts.sort_values(["score", "photo"], ascending=[False, True])
        if len(flagged := ranked[ranked["flagged"]]):
            orders = ["Plainest first", "Closest calls first"]
            views[f"removed/{name}"] = View("Removed photos", title, flagged["photo"].tolist(), orders)
        spared = _spared(ranked, photos)
        is_akin = spared["akin"].eq(True).fillna(False).astype(bool)
        if len(near := spared[~is_akin].head(CLOSE_CALLS)):
            listed = near["photo"].tolist()
            orders = ["Closest calls first", "Closest calls last"]
            views[f"spared/{name}"] = View("Close calls", f"{title}: nearly removed", listed, orders, _say(data, near))
        if len(akin := spared[is_akin]):
            views["spared/versions"] = _versions(data, akin)
    return views


def _versions(data: Dataset, akin: pd.DataFrame) -> View:
    """Pairs that match as closely as copies do. Those under two names come first, since one name is likely wrong."""
    lineage = finest_taxon(data.photos, data.design.levels).to_numpy()
    pairs = akin.assign(other=data.numbers(akin["other"]))
    pairs["torn"] = lineage[pairs["photo"]] != lineage[pairs["other"]]
    pairs = pairs.sort_values("torn", ascending=False, kind="stable")
    notes = [
        {"text": f"{'Filed under two names. ' * torn}{NO_COPY}", "other": other}
        for torn, other in zip(pairs["torn"].tolist(), pairs["other"].tolist())
    ]
    orders = ["Those under two names first", "Those under two names last"]
    return View("Close calls", "Versions of one photo, both kept", pairs["photo"].tolist(), orders, notes)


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
        note: dict[str, Any] = {"text": text.strip()}
        if other >= 0:
            note["other"] = other
        if pd.notna(verdict.suggests):
            labels = labels_value({verdict.level: verdict.suggests})
            note["suggests"] = {"name": with_common_names(verdict.suggests), "labels": labels}
        notes.append(note)
    return notes
