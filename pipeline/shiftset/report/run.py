"""What the report says about a run's models, read from its workspace."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from shiftset.core.design import Design
from shiftset.core.features import Arrays
from shiftset.core.files import read_json
from shiftset.core.kinds import model_class
from shiftset.core.tables import FORMULA
from shiftset.core.workspace import Workspace
from shiftset.evaluate.recommend import STRANGERS, USUAL_DETECTOR, Recommendation, recommend
from shiftset.models.stored import PHOTOS, Card, load_arrays
from shiftset.review.dataset import Dataset

TEXT_COLUMNS = (
    *("model", "other", "manifest", "class", "surroundings"),
    *("worst_order", "worst_environment", "training_environment", "test_environment"),
)


@dataclass
class Run:
    design: Design
    classification: pd.DataFrame
    detection: pd.DataFrame
    groups: pd.DataFrame
    methods: pd.DataFrame
    scores: pd.DataFrame  # of the first seed, with `label` and `photo` (−1 in an extra set)
    cards: list[Card]
    logits: tuple[str, pd.DataFrame] | None  # the first model that has any, and its logits indexed by manifest
    reconstructions: Arrays  # of the first model that draws any
    study: dict[str, pd.DataFrame]  # its tables, with `effects`
    findings: dict[str, list[str]]  # the study's `findings` and `notes`
    choice: Recommendation | None  # what `shiftset filter` uses, if any model can run on new photos
    encoder: dict[str, Any]
    audit: dict[str, Any]
    evaluation: dict[str, Any]
    params: dict[str, Any]  # by dotted key, as each stage used them

    @classmethod
    def read(cls, work: Workspace, data: Dataset) -> "Run":
        evaluation, detection = read_json(work.evaluation), _read_results(work.detection)
        cards = [Card.load(work.models / name) for name in evaluation["models"]]
        listed = pd.read_parquet(work.outputs / cards[0].name / PHOTOS)
        labelled = data.rows[["path", "manifest", "label"]].assign(photo=data.numbers(data.rows["path"]))
        scores = pd.read_parquet(work.scores, filters=[("seed", "==", 0)]).merge(labelled, how="left")
        study = {file.stem: _read_results(file) for file in (work.effects, *work.study.glob("*.csv"))}
        used = {
            key: value
            for path in sorted(work.receipts.glob("*.json"))
            if "@" not in path.stem or path.stem.partition("@")[2] in evaluation["models"]
            for key, value in read_json(path)["params"].items()
        }
        return cls(
            design=data.design,
            classification=_read_results(work.classification),
            detection=detection,
            groups=_read_results(work.groups),
            methods=_read_results(work.methods),
            scores=scores.assign(photo=scores["photo"].fillna(-1).astype(int)),
            cards=cards,
            logits=_first_logits(work, evaluation["temperatures"], listed),
            reconstructions=_first_reconstructions(work, cards, listed),
            study=study,
            findings=read_json(work.study / "findings.json"),
            choice=_choose(study["detectors"], detection, cards),
            encoder=read_json(work.encoder),
            audit=read_json(work.audit),
            evaluation=evaluation,
            params=dict(sorted(_flatten(used).items())),
        )

    def featured(self) -> list[tuple[str, str]]:
        """A detector for each model that has any: the recommended one first, then each other's best on this split."""
        pairs = {self.choice.model: str(self.choice.detector)} if self.choice else {}
        for model, detector in ranking(self.detection).index:
            pairs.setdefault(model, detector)
        return list(pairs.items())


def ranked_on(aurocs: pd.DataFrame) -> list[str]:
    """The sets that a filter should reject; if there are none, whichever shifted sets there are."""
    scored = list(aurocs["manifest"].unique())
    return [name for name in STRANGERS if name in scored] or scored


def ranking(aurocs: pd.DataFrame) -> pd.Series:
    """The mean AUROC over `ranked_on` by model and detector, best first. It is NaN for those that lack a set."""
    sets = ranked_on(aurocs)
    means = aurocs.pivot(index=["model", "detector"], columns="manifest", values="auroc")[sets].mean(
        axis=1, skipna=False
    )
    return means.sort_values(ascending=False, kind="stable")


def _read_results(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values="", dtype=dict.fromkeys(TEXT_COLUMNS, "str"))
    for name in table.select_dtypes("str"):
        table[name] = table[name].str.replace(f"^'(?={FORMULA})", "", regex=True)  # put there for spreadsheets
    return table


def _choose(study: pd.DataFrame, detection: pd.DataFrame, cards: list[Card]) -> Recommendation | None:
    scored = [card for card in cards if card.name in set(detection["model"])]
    usable = [card.name for card in scored if model_class(card.settings["kind"]).runs_on_new_photos]
    if not usable:
        return None
    choice = recommend(study, cards[0].task, usable)
    own = detection["detector"][detection["model"] == choice.model].tolist()
    return replace(choice, detector=choice.detector or (USUAL_DETECTOR if USUAL_DETECTOR in own else own[0]))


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
