"""What is said about a model's slices, in the report, on `check`'s page and on the console."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shiftset.benchmark.scoring.blame import ENVIRONMENT
from shiftset.benchmark.scoring.slices import EXCUSED, FAILS, FOR_ONE_KIND, TANGLED, slice_name
from shiftset.io.errors import some
from shiftset.report.cells import Cell, Table, count, figure
from shiftset.report.drawing import Estimate
from shiftset.schema.common_names import with_common_names

Row = dict[str, Any]
LISTED = 20  # rows of a table; slices.csv has them all
MOSTLY = 0.5  # the share of a slice's mistakes that one answer or partner must have, to be named for them
TERMS = {
    "Its own": "the mistakes beyond those that other kinds make in the same environments, or that the same kinds make "
    "in other environments.",
    "Verdict": "“fails” is shown, allowing for the number of slices. “explained” looks bad, but only through the ones "
    "that fail. “cannot be told apart” is a failure of a kind and an environment that seldom occur without each other. "
    "“for one kind” is an environment whose trouble is mainly one failing kind, which does worse there still.",
}


@dataclass(frozen=True)
class Failure:
    """A slice that fails, or that does unless its partner is to blame."""

    row: Row

    @property
    def title(self) -> str:
        return slice_name(self.row)

    @property
    def level(self) -> str:
        return "surroundings" if self.row["level"] == ENVIRONMENT else self.row["level"]

    @property
    def wrong(self) -> Estimate:
        """In per cent."""
        return Estimate(100 - 100 * self.row["accuracy"], 100 - 100 * self.row["high"], 100 - 100 * self.row["low"])

    @property
    def has_partner(self) -> bool:
        """Whether most of a kind's mistakes are in one environment, or the reverse."""
        return bool(self.row["mostly"]) and self.row["mostly_count"] > MOSTLY * self.row["mistakes"]

    @property
    def detail(self) -> str:
        row = self.row
        text = f"{row['mistakes']:,} of {row['photos']:,} wrong"
        if row["mistaken_count"] > MOSTLY * row["mistakes"]:
            text += f", {'all' if row['mistaken_count'] == row['mistakes'] else 'mostly'} as “{row['mistaken_for']}”"
        if row["verdict"] == TANGLED:
            others = "its kinds" if row["level"] == ENVIRONMENT else "its surroundings"
            partner = with_common_names(row["mostly"]) if self.has_partner else others
            return f"{text}. That cannot be told apart from {partner}."
        return f"{text}."

    def __str__(self) -> str:
        return f"{self.title}, {self.level}: {self.detail}"


def failures(slices: pd.DataFrame) -> list[Failure]:
    """One model's, with those first that cause the most mistakes. A tangled pair comes once, as its kind."""
    rows = _records(slices[slices["verdict"].isin([FAILS, TANGLED])])
    named = {row["mostly"] for row in rows if row["verdict"] == TANGLED and row["level"] != ENVIRONMENT}
    return [Failure(row) for row in rows if not (row["verdict"] == TANGLED and row["name"] in named)]


def blame_sentences(slices: pd.DataFrame) -> list[str]:
    """Whether any kind and any environment of one model's is shown to fail, and which ones only look as if they did."""
    environments = slices[slices["level"] == ENVIRONMENT]
    failing = slices[slices["verdict"] == FAILS]
    places = failing["name"][failing["level"] == ENVIRONMENT]
    kinds = len(failing) - len(places)
    sentences = []
    if not slices["verdict"].isin([FAILS, TANGLED]).any():
        return [f"No kind{' or environment' * bool(len(environments))} is shown to fail more than the others."]
    if kinds:
        sentences.append(f"{kinds:,} kind{'s fail' if kinds > 1 else ' fails'} beyond what the surroundings explain.")
    if len(places):
        sentences.append(f"These surroundings fail beyond what their kinds explain: {some(places, 4)}.")
    elif len(environments):
        sentences.append("No environment is shown to fail beyond what its kinds explain.")
    for row in _records(environments[environments["verdict"] == FOR_ONE_KIND])[:1]:
        kind = with_common_names(row["mostly"])
        sentences.append(f"The trouble in “{row['name']}” is mainly one kind, {kind}, which does worse there still.")
    for row in _records(environments[environments["verdict"] == EXCUSED].sort_values("accuracy"))[:1]:
        wrong = f"{1 - row['accuracy']:.0%} wrong"
        sentences.append(f"“{row['name']}” looks bad, with {wrong}, but that is put down to the kinds in it.")
    return sentences


def slice_table(slices: pd.DataFrame, title: str) -> Table:
    """One model's failures, the environments that they explain, and then the slices that are next in line."""
    shown = slices[slices["verdict"].isin([FAILS, TANGLED])]
    excused = slices[slices["verdict"].isin([FOR_ONE_KIND, EXCUSED]) & (slices["level"] == ENVIRONMENT)]
    others = slices[slices["verdict"].fillna("").eq("") & (slices["excess"] > 0)]
    others = others.drop_duplicates(["photos", "mistakes", "excess"]).head(max(0, LISTED // 2 - len(shown)))
    rows: list[dict[str, Cell | str]] = [
        {
            "Slice": Cell(slice_name(row), small=row["level"]),
            "Verdict": row["verdict"],
            "Photos": count(row["photos"]),
            "Mistakes": count(row["mistakes"]),
            "Its own": figure(max(row["excess"], 0), ",.0f"),
            "Accuracy": figure(row["accuracy"], ".2f", row["low"], row["high"]),
            "Most often taken for": _with_count(row["mistaken_for"], row["mistaken_count"]),
            "Most mistakes are with": _with_count(row["mostly"], row["mostly_count"]),
        }
        for row in _records(pd.concat([shown.head(LISTED), excused.head(LISTED // 4), others]))
    ]
    return Table(title, "slices.csv", rows, "By the mistakes that they cause, with 95% intervals.", True, TERMS)


def _with_count(name: str, number: int) -> Cell:
    return Cell(with_common_names(name), small=f"{number:,}" if name else "")


def _records(slices: pd.DataFrame) -> list[Row]:
    return slices.fillna(dict.fromkeys(("verdict", "within", "mistaken_for", "mostly"), "")).to_dict("records")
