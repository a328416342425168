"""The study's answer in one sentence, as the report and `shiftset run` give it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shiftset.core.errors import some
from shiftset.study.findings import TASKS, points, worse_shift

KINDS_WORSE = "new kinds hurt more than new surroundings"
SURROUNDINGS_WORSE = "new surroundings hurt more than new kinds"
NEITHER = "neither shift is shown to hurt more than the other"
COSTLY, HELPFUL = "new surroundings cost accuracy", "accuracy is higher in new surroundings"
NO_COST = "new surroundings are not shown to cost accuracy"


@dataclass(frozen=True)
class Verdict:
    claim: str
    details: list[str]  # one for each model
    task: str
    effects: pd.DataFrame  # the rows behind it


def verdict(study: dict[str, pd.DataFrame], task: str) -> Verdict | None:
    """The study's, for this task if it has it, and for the plainly trained models."""
    effects, methods = study["effects"], study["methods"].dropna(subset="difference")
    if effects.empty:
        return None
    task = task if task in set(effects["task"]) else effects["task"].iloc[0]
    effects = effects[(effects["task"] == task) & ~effects["model"].isin(methods["model"])]
    gaps = study["measures"].query("task == @task and measure == 'kinds_less_surroundings'").set_index("model")
    models_by_claim: dict[str, list[str]] = {}
    details = []
    for model, own in effects.groupby("model", sort=False):
        costs = own.set_index("effect")
        claim, detail = _compare(costs, gaps.loc[model]) if model in gaps.index else _surroundings(costs)
        models_by_claim.setdefault(claim, []).append(model)
        details.append(f"For {model}, {detail}")
    claims = [f"for {some(models)}, {claim}" for claim, models in models_by_claim.items()]
    said = "; ".join(claims if len(claims) > 1 else models_by_claim)
    if gaps.empty:
        details.append("The cost of new kinds cannot be measured, since too few kinds were both seen and unseen.")
    return Verdict(f"{said[0].upper()}{said[1:]}.", details, TASKS[task], effects)


def _compare(costs: pd.DataFrame, gap: Any) -> tuple[str, str]:
    kinds, surroundings = costs.loc["kinds"], costs.loc["surroundings"]
    claim = {"kinds": KINDS_WORSE, "surroundings": SURROUNDINGS_WORSE, "": NEITHER}[worse_shift(costs, gap)]
    return claim, (
        f"new kinds cost {points(kinds['estimate'])} points and new surroundings {points(surroundings['estimate'])}. "
        f"The gap, kinds less surroundings, is {with_interval(gap)}."
    )


def _surroundings(costs: pd.DataFrame) -> tuple[str, str]:
    cost = costs.loc["surroundings"]
    claim = COSTLY if cost["low"] > 0 else HELPFUL if cost["high"] < 0 else NO_COST
    return claim, f"new surroundings cost {with_interval(cost)}."


def with_interval(row: Any) -> str:
    return f"{points(row['estimate'])} points (95% interval {points(row['low'])} to {points(row['high'])})"
