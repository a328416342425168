"""An outside model's predictions: checked, and lined up with the manifests."""

from difflib import get_close_matches

import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.tables import match_paths, numbers
from shiftset.scoring.tables import SEEN, Predictions, Scores


def line_up(table: pd.DataFrame, rows: pd.DataFrame, name: str, origin: str) -> tuple[Predictions, list[str]]:
    """The predictions in the order of `rows`, and notes on manifests that they leave out altogether."""
    columns = [column for column in ("probability", "ood_score") if column in table and (table[column] != "").any()]
    if not columns:
        raise ShiftsetError(f"{origin} needs a column `probability` (of label 1), `ood_score` or both, with values.")
    paths = match_paths(table["path"], rows["path"])
    given = rows["path"].isin(paths)
    started = rows["manifest"].isin([*rows["manifest"][given].unique(), "id_test"]) & (rows["manifest"] != "train")
    faults = {
        "are in no manifest (spell them as the manifests do, or delete them)": table["path"][paths.isna()],
        "are repeated (keep one line for each)": paths[paths.duplicated() & paths.notna()].unique(),
        "are missing (add them)": (rows["path"] + " of " + rows["manifest"] + ".csv")[started & ~given],
    }
    if found := [f"{len(names):,} paths {fault}: {some(names)}" for fault, names in faults.items() if len(names)]:
        raise ShiftsetError("\n  ".join([f"{origin} does not match the manifests.", *found]))

    values = {column: numbers(table, column, origin) for column in columns}
    if "probability" in values and len(odd := table["path"][~values["probability"].between(0, 1)]):
        raise ShiftsetError(f"{origin}: probability must be from 0 to 1, not a logit or a percentage: see {some(odd)}.")
    arrays = {key: column.set_axis(paths).reindex(rows["path"]).to_numpy()[None] for key, column in values.items()}
    absent = [manifest for manifest in rows["manifest"][~given].unique() if manifest not in SEEN]
    notes = [f"{origin} has no photo of {manifest}.csv, so that is not scored." for manifest in absent]
    for wanted in sorted({"probability", "ood_score"} - set(columns)):
        for near in get_close_matches(wanted, list(table), n=1):
            notes.append(f"{origin}: the column {near} is not scored. It must be called {wanted}, and have values.")
    if "probability" not in columns and rows["manifest"][given].isin(SEEN).all():
        raise ShiftsetError(f"{origin} has nothing to tell id_test.csv from. Add the scores of a shifted manifest.")
    scores = {"ood_score": arrays["ood_score"]} if "ood_score" in arrays else {}
    return Predictions(name, arrays.get("probability"), scores), notes


def reversals(scores: Scores) -> list[str]:
    """Point out a column that does clearly worse than chance where it should do best."""
    notes = []
    if len(scores.detection):
        easiest = scores.detection.set_index("manifest").iloc[-1]
        if easiest["auroc_high"] < 0.5 or easiest["auroc"] < 0.35:
            notes.append(
                f"ood_score looks reversed: its AUROC on {easiest.name}.csv is {easiest['auroc']:.2f}. "
                "Higher must mean more OOD; negate a confidence."
            )
    if len(scores.classification):
        tested = scores.classification.set_index("manifest").loc["id_test"]
        if tested["balanced_accuracy_high"] < 0.5:
            notes.append("probability looks reversed: it is worse than chance on id_test.csv. It must be of label 1.")
    return notes
