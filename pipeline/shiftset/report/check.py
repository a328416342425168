"""What `check` says, and its page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.blame import ENVIRONMENT
from shiftset.benchmark.scoring.bootstrap import effective_number
from shiftset.benchmark.scoring.claims import AT_CHANCE, beats_chance, size_of
from shiftset.benchmark.scoring.slices import Slicing, exact_interval, slice_name
from shiftset.evaluate.check import NO_ANSWER, NO_LABEL, OTHER_CLASS, TRAINED_ON, Graded, cost_of_unseen
from shiftset.io.errors import some
from shiftset.report.catalogue import preview
from shiftset.report.cells import Cell, Table, count, figure
from shiftset.report.charts import trade_offs
from shiftset.report.collect import what_to_photograph
from shiftset.report.console import WORST
from shiftset.report.drawing import Estimate, Estimates, Label
from shiftset.report.findings import A_LITTLE, with_intervals
from shiftset.report.review import write_page
from shiftset.report.slices import blame_sentences, failures, slice_table
from shiftset.schema.common_names import with_common_names
from shiftset.schema.design import Design

PICTURED, PICTURES = 12, 6  # slices that the page shows mistakes of, and how many of each
CHARTED = 5  # classes, and environments
LISTED = 40  # rows of a table of classes
KEPT = (0.99, 0.95, 0.9, 0.8, 0.7, 0.5)  # the points of the guard's curve that the table lists
COST = {
    "cost": "Kinds that it was not trained on cost it {}",
    "gain": "It does better on kinds that it was not trained on: their cost is {}",
    "small": f"Kinds that it was not trained on cost it under {A_LITTLE}, if anything: {{}}",
    "inconclusive": "It is inconclusive what kinds that it was not trained on cost it: {}",
}


@dataclass(frozen=True)
class Checked:
    model: str
    design: Design
    graded: Graded  # with a column `seen`, if the training photos were given
    slices: pd.DataFrame
    notes: list[str]
    curves: pd.DataFrame  # `trade_off` for each `guard`; it has no rows without the training photos
    threshold: float  # the guard's own

    def headline(self) -> str:
        scored = self.graded.scored
        accuracy = 1 - scored["mistake"].mean()
        low, high = exact_interval(
            np.array(accuracy), np.array(effective_number(scored["group"].value_counts().values))
        )
        which = " of the classes that it answers" if self.never_answered else ""
        interval = f"95% interval {low:.1%} to {high:.1%}"
        return f"{self.model} is right on {accuracy:.1%} of {len(scored):,} photos{which} ({interval})."

    @property
    def never_answered(self) -> list[str]:
        """The classes of the photos that are not graded, if the model may know them for all that was said."""
        others = self.graded.photos.query("left_out == @OTHER_CLASS", local_dict={"OTHER_CLASS": OTHER_CLASS})
        return [] if self.graded.all_classes else others["truth"].value_counts().index.tolist()

    def doubts(self) -> list[str]:
        """What would make that figure untrue: a class that it always misses, or classes in the wrong order."""
        doubts = []
        if self.never_answered:
            doubts.append(
                f"It never answers {some(self.never_answered, 4)}, so those photos are not graded. If it should know "
                "any of them, they are all mistakes: give its classes as --classes."
            )
        scored = self.graded.scored
        matched = self.graded.matched
        right_answer = {taxon: matched.shown(name) for name, taxa in matched.taxa.items() for taxon in taxa}
        labels, names = pd.factorize(scored["truth"].map(right_answer))
        predicted = names.get_indexer(scored["prediction"]) % (len(names) + 1)
        if beats_chance(labels, predicted, scored["group"].to_numpy()) is False:
            doubts.append(f"It is {AT_CHANCE}. Check its preprocessing, and that its classes are in the right order.")
        return doubts

    def matching(self) -> str:
        matched = self.graded.matched
        found = some((matched.shown(name) for name in matched.taxa), 6)
        others = [name for name in self.graded.classes if name not in matched.taxa]
        which = "classes" if self.graded.all_classes else "answers"
        share = f"{len(matched.taxa):,} of its {len(self.graded.classes):,} {which}"
        text = f"The level {matched.level} has {share}: {found}."
        return f"{text} Any other answer, such as {some(others[:2])}, is a mistake." if others else text

    def omissions(self) -> list[str]:
        photos = self.graded.photos
        counts = photos["left_out"].value_counts()
        others = some(photos["truth"][photos["left_out"] == OTHER_CLASS].value_counts().index, 4)
        reasons = {
            TRAINED_ON: "are copies or relatives of its training photos.",
            NO_ANSWER: "have no line in its predictions.",
            NO_LABEL: f"have no {self.graded.matched.level}.",
            OTHER_CLASS: f"are of other classes: {others}.",
        }
        return [f"Left out: {counts[reason]:,} photos {why}" for reason, why in reasons.items() if reason in counts]

    def novelty(self) -> list[str]:
        scored = self.graded.scored
        if "seen" not in scored:
            return ["Without --trained-on, any of these photos may be one that it was trained on."]
        if not (cost := cost_of_unseen(scored, self.design)):
            return []
        text = COST[size_of(cost.low, cost.high)].format(with_intervals(vars(cost)))
        return [f"{text}, going by {cost.unseen:,} such kinds and {cost.seen:,} others of the same classes."]

    def guarding(self) -> list[str]:
        """What the guard lets through at its own threshold, and the model's confidence if it keeps as many."""
        if self.curves.empty:
            return []
        scored = self.graded.scored
        share = max((scored["ood_score"] <= self.threshold).mean(), 0.01)
        sentences = []
        for name, curve in self.curves.groupby("guard", sort=False):
            point = _keeping(curve, share)
            text = f"If {name} keeps {point['kept']:.0%} of the photos, {point['mistakes']:.1%} of those are wrong"
            others = f", and {point['foreign']:.0%} of other classes' photos get in"
            sentences.append(f"{text}{others if pd.notna(point['foreign']) else ''}.")
        return sentences

    def lines(self) -> list[str]:
        worst = [f"  {failure}" for failure in failures(self.slices)[:WORST]]
        blame = " ".join(blame_sentences(self.slices))
        basis = [self.matching(), *self.omissions(), *self.notes]
        return [*basis, self.headline(), *self.doubts(), blame, *worst, *self.novelty(), *self.guarding()]


def write_check_page(file: Path, checked: Checked, root: Path | None) -> None:
    """`root` is the folder of the photos' `file`s, if they are at hand."""
    values = {
        "checked": checked,
        "advice": what_to_photograph(checked.slices),
        "blame": blame_sentences(checked.slices),
        "failures": _pictured(checked, root),
        "slices": slice_table(checked.slices, "Its slices"),
        "weakest": [weakest(checked.slices, level) for level in (checked.graded.matched.level, ENVIRONMENT)],
        "classes": [_class_table(checked.graded), _other_classes_table(checked.graded)],
        "curves": _curve_table(checked.curves),
        "chart": trade_offs(checked.curves),
    }
    write_page(file, "check.html.j2", values)


def weakest(slices: pd.DataFrame, level: str) -> Estimates:
    """The accuracy of a level's weakest slices. They go by the upper limit, so that one unlucky photo does not lead."""
    own = slices[slices["level"] == level].fillna({"within": ""})
    column = Label(f"% right, by {level}", f"{CHARTED} of {len(own):,}" if len(own) > CHARTED else "")
    cells = {
        (Label(slice_name(row)), column): Estimate(100 * row["accuracy"], 100 * row["low"], 100 * row["high"])
        for row in own.nsmallest(CHARTED, "high").sort_values("accuracy").to_dict("records")
    }
    return Estimates(cells, top=100)


def _pictured(checked: Checked, root: Path | None) -> list[tuple[Any, list[dict[str, str]]]]:
    """The worst failures, each with a random sample of its mistakes."""
    scored = checked.graded.scored.sort_values("sha256")
    slicing = Slicing(scored, checked.design)
    pictured = []
    for failure in failures(checked.slices)[:PICTURED]:
        inside = slicing.holds(*(failure.row[key] for key in ("level", "name", "within")))
        sample = scored[inside & scored["mistake"]].head(PICTURES if root else 0).to_dict("records")
        pictures = [row | _picture(root / row["file"], row.get("box", "")) for row in sample if root]
        pictured.append((failure, pictures))
    return pictured


def _picture(file: Path, box: str) -> dict[str, str]:
    return {"picture": preview(file, box), "link": file.as_uri()}


def _class_table(graded: Graded) -> Table:
    rows: list[dict[str, Cell | str]] = [
        {"Its class": row["class"], "Matched to": with_common_names(row["name"]) or "nothing"}
        | {"Photos": count(row["photos"]), "Times answered": count(row["answered"])}
        for row in graded.class_table().head(LISTED).to_dict("records")
    ]
    return Table("The model's classes", "classes.csv", rows, folded=len(rows) > LISTED // 4)


def _other_classes_table(graded: Graded) -> Table:
    others = graded.photos[graded.photos["left_out"] == OTHER_CLASS]
    rows: list[dict[str, Cell | str]] = []
    for name, photos in others["truth"].value_counts().head(LISTED).items():
        said = others["prediction"][others["truth"] == name].value_counts()
        taken_for = Cell(with_common_names(said.index[0]), small=f"{said.iloc[0]:,}")
        rows.append({"Class": with_common_names(name), "Photos": count(photos), "Most often taken for": taken_for})
    return Table("What it makes of other classes", "answers.csv", rows, "These are not counted as mistakes.", True)


def _curve_table(curves: pd.DataFrame) -> Table:
    rows: list[dict[str, Cell | str]] = [
        {"Guard": name, "Threshold": figure(point["threshold"], ".4g"), "Kept": figure(point["kept"], ".0%")}
        | {"Wrong among those": figure(point["mistakes"], ".1%"), "Others let in": figure(point["foreign"], ".1%")}
        for name, curve in curves.groupby("guard", sort=False)
        for point in (_keeping(curve, share) for share in KEPT)
    ]
    return Table("Some thresholds", "guard.csv", rows, "For its own confidence, the score is 1 less that.", True)


def _keeping(curve: pd.DataFrame, share: float) -> pd.Series:
    return curve[curve["kept"] >= share - 1e-9].iloc[0]
