"""The review file: a person's `keep` or `drop`, which overrides every rule."""

from pathlib import Path

import pandas as pd

from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import find_typos, match_paths
from shiftset.io.tables import read_table

DECISIONS = ("keep", "drop")


def read_lines(path: Path) -> pd.DataFrame:
    """A review file with all its columns. The one with the decisions is called `decision`, whatever its heading."""
    if not path.exists() or not path.read_bytes().strip():
        return pd.DataFrame(columns=["path", "decision"], dtype="str")
    table = read_table(path)
    if "decision" in table:
        return table
    if table.empty:
        return table.assign(decision="")
    holding = [name for name in table.columns.drop("path") if table[name].str.lower().isin(DECISIONS).any()]
    if len(holding) != 1:
        raise ShiftsetError(f"{path} needs one column of keep or drop. Name it `decision`.")
    return table.rename(columns={holding[0]: "decision"})


def read_review(path: Path, known: pd.Series, root: Path = Path()) -> tuple[pd.Series, list[str]]:
    """The decision for each reviewed path, and the reviewed paths that are not among the `known` ones.

    Paths are relative to `root`, or absolute.
    """
    table = read_lines(path)
    if table.empty:
        return pd.Series(dtype="str"), []
    decisions = table["decision"][table["decision"] != ""].str.lower()
    if len(odd := decisions[~decisions.isin(DECISIONS)]):
        lines = (f"line {line} ({word!r})" for line, word in odd.items())
        raise ShiftsetError(f"{path}: the decision must be keep or drop in {some(lines)}.")
    typed = table["path"][decisions.index]
    paths = match_paths(typed, known, root)
    reviewed = pd.DataFrame({"path": paths, "decision": decisions}).dropna().drop_duplicates()
    if len(torn := reviewed["path"][reviewed["path"].duplicated()]):
        raise ShiftsetError(f"{path} says both keep and drop for {some(torn)}. Delete one line of each.")
    return reviewed.set_index("path")["decision"], list(typed[paths.isna()].str.removeprefix(f"{root.as_posix()}/"))


def checked_review(path: Path, known: pd.Series, root: Path) -> pd.Series:
    """The decision for each reviewed path. A line about no known photo is refused if it looks mistyped."""
    decisions, unlisted = read_review(path, known, root)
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
    return decisions


def overruled(verdicts: pd.DataFrame, decisions: pd.Series) -> pd.DataFrame:
    """The `reason`, `score` and `detail` of each row that goes, from the flagged `verdicts` and the review."""
    unreadable = verdicts.index[verdicts["reason"] == "unreadable"]
    decided = decisions.dropna().drop(unreadable, errors="ignore")
    dropped = pd.DataFrame(
        {"reason": "review", "score": 1.0, "detail": "dropped in review.csv"}, decided.index[decided == "drop"]
    )
    return pd.concat([verdicts.drop(decided.index, errors="ignore")[dropped.columns], dropped]).sort_index()
