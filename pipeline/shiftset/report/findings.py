"""The study in sentences that can be quoted. Each says only what its interval shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from shiftset.benchmark.scoring.claims import (
    AT_CHANCE,
    SAME_CLASSES,
    SMALL,
    is_at_chance,
    marked,
    models_at_chance,
    size_of,
)
from shiftset.io.errors import some

TASKS = {"binary": "the binary task", "multiclass": "the multi-class task"}
SHIFTS = {
    "surroundings": "new surroundings",
    SAME_CLASSES: "new surroundings, same classes",
    "kinds": "new kinds",
    "both": "both together",
}
A_LITTLE = f"{100 * SMALL:.0f} points"
NO_KINDS = "The cost of new kinds cannot be measured, since too few kinds were both seen and unseen."
GUESSING = f"is {AT_CHANCE} on val.csv, so its figures do not say what a shift costs"
TIED_NAMED = 3  # detectors that a sentence names as tied with the best

Outcome = Literal["kinds", "surroundings", "both small", "alike", "inconclusive"]
OF_BOTH_SHIFTS = {
    "kinds": "new kinds hurt more than new surroundings",
    "surroundings": "new surroundings hurt more than new kinds",
    "both small": f"neither shift costs as much as {A_LITTLE}",
    "alike": "new kinds and new surroundings cost about the same",
    "inconclusive": "it is inconclusive which shift hurts more",
}
OF_ONE_SHIFT = {
    "cost": "{} cost accuracy",
    "gain": "{} bring a gain",
    "small": f"the cost of {{}} is small, under {A_LITTLE}",
    "inconclusive": "the cost of {} is inconclusive",
}
ONLY_HERE = "holds for these photos, but is not shown for other kinds and environments"
NO_MODEL = "No model is shown to beat chance, so the study cannot say what a shift costs."


def findings(tables: dict[str, pd.DataFrame]) -> list[str]:
    lines: list[str] = []
    for task in tables["splits"]["task"].unique():
        own = {name: table[table["task"] == task] for name, table in tables.items()}
        at_chance = models_at_chance(own["measures"])
        lines += [f"On {TASKS[task]}, {model} {GUESSING}." for model in at_chance]
        methods = own["methods"].dropna(subset="difference")
        plain = {name: own[name][~own[name]["model"].isin(methods["model"])] for name in ("effects", "comparisons")}
        for model, effects in plain["effects"][~is_at_chance(plain["effects"])].groupby("model", sort=False):
            measures = own["measures"][own["measures"]["model"] == model].set_index("measure")
            lines.append(" ".join(_costs(TASKS[task], model, effects.set_index("effect"), measures)))
        if own["effects"].empty and not own["measures"].empty:
            lines.append(
                f"On {TASKS[task]}, no cost can be measured, since too few photos were tested both in seen and in new "
                "surroundings. Add photos, or raise study.splits."
            )
        pairs = plain["comparisons"][~plain["comparisons"]["other"].isin(methods["model"])]
        lines += _models(TASKS[task], pairs, at_chance)
        lines += _detectors(TASKS[task], own["detectors"][~is_at_chance(own["detectors"])])
    return lines


def points(value: float) -> str:
    """A share as percentage points."""
    return f"{round(100 * value, 1) + 0:.1f}".replace("-", "−")  # adding 0 turns −0.0 into 0.0


def with_intervals(row: Any, sign: int = 1) -> str:
    """The `estimate` and its interval, and the wider one if the row has it."""
    spans = f"95% interval {_span(row['low'], row['high'], sign)}"
    if pd.notna(row.get("others_low")):
        spans += f"; for others like these, {_span(row['others_low'], row['others_high'], sign)}"
    return f"{points(sign * row['estimate'])} points ({spans})"


def counted(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"


def evidence(row: Any) -> str:
    """What a row of effects.csv rests on."""
    kinds = f"{counted(row['kinds'], 'kind', 'kinds')} of " if row["kinds"] > row["classes"] else ""
    environments = counted(row["environments"], "environment", "environments")
    return f"{kinds}{counted(row['classes'], 'class', 'classes')} in {environments}"


def comparable_surroundings(costs: pd.DataFrame) -> Any:
    """The cost of surroundings on the classes of the cost of kinds. `costs` has one model's effects by name."""
    return costs.loc[SAME_CLASSES if SAME_CLASSES in costs.index else "surroundings"]


def compare_shifts(costs: pd.DataFrame, gap: Any) -> Outcome:
    """A shift is the worse if it is shown both to cost something and to cost more than the other.

    `gap` is the model's `kinds_less_surroundings`.
    """
    kinds = costs.loc["kinds"]
    surroundings = comparable_surroundings(costs)
    if gap["low"] > 0 and kinds["low"] > 0:
        return "kinds"
    if gap["high"] < 0 and surroundings["low"] > 0:
        return "surroundings"
    if {size_of(cost["low"], cost["high"]) for cost in (kinds, surroundings)} <= {"small", "gain"}:
        return "both small"
    return "alike" if _is_near_zero(gap) else "inconclusive"


def _is_near_zero(difference: Any) -> bool:
    return bool(max(-difference["low"], difference["high"]) < SMALL)


def _span(low: float, high: float, sign: int) -> str:
    return " to ".join(map(points, sorted([sign * low, sign * high])))


def _costs(task: str, model: str, effects: pd.DataFrame, measures: pd.DataFrame) -> Iterator[str]:
    yield f"On {task}, this is what {model} loses in balanced accuracy over {effects['splits'].iloc[0]} splits."
    shifts = effects.loc[[name for name in ("surroundings", "kinds") if name in effects.index]]
    for effect, row in shifts.iterrows():
        yield f"On {evidence(row)}, {_cost(SHIFTS[effect], row)}."
    if SAME_CLASSES in effects.index:
        classes = counted(effects.loc[SAME_CLASSES, "classes"], "class", "classes")
        same = _cost(SHIFTS["surroundings"], effects.loc[SAME_CLASSES])
        yield f"The shifts are compared on the {classes} with both costs, where {same}."
    yield _gap(effects, measures.loc["kinds_less_surroundings"]) if "kinds" in effects.index else NO_KINDS
    restored = shifts[shifts["n_restored"].fillna(0) > 0]
    if len(restored):
        costs = (f"{SHIFTS[effect]} cost {points(cost)}" for effect, cost in restored["estimate_restored"].items())
        photos = counted(restored["n_restored"].iloc[0], "test photo", "test photos")
        yield f"With the {photos} put back that cleaning removed, {' and '.join(costs)} points."


def _cost(shift: str, row: Any) -> str:
    size = size_of(row["low"], row["high"])
    return f"{OF_ONE_SHIFT[size].format(shift)}: {with_intervals(row, -1 if size == 'gain' else 1)}"


def _gap(effects: pd.DataFrame, gap: Any) -> str:
    outcome = compare_shifts(effects, gap)
    claim = OF_BOTH_SHIFTS[outcome].capitalize()
    if outcome in ("kinds", "surroundings"):
        return f"{claim}, by {with_intervals(gap, 1 if outcome == 'kinds' else -1)}."
    return f"{claim}. Kinds less surroundings is {with_intervals(gap)}."


def _models(task: str, comparisons: pd.DataFrame, at_chance: list[str]) -> Iterator[str]:
    """Each pair on the most shifted manifest that there is."""
    hardest = "accuracy_ood_da" if (comparisons["measure"] == "accuracy_ood_da").any() else "accuracy_da"
    where = f"On {task}, with new {'kinds and ' if hardest == 'accuracy_ood_da' else ''}surroundings,"
    for _, row in comparisons[comparisons["measure"] == hardest].iterrows():
        model, other = (marked(row[side], at_chance) for side in ("model", "other"))
        if row["low"] > 0:
            yield f"{where} {model} is more accurate than {other}, by {with_intervals(row)}."
        elif row["high"] < 0:
            yield f"{where} {other} is more accurate than {model}, by {with_intervals(row, -1)}."
        else:
            size = f"small, under {A_LITTLE}" if _is_near_zero(row) else "inconclusive"
            yield f"{where} the difference between {model} and {other} is {size}: {with_intervals(row)}."


def _detectors(task: str, detectors: pd.DataFrame) -> Iterator[str]:
    """The ranking on unseen kinds, or on held-out classes if there are none."""
    for manifest, what in (("ood", "unseen kinds"), ("near_ood", "held-out classes")):
        ranked = detectors[detectors["manifest"] == manifest]
        if ranked.empty:
            continue
        names = ranked["model"] + "/" + ranked["detector"]
        best = ranked.iloc[0]
        auroc = f"AUROC {best['auroc']:.3f}, 95% interval {best['low']:.3f} to {best['high']:.3f}"
        tied = list(names[ranked["tied_with_best"] == 1])[1:]
        if best["low"] <= 0.5:
            yield f"On {task}, no detector is shown to notice {what}: the first in rank is {names.iloc[0]} ({auroc})."
        elif tied:
            others = ", ".join(tied[:TIED_NAMED]) + (f" and {len(tied) - TIED_NAMED} more" if tied[TIED_NAMED:] else "")
            first = f"On {task}, {names.iloc[0]} ranks first at noticing {what} ({auroc})"
            yield f"{first}, but cannot be told apart from {others}."
        else:
            lead = ", ahead of every other detector" if len(ranked) > 1 else ""
            yield f"On {task}, {names.iloc[0]} notices {what} ({auroc}){lead}."
        return


@dataclass(frozen=True)
class Verdict:
    claim: str
    details: list[str]  # how far it holds, and what it rests on
    task: str
    splits: int
    effects: pd.DataFrame  # the rows behind it


def verdict(study: dict[str, pd.DataFrame], task: str) -> Verdict | None:
    """The study's, for this task if it has it, and for the plainly trained models that beat chance."""
    effects = study["effects"]
    methods = study["methods"].dropna(subset="difference")
    if effects.empty:
        return None
    task = task if task in set(effects["task"]) else effects["task"].iloc[0]
    effects = effects[(effects["task"] == task) & ~effects["model"].isin(methods["model"])]
    splits = int(effects["splits"].max())
    guessing = [f"{model} {GUESSING}." for model in models_at_chance(effects)]
    effects = effects[~is_at_chance(effects)]
    if effects.empty:
        return Verdict(NO_MODEL, guessing, TASKS[task], splits, effects)

    gaps = study["measures"].query("task == @task and measure == 'kinds_less_surroundings'").set_index("model")
    models_by_claim: dict[str, list[str]] = {}
    only_here = []
    for model, own in effects.groupby("model", sort=False):
        costs = own.set_index("effect")
        gap = gaps[gaps.index == model]
        claim = _claim(costs, gap)
        models_by_claim.setdefault(claim, []).append(model)
        if claim != _claim(_for_others(costs), _for_others(gap)):
            only_here.append(model)
    claims = [f"for {some(models)}, {claim}" for claim, models in models_by_claim.items()]
    said = "; ".join(claims if len(claims) > 1 or guessing else models_by_claim)

    by_effect = effects.drop_duplicates("effect").set_index("effect")  # all models are tested on the same photos
    if SAME_CLASSES in by_effect.index:
        said = f"on the {counted(by_effect.loc[SAME_CLASSES, 'classes'], 'class', 'classes')} with both costs, {said}"
    subject = "That" if len(only_here) == effects["model"].nunique() else f"For {some(only_here)}, that"
    reach = [f"{subject} {ONLY_HERE}."] if only_here else []
    details = [*reach, *guessing, _basis(by_effect)]
    return Verdict(f"{said[0].upper()}{said[1:]}.", details, TASKS[task], splits, effects)


def _claim(costs: pd.DataFrame, gap: pd.DataFrame) -> str:
    """`gap` has no row if kinds have no cost."""
    if len(gap):
        return OF_BOTH_SHIFTS[compare_shifts(costs, gap.iloc[0])]
    cost = costs.loc["surroundings"]
    return OF_ONE_SHIFT[size_of(cost["low"], cost["high"])].format(SHIFTS["surroundings"])


def _for_others(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(low=rows["others_low"], high=rows["others_high"])


def _basis(costs: pd.DataFrame) -> str:
    if "kinds" not in costs.index:
        return f"This rests on {evidence(costs.loc['surroundings'])}. {NO_KINDS}"
    kinds = evidence(costs.loc["kinds"])
    surroundings = evidence(comparable_surroundings(costs))
    if kinds == surroundings:
        return f"Both costs rest on {kinds}."
    return f"The cost of kinds rests on {kinds}, and that of surroundings on {surroundings}."
