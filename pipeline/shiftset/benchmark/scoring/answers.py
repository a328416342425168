"""What anyone's model says about each photo, from a function's result or from a table, in its own names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from shiftset.benchmark.scoring.outside import PREDICTED, SUM_TOLERANCE, probability, with_values
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import match_foreign_paths
from shiftset.io.tables import cell_texts, numbers
from shiftset.schema.taxonomy import spelling_key

Classes = Sequence[str] | None  # what a model's outputs are called, in order
TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
NAME_THEM = "Give the classes' names in the order of the model's outputs, as `classes` (--classes)."
FORMS = "a class's name, a mapping from names to scores, or a row of scores"


@dataclass(frozen=True)
class Answers:
    said: np.ndarray  # (photos,) of names
    sure: np.ndarray  # (photos,): the probability of that answer, or NaN
    classes: list[str]
    all_classes: bool  # whether those are all that the model knows, and not only those that it happened to say

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        classes = list(dict.fromkeys(name for part in parts for name in part.classes))
        said, sure = (np.concatenate([getattr(part, name) for part in parts]) for name in ("said", "sure"))
        return cls(said, sure, classes, all(part.all_classes for part in parts))

    def take(self, positions: np.ndarray) -> "Answers":
        return replace(self, said=self.said[positions], sure=self.sure[positions])


def from_result(result: Any, photos: Sequence[str], classes: Classes, origin: str) -> Answers:
    """From what a model returned for these photos. Whole numbers are places among `classes`."""
    if hasattr(result, "detach"):  # a tensor, perhaps on a card or in 16 bits
        result = (result.float() if result.is_floating_point() else result).detach().cpu().numpy()
    if not isinstance(result, Sequence | np.ndarray | pd.Series | pd.DataFrame) or isinstance(result, str | bytes):
        raise ShiftsetError(f"{origin} is a {type(result).__name__}. It must be a list with, for each photo, {FORMS}.")
    if len(np.atleast_1d(result) if isinstance(result, np.ndarray) else result) != len(photos):
        raise ShiftsetError(f"{origin} does not have one answer for each of {len(photos):,} photos. Give {FORMS}.")
    if isinstance(result, Sequence) and all(isinstance(each, Mapping) for each in result):
        names = list(dict.fromkeys(name for each in result for name in each))
        if any(len(each) < len(names) for each in result):  # only each photo's likeliest few
            return Answers.joined(
                [from_result([each], [photo], classes, origin) for each, photo in zip(result, photos)]
            )
        result = pd.DataFrame(list(result))
    if isinstance(result, pd.DataFrame):
        classes = list(map(str, result.columns))
    elif all(isinstance(each, str) for each in result):
        return _from_names(np.array(list(result), object), photos, classes, origin)

    try:
        values = np.asarray(result)
        scores = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        bad = next((photo for photo, each in zip(photos, result) if each is None or each != each), photos[0])
        raise ShiftsetError(f"{origin} has no usable answer for {bad}. For each photo, give {FORMS}.") from error
    if (broken := ~np.isfinite(scores).reshape(len(photos), -1).all(axis=1)).any():
        raise ShiftsetError(
            f"{origin} is NaN or infinite for {some(np.array(photos)[broken], 3)}. "
            "Check the model's weights and preprocessing, and try it in float32."
        )
    if classes is None:
        raise ShiftsetError(f"{origin} holds numbers, and nothing says which class each means. {NAME_THEM}")
    if values.ndim == 1 and values.dtype.kind in "iub":
        return _from_places(values.astype(int), classes, origin)
    return _from_scores(scores.reshape(len(photos), -1), classes, origin)


def from_table(table: pd.DataFrame, classes: Classes, origin: str) -> Answers:
    """From a predictions file. `probability` alone is that of the second of two classes."""
    table = with_values(table)
    for prefix in ("probability_", "logit_"):
        if columns := [name for name in table if name.startswith(prefix)]:
            names = [name.removeprefix(prefix) for name in columns]
            if classes is not None and _are_places(names, classes, origin):
                names = list(_from_places(np.array(names).astype(int), classes, origin).said)
            read = probability if prefix == "probability_" else numbers
            return _from_scores(np.column_stack([read(table, name, origin) for name in columns]), names, origin)

    sure = probability(table, "probability", origin) if "probability" in table else None
    if column := next((name for name in PREDICTED if name in table), None):
        typed = cell_texts(table[column]).to_numpy(object)
        keys = [spelling_key(name) for name in typed]
        if column == "predicted_label" and (classes is None or not all(key.isdecimal() for key in keys)):
            raise ShiftsetError(f"{origin}: predicted_label must hold the numbers of a model's outputs. {NAME_THEM}")
        if classes is not None and column != "predicted_class" and _are_places(keys, classes, origin, column):
            answers = _from_places(np.array(keys).astype(int), classes, origin)
        else:
            answers = _from_names(typed, table["path"].tolist(), classes, origin)
        if sure is None:
            return answers
        return replace(answers, sure=np.maximum(sure, 1 - sure) if len(answers.classes) == 2 else sure)
    if sure is not None and classes is not None:
        return _from_scores(sure[:, None], classes, origin)
    raise ShiftsetError(
        f"{origin} has no answers, only the columns {some(table.columns, 12)}. "
        "Add `prediction` with a class's name, or `probability_CLASS` for each class."
    )


def places_among(typed: pd.Series, paths: pd.Series, origin: str) -> np.ndarray:
    """For each of `paths`, its place among the `typed` ones, or −1. Those may list other photos too."""
    found = match_foreign_paths(typed, paths).reset_index(drop=True).dropna()
    if len(repeated := found[found.duplicated()].unique()):
        raise ShiftsetError(
            f"{origin}: {len(repeated):,} paths are repeated: {some(repeated)}. Keep one line for each."
        )
    return paths.map(pd.Series(found.index, found.to_numpy())).fillna(-1).to_numpy(int)


def _are_places(typed: Sequence[str], classes: Sequence[str], origin: str, column: str = "") -> bool:
    """Whether these are numbers of outputs. If they could as well be other classes' names, that is refused."""
    distinct = set(typed)
    if not all(name.isdecimal() for name in distinct):
        return False
    names = [spelling_key(name) for name in classes]
    if column == "predicted_label" or not distinct <= set(names):
        return True
    if all(int(name) < len(names) for name in distinct) and any(names[int(name)] != name for name in distinct):
        raise ShiftsetError(
            f"{origin}: its numbers could be the classes' names or their places in {some(classes, 12)}. "
            "Give one column instead: predicted_class for names, or predicted_label for places."
        )
    return False


def _from_names(said: np.ndarray, photos: Sequence[str], classes: Classes, origin: str) -> Answers:
    if (blank := said == "").any():
        raise ShiftsetError(f"{origin} has no answer for {some(np.array(photos)[blank], 3)}. Name a class for each.")
    names = list(dict.fromkeys([*(classes or []), *pd.unique(said)]))
    return Answers(said, np.full(len(said), np.nan), names, classes is not None)


def _from_places(places: np.ndarray, classes: Sequence[str], origin: str) -> Answers:
    if len(outside := places[(places < 0) | (places >= len(classes))]):
        raise ShiftsetError(f"{origin} answers {outside[0]}, and only {len(classes):,} classes are named. {NAME_THEM}")
    return Answers(np.array(classes, object)[places], np.full(len(places), np.nan), list(classes), True)


def _from_scores(scores: np.ndarray, classes: Sequence[str], origin: str) -> Answers:
    """Scores that are no probabilities are taken for logits. One score is that of the second of two classes."""
    are_shares = bool(((scores >= 0) & (scores <= 1)).all())
    if scores.shape[1] == 1 and len(classes) == 2:
        if not are_shares:
            raise ShiftsetError(f"{origin}: one score for two classes must be a probability. Apply a sigmoid.")
        scores = np.hstack([1 - scores, scores])
    if scores.shape[1] != len(classes):
        raise ShiftsetError(
            f"{origin} has {scores.shape[1]:,} scores for a photo, and {len(classes):,} classes are named. {NAME_THEM}"
        )
    if not (are_shares and (scores.sum(axis=1) < 1 + SUM_TOLERANCE + 0.005 * len(classes)).all()):
        scores = softmax(scores, axis=1)
    return Answers(np.array(classes, object)[scores.argmax(axis=1)], scores.max(axis=1), list(classes), True)
