"""The charts that the report leads with, and its caveats. A claim is made only where its interval bears it out."""

import pandas as pd

from shiftset.benchmark.scoring.claims import AT_CHANCE, SAME_CLASSES, models_at_chance, size_of
from shiftset.evaluate.recommend import STRANGERS
from shiftset.params.models import METHODS
from shiftset.report.cells import DETECTORS, SETS
from shiftset.report.drawing import SET_COLOURS, Estimate, Estimates, Label
from shiftset.report.findings import A_LITTLE, SHIFTS
from shiftset.report.run import Run

MOST_MODELS = 5  # side by side
SHIFTED_SET = {"surroundings": "da", SAME_CLASSES: "da", "kinds": "ood", "both": "ood_da"}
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


def costs(run: Run, effects: pd.DataFrame) -> Estimates:
    notes = {
        "surroundings": "Training had no photo from that environment.",
        "kinds": f"Training had no photo of that {run.design.kind_rank}.",
    }
    cells = {}
    for row in effects.itertuples():
        shift = Label(SHIFTS[row.effect].capitalize(), notes.get(row.effect, ""))
        wider = () if pd.isna(row.others_low) else (100 * row.others_low, 100 * row.others_high)
        colour = SET_COLOURS[SHIFTED_SET[row.effect]]
        model = Label(row.model, run.described(row.model))
        cells[shift, model] = Estimate(100 * row.estimate, 100 * row.low, 100 * row.high, colour, wider)
    return Estimates(cells, top=10)


def shortcut_gaps(classification: pd.DataFrame) -> Estimates:
    """For each model, whether it leans on a planted shortcut."""
    at_chance = models_at_chance(classification)
    column = Label("Points of accuracy lost", "away from a class's usual surroundings")
    cells = {}
    for row in classification.dropna(subset="shortcut_gap").itertuples():
        claim = AT_CHANCE if row.model in at_chance else LEANING[size_of(row.shortcut_gap_low, row.shortcut_gap_high)]
        gap = Estimate(100 * row.shortcut_gap, 100 * row.shortcut_gap_low, 100 * row.shortcut_gap_high)
        cells[Label(row.model, claim), column] = gap
    return Estimates(cells, top=10)


def accuracies(run: Run) -> Estimates:
    """Of the first models, with those that have a training method last."""
    rows = run.classification.query("manifest in @SETS").dropna(subset="balanced_accuracy")
    models = rows.sort_values("method", key=lambda methods: methods != "plain", kind="stable")["model"].unique()
    cells = {}
    for model in models[:MOST_MODELS]:
        for row in rows[rows["model"] == model].itertuples():
            figures = (100 * row.balanced_accuracy, 100 * row.balanced_accuracy_low, 100 * row.balanced_accuracy_high)
            name = Label(run.named(model), run.described(model) or METHODS[row.method].title)
            cells[_test_set(row.manifest), name] = Estimate(*figures, SET_COLOURS[row.manifest])
    return Estimates(cells, reference=100 / len(run.design.classes), top=100)


def detectors(run: Run) -> Estimates:
    cells = {}
    for model, detector in run.shown_detectors():
        chosen = run.choice and (model, detector) == (run.choice.model, run.choice.detector)
        tag = "recommended" if chosen and not run.choice_at_chance else ""
        name = Label(f"{run.named(model)} / {detector}", DETECTORS.get(detector, ""), tag)
        for row in run.detection.query("model == @model and detector == @detector and manifest in @SETS").itertuples():
            colour = SET_COLOURS[row.manifest]
            cells[name, _test_set(row.manifest)] = Estimate(row.auroc, row.auroc_low, row.auroc_high, colour)
    return Estimates(cells, reference=0.5, spec=".3f")


def _test_set(manifest: str) -> Label:
    return Label(SETS[manifest].capitalize(), manifest)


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
    rows = studied if len(studied) else scored.rename(columns={"auroc_low": "low"})
    for row in rows[rows["manifest"].isin(STRANGERS) & (rows["low"] <= 0.5)].itertuples():
        return f"The filter's detector is not shown to notice {SETS[row.manifest]} better than chance."
    for row in scored[scored["manifest"] == "da"].itertuples():
        if row.auroc_low > 0.5 and row.rejected - row.id_test_rejected >= NOTABLE_REJECTION:
            return (
                f"At a plain threshold, the detector also rejects {row.rejected:.0%} of good photos from new "
                f"surroundings, against {row.id_test_rejected:.0%} of familiar ones. The filter is more lenient, and "
                "prints its cost. Calibrate it on photos from your own places."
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
