"""The rules for what a figure allows one to say: whether a model beats chance, and whether a loss is small."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

NORMAL_QUANTILE = 1.96  # standard errors on each side of a 95% interval
AT_CHANCE = "not shown to beat chance"
SMALL = 0.03  # of accuracy

Size = Literal["cost", "gain", "small", "inconclusive"]


SAME_CLASSES = "surroundings_same_classes"  # an effect only where some classes have no cost of kinds


def beats_chance(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray | None = None, runs: np.ndarray | None = None
) -> bool | None:
    """Whether answers on val.csv are shown to be better than guesses. None if it has only one label to judge by.

    This is a score test of balanced accuracy against guesses that give each answer as often as the model does.
    Photos of one of `groups` count as one piece of evidence. `runs` numbers the seed or split behind each answer, if
    there are several. All four are (answers,).
    """
    if len(np.unique(labels)) < 2:
        return None
    groups = np.arange(len(labels)) if groups is None else pd.factorize(groups)[0]
    runs = np.zeros(len(labels), dtype=int) if runs is None else runs
    label_count = max(labels.max(), predicted.max()) + 1
    cells = runs * label_count + labels
    weights = 1 / np.bincount(cells)[cells]
    times_answered = np.bincount(runs * label_count + predicted, minlength=cells.max() + 1)
    by_guessing = times_answered[cells] / np.bincount(runs)[runs]

    lead = weights @ ((predicted == labels) - by_guessing)
    deviations = np.bincount(groups, weights * np.sqrt(by_guessing * (1 - by_guessing)))
    return bool(lead > NORMAL_QUANTILE * np.linalg.norm(deviations))


def chance_column(verdicts: pd.Series) -> pd.Series:
    """The column `beats_chance` of a result table: 1, 0, or empty where there is nothing to judge."""
    return verdicts.astype("boolean").astype("Int64")


def is_at_chance(table: pd.DataFrame) -> pd.Series:
    """For each row of a result table, whether its model is not shown to beat chance. It may lack the column."""
    return table.reindex(columns=["beats_chance"])["beats_chance"].isin([0]).astype(bool)


def models_at_chance(table: pd.DataFrame) -> list[str]:
    return list(table["model"][is_at_chance(table)].unique())


def marked(model: str, at_chance: Collection[str]) -> str:
    """The model's name as it stands beside its figures."""
    return f"{model} ({AT_CHANCE})" if model in at_chance else model


def size_of(low: float, high: float) -> Size:
    """What the interval of a loss shows. One that holds both zero and a change that matters shows nothing."""
    if high < 0:
        return "gain"
    if max(-low, high) < SMALL:
        return "small"
    return "cost" if low > 0 else "inconclusive"
