"""An outside model's predictions: checked, and lined up with the manifests."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.claims import AT_CHANCE, is_at_chance
from shiftset.benchmark.scoring.predictions import NO_ANSWER
from shiftset.benchmark.scoring.results import Scores
from shiftset.io.errors import ShiftsetError, some, suggest
from shiftset.io.paths import match_foreign_paths
from shiftset.io.tables import cell_texts, column_name, numbers
from shiftset.schema.design import NO_LABEL, Design
from shiftset.schema.features import Arrays
from shiftset.schema.manifests import IN_DISTRIBUTION, in_adapt_part, is_restored
from shiftset.schema.taxonomy import spelling_key

PREDICTED = ("prediction", "predicted_class", "predicted_label")  # the last two settle what a number means
COLUMNS = ("probability", "prediction", "ood_score")
SUM_TOLERANCE = 0.05  # probabilities that were rounded to two digits do not sum to 1 exactly
CLEARLY_REVERSED = 0.35  # an AUROC


def line_up(
    table: pd.DataFrame, rows: pd.DataFrame, design: Design, origin: str, spare_paths: bool = False
) -> tuple[Arrays, list[str]]:
    """The table as a model's outputs in the order of `rows`, and notes on what it leaves out."""
    positions = find_rows(table["path"], rows, origin, ["id_test"], spare_paths)
    table = with_values(table)
    labelled = (rows["label"] != NO_LABEL).to_numpy() if "label" in rows else True
    values = _answers(table, design, origin, graded=np.isin(np.arange(len(table)), positions[labelled]))
    if "ood_score" in table:
        values["ood_score"] = numbers(table, "ood_score", origin).to_numpy()
    if not values:
        answer = "`probability` (of label 1)" if design.binary else "`probability_CLASS` for each class"
        raise ShiftsetError(f"{origin} needs a column {answer}, `prediction` or `ood_score`, with values.")
    given = positions >= 0
    if set(values) == {"ood_score"} and rows["manifest"][given].isin(IN_DISTRIBUTION).all():
        raise ShiftsetError(f"{origin} has nothing to tell id_test.csv from. Add the scores of a shifted manifest.")

    outputs = {}
    for name, array in values.items():
        outputs[name] = array[positions]
        outputs[name][~given] = NO_ANSWER if name == "predicted" else np.nan
    covered = {*IN_DISTRIBUTION, *rows["manifest"][given].unique()}
    absent = [manifest for manifest in rows["manifest"].unique() if manifest not in covered]
    notes = [f"{origin} has no photo of {manifest}.csv, so that is not scored." for manifest in absent]
    unused = [name for name in table if name not in (*COLUMNS, *PREDICTED) and not name.startswith("probability_")]
    for wanted in (name for name in COLUMNS if name not in table):
        for near in get_close_matches(wanted, unused, n=1):
            notes.append(f"{origin}: the column {near} is not scored. It must be called {wanted}, and have values.")
    return outputs, notes


def find_rows(
    typed: pd.Series, rows: pd.DataFrame, origin: str, required: Sequence[str], spare_paths: bool
) -> np.ndarray:
    """For each of `rows`, its position among the typed paths, or −1.

    Of a manifest that is not `required` there must be all photos, its test part, or none. With `spare_paths`, paths
    that are in no manifest are passed over, so that one file can outlast a review or serve many splits.
    """
    paths = match_foreign_paths(typed, rows["path"]).reset_index(drop=True)
    matched = paths.dropna().drop_duplicates()
    positions = rows["path"].map(pd.Series(matched.index, matched.to_numpy())).fillna(-1).to_numpy(int)
    listed = ~is_restored(rows)
    started = set(rows["manifest"][(positions >= 0) & listed].unique()) - {"train"}
    adapt = in_adapt_part(rows)
    spared = adapt & ~rows["manifest"].isin(rows["manifest"][adapt & listed & (positions >= 0)].unique())
    missing = rows[rows["manifest"].isin([*started, *required]) & listed & ~spared & (positions < 0)]
    unknown = typed[paths.isna().to_numpy()] if len(missing) or not spare_paths else []
    faults = {
        "are in no manifest (spell them as the manifests do, or delete them)": unknown,
        "are repeated (keep one line for each)": paths[paths.duplicated() & paths.notna()].unique(),
        "are missing (add them)": missing["path"] + " of " + missing["manifest"] + ".csv",
    }
    if found := [f"{len(names):,} paths {fault}: {some(names)}" for fault, names in faults.items() if len(names)]:
        raise ShiftsetError("\n  ".join([f"{origin} does not match the manifests.", *found]))
    return positions


def class_columns(table: pd.DataFrame, prefix: str, design: Design, origin: str) -> list[str]:
    """The column `prefix_CLASS` of each class in order, or none at all. Labels' numbers can stand for the names."""
    present = [name for name in table if name.startswith(f"{prefix}_")]
    if not present:
        return []
    by_name, by_class = (
        [column_name(f"{start}_{name}") for name in design.classes] for start in (prefix, f"{prefix}_class")
    )
    by_number, by_label = (
        [f"{start}_{label}" for label in range(len(design.classes))] for start in (prefix, f"{prefix}_label")
    )
    readings = {tuple(each) for each in (by_name, by_class, by_number, by_label) if sorted(each) == sorted(present)}
    if len(readings) > 1:
        raise _numbers_are_ambiguous(origin, design, f"{prefix}_class_NAME", f"{prefix}_label_NUMBER")
    if readings:
        return list(readings.pop())
    lacking = [name for name in by_name if name not in present]
    unknown = [n for n in present if n not in by_name]
    faults = [f"{what} {some(names)}" for what, names in (("lacks", lacking), ("also has", unknown)) if names]
    raise ShiftsetError(
        f"{origin} needs one column {prefix}_CLASS for each of the {len(by_name)} classes in benchmark.json. "
        f"It {' and '.join(faults) or 'cannot tell two of them apart by name, so use their numbers'}."
    )


def _answers(table: pd.DataFrame, design: Design, origin: str, graded: np.ndarray) -> Arrays:
    """`probabilities` of each label, or else the label that is `predicted` and perhaps its `confidence`."""
    if design.binary and "probability" in table:
        chance = probability(table, "probability", origin)
        return {"probabilities": np.column_stack([1 - chance, chance])}
    if columns := class_columns(table, "probability", design, origin):
        probabilities = np.column_stack([probability(table, column, origin) for column in columns])
        if len(odd := table["path"][np.abs(probabilities.sum(axis=1) - 1) > SUM_TOLERANCE + 0.005 * len(columns)]):
            raise ShiftsetError(
                f"{origin}: the classes' probabilities must sum to 1, as after a softmax: see {some(odd)}."
            )
        return {"probabilities": probabilities}
    if column := next((name for name in PREDICTED if name in table), None):
        confidence = {"confidence": probability(table, "probability", origin)} if "probability" in table else {}
        return {"predicted": _labels(table[column], design, origin, graded)} | confidence
    if "probability" in table:
        raise ShiftsetError(
            f"{origin} has one `probability`, and this benchmark has {len(design.classes)} classes. "
            "Add a column `prediction` with the class's name, or give `probability_CLASS` for each class."
        )
    return {}


def probability(table: pd.DataFrame, column: str, origin: str) -> np.ndarray:
    values = numbers(table, column, origin)
    if len(odd := table["path"][~values.between(0, 1)]):
        raise ShiftsetError(f"{origin}: {column} must be from 0 to 1, not a logit or a percentage: see {some(odd)}.")
    return values.to_numpy()


def _labels(predictions: pd.Series, design: Design, origin: str, graded: np.ndarray) -> np.ndarray:
    """The answers are all names, of a class or of one of its taxa, or all numbers of labels.

    Only the `graded` ones must be a class. The others are for photos of no class, or of no manifest.
    """
    names = {name: label for label, name in enumerate(design.classes)} | design.labels
    by_name = {spelling_key(name): label for name, label in names.items()}
    by_label = {str(label): label for label in range(len(design.classes))}
    if design.binary:
        by_name = dict.fromkeys(map(spelling_key, design.held_out), 0) | by_name
        by_label |= {"false": 0, "true": 1}
    ways = {"predicted_class": [by_name], "predicted_label": [by_label]}.get(str(predictions.name), [by_name, by_label])

    typed = cell_texts(predictions)
    keys = typed.map({name: spelling_key(name) for name in typed.unique()})
    readings = sorted((keys.map(way) for way in ways), key=lambda labels: labels[graded].isna().sum())
    labels = readings[0]
    if len(unknown := labels.index[labels.isna() & graded]):
        line = unknown[0]
        raise ShiftsetError(
            f"{origin}, line {line}: the prediction {typed[line]!r} is no class. {suggest(typed[line], names)}"
        )
    if any(other[graded].notna().all() and (other != labels)[graded].any() for other in readings[1:]):
        raise _numbers_are_ambiguous(origin, design, "predicted_class", "predicted_label")
    return labels.fillna(NO_ANSWER).to_numpy(int)


def _numbers_are_ambiguous(origin: str, design: Design, for_names: str, for_labels: str) -> ShiftsetError:
    label, name = next((label, name) for label, name in enumerate(design.classes) if str(label) != name)
    return ShiftsetError(
        f"{origin}: its numbers could be the classes' names or the manifests' labels, and those differ: label {label} "
        f"is the class {name}. Say which in the heading: {for_names} for names, or {for_labels} for labels."
    )


def with_values(table: pd.DataFrame) -> pd.DataFrame:
    """Without its empty columns."""
    return table[[name for name, cells in table.items() if name == "path" or (cells.notna() & (cells != "")).any()]]


def reversals(scores: Scores, chance: float) -> list[str]:
    """Point out a column that does clearly worse than chance where it should do best, and answers that do no better."""
    notes = []
    several = len({*scores.classification["model"], *scores.detection["model"]}) > 1
    for model, rows in scores.detection.groupby("model", sort=False):
        unseen = rows[rows["manifest"] != "da"]
        judged = unseen if len(unseen) else rows
        easiest = judged.loc[(judged["auroc"] - 0.5).abs().idxmax()]
        if easiest["auroc_high"] < 0.5 or easiest["auroc"] < CLEARLY_REVERSED:
            notes.append(
                f"ood_score looks reversed{f' in {model}' if several else ''}: its AUROC on {easiest['manifest']}.csv "
                f"is {easiest['auroc']:.2f}. Higher must mean more OOD; negate a confidence."
            )
    tested = scores.classification[scores.classification["manifest"] == "id_test"]
    for row, at_chance in zip(tested.itertuples(), is_at_chance(tested)):
        if row.balanced_accuracy_high < chance:
            cure = "It must be of label 1." if chance == 0.5 else "Classes must be as benchmark.json names them."
            where = f" in {row.model}" if several else ""
            notes.append(f"probability looks reversed{where}: it is worse than chance on id_test.csv. {cure}")
        elif at_chance:
            notes.append(f"{row.model} is {AT_CHANCE} on val.csv, so a small drop does not show that it is robust.")
    return notes
