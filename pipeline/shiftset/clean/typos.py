"""Whether a path that the source lacks is mistyped, or is that of a photo which has since been deleted."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from shiftset.core.images import SUFFIXES

SLIP = 2  # neighbouring characters that one slip of the finger changes
SERIES = 2  # paths that differ only in their numbers make a series, in which a gap is no sign of a slip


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
