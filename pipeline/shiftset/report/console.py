"""Results as small tables for the console. The sentences to quote are in `findings`."""

from typing import Any

import pandas as pd

from shiftset.benchmark.scoring.blame import ENVIRONMENT
from shiftset.benchmark.scoring.claims import AT_CHANCE, SAME_CLASSES, is_at_chance
from shiftset.benchmark.scoring.slices import EXCUSED, FOR_ONE_KIND, TANGLED
from shiftset.io.console import aligned, indented
from shiftset.report.findings import comparable_surroundings, counted, points
from shiftset.report.slices import MOSTLY, Failure, failures
from shiftset.schema.common_names import with_common_names

WORST = 3  # slices that the console names


def cost_lines(effects: pd.DataFrame) -> list[str]:
    """What each shift costs each model. Two costs in a row are of the same classes, so they can be compared."""
    rows = [["task", "model", "new kinds", "new surroundings", ""]]
    for (task, model), own in effects.groupby(["task", "model"], sort=False):
        costs = own.set_index("effect")
        remarks = [AT_CHANCE] if is_at_chance(own).any() else []
        if SAME_CLASSES in costs.index:
            remarks.append(f"on the {counted(costs.loc[SAME_CLASSES, 'classes'], 'class', 'classes')} with both costs")
        kinds = _cost(costs.loc["kinds"]) if "kinds" in costs.index else "not measured"
        rows.append([task, model, kinds, _cost(comparable_surroundings(costs)), "; ".join(remarks)])
    return aligned(rows, "<<>><")


def _cost(row: Any) -> str:
    return f"{points(row['estimate'])} ({points(row['low'])} to {points(row['high'])})"


def slice_lines(slices: pd.DataFrame, model: str) -> list[str]:
    """One model's worst slices that are shown to fail, and an environment that only looks as if it did."""
    found = failures(slices)
    if not found:
        environment = " or environment" if (slices["level"] == ENVIRONMENT).any() else ""
        return [f"For {model}, no kind{environment} is shown to fail more than the others."]
    rows = [
        [failure.title, failure.level, "{mistakes:,} of {photos:,} wrong".format_map(failure.row), _remark(failure)]
        for failure in found[:WORST]
    ]
    which = f", the worst {WORST} of {len(found):,} slices" if len(found) > WORST else ""
    return [f"Where {model} fails{which}:", *indented([*aligned(rows, "<<><"), *_innocent(slices)])]


def _remark(failure: Failure) -> str:
    row = failure.row
    if row["verdict"] == TANGLED:
        others = "its kinds" if row["level"] == ENVIRONMENT else "its surroundings"
        return f"{TANGLED} from {with_common_names(row['mostly']) if failure.has_partner else others}"
    if row["mistaken_count"] > MOSTLY * row["mistakes"] and not row["mistaken_for"].startswith("not "):
        share = "all" if row["mistaken_count"] == row["mistakes"] else "mostly"
        return f"{share} taken for {with_common_names(row['mistaken_for'])}"
    return ""


def _innocent(slices: pd.DataFrame) -> list[str]:
    explained = slices[(slices["level"] == ENVIRONMENT) & slices["verdict"].isin([EXCUSED, FOR_ONE_KIND])]
    return [
        f"“{row.name}” looks bad ({1 - row.accuracy:.0%} wrong), but that is put down to "
        + ("the kinds in it." if row.verdict == EXCUSED else f"{with_common_names(row.mostly)}, which is worst there.")
        for row in explained.nsmallest(1, "accuracy").itertuples()
    ]
