"""Everything that the report says about a run, read from its workspace."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shiftset.clean.review import read_review
from shiftset.core.features import Arrays
from shiftset.core.files import read_json
from shiftset.core.manifests import Design, read_design, read_manifests
from shiftset.core.tables import read_table
from shiftset.core.workspace import Workspace
from shiftset.train.stored import PHOTOS, load_arrays


@dataclass
class Run:
    design: Design
    rows: pd.DataFrame  # all manifests
    members: pd.DataFrame  # clustered photos, with their taxonomy
    removed: pd.DataFrame
    verdicts: pd.DataFrame
    review: dict[str, str]
    classification: pd.DataFrame
    detection: pd.DataFrame
    scores: pd.DataFrame  # for each photo, of the first seed, with `label`
    logits: pd.DataFrame  # the ResNet's, indexed by manifest
    reconstructions: Arrays
    source: dict[str, Any]
    encoder: dict[str, Any]
    clustering: dict[str, Any]
    audit: dict[str, Any]
    evaluation: dict[str, Any]
    params: dict[str, Any]  # by dotted key, as each stage used them
    synthetic: bool

    @classmethod
    def read(cls, work: Workspace) -> "Run":
        photos, rows = pd.read_parquet(work.photos), read_manifests(work.manifests)
        listed, members = pd.read_parquet(work.outputs / "resnet" / PHOTOS), pd.read_parquet(work.members)
        scores = pd.read_parquet(work.scores, filters=[("seed", "==", 0)])
        reconstructions = load_arrays(work.outputs / "vae", "reconstructions", 0)
        used = {
            key: value
            for path in sorted(work.receipts.glob("*.json"))
            for key, value in read_json(path)["params"].items()
        }
        results = {"keep_default_na": False, "na_values": "", "dtype": {"manifest": "str", "worst_order": "str"}}
        return cls(
            design=read_design(work.manifests),
            rows=rows,
            members=members.join(photos.drop(columns=["path", "environment"], errors="ignore"), on="row"),
            removed=read_table(work.removed),
            verdicts=pd.read_parquet(work.verdicts),
            review=read_review(work.review, photos["path"], work.source_root())[0].to_dict(),
            classification=pd.read_csv(work.classification, **results),
            detection=pd.read_csv(work.detection, **results),
            scores=scores.merge(rows[["path", "manifest", "label"]], how="left"),
            logits=pd.DataFrame(load_arrays(work.outputs / "resnet", "outputs", 0)["logits"], listed["manifest"]),
            reconstructions=reconstructions | {"manifest": listed["manifest"].to_numpy()[reconstructions["rows"]]},
            source=read_json(work.source),
            encoder=read_json(work.encoder),
            clustering=read_json(work.clustering),
            audit=read_json(work.audit),
            evaluation=read_json(work.evaluation),
            params=dict(sorted(_flatten(used).items())),
            synthetic=work.demo_truth.exists(),
        )

    def ranking(self) -> pd.DataFrame:
        """(model, detector) by mean AUROC over the manifests of unseen kinds, best first."""
        unseen = self.detection[self.detection["manifest"].isin(["ood", "ood_da", "near_ood", "far_ood"])]
        means = unseen.groupby(["model", "detector", "in_paper"], as_index=False)["auroc"].mean()
        return means.sort_values("auroc", ascending=False, kind="stable", ignore_index=True)


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return flat
