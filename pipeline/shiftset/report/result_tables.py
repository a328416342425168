"""The result files as tables, by section. A table without rows, or a column without figures, is not shown."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from shiftset.benchmark.scoring.claims import AT_CHANCE, models_at_chance
from shiftset.evaluate.recommend import ranked_on, ranking
from shiftset.report.cells import MEASURES, SETS, Cell, Table, count, figure, set_name, written
from shiftset.report.findings import A_LITTLE, SHIFTS, TASKS
from shiftset.report.run import Run
from shiftset.schema.common_names import with_common_names
from shiftset.schema.records import Audit, Shift

Row = dict[str, Any]
HARDEST_PAIRS = 30  # of environments; the CSV file has them all
TIED = "Shaded figures cannot be told from the best in their column."
GAP = "The gap compares the two costs on the same classes."
DIFFERS = "Shaded differences have an interval that leaves out zero."


def study_tables(run: Run) -> list[Table]:
    def cost(row: Row) -> Row:
        return _whose(row) | {
            "Shift": SHIFTS[row["effect"]],
            "Cost": _estimate(row),
            "For others": _for_others(row),
            "Size": row["size"] if row["size"] in ("small", "inconclusive") else "",
            "Restored": _restored(row),
            "Kinds": count(row["kinds"]),
            "Classes": count(row["classes"]),
            "Plain cost": _points(row["plain"], row["least"], row["greatest"]),
        }

    def measure(row: Row) -> Row:
        figures = {"Points": _estimate(row), "For others": _for_others(row), "Restored": _restored(row)}
        return _whose(row) | {"Measure": MEASURES[row["measure"]]} | figures

    def comparison(row: Row) -> Row:
        return _whose(row) | {
            "Less": _model(row, "other", "other_beats_chance"),
            "Measure": MEASURES[row["measure"]],
            "Difference": _difference(row | {"difference": row["estimate"]}),
            "For others": _for_others(row),
        }

    def pair(row: Row) -> Row:
        places = {"Trained in": row["training_environment"], "Tested in": row["test_environment"]}
        return _whose(row) | places | {"Balanced accuracy": figure(row["balanced_accuracy"]), "Photos": count(row["n"])}

    study = run.study
    unit = "In percentage points, with 95% intervals for these kinds and environments."
    terms = {
        "Cost": "the balanced accuracy that the same photo loses when its environment or kind is left out of training.",
        "For others": "the wider interval, for other kinds and environments like these.",
        "Size": f"small is under {A_LITTLE}. An inconclusive interval holds both zero and a larger change.",
        "Restored": "the cost with the test photos put back that cleaning removed as unclear or mislabelled.",
        "Kinds": "how many were tested both with and without the shift.",
        "Plain cost": "the drop from id_test that single splits show, as their mean and range.",
    }
    has_gap = (study["measures"]["measure"] == "kinds_less_surroundings").any()
    hardest = study["environments"].sort_values("balanced_accuracy", kind="stable").head(HARDEST_PAIRS)
    return [
        Table("What each shift costs", "effects.csv", _rows(study["effects"], cost), unit, terms=terms),
        Table(
            "Accuracy, and the gap between the shifts" if has_gap else "Accuracy",
            "study/measures.csv",
            _rows(study["measures"], measure),
            f"{unit} {GAP}" if has_gap else unit,
        ),
        Table(
            "One model against another",
            "study/comparisons.csv",
            _rows(study["comparisons"], comparison),
            f"{unit} {DIFFERS}",
            folded=True,
        ),
        Table(
            f"The {len(hardest)} hardest pairs of environments",
            "study/environments.csv",
            _rows(hardest, pair),
            "A figure on few photos is unsure.",
            folded=True,
        ),
    ]


def classification_table(run: Run) -> Table:
    design = run.design
    finest = design.levels[-1]
    plain = {"f1": "F1", "recall_1": "Recall of target", "recall_0": "Recall of rest"}
    plain = plain if design.binary else {"accuracy": "Accuracy", "f1": "Macro F1"}

    def described(row: Row) -> Row:
        shifted = row if row["manifest"] != "id_test" else {}
        return {
            "Model": _model(row),
            "Manifest": row["manifest"],
            "Balanced accuracy": _span(row, "balanced_accuracy"),
            "Restored": figure(row.get("balanced_accuracy_restored")),
            "Matched drop": _span(shifted, "matched_drop"),
            "Plain drop": figure(shifted.get("balanced_accuracy_drop")),
            **{heading: figure(row.get(key)) for key, heading in plain.items()},
            "Calibration error": figure(row.get("calibration_error")),
        }

    terms = {
        "Restored": "the same, with the test photos put back that cleaning removed as unclear or mislabelled.",
        "Matched drop": f"the loss from id_test among photos of the same {finest}, or in the same environment.",
        "Plain drop": f"the whole loss from id_test, which also counts a change in the {finest} mix.",
        "Calibration error": "the mean gap between the model's confidence and its accuracy.",
    }
    rows = _rows(run.classification[run.classification["manifest"].isin(list(SETS))], described)
    return Table("Classification on this split", "classification.csv", rows, "With 95% intervals.", True, terms)


def shortcut_tables(run: Run) -> list[Table]:
    def model(row: Row) -> Row:
        gap = _points(*(row[f"shortcut_gap{end}"] for end in ("", "_low", "_high")))
        return {"Model": _model(row), "Worst group": _span(row, "worst_group_accuracy"), "Gap": gap}

    def group(row: Row) -> Row:
        return {
            "Model": _model(row),
            "Class": with_common_names(row["class"]),
            "Surroundings": row["surroundings"],
            "In training": Cell("usual" if row["agrees"] else "rare", shaded=not row["agrees"]),
            "Photos": count(row["n"]),
            "Accuracy": _span(row, "accuracy"),
        }

    if run.groups.empty:
        return []
    terms = {
        "Worst group": "the lowest accuracy of any class on either side.",
        "Gap": "a class's accuracy in its usual surroundings less that in the others, in points.",
    }
    models = _rows(run.classification.dropna(subset="shortcut_gap"), model)
    note = "Shaded groups go against the shortcut."
    return [
        Table("Reliance on the shortcut", "classification.csv", models, "On id_test.", terms=terms),
        Table("Accuracy by class and surroundings", "groups.csv", _rows(run.groups, group), note),
    ]


def detector_tables(run: Run) -> list[Table]:
    studied = [
        _by_detector(
            f"AUROC over the study's splits, on {TASKS[task]}",
            "study/detectors.csv",
            rows.rename(columns={"low": "auroc_low", "high": "auroc_high"}),
            "auroc",
            TIED,
        )
        for task, rows in run.study["detectors"].groupby("task", sort=False)
    ]
    measures = {
        "auroc": ("AUROC on this split", f"{TIED} “Paper” marks those of Dang et al. (2020)."),
        "rejected": (
            "Share that is rejected",
            f"On this split, at the threshold that accepts {run.params['evaluate.keep']:.0%} of val.csv.",
        ),
        "fpr95_ood_positive": ("False alarms", "The share of id_test flagged when 95% of the set is. Lower is better."),
        "auroc_full_spectrum": ("Full-spectrum AUROC", "On this split, with da.csv counted as familiar."),
    }
    own = [
        _by_detector(title, "detection.csv", run.detection, key, note)
        for key, (title, note) in measures.items()
        if key in run.detection and run.detection[key].notna().any()
    ]
    return [*own, *studied]


def audit_table(audit: Audit, finest: str) -> Table:
    """`finest` names the source's finest level."""
    rows: list[Row] = [
        {
            "Manifest": set_name(name),
            "Photos": count(size.n),
            "Widest margin": figure(size.margin),
            "Compared with": (shift := audit.shifts.get(name, Shift())).against,
            "Border": figure(shift.scene),
            f"{finest.capitalize()} mix": figure(shift.species),
            "Subject": figure(shift.subject),
            "Background shortcut": figure(audit.shortcut.get(name)),
        }
        for name, size in audit.sizes.items()
        if size.n
    ]
    terms = {
        "Widest margin": "how far a balanced accuracy may be off for a model that gets half of this manifest wrong. "
        "A better model's own interval is narrower.",
        "Background shortcut": "the AUROC of guessing the label from the scene alone.",
    }
    note = f"Border, {finest} mix and subject say how far two sets differ in that respect, from 0 (not at all) to 1."
    return Table("How the manifests differ", "audit.json", rows, note, terms=terms)


def _by_detector(title: str, file: str, results: pd.DataFrame, key: str, note: str) -> Table:
    """A row for each model and detector, best first, with the figure `key` on each set."""
    means = ranking(results)
    restored = ranking(results.assign(auroc=results["auroc_restored"]))
    rows: dict[tuple[str, str], Row] = {pair: {} for pair in means.index}
    for row in results.to_dict("records"):
        pair = row["model"], row["detector"]
        cells = rows[pair]
        cells |= {"Model": _model(row), "Detector": Cell(pair[1], small="paper" if row.get("in_paper") else "")}
        if key == "auroc":
            cells["Mean"] = figure(means[pair], ".3f")
            cells["Restored"] = figure(restored[pair], ".3f")
        if key == "rejected":
            cells["id_test"] = figure(row["id_test_rejected"], ".0%")
        tied = key == "auroc" and row["tied_with_best"]
        cells[row["manifest"]] = _span(row, key, ".0%" if key == "rejected" else ".3f", tied)
    terms = {
        "Mean": f"over {', '.join(ranked_on(results))}.",
        "Restored": "that mean with the test photos put back that cleaning removed.",
    }
    if models_at_chance(results):
        note += f" A model that is {AT_CHANCE} on val.csv comes last, and does not compete."
    return Table(title, file, list(rows.values()), note, key != "auroc", terms)


def _rows(results: pd.DataFrame, describe: Callable[[Row], Row]) -> list[Row]:
    return [describe(row) for row in results.to_dict("records")]


def _whose(row: Row) -> Row:
    return {"Task": row["task"], "Model": _model(row)}


def _model(row: Row, key: str = "model", verdict: str = "beats_chance") -> Cell:
    return Cell(row[key], small=AT_CHANCE if row[verdict] == 0 else "")


def _span(row: Row, key: str, spec: str = ".2f", shaded: bool = False) -> Cell:
    return figure(row.get(key), spec, row.get(f"{key}_low"), row.get(f"{key}_high"), shaded)


def _points(value: float, low: float = float("nan"), high: float = float("nan"), shaded: bool = False) -> Cell:
    return figure(100 * value, ".1f", 100 * low, 100 * high, shaded)


def _estimate(row: Row) -> Cell:
    return _points(row["estimate"], row["low"], row["high"])


def _for_others(row: Row) -> Cell | str:
    low, high = (100 * row[f"others_{end}"] for end in ("low", "high"))
    return "" if pd.isna(low) else Cell(f"{written(low, '.1f')} to {written(high, '.1f')}", low)


def _restored(row: Row) -> Cell:
    return _points(row["estimate_restored"], row["low_restored"], row["high_restored"])


def _difference(row: Row) -> Cell:
    return _points(
        row["difference"], row["low"], row["high"], row.get("differs", row["low"] > 0 or row["high"] < 0) == 1
    )
