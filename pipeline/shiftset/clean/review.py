"""The review file: a person's `keep` or `drop`, which overrides every rule."""

from pathlib import Path

import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.tables import match_paths, read_table

DECISIONS = ("keep", "drop")


def read_review(path: Path, known: pd.Series, root: Path = Path()) -> tuple[pd.Series, list[str]]:
    """The decision for each reviewed path, and the reviewed paths that are not among the `known` ones.

    Paths are relative to `root`, or absolute.
    """
    if not path.exists() or not path.read_bytes().strip():
        return pd.Series(dtype="str"), []
    table = read_table(path)
    words = table.drop(columns="path").apply(lambda column: column.str.lower())
    columns = ["decision"] if "decision" in words else [name for name in words if words[name].isin(DECISIONS).any()]
    if table.empty:
        return pd.Series(dtype="str"), []
    if len(columns) != 1:
        raise ShiftsetError(f"{path} needs one column of keep or drop. Name it `decision`.")
    decisions = words[columns[0]][words[columns[0]] != ""]
    if len(odd := decisions[~decisions.isin(DECISIONS)]):
        lines = (f"line {line} ({word!r})" for line, word in odd.items())
        raise ShiftsetError(f"{path}: the decision must be keep or drop in {some(lines)}.")
    typed = table["path"][decisions.index].str.removeprefix(f"{root.as_posix()}/")
    paths = match_paths(typed, known)
    reviewed = pd.DataFrame({"path": paths, "decision": decisions}).dropna().drop_duplicates()
    if len(torn := reviewed["path"][reviewed["path"].duplicated()]):
        raise ShiftsetError(f"{path} says both keep and drop for {some(torn)}. Delete one line of each.")
    return reviewed.set_index("path")["decision"], list(typed[paths.isna()])
