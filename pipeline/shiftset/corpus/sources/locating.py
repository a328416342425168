"""Finding the photos that a table names on the disk. What could be either of two files is neither."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shiftset.corpus.sources.folders import MASK_FOLDER
from shiftset.corpus.sources.guesses import OFFERED
from shiftset.corpus.sources.records import TABLE, Records, ask
from shiftset.corpus.sources.walk import check_links, walk
from shiftset.io.images import SUFFIXES
from shiftset.io.paths import loosely

OUTLYING = 0.05  # the share of photos that may lie outside the root, so that a few added rows do not move it
AMBIGUOUS = "?"  # in place of a path
EXACT = 1000  # the fit of a path that leads straight to a file, above any number of folders in common
NUMBERED = re.compile(r"(.+)[_-]\d+")  # 9001_2, the second photo of observation 9001


def _locate(typed: pd.Series, base: Path, fixed: bool) -> tuple[Path, pd.Series]:
    """The root, and the path from it of each photo that is where it is `typed` to be: absolute, or seen from `base`.

    The root is `base` if nearly all photos lie below it, or if any does and it is `fixed`. Otherwise it is the deepest
    folder that holds nearly all. The path of a photo outside the root starts with `../`.
    """
    spelled = cache(_entries)
    files = typed.map(lambda path: _as_on_disk(os.path.abspath(os.path.join(base, path)).replace(os.sep, "/"), spelled))
    there = [os.path.isfile(file) for file in files.tolist()]
    above = {up for folder in set(map(os.path.dirname, files.tolist())) for up in (Path(folder), *Path(folder).parents)}
    check_links(map(str, above))
    parts = [os.path.split(file) for file in files[there].tolist()]
    folders = Counter(folder for folder, _ in parts)
    root = _root(folders, base, fixed) if folders else base
    routes = {folder: _route(root, Path(folder)) for folder in folders}
    return root, pd.Series([routes[folder] + name for folder, name in parts], typed.index[there], "str")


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


def _as_on_disk(path: str, entries: Callable[[str], dict[str, list[str]]]) -> str:
    """The path with the disk's letter case and encoding of accents, which macOS and Windows overlook. Else as it is."""
    if os.path.lexists(path):
        return path
    found = ""
    for name in path.split("/"):
        if not os.path.lexists(f"{found}{name}" or "/"):
            alike = entries(found).get(loosely(name), [])
            if len(alike) != 1:
                return path
            name = alike[0]
        found += f"{name}/"
    return found[:-1]


def _entries(folder: str) -> dict[str, list[str]]:
    """The names in a folder, by their loose spelling."""
    names = defaultdict(list)
    with suppress(OSError, ValueError):
        for name in os.listdir(folder):
            names[loosely(name)].append(name)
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


def find_photos(records: Records, photos: pd.Series, base: Path, fixed: bool) -> tuple[Path, pd.Series]:
    """The root, and each row's path from it, AMBIGUOUS or "". Rows with the same value in `photos` show one photo.

    Each way of naming the files is tried in turn. If more files are named after the observations, a row is repeated
    for each file of its observation.
    """
    typed = records.names[0]
    root, paths = _locate(typed[typed != ""], Path(os.path.abspath(base)), fixed)
    found = pd.DataFrame({"path": paths, "fit": EXACT}).reindex(photos.index).fillna({"path": "", "fit": 0})
    if len(paths) == len(photos) or not root.is_dir() or root == root.parent:  # a whole disk is never searched
        return root, _uncontested(found, photos)

    at_its_word = records.layout == TABLE and len(paths) > len(photos) / 2
    disk = Index(photos_beside(root, paths) if at_its_word else _photos_below(root, typed))
    for way in records.names:
        pending = way[found["path"].isin(["", AMBIGUOUS]) & (way != "")]
        matches = _match_all(way, pending, disk)
        found.update(matches[matches["path"] != ""])
    if (found["path"] == AMBIGUOUS).mean() > 0.5:
        _ask_for_the_folder(root, typed, disk)
    by_name = _uncontested(found, photos)
    if records.observations is None:
        return root, by_name
    by_observation = _files_of(records.observations, disk)
    return root, max(by_name, by_observation, key=lambda paths: len(set(paths.tolist()) - {"", AMBIGUOUS}))


def _ask_for_the_folder(root: Path, typed: pd.Series, disk: Index) -> None:
    """If several folders each have a file for most of the names, as `train` and `test` do when both count from 0."""
    stems = {Name.of(name).stem for name in typed.tolist()}
    held = Counter(os.path.dirname(path) for path, name in disk.names.items() if name.stem in stems)
    folders = sorted(folder for folder, count in held.items() if folder and count > len(typed) / 2)
    if 1 < len(folders) <= OFFERED:
        readings = {f"Those in {folder}": {"root": str(root / folder)} for folder in folders}
        raise ask(f"Several folders of {root} have photos with the table's names. Which does it mean?", readings)


def photos_beside(root: Path, paths: Iterable[str]) -> list[str]:
    """The photos in the folders that hold these. A user's own table that is mostly right has no others."""
    folders = [folder for folder in {path[: path.rfind("/") + 1] for path in paths} if os.path.isdir(root / folder)]
    names = ((folder, name) for folder in folders for name in os.listdir(root / folder))
    return [folder + name for folder, name in names if name[0] != "." and name.lower().endswith(SUFFIXES)]


def _photos_below(root: Path, typed: pd.Series) -> list[str]:
    """All but those in folders of masks that the table does not name, since a mask has its photo's name."""
    contents = walk(root)
    check_links(contents.links)
    named = {"mask", *"/".join(typed.map(os.path.dirname).unique()).lower().split("/")}  # the first can be a class
    folders = {name for folder in contents.photos for name in folder.split("/")}
    masks = {name for name in folders if MASK_FOLDER.fullmatch(name) and name.lower() not in named}
    return [path for path in contents.paths() if masks.isdisjoint(path.split("/"))]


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
