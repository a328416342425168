"""A gate for releases: whether a new model is shown to lose more than so much, on any test manifest or slice.

Both models answer for the same photos, so only those that one gets right and the other wrong are evidence. Each loss is
tested with Tango's (1998) score test for paired proportions. The tests share one chance of a false alarm, by Tarone's
(1990) form of Bonferroni's rule: a slice with too few such photos to fail at all takes no share.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtri

from shiftset.benchmark.scoring.bootstrap import ScoredSets
from shiftset.benchmark.scoring.predictions import Predictions
from shiftset.benchmark.scoring.results import lacks_adapt_part
from shiftset.benchmark.scoring.rows import detector_rows
from shiftset.benchmark.scoring.slices import Slicing, slice_name
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import markdown_text
from shiftset.schema.design import Design
from shiftset.schema.manifests import LABELLED_TESTS, TESTS

FALSE_ALARMS = 0.025  # one side of 95% intervals. With a handful of changed answers, the true rate is somewhat higher.
NEARLY_ALL = 1 - 1e-9
MANIFEST = "manifest"
MOST_FAILED, NEXT_WORST = 20, 3  # slices that the Markdown lists
COLUMNS = ["level", "name", "measure", "photos", "baseline", "new", "change", "low", "high", "failed"]


@dataclass(frozen=True, repr=False)
class Gate:
    """`table` has every manifest and the worst slices. `low` and `high` allow for the number of comparisons."""

    table: pd.DataFrame
    max_drop: float
    failures: int  # which may be more than the table lists
    comparisons: int
    benchmark_id: str
    warnings: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        """Markdown, for a pull request."""
        loss = f"a loss of more than {100 * self.max_drop:g} points"
        outcome = f"**Passed.** None of {self.comparisons:,} comparisons shows {loss}."
        if self.failures:
            outcome = f"**Failed.** Of {self.comparisons:,} comparisons, {self.failures:,} show {loss}."
        lines = [outcome, "", "| Where | Measure | Photos | Baseline | New | Change | Interval | |"]
        lines.append("|---|---|--:|--:|--:|--:|--:|---|")
        for row in self.table.to_dict("records"):
            cells = [
                f"{markdown_text(row['name'])} ({markdown_text(row['level'])})",
                row["measure"],
                f"{row['photos']:,}",
            ]
            cells += [f"{100 * row[key]:.1f}" for key in ("baseline", "new")]
            cells += [f"{100 * row['change']:+z.1f}", f"{100 * row['low']:+z.1f} to {100 * row['high']:+z.1f}"]
            lines.append(f"| {' | '.join(cells)} | {'**worse**' if row['failed'] else ''} |")
        basis = "The intervals are paired, and allow for the number of comparisons."
        return "\n".join([*lines, "", f"In percentage points, on benchmark `{self.benchmark_id}`. {basis}"])


def compare_with_baseline(
    rows: pd.DataFrame, design: Design, new: Predictions, baseline: Predictions, max_drop: float, draws: int
) -> Gate:
    if not 0 <= max_drop < 1:
        raise ShiftsetError(f"The largest drop is a share, so 0.02 is two points. It cannot be {max_drop:g}.")
    scored = ScoredSets(rows, design, draws, any(lacks_adapt_part(model, rows) for model in (new, baseline)))
    _require_as_much(scored, new, baseline)
    tests = pd.DataFrame([*_accuracies(scored, new, baseline), *_aurocs(scored, new, baseline)])
    tests = tests.reindex(columns=[*COLUMNS, "lost", "gained", "units", "error"])
    tests["change"] = tests["new"] - tests["baseline"]

    is_paired = tests["error"].isna()
    lost, gained, units = (tests[name].to_numpy(float) for name in ("lost", "gained", "units"))
    tests["z"] = np.where(
        is_paired, tango(lost, gained, units, max_drop), (-tests["change"] - max_drop) / tests["error"]
    )
    at_worst = np.where(is_paired, tango(lost + gained, 0 * gained, units, max_drop), np.inf)
    threshold = _tarone(at_worst)
    tests["failed"] = (tests["z"] > threshold).astype(int)

    slices = tests[tests["level"] != MANIFEST].sort_values("z", ascending=False, kind="stable")
    slices = slices[slices["change"] < 0]
    failed = slices[slices["failed"] == 1].head(MOST_FAILED)
    shown = pd.concat([tests[tests["level"] == MANIFEST], failed, slices[slices["failed"] == 0].head(NEXT_WORST)])
    shown[["low", "high"]] = [_interval(test, threshold) for test in shown.to_dict("records")]
    return Gate(shown[COLUMNS].reset_index(drop=True), max_drop, int(tests["failed"].sum()), len(tests), design.id)


def _require_as_much(scored: ScoredSets, new: Predictions, baseline: Predictions) -> None:
    """A model does not pass by leaving something out."""
    lacking = [f"{name}.csv" for name in scored.covered(baseline.answered) if name in TESTS]
    lacking = [name for name in lacking if name.removesuffix(".csv") not in scored.covered(new.answered)]
    lacking += ["answers"] * (baseline.predicted is not None and new.predicted is None)
    lacking += [name for name in baseline.scores if name not in new.scores]
    if lacking:
        raise ShiftsetError(f"The new predictions lack {some(lacking, 8)}, which the baseline has. Add that.")


def _accuracies(scored: ScoredSets, new: Predictions, baseline: Predictions) -> list[dict[str, Any]]:
    """A test of each manifest's balanced accuracy, and of each slice's accuracy."""
    if new.predicted is None or baseline.predicted is None:
        return []
    before, after = ((model.predicted[0] == scored.labels).astype(float) for model in (baseline, new))  # type: ignore[index]
    tests = []
    for name, rows in scored.covered(baseline.answered).items():
        if name in (TESTS if scored.design.binary else LABELLED_TESTS):
            weights = 1 / np.bincount(scored.labels[rows])[scored.labels[rows]]
            groups = scored.groups[rows]
            counts = _paired(
                before[rows] * weights,
                after[rows] * weights,
                weights,
                total=lambda values: values.sum(keepdims=True),
                squared=lambda values, groups=groups: np.square(np.bincount(groups, values)).sum(keepdims=True),
            )
            named = counts.assign(level=MANIFEST, name=name, measure="balanced accuracy", photos=len(rows))
            tests += named.to_dict("records")

    rows = scored.tested(baseline.answered)
    slicing = Slicing(scored.rows.iloc[rows], scored.design)
    counts = _paired(before[rows], after[rows], np.ones(len(rows)), slicing.total, slicing.squared_by_group)
    slices = slicing.slices.join(counts).assign(measure="accuracy", photos=slicing.total())
    slices = slices[slicing.named & ~slicing.is_alias() & (slices["photos"] < len(rows))]
    return tests + [row | {"name": slice_name(row)} for row in slices.to_dict("records")]


def _paired(before: np.ndarray, after: np.ndarray, weights: np.ndarray, total: Any, squared: Any) -> pd.DataFrame:
    """For each set of photos, both accuracies, and how many independent `units` it has and were `lost` and `gained`.

    `total` sums values by set, and `squared` sums their squares by group. Related photos that change together count as
    one, which is Rao and Scott's adjustment.
    """
    change = after - before
    changed = total(np.abs(change))
    spread = np.maximum(squared(change), total(change**2))
    worth = np.where(changed > 0, changed / np.maximum(spread, 1e-300), total(weights) / squared(weights))
    accuracies = {"baseline": total(before) / total(weights), "new": total(after) / total(weights)}
    counts = {"lost": total((-change).clip(0)), "gained": total(change.clip(0)), "units": total(weights)}
    return pd.DataFrame(accuracies | {name: worth * values for name, values in counts.items()})


def _aurocs(scored: ScoredSets, new: Predictions, baseline: Predictions) -> list[dict[str, Any]]:
    """A test of each manifest's AUROC, with the standard `error` of the paired bootstrap. da.csv is not foreign."""
    tests = []
    for detector in baseline.scores:
        after = {row.key["manifest"]: row for row in detector_rows(scored, new, detector, keep=1)}
        for row in detector_rows(scored, baseline, detector, keep=1):
            if (name := row.key["manifest"]) != "da":
                old, now = row.metrics["auroc"], after[name].metrics["auroc"]
                error = max(np.nanstd((now - old)[1:]), 1 / row.columns["n"])
                test = {"level": MANIFEST, "name": name, "measure": "AUROC", "photos": row.columns["n"]}
                tests.append(test | {"baseline": old[0], "new": now[0], "error": error})
    if not tests and baseline.predicted is None:
        raise ShiftsetError("The baseline has no answers, and no scores of a foreign manifest. Add either.")
    return tests


def tango(lost: Any, gained: Any, units: Any, loss: float) -> Any:
    """The z for a true loss that is greater than `loss`."""
    b = (2 * units - lost + gained) * loss - lost - gained
    gain_rate = (np.sqrt((b**2 + 8 * units * gained * loss * (1 - loss)).clip(0)) - b) / (4 * units)  # given that loss
    variance = units * (2 * gain_rate + loss * (1 - loss))
    return (lost - gained - units * loss) / np.sqrt(np.maximum(variance, 1e-12))


def _tarone(at_worst: np.ndarray) -> float:
    """Bonferroni's z for the fewest k such that at most k tests could reach it. It is never below that of two tests."""
    thresholds = -ndtri(FALSE_ALARMS / np.arange(2, len(at_worst) + 3))
    could_fail = len(at_worst) - np.searchsorted(np.sort(at_worst), thresholds, side="right")
    return float(thresholds[np.argmax(could_fail <= np.arange(2, len(at_worst) + 3))])


def _interval(test: dict[str, Any], threshold: float) -> tuple[float, float]:
    """The changes that the test does not rule out."""
    if pd.notna(test["error"]):
        return test["change"] - threshold * test["error"], test["change"] + threshold * test["error"]

    def change_at(z: float) -> float:
        def surplus(loss: float) -> float:
            return tango(np.float64(test["lost"]), test["gained"], test["units"], loss) - z

        if surplus(-NEARLY_ALL) * surplus(NEARLY_ALL) > 0:  # every photo has changed
            return float(np.sign(z))
        return -brentq(surplus, -NEARLY_ALL, NEARLY_ALL)

    return change_at(-threshold), change_at(threshold)
