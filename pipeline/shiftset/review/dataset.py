"""What a workspace knows about its photos once the manifests are written."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shiftset.core.design import Design, read_design
from shiftset.core.files import read_json
from shiftset.core.manifests import read_manifests
from shiftset.core.workspace import Workspace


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
    clustering: dict[str, Any]
    synthetic: bool

    @classmethod
    def read(cls, work: Workspace) -> "Dataset":
        design = read_design(work.manifests)
        rows, members = read_manifests(work.manifests, design), pd.read_parquet(work.members).set_index("row")
        photos = pd.read_parquet(work.photos).drop(columns=["latitude", "longitude"], errors="ignore")
        photos = photos.join(pd.read_parquet(work.status)[["kept", "reason"]]).assign(
            environment=members["environment"].reindex(photos.index, fill_value=-1),
            typical=members["typical"].reindex(photos.index, fill_value=False),
            x=members["x"],
            y=members["y"],
            manifest=photos["path"].map(rows.drop_duplicates("path").set_index("path")["manifest"]).fillna(""),
        )
        photos = photos.sort_values(["sha256", "path"]).reset_index(names="row")
        verdicts = pd.read_parquet(work.verdicts)
        verdicts["photo"] = pd.Index(photos["path"]).get_indexer(verdicts["path"])
        return cls(design, photos, rows, verdicts, read_json(work.clustering), work.demo_truth.exists())

    @property
    def members(self) -> pd.DataFrame:
        """The kept photos that have an environment."""
        return self.photos[self.photos["kept"] & (self.photos["environment"] >= 0)]

    def numbers(self, paths: pd.Series) -> list[int]:
        """Each path's photo, or −1."""
        return pd.Index(self.photos["path"]).get_indexer(paths).tolist()
