"""The study in sentences that can be quoted. Each says only what its interval shows."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

TASKS = {"binary": "the binary task", "multiclass": "the multi-class task"}
SHIFTS = {"surroundings": "new surroundings", "kinds": "new kinds", "both": "both together"}
TIED_NAMED = 3  # detectors that a sentence names as tied with the best


def findings(tables: dict[str, pd.DataFrame]) -> list[str]:
    lines: list[str] = []
    for task in tables["splits"]["task"].unique():
        own = {name: table[table["task"] == task] for name, table in tables.items()}
        methods = own["methods"].dropna(subset="difference")
        plain = {name: own[name][~own[name]["model"].isin(methods["model"])] for name in ("effects", "comparisons")}
        for model, effects in plain["effects"].groupby("model", sort=False):
            measures = own["measures"][own["measures"]["model"] == model].set_index("measure")
            lines.append(" ".join(_costs(TASKS[task], model, effects.set_index("effect"), measures)))
        if own["effects"].empty and not own["measures"].empty:
            lines.append(
                f"On {TASKS[task]}, no cost can be measured, since too few photos were tested both in seen and in new "
                "surroundings. Add photos, or raise study.splits."
            )
        lines += _models(TASKS[task], plain["comparisons"][~plain["comparisons"]["other"].isin(methods["model"])])
        against_plain = methods[methods["measure"] == "accuracy_da"]
        lines += _models(TASKS[task], against_plain.rename(columns={"plain": "other", "difference": "estimate"}))
        lines += _detectors(TASKS[task], own["detectors"])
    return lines


def points(value: float) -> str:
    """A share as percentage points."""
    return f"{round(100 * value, 1) + 0:.1f}".replace("-", "−")  # adding 0 turns −0.0 into 0.0


def worse_shift(costs: pd.DataFrame, gap: Any) -> str:
    """`kinds` or `surroundings` if that is shown both to cost something and to cost more than the other, or else "".

    `costs` has one model's rows of effects.csv by effect, and `gap` is its `kinds_less_surroundings`.
    """
    if gap["low"] > 0 and costs.loc["kinds", "low"] > 0:
        return "kinds"
    return "surroundings" if gap["high"] < 0 and costs.loc["surroundings", "low"] > 0 else ""


def _span(row: Any, sign: int = 1) -> str:
    low, high = sorted([sign * row["low"], sign * row["high"]])
    return f"95% interval {points(low)} to {points(high)}"


def _costs(task: str, model: str, effects: pd.DataFrame, measures: pd.DataFrame) -> Iterator[str]:
    yield f"On {task}, over {effects['splits'].iloc[0]} splits,"
    for number, effect in enumerate(name for name in ("surroundings", "kinds") if name in effects.index):
        row, shift, unit = effects.loc[effect], SHIFTS[effect], "points" if number else "points of balanced accuracy"
        if row["low"] > 0:
            sentence = f"{shift} cost {model} {points(row['estimate'])} {unit} ({_span(row)})."
        elif row["high"] < 0:
            sentence = f"{model} gains {points(-row['estimate'])} {unit} from {shift} ({_span(row, -1)})."
        else:
            sentence = (
                f"what {shift} cost {model} cannot be told from zero: {points(row['estimate'])} {unit} ({_span(row)})."
            )
        yield sentence[0].upper() + sentence[1:] if number and not sentence.startswith(model) else sentence
    if "kinds" not in effects.index:
        yield "The cost of new kinds cannot be measured, since too few kinds were both seen and unseen."
        return
    gap = measures.loc["kinds_less_surroundings"]
    if (worse := worse_shift(effects, gap)) == "kinds":
        yield f"New kinds hurt more, by {points(gap['estimate'])} points ({_span(gap)})."
    elif worse == "surroundings":
        yield f"New surroundings hurt more, by {points(-gap['estimate'])} points ({_span(gap, -1)})."
    elif gap["low"] <= 0 <= gap["high"]:
        yield f"The two costs cannot be told apart (kinds less surroundings: {_span(gap)})."


def _models(task: str, comparisons: pd.DataFrame) -> Iterator[str]:
    """Each pair on the most shifted manifest that there is."""
    hardest = "accuracy_ood_da" if (comparisons["measure"] == "accuracy_ood_da").any() else "accuracy_da"
    where = f"On {task}, with new {'kinds and ' if hardest == 'accuracy_ood_da' else ''}surroundings,"
    for _, row in comparisons[comparisons["measure"] == hardest].iterrows():
        if row["low"] <= 0 <= row["high"]:
            yield f"{where} {row['model']} and {row['other']} cannot be told apart (difference: {_span(row)})."
        else:
            sign = 1 if row["low"] > 0 else -1
            better, worse = (row["model"], row["other"])[::sign]
            gap = points(sign * row["estimate"])
            yield f"{where} {better} is more accurate than {worse}, by {gap} points ({_span(row, sign)})."


def _detectors(task: str, detectors: pd.DataFrame) -> Iterator[str]:
    """The ranking on unseen kinds, or on held-out classes if there are none."""
    for manifest, what in (("ood", "unseen kinds"), ("near_ood", "held-out classes")):
        ranked = detectors[detectors["manifest"] == manifest]
        if ranked.empty:
            continue
        names, best = ranked["model"] + "/" + ranked["detector"], ranked.iloc[0]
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
