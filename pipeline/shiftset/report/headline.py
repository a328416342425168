"""The first screen beside the verdict: the costs as bars, any shortcut, and the caveats.

A claim is made only where its interval bears it out, and every figure is one that a table shows too.
"""

from typing import Any

import pandas as pd

from shiftset.benchmark.scoring.claims import AT_CHANCE, models_at_chance, size_of
from shiftset.report.cells import SETS
from shiftset.report.findings import A_LITTLE, SHIFTS, points, with_intervals
from shiftset.report.run import Run

NOTABLE_REJECTION = 0.1  # the share of da.csv that a filter must reject beyond that of id_test.csv
PRETRAINED = "Pretrained weights have seen many of the “unseen” subjects: unseen means absent from train.csv only."
BIOCLIP = "BioCLIP was trained on iNaturalist 2021, so none of those photos is new to it."
ONE_SPLIT = "These figures rest on one choice of training environments and kinds. Another can move them a long way."
LEANING = {
    "cost": "leans on the shortcut",
    "gain": "does not lean on the shortcut",
    "small": f"leans on the shortcut by less than {A_LITTLE}, if at all",
    "inconclusive": "may or may not lean on the shortcut",
}


def cost_bars(effects: pd.DataFrame) -> dict[str, Any]:
    """Each cost and its two intervals, placed in per cent of the figure's width."""
    figures = effects[["estimate", "low", "high", "others_low", "others_high"]]
    least = min(figures.min(axis=None), 0)
    greatest = max(figures.max(axis=None), 0.01)

    def place(value: float) -> float:
        return round(100 * (value - least) / (greatest - least), 2)

    bars = [
        {"model": row["model"], "effect": row["effect"], "shift": SHIFTS[row["effect"]]}
        | {key: {"at": place(row[key]), "text": points(row[key])} for key in figures if pd.notna(row[key])}
        for row in effects.to_dict("records")
    ]
    return {"zero": place(0), "bars": bars}


def shortcut_lines(classification: pd.DataFrame) -> list[str]:
    """For each model, whether it leans on a planted shortcut."""
    if "shortcut_gap" not in classification:
        return []
    lines = []
    at_chance = models_at_chance(classification)
    for row in classification.dropna(subset="shortcut_gap").itertuples():
        size = size_of(row.shortcut_gap_low, row.shortcut_gap_high)
        claim = f"is {AT_CHANCE} on val.csv" if row.model in at_chance else LEANING[size]
        gap = {"estimate": row.shortcut_gap, "low": row.shortcut_gap_low, "high": row.shortcut_gap_high}
        lines.append(
            f"{row.model} {claim}: away from a class's usual surroundings it loses {with_intervals(gap)}. "
            f"Its worst group has an accuracy of {row.worst_group_accuracy:.2f}."
        )
    return lines


def main_caveat(run: Run) -> str:
    """The first that applies."""
    if run.choice and run.choice_at_chance:
        return f"{run.choice.model} is {AT_CHANCE} on val.csv. Do not rely on its answers, or on a filter made of it."
    if _uses_bioclip(run):
        return BIOCLIP
    if run.choice:
        pair = "model == @run.choice.model and detector == @run.choice.detector"
        studied = run.study["detectors"].query(f"task == @run.design.task and {pair}")
        if caveat := detector_caveat(studied, run.detection.query(pair)):
            return caveat
    return ONE_SPLIT if run.study["effects"].empty else PRETRAINED


def detector_caveat(studied: pd.DataFrame, scored: pd.DataFrame) -> str:
    """Where one detector fails, from its rows in the study and on this split; "" if nowhere."""
    for row in studied[(studied["manifest"] != "da") & (studied["low"] <= 0.5)].itertuples():
        return (
            f"This detector is not shown to notice {SETS[row.manifest]}: its AUROC on {row.manifest} is "
            f"{row.auroc:.3f} (95% interval {row.low:.3f} to {row.high:.3f}), where 0.5 is chance."
        )
    for row in scored[scored["manifest"] == "da"].itertuples():
        if row.rejected - row.id_test_rejected >= NOTABLE_REJECTION:
            return (
                "This detector also turns away good photos from new surroundings: at a plain threshold on val.csv, it "
                f"rejects {row.rejected:.0%} of them (da.csv), against {row.id_test_rejected:.0%} of id_test.csv. "
                "The filter sets a more lenient one, and prints its cost. Calibrate it on photos from your own places."
            )
    return ""


def caveats(run: Run, given_environments: bool) -> list[str]:
    """All the limits that apply to this run."""
    sizes = run.audit.sizes
    notes = [] if given_environments else ["The environments and their names were found by the pipeline, not a person."]
    notes += [
        f"{model} is {AT_CHANCE} on this split's val.csv. Its drops do not show that it is robust, and its detectors "
        "are not ranked."
        for model in models_at_chance(run.classification)
    ]
    notes += [
        "Models judged which photos to remove. “Restored” figures put those test photos back, so that no model gains "
        "from having weeded its own test.",
        PRETRAINED,
    ]
    if _uses_bioclip(run):
        notes.append(BIOCLIP)
    if sizes["ood"].borrowed:
        notes.append(f"{sizes['ood'].borrowed:,} photos of ood.csv are borrowed from other environments.")
    if empty := [f"{name}.csv" for name, size in sizes.items() if not size.n]:
        notes.append(f"Empty manifests are not scored: {', '.join(empty)}.")
    if "part" in run.classification and (run.classification["part"] == "test").any():
        notes.append("A model has adapted, so all are scored on the test part of da.csv and ood_da.csv.")
    if all(len(card.seeds) == 1 for card in run.cards):
        notes.append("Each model was trained once. This split's intervals do not cover the luck of training.")
    if len(run.detection):
        notes.append("The best detector is picked on the test sets themselves, so its lead is a little flattering.")
    return notes + run.evaluation.warnings + run.findings.notes


def _uses_bioclip(run: Run) -> bool:
    return any("bioclip" in text.lower() for text in (run.encoder.model, *(card.description for card in run.cards)))
