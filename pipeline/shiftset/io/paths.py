"""Finding the photo that a typed path means, or was meant to."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd

from shiftset.io.images import SUFFIXES

ROOT_SAMPLE = 200  # absolute paths that their common root is worked out from
SLIP = 2  # neighbouring characters that one slip of the finger changes
SERIES = 2  # paths that differ only in their numbers make a series, in which a gap is no sign of a slip


def composed(path: str) -> str:
    """With each accent and its letter as one character. macOS stores them as two."""
    return unicodedata.normalize("NFC", path)


def loosely(path: str) -> str:
    """As macOS and Windows compare names."""
    return composed(path).casefold()


def match_paths(typed: pd.Series, known: Iterable[str], root: Path | None = None) -> pd.Series:
    """The known path that each typed one means, whichever way its accents are encoded; NaN where there is none.

    Given the `root` that known paths start from, a typed path may also be absolute or start from a folder above it.
    So it still finds its photo after the root has moved down.
    """
    names = list(known)
    spellings = {composed(name): name for name in names} | {name: name for name in names}
    found = typed.map(lambda path: spellings.get(path) or spellings.get(composed(path)))
    if root is None or found.notna().all():
        return found

    def absolute(start: Path, path: str) -> str:
        return composed(os.path.abspath(os.path.join(start, path)))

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
