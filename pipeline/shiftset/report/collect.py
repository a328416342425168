"""What to label or photograph next: the page of `collect`'s picks, and what the report says."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from shiftset.benchmark.scoring.blame import ENVIRONMENT
from shiftset.io.machine import cores
from shiftset.report.catalogue import preview
from shiftset.report.cells import Cell, Table, count, figure
from shiftset.report.review import write_page
from shiftset.report.slices import failures

PICTURED, WITH_OTHERS = 1000, 100  # picks that the page shows, and that it shows some of their like beside
ADVISED = 5  # slices
JUDGED_AT = 50  # labels


def write_collect_page(file: Path, picks: pd.DataFrame, summary: str) -> None:
    """`picks` has each one's `path`, `file` and `stands_for`, and any files that are `alike`."""
    rows = picks.head(PICTURED).to_dict("records")
    for place, row in enumerate(rows):
        row["alike"] = row["alike"] if place < WITH_OTHERS and isinstance(row["alike"], list) else []
        row["link"] = Path(row["file"]).as_uri()
    files = [each for row in rows for each in (row["file"], *row["alike"])]
    with ThreadPoolExecutor(cores()) as pool:
        previews = dict(zip(files, pool.map(preview, map(Path, files))))
    write_page(file, "collect.html.j2", {"picks": rows, "total": len(picks), "previews": previews, "summary": summary})


def what_to_photograph(slices: pd.DataFrame) -> str:
    """From one model's slices: what new training photos should show."""
    wanted = []
    for failure in failures(slices)[:ADVISED]:
        row = failure.row
        if row["level"] == ENVIRONMENT:
            wanted.append(f"any kind in “{failure.title}”")
        else:
            wanted.append(failure.title + (f", above all in “{row['mostly']}”" if failure.has_partner else ""))
    if not wanted:
        return "No slice stands out, so nothing says which photos to take. A random sample serves."
    return f"Go and photograph, in this order: {'; '.join(wanted)}."


def worth_of_picks(curve: pd.DataFrame) -> str:
    """From collect.csv. It is judged at one budget, which is fixed beforehand, so that a lucky one is not quoted."""
    judged = curve[curve["labels"] <= JUDGED_AT].iloc[-1]
    before = curve["picked"].iloc[0]
    text = (
        f"{judged['labels']} picked labels take the balanced accuracy from {before:.1%} to "
        f"{judged['picked']:.1%}, and as many random ones to {judged['random']:.1%}."
    )
    if judged["picked"] <= judged["random_high"]:
        return f"{text} The picks are not shown to be better here."
    short = curve["labels"][(curve["random"] < judged["picked"]) & (curve["labels"] > judged["labels"])]
    more = f", and {short.max()} random labels still fall short of them" if len(short) else ""
    return f"{text} The picks beat every random draw{more}."


def curve_table(curve: pd.DataFrame) -> Table:
    rows: list[dict[str, Cell | str]] = [
        {
            "Labels bought": count(row["labels"]),
            "Picked": figure(row["picked"], ".3f"),
            "Random": figure(row["random"], ".3f", row["random_low"], row["random_high"]),
        }
        for row in curve.to_dict("records")
    ]
    return Table("Accuracy against labels", "collect.csv", rows, "With the range of the random draws.", folded=True)
