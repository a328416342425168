"""Grading the answers of a model that was trained elsewhere, on all of a benchmark's photos that are new to it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shiftset.benchmark.scoring.answers import Answers
from shiftset.benchmark.scoring.classes import Matched, match_at, match_classes, taxon_names
from shiftset.io.errors import ShiftsetError
from shiftset.schema.design import Design

# Why a photo is not graded
TRAINED_ON, NO_ANSWER, NO_LABEL, OTHER_CLASS = "trained on", "no answer", "no label", "other class"
KIND_KNOWN = 0.95  # the share of the training photos whose kind must be known before any kind is called unseen
SAME_NAMES = 0.8  # the share of a level's names that must be kinds of the benchmark, if it is not called as they are
FEWEST_KINDS, MOST_FOLDS = 3, 40  # on each side of a comparison, and in its jackknife


@dataclass(frozen=True)
class Graded:
    """`photos` has the manifests' rows with `truth`, `prediction`, `probability`, `mistake` and `left_out`."""

    photos: pd.DataFrame
    matched: Matched
    classes: list[str]  # the model's
    all_classes: bool  # whether those are all that it knows

    @property
    def scored(self) -> pd.DataFrame:
        return self.photos[self.photos["left_out"] == ""]

    def class_table(self) -> pd.DataFrame:
        """Each of the model's classes, the name that it is matched to or "", and how often it is true and said."""
        truths = self.scored["truth"].value_counts()
        said = self.photos["prediction"].value_counts()
        taxa = self.matched.taxa
        rows = [
            {
                "class": name,
                "level": self.matched.level if name in taxa else "",
                "name": self.matched.shown(name) if name in taxa else "",
                "photos": sum(truths.get(taxon, 0) for taxon in taxa.get(name, ())),
                "answered": said.get(self.matched.shown(name), 0),
            }
            for name in self.classes
        ]
        return pd.DataFrame(rows).sort_values(["photos", "answered"], ascending=False, ignore_index=True)


def grade(
    rows: pd.DataFrame,
    design: Design,
    answers: Answers,
    places: np.ndarray,
    trained_on: np.ndarray,
    taught: pd.DataFrame,
) -> Graded:
    """`places` has each row's place among the answers, or −1. `taught` has the labels of its training photos."""
    matched = match_classes(answers.classes, rows, design.levels, "the benchmark", fewest=1)
    classes, all_classes = answers.classes, answers.all_classes
    if not all_classes and (known := _classes_taught(taught, rows, design, matched)) is not None:
        classes, all_classes = [*classes, *known], True
        matched = match_at(classes, rows, design.levels, matched.level)
    if len(matched.taxa) < 2:  # it could not be wrong about one class
        match_classes(classes, rows, design.levels, "the benchmark")

    truth = taxon_names(rows, matched.level)
    answered = places >= 0
    said = pd.Series(answers.said[places], rows.index).where(answered, "")
    covered = [(name, taxon) for name, taxa in matched.taxa.items() for taxon in taxa]
    reasons = {
        TRAINED_ON: trained_on,
        NO_ANSWER: ~answered,
        NO_LABEL: truth == "",
        OTHER_CLASS: ~truth.isin([taxon for _, taxon in covered]),
    }
    photos = rows.assign(
        truth=truth,
        prediction=said.map({name: matched.shown(name) for name in said.unique()}),
        probability=np.where(answered, answers.sure[places], np.nan),
        mistake=~pd.MultiIndex.from_arrays([said, truth]).isin(covered),
        left_out=np.select(list(reasons.values()), list(reasons), ""),
    )
    if (photos["left_out"] != "").all():
        counts = ", ".join(f"{reason}: {count:,}" for reason, count in photos["left_out"].value_counts().items())
        raise ShiftsetError(f"No photo is left to check the model on ({counts}). Use photos that are new to it.")
    return Graded(photos, matched, classes, all_classes)


def _classes_taught(taught: pd.DataFrame, rows: pd.DataFrame, design: Design, matched: Matched) -> list[str] | None:
    """The benchmark's classes that the model was trained on and never names. None if its labels are of other levels."""
    said = {taxon for taxa in matched.taxa.values() for taxon in taxa}
    for level in taught:
        found = match_at(taxon_names(taught, level).unique().tolist(), rows, design.levels, matched.level).taxa
        if taxa := {taxon for own in found.values() for taxon in own}:
            return sorted(taxa - said)
    return None


def seen_kinds(rows: pd.DataFrame, design: Design, taught: pd.DataFrame, relatives: np.ndarray) -> pd.Series:
    """For each row, whether the model was trained on its kind: 1, 0, or empty if its training photos do not say.

    A training photo's kind is known from its labels, or from its relative among the rows, whose place `relatives` has.
    """
    level = design.kind_rank or design.class_rank
    kinds = taxon_names(rows, level)
    seen = set(kinds.iloc[relatives[relatives >= 0]])
    is_known = relatives >= 0
    for own_level in taught:
        names = taxon_names(taught, own_level)
        for finer in design.levels[design.levels.index(level) :]:
            taxa = match_at(names.unique().tolist(), rows, design.levels, finer).taxa
            seen |= set(kinds[taxon_names(rows, finer).isin([own[0] for own in taxa.values()])])
            shared = len(taxa) / names.nunique()  # a name that matches nothing may be a kind under another name
            names_kinds = finer == level and shared >= (SAME_NAMES if own_level != level else 1 - SAME_NAMES)
            is_known |= (names != "").to_numpy() if names_kinds else names.isin(list(taxa)).to_numpy()
    verdicts = kinds.isin(seen).astype("Int64").mask(kinds == "")
    return verdicts if is_known.mean() >= KIND_KNOWN else verdicts.mask(verdicts == 0)


@dataclass(frozen=True)
class CostOfUnseen:
    """Accuracy on seen kinds less that on unseen ones, among photos of one class in one environment."""

    estimate: float
    low: float
    high: float
    seen: int  # kinds
    unseen: int


def cost_of_unseen(scored: pd.DataFrame, design: Design) -> CostOfUnseen | None:
    """Mantel and Haenszel's risk difference. None if too few kinds can be compared.

    Kinds differ in how hard they are, whether or not they were seen, so the interval is a jackknife over the kinds.
    """
    photos = scored.dropna(subset="seen").astype({"seen": int})
    photos = photos[photos.groupby(["truth", "environment"])["seen"].transform("nunique") == 2].sort_values("seen")
    kinds = design.kind_of(photos)
    unseen, seen = (kinds[photos["seen"] == side].nunique() for side in (0, 1))
    if min(seen, unseen) < FEWEST_KINDS:
        return None
    cells = 2 * photos.groupby(["truth", "environment"]).ngroup().to_numpy() + photos["seen"].to_numpy()
    count = cells.max() // 2 + 1

    def difference(counted: np.ndarray) -> float:
        sizes, mistakes = (
            np.bincount(cells, counted * values, 2 * count).reshape(-1, 2)
            for values in (1, photos["mistake"].to_numpy())
        )  # each (strata, unseen and seen)
        both = sizes.sum(axis=1).clip(1)
        weight = (sizes.prod(axis=1) / both).sum()
        return float(((mistakes * sizes[:, ::-1]) @ [1, -1] / both).sum() / weight) if weight else np.nan

    folds = pd.factorize(kinds)[0] % MOST_FOLDS
    estimate = difference(np.ones(len(folds)))
    without_each = np.array([difference(folds != fold) for fold in np.unique(folds)])
    error = max(np.sqrt((len(without_each) - 1) * np.nanvar(without_each)), 1 / photos["seen"].value_counts().min())
    margin = float(stdtrit(min(seen, unseen, MOST_FOLDS) - 1, 0.975) * error)
    return CostOfUnseen(estimate, max(estimate - margin, -1), min(estimate + margin, 1), seen, unseen)
