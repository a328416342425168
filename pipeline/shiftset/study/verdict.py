"""The study's answer in one sentence, as the report and `shiftset run` give it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shiftset.core.errors import some
from shiftset.scoring.claims import is_at_chance, models_at_chance, size_of
from shiftset.study.findings import (
    A_LITTLE,
    GUESSING,
    NO_KINDS,
    SAME_CLASSES,
    TASKS,
    comparable_surroundings,
    compare_shifts,
    counted,
    evidence,
    points,
    with_intervals,
)

OF_BOTH_SHIFTS = {
    "kinds": "new kinds hurt more than new surroundings",
    "surroundings": "new surroundings hurt more than new kinds",
    "both small": f"neither shift costs as much as {A_LITTLE}",
    "alike": "new kinds and new surroundings cost about the same",
    "inconclusive": "it is inconclusive which shift hurts more",
}
OF_SURROUNDINGS = {
    "cost": "new surroundings cost accuracy",
    "gain": "accuracy is higher in new surroundings",
    "small": f"the cost of new surroundings is small, under {A_LITTLE}",
    "inconclusive": "the cost of new surroundings is inconclusive",
}
NO_MODEL = "No model is shown to beat chance, so the study cannot say what a shift costs."


@dataclass(frozen=True)
class Verdict:
    claim: str
    details: list[str]  # one for each model, then what they rest on
    task: str
    splits: int
    effects: pd.DataFrame  # the rows behind it


def verdict(study: dict[str, pd.DataFrame], task: str) -> Verdict | None:
    """The study's, for this task if it has it, and for the plainly trained models that beat chance."""
    effects, methods = study["effects"], study["methods"].dropna(subset="difference")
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
    details = []
    for model, own in effects.groupby("model", sort=False):
        costs = own.set_index("effect")
        claim, detail = _compare(costs, gaps.loc[model]) if model in gaps.index else _surroundings(costs)
        models_by_claim.setdefault(claim, []).append(model)
        details.append(f"For {model}, {detail}")
    claims = [f"for {some(models)}, {claim}" for claim, models in models_by_claim.items()]
    said = "; ".join(claims if len(claims) > 1 or guessing else models_by_claim)

    by_effect = effects.drop_duplicates("effect").set_index("effect")  # all models are tested on the same photos
    if SAME_CLASSES in by_effect.index:
        said = f"on the {counted(by_effect.loc[SAME_CLASSES, 'classes'], 'class', 'classes')} with both costs, {said}"
    return Verdict(
        f"{said[0].upper()}{said[1:]}.", [*details, *guessing, _basis(by_effect)], TASKS[task], splits, effects
    )


def _compare(costs: pd.DataFrame, gap: Any) -> tuple[str, str]:
    kinds, surroundings = costs.loc["kinds"], comparable_surroundings(costs)
    detail = f"new kinds cost {with_intervals(kinds)} and new surroundings {with_intervals(surroundings)}."
    if SAME_CLASSES in costs.index:
        detail += f" Over all classes, new surroundings cost {points(costs.loc['surroundings', 'estimate'])}."
    return OF_BOTH_SHIFTS[compare_shifts(costs, gap)], detail


def _surroundings(costs: pd.DataFrame) -> tuple[str, str]:
    cost = costs.loc["surroundings"]
    return OF_SURROUNDINGS[size_of(cost["low"], cost["high"])], f"new surroundings cost {with_intervals(cost)}."


def _basis(costs: pd.DataFrame) -> str:
    if "kinds" not in costs.index:
        return f"This rests on {evidence(costs.loc['surroundings'])}. {NO_KINDS}"
    kinds, surroundings = evidence(costs.loc["kinds"]), evidence(comparable_surroundings(costs))
    if kinds == surroundings:
        return f"Both costs rest on {kinds}."
    return f"The cost of kinds rests on {kinds}, and that of surroundings on {surroundings}."
