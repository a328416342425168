"""The review file: a person's `keep` or `drop`, which overrides every rule, and their corrections.

What it says of a photo is up to three statements, each with a `path`, what it is `about`, and a text as its `value`.
The levels of a photo make one statement, since a class and a kind from two people need not fit together.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import find_typos, match_paths
from shiftset.io.tables import read_table
from shiftset.schema.taxonomy import level_column, spelling_key

DECISIONS = ("keep", "drop")
DECISION = "decision"
LABELS = "labels"
ENVIRONMENT = "environment"

Stated = TypeVar("Stated", pd.Series, pd.DataFrame)  # indexed by `path` and `about`


def labels_value(names: Mapping[str, str]) -> str:
    """The value of a statement about labels, from a name for some of the levels."""
    given = {level: name for level, name in names.items() if name}
    return json.dumps(given, sort_keys=True, ensure_ascii=False) if given else ""


def cells_of(about: str, value: str) -> dict[str, str]:
    """A statement as the cells of a line."""
    return json.loads(value or "{}") if about == LABELS else {about: value}


def read_lines(path: Path) -> pd.DataFrame:
    """A review file with all its columns. One with decisions is called `decision`, whatever its heading."""
    if not path.exists() or not path.read_bytes().strip():
        return pd.DataFrame(columns=["path", DECISION], dtype="str")
    table = read_table(path)
    if DECISION in table:
        return table
    holding = [name for name in table.columns.drop("path") if table[name].str.lower().isin(DECISIONS).any()]
    if len(holding) > 1:
        raise ShiftsetError(f"{path} needs one column of keep or drop. Name it `decision`.")
    return table.rename(columns=dict.fromkeys(holding, DECISION))


def correcting_columns(table: pd.DataFrame, levels: Sequence[str]) -> dict[str, str]:
    """The heading that stands for each level, and for `environment`, as far as the table has one."""
    by_meaning = {level_column(heading): heading for heading in table.columns.drop("path")}
    by_meaning |= {heading: heading for heading in table}
    return {name: by_meaning[name] for name in (*levels, ENVIRONMENT) if name in by_meaning}


def spoken_cells(table: pd.DataFrame, levels: Sequence[str], file: Path) -> pd.DataFrame:
    """The table's `path`, `decision`, levels and `environment`. A column that it lacks is empty."""
    columns = {name: table[heading] for name, heading in correcting_columns(table, levels).items()}
    cells = table.assign(**columns).reindex(columns=["path", DECISION, *levels, ENVIRONMENT], fill_value="")
    cells = cells.astype("str")
    cells[DECISION] = cells[DECISION].str.lower()
    if len(odd := cells[DECISION][~cells[DECISION].isin(["", *DECISIONS])]):
        lines = (f"line {line} ({word!r})" for line, word in odd.items())
        raise ShiftsetError(f"{file}: the decision must be keep, drop or nothing in {some(lines)}.")
    return cells


def statements(cells: pd.DataFrame) -> pd.DataFrame:
    """Three for each line of `spoken_cells`, under that line's index. Most have an empty value."""
    levels = cells.columns.drop(["path", DECISION, ENVIRONMENT])
    labels = [labels_value(dict(zip(levels, names))) for names in cells[levels].to_numpy()]
    values = cells[["path", DECISION, ENVIRONMENT]].assign(**{LABELS: labels})
    return values.melt("path", var_name="about", ignore_index=False).astype("str")


def agreed_statements(cells: pd.DataFrame, file: Path) -> pd.Series:
    """The values by `path` and `about`. Several lines on one photo add up, unless they contradict each other."""
    filled = cells.melt("path", var_name="column").query("value != ''")
    filled = filled[~filled.assign(value=filled["value"].map(spelling_key)).duplicated()]
    if len(torn := filled[filled.duplicated(["path", "column"], keep=False)]):
        both = torn.groupby(["path", "column"])["value"].agg(" and ".join)
        said = (f"{values} for {path}" for (path, _), values in both.items())
        raise ShiftsetError(f"{file} says both {some(said)}. Delete one line of each.")
    merged = filled.pivot(index="path", columns="column", values="value").reset_index()
    stated = statements(merged.reindex(columns=cells.columns).astype("str").fillna(""))
    return stated.query("value != ''").set_index(["path", "about"])["value"]


def values_about(stated: Stated, about: str) -> Stated:
    """By path, those statements that are about one thing."""
    return stated[stated.index.get_level_values("about") == about].droplevel("about")


def read_review(
    path: Path, known: pd.Series, root: Path = Path(), levels: Sequence[str] = ()
) -> tuple[pd.Series, list[str]]:
    """As `agreed_statements`, and the reviewed paths that are not among the `known` ones.

    Paths are relative to `root`, or absolute.
    """
    table = read_lines(path)
    if len(table) and DECISION not in table and not correcting_columns(table, levels):
        correcting = ", ".join([*levels, ENVIRONMENT])
        raise ShiftsetError(f"{path} needs one column of keep or drop, or one that corrects: {correcting}.")
    cells = spoken_cells(table, levels, path)
    cells = cells[(cells.drop(columns="path") != "").any(axis=1)]
    typed = cells["path"]
    paths = match_paths(typed, known, root) if len(typed) else typed
    stated = agreed_statements(cells.assign(path=paths).dropna(), path)
    return stated, list(typed[paths.isna()].str.removeprefix(f"{root.as_posix()}/"))


def checked_review(path: Path, known: pd.Series, root: Path, levels: Sequence[str] = ()) -> pd.Series:
    """As `agreed_statements`. A line about no known photo is refused if it looks mistyped."""
    stated, unlisted = read_review(path, known, root, levels)
    unselected = [name for name in unlisted if not Path(name).is_absolute() and (root / name).is_file()]
    missing = [name for name in unlisted if name not in unselected]
    if typos := find_typos(missing, known, root):
        named = (f"{typed} (did you mean {meant}?)" if meant else typed for typed, meant in typos.items())
        raise ShiftsetError(
            f"{path} names photos that the source lacks: {some(named)}. "
            "Spell each path as removed.csv does, or delete its line if the photo has gone."
        )
    if unselected:
        warn(f"{path.name} has no effect on photos that scan did not select: {some(unselected)}.")
    if missing:
        warn(f"{path.name} has no effect on photos that are not in the source any more: {some(missing)}.")
    return stated


def overruled(verdicts: pd.DataFrame, decisions: pd.Series) -> pd.DataFrame:
    """The `reason`, `score` and `detail` of each row that goes, from the flagged `verdicts` and the review.

    Dropping a photo that a rule removed confirms that rule's reason.
    """
    restored = verdicts.index.isin(decisions.index[decisions == "keep"]) & (verdicts["reason"] != "unreadable")
    rows = decisions.index[decisions == "drop"].difference(verdicts.index)
    dropped = pd.DataFrame({"reason": "review", "score": 1.0, "detail": "dropped in review.csv"}, rows)
    return pd.concat([verdicts.loc[~restored, dropped.columns], dropped]).sort_index()
