"""From the paths that a table gives to a root folder, and paths from it as the disk spells them."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pandas as pd

from shiftset.core.params import Source
from shiftset.scan.walk import check_links

OUTLYING = 0.05  # the share of photos that may lie outside the root, so that a few added rows do not move it


def photo_folder(beside: Path, source: Source) -> Path:
    """`source.root`, which is seen from the table's own folder."""
    return beside / Path(source.root or "").expanduser()


def root_as_typed(source: Path, typed: str) -> str:
    """What to save for a `source.root` that is typed in a shell, where it may be meant from the current folder."""
    beside, root = source if source.is_dir() else source.parent, Path(typed).expanduser()
    return os.path.abspath(root) if root.is_dir() and not (beside / root).is_dir() else typed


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
            alike = entries(base + found).get(_loosely(name), [])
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
            names.setdefault(_loosely(name), []).append(name)
    except (OSError, ValueError):
        return {}
    return names


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
