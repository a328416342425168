"""Finding the photo that a typed path means."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pandas as pd

ROOT_SAMPLE = 200  # absolute paths that their common root is worked out from


def match_paths(typed: pd.Series, known: Iterable[str], root: Path | None = None) -> pd.Series:
    """The known path that each typed one means, whichever way its accents are encoded; NaN where there is none.

    Given the `root` that known paths start from, a typed path may also be absolute or start from a folder above it.
    So it still finds its photo after the root has moved down.
    """
    names = list(known)
    spellings = {unicodedata.normalize("NFC", name): name for name in names} | {name: name for name in names}
    found = typed.map(lambda path: spellings.get(path) or spellings.get(unicodedata.normalize("NFC", path)))
    if root is None or found.notna().all():
        return found

    def absolute(start: Path, path: str) -> str:
        return unicodedata.normalize("NFC", os.path.abspath(os.path.join(start, path)))

    files = {absolute(start, name): name for start in {root, root.resolve()} for name in names}
    for start in (root, *root.absolute().parents):
        found = found.astype(object).fillna(typed[found.isna()].map(partial(absolute, start)).map(files))
    return found.astype("str")


def match_foreign_paths(typed: pd.Series, known: pd.Series) -> pd.Series:
    """As `match_paths`, for a file from a machine on which the photos may have been anywhere."""
    paths = match_paths(typed, known)
    absolute = typed[paths.isna() & typed.str.match(r"/|[A-Za-z]:/")]
    if not (root := _likeliest_root(absolute, known)):
        return paths
    relative = absolute.map(lambda path: posixpath.relpath(f"/{path}", f"/{root}"))
    return paths.astype(object).fillna(match_paths(relative, known)).astype("str")


def _likeliest_root(absolute: pd.Series, known: pd.Series) -> str:
    """The folder that most often leaves a known path when it is cut from one of `absolute`, or ""."""
    sample = absolute.iloc[:: max(1, len(absolute) // ROOT_SAMPLE)]
    cuts = [(path[: at + 1], path[at + 1 :]) for path in sample for at, letter in enumerate(path) if letter == "/"]
    if not cuts:
        return ""
    roots, rests = (pd.Series(each, dtype="str") for each in zip(*cuts))
    return min(roots[match_paths(rests, known).notna()].mode(), key=len, default="")
