"""Everything that the report says about a run, read from its workspace."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shiftset.clean.review import read_review
from shiftset.core.design import Design, read_design
from shiftset.core.features import Arrays
from shiftset.core.files import read_json
from shiftset.core.manifests import read_manifests
from shiftset.core.tables import read_table
from shiftset.core.workspace import Workspace
from shiftset.models.stored import PHOTOS, Card, load_arrays

TEXT_COLUMNS = ("model", "manifest", "worst_order", "worst_environment")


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
    cards: list[Card]
    logits: tuple[str, pd.DataFrame] | None  # the first model that has any, and its logits indexed by manifest
    reconstructions: Arrays  # of the first model that draws any
    effects: pd.DataFrame
    study: dict[str, Any]  # its `findings`, `notes` and `figure`
    source: dict[str, Any]
    encoder: dict[str, Any]
    clustering: dict[str, Any]
    audit: dict[str, Any]
    evaluation: dict[str, Any]
    params: dict[str, Any]  # by dotted key, as each stage used them
    synthetic: bool

    @classmethod
    def read(cls, work: Workspace) -> "Run":
        design, evaluation = read_design(work.manifests), read_json(work.evaluation)
        photos, rows = pd.read_parquet(work.photos), read_manifests(work.manifests, design)
        cards = [Card.load(work.models / name) for name in evaluation["models"]]
        listed, members = pd.read_parquet(work.outputs / cards[0].name / PHOTOS), pd.read_parquet(work.members)
        scores = pd.read_parquet(work.scores, filters=[("seed", "==", 0)])
        used = {
            key: value
            for path in sorted(work.receipts.glob("*.json"))
            if "@" not in path.stem or path.stem.partition("@")[2] in evaluation["models"]
            for key, value in read_json(path)["params"].items()
        }
        results = {"keep_default_na": False, "na_values": "", "dtype": dict.fromkeys(TEXT_COLUMNS, "str")}
        return cls(
            design=design,
            rows=rows,
            members=members[members["kept"]].assign(taxon=lambda kept: kept["row"].map(photos[design.class_rank])),
            removed=read_table(work.removed),
            verdicts=pd.read_parquet(work.verdicts),
            review=read_review(work.review, photos["path"], work.source_root())[0].to_dict(),
            classification=pd.read_csv(work.classification, **results),
            detection=pd.read_csv(work.detection, **results),
            scores=scores.merge(rows[["path", "manifest", "label"]], how="left"),
            cards=cards,
            logits=_first_logits(work, evaluation["temperatures"], listed),
            reconstructions=_first_reconstructions(work, cards, listed),
            effects=pd.read_csv(work.effects, **results),
            study=read_json(work.study / "findings.json") | {"figure": (work.study / "effects.svg").read_bytes()},
            source=read_json(work.source),
            encoder=read_json(work.encoder),
            clustering=read_json(work.clustering),
            audit=read_json(work.audit),
            evaluation=evaluation,
            params=dict(sorted(_flatten(used).items())),
            synthetic=work.demo_truth.exists(),
        )

    def ranking(self) -> pd.DataFrame:
        """(model, detector) by mean AUROC over `ranked_on`, best first. Those that lack a manifest come last."""
        ranked = self.detection[self.detection["manifest"].isin(self.ranked_on)]
        means = ranked.groupby(["model", "detector", "in_paper"], as_index=False).agg(
            auroc=("auroc", "mean"), sets=("auroc", "size")
        )
        return means.sort_values(["sets", "auroc"], ascending=False, kind="stable", ignore_index=True)

    @property
    def ranked_on(self) -> list[str]:
        """The manifests of unseen kinds or classes; if there are none, whichever shifted sets there are."""
        scored = list(self.detection["manifest"].unique())
        return [name for name in ("ood", "ood_da", "near_ood", "far_ood") if name in scored] or scored


def _first_logits(
    work: Workspace, temperatures: dict[str, float | None], listed: pd.DataFrame
) -> tuple[str, pd.DataFrame] | None:
    for name in (name for name, temperature in temperatures.items() if temperature):
        logits = pd.DataFrame(load_arrays(work.outputs / name, "outputs", 0)["logits"], listed["manifest"])
        return name, logits[~listed["restored"].to_numpy()].dropna()
    return None


def _first_reconstructions(work: Workspace, cards: list[Card], listed: pd.DataFrame) -> Arrays:
    for card in (card for card in cards if any((work.outputs / card.name).glob("reconstructions-0.*"))):
        pictures = load_arrays(work.outputs / card.name, "reconstructions", 0)
        return pictures | {"manifest": listed["manifest"].to_numpy()[pictures["rows"]]}
    return {}


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return flat
