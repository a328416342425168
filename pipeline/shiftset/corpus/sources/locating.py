"""Finding the photos that a table names on the disk. What could be either of two files is neither."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shiftset.corpus.sources.walk import check_links, walk
from shiftset.io.images import SUFFIXES
from shiftset.io.paths import loosely

OUTLYING = 0.05  # the share of photos that may lie outside the root, so that a few added rows do not move it
AMBIGUOUS = "?"  # in place of a path
EXACT = 1000  # the fit of a path that leads straight to a file, above any number of folders in common
NUMBERED = re.compile(r"(.+)[_-]\d+")  # 9001_2, the second photo of observation 9001


def locate(typed: pd.Series, base: Path, fixed: bool) -> tuple[Path, pd.Series]:
    """The root and each photo's path from it. `typed` paths are absolute, or relative to `base`.

    The root is `base` if nearly all photos lie below it, or if any does and it is `fixed`. Otherwise it is the deepest
    folder that holds nearly all. The path of a photo outside the root starts with `../`.
    """
    spelled = cache(_entries)
    if not any(os.path.isabs(path) or ".." in path.split("/") for path in typed.tolist()):
        paths = [_as_on_disk(f"{base}/", path, spelled) for path in typed.tolist()]
        root = base
    else:
        files = [_as_on_disk("", os.path.abspath(base / path).replace(os.sep, "/"), spelled) for path in typed.tolist()]
        folders = Counter(os.path.dirname(file) for file in files)
        root = _root(folders, Path(os.path.abspath(base)), fixed)
        routes = {folder: _route(root, Path(folder)) for folder in folders}
        paths = [routes[folder] + name for folder, name in map(os.path.split, files)]
    above = {folder for path in set(map(os.path.dirname, paths)) for folder in (Path(path), *Path(path).parents)}
    check_links([str(root / folder) for folder in above] + [str(folder) for folder in root.parents])
    return root, pd.Series(paths, typed.index, dtype="str")


def _root(folders: Counter[str], base: Path, fixed: bool) -> Path:
    """`folders` counts the photos in each folder."""
    held: Counter[Path] = Counter()  # the photos anywhere below each folder
    for folder, count in folders.items():
        held.update(dict.fromkeys((Path(folder), *Path(folder).parents), count))
    heaviest_child = {folder.parent: folder for folder, _ in reversed(held.most_common()) if folder != folder.parent}

    root = max((folder for folder in held if folder == folder.parent), key=held.__getitem__)  # / or a drive
    while root in heaviest_child and _nearly_all(held[heaviest_child[root]], held[root]):
        root = heaviest_child[root]
    return base if root.is_relative_to(base) or (fixed and held[base]) else root


def _nearly_all(part: int, whole: int) -> bool:
    return part > whole / 2 and whole - part <= max(1, OUTLYING * whole)


def _route(root: Path, folder: Path) -> str:
    """The way from `root` to `folder`, "" or ending in "/". Out of a linked root, `..` leads to its target's parent."""
    way = folder.relative_to(root) if folder.is_relative_to(root) else Path(os.path.relpath(folder, root.resolve()))
    return "".join(f"{name}/" for name in way.parts)


def _as_on_disk(base: str, path: str, entries: Callable[[str], dict[str, list[str]]]) -> str:
    """The path with the disk's letter case and encoding of accents, which macOS and Windows overlook. Else as it is."""
    if os.path.lexists(base + path):
        return path
    found = ""
    for name in path.split("/"):
        if not os.path.lexists(f"{base}{found}{name}" or "/"):
            alike = entries(base + found).get(loosely(name), [])
            if len(alike) != 1:
                return path
            name = alike[0]
        found += f"{name}/"
    return found[:-1]


def _entries(folder: str) -> dict[str, list[str]]:
    """The names in a folder, by their loose spelling."""
    names: dict[str, list[str]] = {}
    try:
        for name in os.listdir(folder):
            names.setdefault(loosely(name), []).append(name)
    except (OSError, ValueError):
        return {}
    return names


class Name(NamedTuple):
    """The parts of a path, in lower case and with composed accents."""

    folders: frozenset[str]
    stem: str
    suffix: str

    @classmethod
    def of(cls, path: str) -> "Name":
        *folders, last = loosely(path).split("/")
        stem, suffix = os.path.splitext(last) if last.endswith(SUFFIXES) else (last, "")
        return cls(frozenset(folders) - {"", ".", ".."}, stem, suffix)


class Index:
    """Paths by their stem and their folders: those on the disk, or those in a table."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.names = {path: Name.of(path) for path in paths}
        self.folders = {folder for name in self.names.values() for folder in name.folders}
        self._paths: dict[tuple[str, str], set[str]] = defaultdict(set)
        for path, name in self.names.items():
            for folder in ("", *name.folders):
                self._paths[name.stem, folder].add(path)

    def having(self, stem: str, folders: Iterable[str] = ()) -> set[str]:
        """The paths with this stem that lie below all these folders."""
        fewest, *others = sorted((self._paths.get((stem, name), set()) for name in [*folders] or [""]), key=len)
        return fewest.intersection(*others) if others else fewest


def _match(wanted: Name, table: Index, disk: Index) -> tuple[str, int]:
    """The one file with this name of the table, AMBIGUOUS or "", and how many folders the two have in common."""
    common = [folder for folder in wanted.folders if disk.having(wanted.stem, [folder])]
    lacks_a_folder = len(common) < len(wanted.folders)
    fits_other_rows = lacks_a_folder and len(table.having(wanted.stem, common)) > 1
    files = disk.having(wanted.stem, common)
    if len(files) > len(SUFFIXES):  # not just one photo in several formats
        return "" if fits_other_rows else AMBIGUOUS, 0
    if lacks_a_folder:  # a namesake in another row's folder is another camera's IMG_0001
        files = {path for path in files if not (disk.names[path].folders - wanted.folders) & table.folders}
    if len(files) > 1:
        files = {path for path in files if disk.names[path].suffix == wanted.suffix} or files
    if len(files) == 1 and not fits_other_rows:
        return next(iter(files)), len(common)
    return AMBIGUOUS if files else "", 0


def find_photos(
    photos: pd.Series, names: list[pd.Series], observations: pd.Series | None, base: Path, fixed: bool
) -> tuple[Path, pd.Series]:
    """The root, and each row's path from it, AMBIGUOUS or "". Rows with the same value in `photos` show one photo.

    Each of `names` is one way in which the files may be named, best first. If more files are named after
    `observations`, a row is repeated for each file of its observation.
    """
    there = names[0][[bool(name) and os.path.isfile(os.path.join(base, name)) for name in names[0].tolist()]]
    root, paths = locate(there, base, fixed) if len(there) else (Path(os.path.abspath(base)), there)
    found = pd.DataFrame({"path": paths, "fit": EXACT}).reindex(photos.index).fillna({"path": "", "fit": 0})
    if len(there) == len(photos) or not root.is_dir():
        return root, _uncontested(found, photos)

    disk = Index(folder + name for folder, files in walk(root).items() for name in files)
    for way in names:
        pending = way[found["path"].isin(["", AMBIGUOUS]) & (way != "")]
        matches = _match_all(way, pending, disk)
        found.update(matches[matches["path"] != ""])
    by_name = _uncontested(found, photos)
    if observations is None:
        return root, by_name
    by_observation = _files_of(observations, disk)
    return root, max(by_name, by_observation, key=lambda paths: len(set(paths.tolist()) - {"", AMBIGUOUS}))


def _match_all(way: pd.Series, pending: pd.Series, disk: Index) -> pd.DataFrame:
    """`path` and `fit` for the `pending` ones among the names of one `way`."""
    table = Index(way.unique() if len(pending) else [])
    matches = [_match(table.names[text], table, disk) for text in pending.tolist()]
    return pd.DataFrame(matches, pending.index, ["path", "fit"])


def _uncontested(found: pd.DataFrame, photos: pd.Series) -> pd.Series:
    """A file that several photos claim goes to the one that fits it best, or to none."""
    paths = found["path"].astype("str")
    best = found["fit"] == found["fit"].groupby(paths).transform("max")
    tied = photos.where(best).groupby(paths).transform("nunique") > 1
    return paths.mask(tied & (paths != ""), AMBIGUOUS).where(best | (paths == AMBIGUOUS), "")


def _files_of(observations: pd.Series, disk: Index) -> pd.Series:
    """For each row, every file that is named after its observation or lies in a folder that is; or ""."""
    ids = observations.str.lower()
    known = set(ids.unique()) - {""}
    files = defaultdict(list)
    for path, name in sorted(disk.names.items()):
        numbered = NUMBERED.fullmatch(name.stem)
        owners = {name.stem, numbered[1] if numbered else "", Path(path).parent.name.casefold()} & known
        if len(owners) == 1:
            files[owners.pop()].append(path)
    return pd.Series([files.get(name, [""]) for name in ids.tolist()], ids.index).explode().astype("str")
