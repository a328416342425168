"""Tables as the pages show them, and what the names in them mean."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

MISSING = "–"
MOST_NAMING = 3  # columns that name a row


SETS = {
    "id_test": "no shift",
    "da": "new surroundings",
    "ood": "new kinds",
    "ood_da": "new kinds in new surroundings",
    "near_ood": "related groups that training lacks",
    "far_ood": "unrelated photos",
}
DETECTORS = {
    "softmax": "how unsure the model is of its answer",
    "temperature": "how unsure the model is, once its confidence is calibrated",
    "max_logit": "how weak the evidence for the likeliest class is",
    "energy": "how weak the evidence for all classes together is",
    "gen": "how evenly the probability is spread over the classes",
    "mahalanobis": "how far the photo's features are from the nearest class",
    "mahalanobis_pp": "how far the photo's features, scaled to length 1, are from the nearest class",
    "relative_mahalanobis": "the distance to the nearest class, less that to all training photos",
    "knn": "how far the photo is from its nearest training photos",
    "vim": "energy, plus the part of the features that training did not vary in",
    "scale": "energy, after the features are rescaled by their strongest values",
    "fdbd": "how close the photo is to a boundary between classes",
    "mcm": "how poorly the photo matches the names of the seen kinds",
    "reconstruction": "how badly the autoencoder redraws the photo",
    "ood_score": "the model's own score",
}
# A page explains each of these once, under the first part that uses it.
GLOSSARY = {
    "kind": "a subdivision of a class, such as ducks among birds.",
    "environment": "a set of photos with similar surroundings.",
    "balanced accuracy": "the share of right answers, with each class counting equally. A point is 1%.",
    "95% interval": "where the true figure probably lies. Small figures give its limits.",
    "probe": "a simple classifier on top of a pretrained network that stays fixed.",
    "fine-tuned": "a pretrained network that went on learning from the training photos.",
    "autoencoder": "a network that learns to redraw the training photos.",
    "zero-shot": "a model that goes by the classes' names, without training.",
    "split": "one choice of the kinds and environments that training sees.",
    "slice": "the photos of one kind or one environment.",
    "detector": "a score that should be higher the less a photo is like training.",
    "AUROC": "the chance that a shifted photo scores above a familiar one. 1 is perfect, and 0.5 is guessing.",
    "id_test": "“in distribution”, test photos of the same kinds and environments as training.",
    "da": "“domain adaptation”, the same kinds in other environments.",
    "ood": "“out of distribution”, other kinds in the same environments.",
    "ood_da": "other kinds in other environments.",
    "near_ood": "classes that training lacks, though they are related to its own.",
    "far_ood": "photos of something else altogether.",
    "val.csv": "photos like those of training, set aside for choosing thresholds.",
    "manifest": "a CSV file that lists one set's photos.",
    "adapt part": "the photos of da and ood_da that a method may learn from. The others are the test part.",
    "guard": "a filter that rejects the photos on which a model should not be trusted.",
}
MEASURES = {
    "surroundings": "cost of new surroundings",
    "surroundings_same_classes": "cost of new surroundings, same classes",
    "kinds": "cost of new kinds",
    "both": "cost of both",
    "kinds_less_surroundings": "cost of kinds, less that of surroundings",
    **{f"accuracy_{name}": f"balanced accuracy on {name}" for name in SETS},
    "balanced_accuracy": "balanced accuracy",
    "worst_group_accuracy": "accuracy of the worst group",
    "shortcut_gap": "shortcut gap",
}


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # what a figure is sorted by
    small: str = ""  # a second line, such as an interval
    shaded: bool = False
    shows: dict[str, Any] | None = None  # the photos that it leads to


@dataclass(frozen=True)
class Table:
    title: str
    file: str  # the CSV file behind it, seen from the page
    rows: list[dict[str, Cell | str]]  # by heading. Text needs no Cell.
    note: str = ""
    folded: bool = False
    terms: dict[str, str] = field(default_factory=dict)  # what headings mean

    @property
    def columns(self) -> dict[str, bool]:
        """Each heading that has something under it, and whether that is figures."""
        filled: dict[str, list[Cell]] = {}
        for row in self.rows:
            for heading in row:
                filled.setdefault(heading, []).append(self.cell(row, heading))
        return {
            heading: any(cell.value is not None for cell in cells)
            for heading, cells in filled.items()
            if any(cell.text not in ("", MISSING) for cell in cells)
        }

    @property
    def naming(self) -> list[str]:
        """The first headings, as many as it takes to tell the rows apart. They stay in sight as the table scrolls."""
        columns = self.columns
        headings = list(columns)
        for width in range(1, MOST_NAMING + 1):
            names = {tuple(self.cell(row, heading).text for heading in headings[:width]) for row in self.rows}
            has_words = not all(columns[heading] for heading in headings[:width])
            figures_follow = width >= len(headings) or columns[headings[width]]
            if has_words and (len(names) == len(self.rows) or figures_follow):
                break
        return headings[:width]

    @staticmethod
    def cell(row: dict[str, Cell | str], heading: str) -> Cell:
        content = row.get(heading, MISSING)
        return Cell(content) if isinstance(content, str) else content


def written(value: Any, spec: str = ".2f") -> str:
    return MISSING if pd.isna(value) else format(value, f"z{spec}" if "f" in spec else spec).replace("-", "−")


def figure(value: Any, spec: str = ".2f", low: Any = None, high: Any = None, shaded: bool = False) -> Cell:
    if pd.isna(value):
        return Cell(MISSING)
    interval = "" if pd.isna(low) else f"{written(low, spec)} to {written(high, spec)}"
    return Cell(written(value, spec), float(value), interval, bool(shaded))


def count(number: int, shows: dict[str, Any] | None = None) -> Cell:
    return Cell(f"{number:,}", int(number), shows=shows if number else None)


def set_name(manifest: str) -> str:
    """`da (new surroundings)`. An extra set has only its name."""
    return f"{manifest} ({SETS[manifest]})" if manifest in SETS else manifest
