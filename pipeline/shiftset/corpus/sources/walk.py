"""Finding the photos under a folder."""

import errno
import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.images import SUFFIXES

MAX_DEPTH = 16
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
DOCUMENTS = (".txt", ".csv", ".tsv", ".json", ".xml", ".md", ".pdf", ".zip", ".gz", ".tar", ".mp4", ".avi", ".mov")


def walk(root: Path) -> dict[str, list[str]]:
    """The photos' names in each folder that has any, by the folder's path from `root` ("" or ending in "/").

    Links are followed, but a folder is listed once, under its real name if it has one below `root`.
    """
    found: dict[str, list[str]] = {}
    seen: set[tuple[int, int]] = set()
    other_links: list[str] = []  # neither to a folder nor to a photo, unless what they led to is gone
    folders = deque([""])
    links = deque[str]()
    base = f"{root}/"
    while folders or links:
        folder = (folders or links).popleft()
        if folder.count("/") > MAX_DEPTH:
            raise ShiftsetError(f"{base}{folder} is over {MAX_DEPTH} folders deep. Point to the photos themselves.")
        try:
            stat = os.stat(base + folder)
            if (stat.st_dev, stat.st_ino) in seen:
                continue
            seen.add((stat.st_dev, stat.st_ino))
            with os.scandir(base + folder) as listing:
                entries = list(listing)
        except OSError as error:
            raise ShiftsetError(f"Cannot list {base}{folder}: {error.strerror}. Mend it, or move it away.") from error
        names, below = [], []
        for entry in entries:
            name = entry.name
            if name[0] == ".":
                continue
            if entry.is_file(follow_symlinks=False) or (entry.is_symlink() and not os.path.isdir(entry)):
                if name.lower().endswith(SUFFIXES):
                    names.append(name)
                elif entry.is_symlink() and not name.lower().endswith(DOCUMENTS) and name not in CLUTTER:
                    other_links.append(entry.path)
            elif entry.is_dir() and name not in CLUTTER:
                is_link = entry.is_symlink()
                if not (is_link and root.resolve().is_relative_to(os.path.realpath(entry))):  # not a way back up
                    below.append((name, is_link))
        for name, is_link in sorted(below):
            (links if is_link else folders).append(f"{folder}{name}/")
        if names:
            _check_names(base, folder, names)
            found[folder] = names
    check_links(other_links)
    return found


def check_links(paths: Iterable[str]) -> None:
    """Refuse to go on if any of these paths is a link to a folder that is gone, as when a disk is unplugged."""
    lost = []
    for path in filter(os.path.islink, sorted(set(paths))):
        try:
            os.stat(path)
        except OSError as error:
            if error.errno != errno.ELOOP:  # a link to itself never held photos
                lost.append(f"{path} (to {os.readlink(path)})")
    if lost:
        raise ShiftsetError(
            f"{len(lost):,} linked folders cannot be reached: {some(lost)}. Connect their disk, or remove the links."
        )


def list_photos(root: Path) -> list[str]:
    """Every photo under a folder, as sorted relative paths."""
    if not root.is_dir():
        raise ShiftsetError(f"There is no folder {root}. Check the name.")
    paths = sorted(folder + name for folder, names in walk(root).items() for name in names)
    if not paths:
        raise ShiftsetError(f"{root} holds no photos ({', '.join(SUFFIXES)}). Check the name.")
    return paths


def tails(paths: pd.Series) -> pd.Series:
    """Each photo's folder and name, which stay the same when the tree above them is renamed."""
    return pd.Series(["/".join(path.rsplit("/", 2)[-2:]) for path in paths.tolist()], paths.index, dtype=object)


def _check_names(base: str, folder: str, names: list[str]) -> None:
    """Refuse the few names that a UTF-8 CSV cannot carry to another system."""
    if not _portable(folder + "".join(names)):
        name = next(name for name in names if not _portable(folder + name))
        raise ShiftsetError(f"{base + folder + name!a} has a backslash, a line break or non-UTF-8 bytes. Rename it.")


def _portable(text: str) -> bool:
    return "\\" not in text and (text.isprintable() or not any(c < " " or "\ud800" <= c <= "\udfff" for c in text))
