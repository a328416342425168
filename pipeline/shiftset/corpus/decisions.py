"""The review file: a person's `keep` or `drop`, which overrides every rule."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.images import SUFFIXES
from shiftset.io.paths import match_paths
from shiftset.io.tables import read_table

DECISIONS = ("keep", "drop")


SLIP = 2  # neighbouring characters that one slip of the finger changes
SERIES = 2  # paths that differ only in their numbers make a series, in which a gap is no sign of a slip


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


def find_typos(missing: Sequence[str], known: pd.Series, root: Path) -> dict[str, str]:
    """Those of `missing` that look mistyped, each with the `known` path that it seems to mean, or ""."""
    if not missing:
        return {}
    typed = pd.Series(missing, dtype="str").drop_duplicates()
    by_spelling = dict(zip(_spelling(known), known))
    in_series = _numbering(typed).map(_numbering(known).value_counts()) >= SERIES
    folders = typed.str.rpartition("/")[0]
    alone = ~folders.duplicated(keep=False)  # a folder that was deleted whole is named by several lines

    typos = {}
    for path, spelling, numbered, lone in zip(typed, _spelling(typed), in_series, alone):
        if spelling in by_spelling:
            typos[path] = by_spelling[spelling]
        elif numbered:
            continue
        elif meant := _nearly(path, known):
            typos[path] = meant
        elif PurePosixPath(path).suffix.lower() not in SUFFIXES or (lone and not (root / path).parent.is_dir()):
            typos[path] = ""
    return typos


def _spelling(paths: pd.Series) -> pd.Series:
    """Without letter case, file type and padding zeros."""
    stems = paths.str.lower().str.replace(r"\.[a-z]{2,4}$", "", regex=True)
    return stems.str.replace(r"(^|\D)0+(\d)", r"\1\2", regex=True)


def _numbering(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"\d+", "0", regex=True)


def _nearly(path: str, known: pd.Series) -> str:
    """The known path that this one ends, or the only one that is a slip away or has its file name; else ""."""
    if len(longer := known[known.str.endswith(f"/{path}")]):
        return str(longer.iloc[0])
    for pattern in (_slips(path), f"(?:.*/)?{re.escape(PurePosixPath(path).name)}"):
        if len(found := known[known.str.fullmatch(pattern)]) == 1:
            return str(found.iloc[0])
    return ""


def _slips(path: str) -> str:
    """A pattern for the path with SLIP neighbouring characters changed, or one more or less."""
    variants = (
        f"{re.escape(path[:at])}.{{{SLIP - 1},{SLIP + 1}}}{re.escape(path[at + SLIP :])}" for at in range(len(path))
    )
    return f"(?:{'|'.join(variants)})"
