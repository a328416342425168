"""What the report says about a run's models, read from its workspace."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.claims import marked, models_at_chance
from shiftset.benchmark.scoring.slices import Slicing
from shiftset.encoders.spec import Spec
from shiftset.evaluate.recommend import STRANGERS, Recommendation, ranking, recommend, usual_detector
from shiftset.models.stored import PHOTOS, Card, load_arrays
from shiftset.report.cells import Table
from shiftset.report.slices import Failure, blame_sentences, failures, slice_table
from shiftset.report.views import Dataset, View
from shiftset.schema.common_names import with_common_names
from shiftset.schema.design import Design
from shiftset.schema.features import Arrays
from shiftset.schema.manifests import LABELLED_TESTS, TESTS, in_adapt_part
from shiftset.schema.records import Audit, Evaluation, Receipt, StudyFindings
from shiftset.schema.results import read_results, read_study
from shiftset.schema.workspace import Workspace

MOST_SCORES = 500  # in each list of a detector
PICTURED = 4  # slices of each model whose mistakes are shown
PAPERS_ON_ANY_MODEL = ("softmax", "temperature", "mahalanobis")


@dataclass
class Run:
    design: Design
    classification: pd.DataFrame
    detection: pd.DataFrame
    slices: pd.DataFrame
    label_curve: pd.DataFrame
    groups: pd.DataFrame
    methods: pd.DataFrame
    scores: pd.DataFrame  # of the first seed, with `label` and `photo` (−1 in an extra set)
    cards: list[Card]
    logits: tuple[str, pd.DataFrame] | None  # the first model that has any, and its logits indexed by manifest
    reconstructions: Arrays  # of the first model that draws any
    study: dict[str, pd.DataFrame]  # its tables, with `effects`
    findings: StudyFindings
    choice: Recommendation | None  # what `shiftset filter` uses, if any model can run on new photos
    encoder: Spec
    audit: Audit
    evaluation: Evaluation
    params: dict[str, Any]  # by dotted key, as each stage used them

    @classmethod
    def read(cls, work: Workspace, data: Dataset) -> "Run":
        evaluation = Evaluation.read(work.evaluation)
        detection = read_results(work.detection)
        cards = [Card.load(work.models / name) for name in evaluation.models]
        listed = pd.read_parquet(work.outputs / cards[0].name / PHOTOS)
        labelled = data.rows[["path", "manifest", "label"]].assign(photo=data.numbers(data.rows["path"]))
        scores = pd.read_parquet(work.scores, filters=[("seed", "==", 0)]).merge(labelled, how="left")
        study = read_study(work)
        used = {
            key: value
            for path in sorted(work.receipts.glob("*.json"))
            if "@" not in path.stem or path.stem.partition("@")[2] in evaluation.models
            for key, value in Receipt.read(path).params.items()
        }
        return cls(
            design=data.design,
            classification=read_results(work.classification),
            detection=detection,
            slices=read_results(work.slices),
            label_curve=read_results(work.label_curve),
            groups=read_results(work.groups),
            methods=read_results(work.methods),
            scores=scores.assign(photo=scores["photo"].fillna(-1).astype(int)),
            cards=cards,
            logits=_first_logits(work, evaluation.temperatures, listed),
            reconstructions=_first_reconstructions(work, cards, listed),
            study=study,
            findings=StudyFindings.read(work.study / "findings.json"),
            choice=_choose(study["detectors"], detection, cards),
            encoder=Spec.read(work.encoder),
            audit=Audit.read(work.audit),
            evaluation=evaluation,
            params=dict(sorted(_flatten(used).items())),
        )

    def named(self, model: str) -> str:
        """The model's name as it stands beside its figures on this split."""
        return marked(model, models_at_chance(self.classification))

    @property
    def choice_at_chance(self) -> bool:
        """Whether the model that `shiftset filter` uses is not shown to beat chance on this split."""
        return self.choice is not None and self.choice.model in models_at_chance(self.classification)

    def described(self, model: str) -> str:
        return next((card.description for card in self.cards if card.name == model), "")

    def shown_detectors(self) -> list[tuple[str, str]]:
        """The recommended one and the paper's. Without the paper's networks, its methods on the first model."""
        first = self.featured()[:1]
        ranked = ranking(self.detection).index
        paper = {(card.name, detector) for card in self.cards for detector in card.classic_detectors}
        paper = paper or {(model, detector) for model, _ in first for detector in PAPERS_ON_ANY_MODEL}
        return list(dict.fromkeys([*first, *(pair for pair in ranked if pair in paper)]))

    def featured(self) -> list[tuple[str, str]]:
        """A detector for each model that has any: the recommended one first, then each other's best on this split."""
        pairs = {self.choice.model: str(self.choice.detector)} if self.choice else {}
        for model, detector in ranking(self.detection).index:
            pairs.setdefault(model, detector)
        return list(pairs.items())


def _choose(study: pd.DataFrame, detection: pd.DataFrame, cards: list[Card]) -> Recommendation | None:
    usable = [card.name for card in cards if card.runs_on_new_photos and card.name in set(detection["model"])]
    if not usable:
        return None
    choice = recommend(study, cards[0].task, usable)
    own = detection["detector"][detection["model"] == choice.model].tolist()
    return replace(choice, detector=choice.detector or usual_detector(own))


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


def graded_answers(scores: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The rows that have a label and an answer, with what was `said`, how `sure`, and whether `right`.

    In a binary task, near_ood.csv and far_ood.csv have a label too.
    """
    rows = scores.reindex(columns=["model", "manifest", "photo", "label", "prediction", "probability"])
    rows = rows[rows["label"] >= 0].dropna(subset="prediction")
    names = dict(enumerate(design.classes))
    said, sure = rows["prediction"], rows["probability"]
    if design.binary:
        said, sure = said.map(names), sure.where(said == 1, 1 - sure)
    return rows.assign(said=said, sure=sure, right=said == rows["label"].map(names))


def mistake_views(run: Run) -> dict[str, View]:
    tested = graded_answers(run.scores, run.design).query("manifest in @TESTS", local_dict={"TESTS": TESTS})
    views = {}
    for model, wrong in tested[~tested["right"]].groupby("model", sort=False):
        listed = wrong.sort_values(["sure", "photo"], ascending=[False, True])
        orders = ["Most confident first", "Least confident first"] if listed["sure"].notna().any() else []
        title = f"{run.named(model)}: {len(wrong):,} mistake{'s' * (len(wrong) > 1)}"
        views[f"mistakes/{model}"] = View("Mistakes", title, listed["photo"].tolist(), orders, _notes(listed))
    return views


@dataclass(frozen=True)
class Failing:
    """Where one model fails."""

    name: str
    slices: pd.DataFrame
    sentences: list[str]
    table: Table
    failures: dict[str, Failure]  # the worst, by the name of the view that has their mistakes


def failing_models(run: Run) -> list[Failing]:
    """The filter's model comes first, then the others that beat chance."""
    at_chance = models_at_chance(run.classification)
    models = sorted(
        run.slices["model"].unique(), key=lambda m: (m in at_chance, not run.choice or m != run.choice.model)
    )
    found = []
    for model in models:
        own = run.slices[run.slices["model"] == model]
        worst = {f"slices/{model}/{place}": failure for place, failure in enumerate(failures(own)[:PICTURED])}
        table = slice_table(own, f"The slices of {run.named(model)}")
        found.append(Failing(run.named(model), own, blame_sentences(own), table, worst))
    return found


def slice_views(run: Run, data: Dataset, failing: list[Failing]) -> dict[str, View]:
    """The mistakes of each pictured slice, in a random order."""
    rows = data.rows[data.rows["manifest"].isin(LABELLED_TESTS)]
    if "part" in run.classification and (run.classification["part"] == "test").any():
        rows = rows[~in_adapt_part(rows)]
    slicing = Slicing(rows, run.design)
    photos = np.array(data.numbers(rows["path"]))
    answers = graded_answers(run.scores, run.design).query("not right").sort_values("photo")
    views = {}
    for model in failing:
        for name, failure in model.failures.items():
            inside = photos[slicing.holds(*(failure.row[key] for key in ("level", "name", "within")))]
            wrong = answers[(answers["model"] == failure.row["model"]) & answers["photo"].isin(inside)]
            views[name] = View("Slices", f"{model.name}: {failure.title}", wrong["photo"].tolist(), [], _notes(wrong))
    return views


def _notes(answers: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {"text": f"Answered “{with_common_names(said)}”" + ("." if np.isnan(sure) else f", {sure:.0%} sure.")}
        for said, sure in zip(answers["said"], answers["sure"])
    ]


def detector_views(run: Run) -> dict[str, View]:
    views = {}
    for model, detector in run.featured():
        rows = run.scores[(run.scores["model"] == model) & run.scores["manifest"].isin(TESTS)].dropna(subset=detector)
        rows = rows.sort_values([detector, "photo"], ascending=[False, True])
        familiar = np.sort(rows[detector][rows["manifest"] == "id_test"])
        strangers = rows["manifest"].isin(STRANGERS)
        lists = {
            "flagged": ("flags most", rows),
            "alarms": ("flags most among the seen kinds", rows[~strangers]),
            "missed": ("misses most", rows[strangers][::-1]),
        }
        for name, (words, ranked) in lists.items():
            listed = ranked.head(MOST_SCORES)
            shares = np.searchsorted(familiar, listed[detector]) / len(familiar)
            notes = [{"text": f"Scored stranger than {share:.0%} of id_test."} for share in shares]
            orders = ["Strangest first", "Most familiar first"][:: -1 if name == "missed" else 1]
            title = f"What {run.named(model)} / {detector} {words}"
            views[f"{name}/{model}"] = View("Detectors", title, listed["photo"].tolist(), orders, notes)
    return {name: view for name, view in views.items() if view.photos}
