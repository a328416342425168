"""What each section of the report shows."""

from typing import Any

import pandas as pd

from shiftset.report.run import Run

SAMPLE = 20  # photos of each environment
ENVIRONMENTS_SHOWN = 24
CASES = 12  # in each gallery of removed photos


def environments(run: Run) -> list[dict[str, Any]]:
    """The training environments and the largest others, each with its make-up and some typical photos at random."""
    sizes, training = run.members["environment"].value_counts(), run.design.train_environments
    shown = list(dict.fromkeys([*training, *sizes.index]))[:ENVIRONMENTS_SHOWN]
    described = []
    for side in run.design.sides:
        if side["environment"] in shown:
            rows = run.members[run.members["environment"] == side["environment"]]
            described.append(
                side
                | {"size": len(rows), "training": side["environment"] in training}
                | {
                    "typical": rows["typical"].mean(),
                    "classes": rows["taxon"].value_counts(normalize=True).head(6).to_dict(),
                }
                | {"sample": list(rows["path"][rows["typical"]].sample(frac=1, random_state=0)[:SAMPLE])}
            )
    return described


def removals(run: Run) -> list[dict[str, Any]]:
    """For each reason, its count and galleries: the plainest cases, and the closest calls on either side."""
    sections = []
    for reason in dict.fromkeys([*run.verdicts["reason"], *run.removed["reason"]]):
        removed = run.removed[run.removed["reason"] == reason]
        judged = run.verdicts[run.verdicts["reason"] == reason].sort_values(["score", "path"], ascending=[False, True])
        if judged.empty or reason == "unreadable":
            galleries = {"Removed": removed.assign(other=None, score=None).head(CASES)}
        else:
            flagged = judged[judged["flagged"] & judged["path"].isin(removed["path"])]
            spared = judged[
                ~judged["flagged"] & ~judged["path"].isin(run.removed["path"]) & ~judged["path"].isin(flagged["other"])
            ]
            spared = spared[~(spared["other"].isin(spared["path"]) & (spared["path"] < spared["other"]))]  # a pair once
            galleries = {
                "Plainest cases": flagged.head(CASES),
                "Closest calls that were removed": flagged.iloc[CASES:].tail(CASES),
                "Closest calls that were kept": spared.head(CASES),
            }
        cases = {title: _records(rows) for title, rows in galleries.items() if len(rows)}
        sections.append({"reason": reason, "count": len(removed), "galleries": cases})
    return sections


def detectors(run: Run) -> list[dict[str, Any]]:
    """A row for each model and detector, best first, with its figures by manifest."""
    groups = run.detection.groupby(["model", "detector"])
    return [
        row | {"on": groups.get_group((row["model"], row["detector"])).set_index("manifest").to_dict("index")}
        for row in _records(run.ranking())
    ]


def caveats(run: Run) -> list[str]:
    """The limits that apply to this run."""
    sizes, model, notes = run.audit["sizes"], run.encoder["model"], []
    if not run.clustering["given"]:
        notes.append(f"The environments and their names are model-labelled, by {model}.")
    notes += [
        "Models judged which photos to remove. “Restored” figures put those test photos back, so that no model gains "
        "from having weeded its own test.",
        "Pretrained weights have seen many of the “unseen” kinds: unseen means absent from train.csv only.",
    ]
    if any("bioclip" in text.lower() for text in (model, *(card.description for card in run.cards))):
        notes.append("BioCLIP was trained on iNaturalist 2021, so none of those photos is new to it.")
    if sizes["ood"]["borrowed"]:
        notes.append(f"{sizes['ood']['borrowed']:,} photos of ood.csv are borrowed from other environments.")
    notes += [f"{name}.csv is empty, so it is not scored." for name, size in sizes.items() if not size["n"]]
    if all(len(card.seeds) == 1 for card in run.cards):
        notes.append(
            "Each model was trained once. Intervals cover the choice of test species, not the luck of training."
        )
    if len(run.detection):
        notes.append("The best detector is picked on the test sets themselves, so its lead is a little flattering.")
    return notes + run.evaluation["warnings"] + run.study["notes"]


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return rows.astype(object).where(rows.notna(), None).to_dict("records")
