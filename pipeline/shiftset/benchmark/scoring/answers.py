"""What anyone's model says about each photo, from a function's result or from a table, in its own names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from shiftset.benchmark.scoring.outside import PREDICTED, SUM_TOLERANCE, probability, with_values
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import match_foreign_paths
from shiftset.io.tables import cell_texts, column_name, numbers, read_table, tidy
from shiftset.schema.design import binary_classes
from shiftset.schema.taxonomy import spelling_key

Classes = Sequence[str] | None  # what a model's outputs are called, in order
TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
PLACES = {"false": "0", "true": "1"}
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
            parts = [from_result([each], [photo], classes, origin) for each, photo in zip(result, photos)]
            return replace(Answers.joined(parts), all_classes=False)
        result = pd.DataFrame(list(result))
    if isinstance(result, pd.DataFrame):
        classes = _headings(result.columns, classes, origin)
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


def _headings(keys: Sequence[Any], classes: Classes, origin: str) -> Classes:
    """The class that each key of a mapping stands for."""
    if not all(isinstance(key, int | np.integer) for key in keys):
        return list(map(str, keys))
    return None if classes is None else list(_from_places(np.array(keys), classes, origin).said)


def answers_in(
    table: pd.DataFrame, paths: pd.Series, origin: str, read: Callable[[pd.DataFrame], Answers]
) -> tuple[Answers, np.ndarray]:
    """What `read` makes of the table's lines for these paths, and each path's place among those, or −1."""
    found = match_foreign_paths(table["path"], paths).reset_index(drop=True).dropna()
    if found.empty:
        raise ShiftsetError(
            f"No path of {origin} ({some(table['path'], 2)}) is one of the photos' ({some(paths, 2)}). "
            "Spell them alike, or as absolute paths."
        )
    if len(repeated := found[found.duplicated()].unique()):
        raise ShiftsetError(f"{origin}: {len(repeated):,} paths are repeated: {some(repeated)}. Keep one line of each.")
    return read(table.iloc[found.index]), pd.Index(found).get_indexer(paths)


def is_table(given: Any) -> bool:
    """Whether it is a predictions table, or the name of one."""
    if isinstance(given, pd.DataFrame):
        return "path" in (given.index.name, *map(column_name, given.columns))
    return isinstance(given, str | PathLike) and str(given).lower().endswith(TABLES)


def open_table(given: str | PathLike[str] | pd.DataFrame, name: str = "predictions") -> tuple[pd.DataFrame, str]:
    """The table, and what messages call it."""
    if isinstance(given, pd.DataFrame):
        return tidy(given.reset_index(drop=given.index.name != "path"), name), name
    return read_table(Path(given).expanduser()), str(given)


def named_classes(classes: Any) -> list[str] | None:
    """From a list, or a mapping such as torchvision's `class_to_idx` or transformers' `id2label`."""
    if classes is None:
        return None
    if isinstance(classes, str) or not hasattr(classes, "__iter__"):
        raise ShiftsetError("`classes` must be a list of names, in the order of the model's outputs.")
    if not isinstance(classes, Mapping):
        return [str(name) for name in classes]
    if all(isinstance(place, int) for place in classes.values()):
        return [str(name) for name in sorted(classes, key=classes.__getitem__)]
    return [str(classes[place]) for place in sorted(classes, key=int)]


def from_table(table: pd.DataFrame, classes: Classes, origin: str, names: Sequence[str] = ()) -> Answers:
    """From a predictions file. `probability` alone is that of the second of two classes.

    A number may be a place among `classes`, or itself a name. If the photos' own `names` are given, `classes` are not
    the model's but only those of a task, which it may number its answers by.
    """
    table = with_values(table)
    column = next((name for name in PREDICTED if name in table), None)
    for prefix, read in {"probability_": probability, "logit_": numbers}.items():
        columns = [name for name in table if name.startswith(prefix)]
        if len(columns) > 1 or (columns and not column):
            typed = pd.Series(columns).str.removeprefix(prefix)
            heading = next((way for way in ("class", "label") if typed.str.startswith(f"{way}_").all()), "")
            typed = typed.str.removeprefix(f"{heading}_")
            said = _typed_answers(typed.to_numpy(object), columns, heading, classes, names, origin).said
            scores = np.column_stack([read(table, name, origin) for name in columns])
            return _from_scores(scores, list(said) if len(said) > 1 else binary_classes(said[0]), origin)

    sure = probability(table, "probability", origin) if "probability" in table else None
    if column:
        typed = cell_texts(table[column]).to_numpy(object)
        answers = _typed_answers(typed, table["path"].tolist(), column.partition("_")[2], classes, names, origin)
        if sure is None:
            return answers
        is_binary = len(classes or ()) == 2 or any(name.lower().startswith("not ") for name in answers.classes)
        return replace(answers, sure=np.maximum(sure, 1 - sure) if is_binary else sure)  # then it is that of label 1
    if sure is not None and classes is not None:
        return _from_scores(sure[:, None], classes, origin)
    raise ShiftsetError(
        f"{origin} has no answers, only the columns {some(table.columns, 12)}. "
        "Add `prediction` with a class's name, or `probability_CLASS` for each class."
    )


def _typed_answers(
    typed: np.ndarray, photos: Sequence[str], heading: str, classes: Classes, names: Sequence[str], origin: str
) -> Answers:
    """The `heading` says `class` for names, `label` for places, or nothing. Two readings that differ are refused."""
    keys = {text: spelling_key(text) for text in pd.unique(typed)}
    numbers = {text: PLACES.get(key, key) for text, key in keys.items()}
    are_numbers = all(re.fullmatch(r"-?\d+", number) for number in numbers.values())
    if heading == "label" and (classes is None or not are_numbers):
        raise ShiftsetError(f"{origin}: its labels must be the numbers of a model's outputs. {NAME_THEM}")
    if heading == "class" or classes is None or not are_numbers:
        return _from_names(typed, photos, None if names else classes, origin)

    places = {text: int(number) for text, number in numbers.items()}
    if heading == "label" or not set(keys.values()) <= set(map(spelling_key, [*classes, *names])):
        return _from_places(pd.Series(typed).map(places).to_numpy(), classes, origin)
    are_places = all(0 <= place < len(classes) for place in places.values())
    if are_places and any(spelling_key(classes[place]) != keys[text] for text, place in places.items()):
        raise ShiftsetError(
            f"{origin}: its numbers could be the classes' names or their places in {some(classes, 12)}. Say which in "
            "the heading: predicted_class or probability_class_NAME, or predicted_label or probability_label_NUMBER."
        )
    return _from_names(typed, photos, None if names else classes, origin)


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
    """Scores that are no probabilities are logits. One score is that of the second of two classes."""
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
