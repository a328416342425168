"""Finding the photos under a folder, and naming the files that cannot be read."""

import errno
import os
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.images import SUFFIXES

MAX_DEPTH = 16
CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", "Thumbs.db")
DOCUMENTS = (".txt", ".csv", ".tsv", ".json", ".xml", ".md", ".pdf", ".zip", ".gz", ".tar", ".mp4", ".avi", ".mov")
# What the files are that cannot be read, and the cure, by their suffixes.
CONVERT = "Convert them to JPEG or PNG"
UNREAD_PICTURES = {
    "HEIC photos": (".heic", ".heif", ".hif"),
    "JPEG XL photos": (".jxl",),
    "raw photos": (".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2"),
    "medical scans": (".dcm", ".dicom", ".nii", ".nii.gz", ".svs"),
    "drawings": (".eps", ".svg", ".wmf"),
}
UNREAD = {(kind, CONVERT): suffixes for kind, suffixes in UNREAD_PICTURES.items()} | {
    ("films", "Save their frames as photos"): (".mp4", ".avi", ".mov", ".mkv"),
    ("archives", "Unpack them"): (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"),
    ("workbooks", 'Save the sheet as "CSV UTF-8"'): (".xlsx", ".xls", ".ods"),
    ("packed arrays", "Save the photos as files, and list them in a CSV file of `path` and `label`"): (
        *(".npy", ".npz", ".h5", ".hdf5", ".mat", ".pkl", ".pt", ".arrow", ".tfrec", ".tfrecord", ".mdb"),
    ),
}
UNREAD_SUFFIXES = tuple(suffix for suffixes in UNREAD_PICTURES.values() for suffix in suffixes)


@dataclass
class Contents:
    """What lies below a folder. Paths start from it."""

    photos: dict[str, list[str]] = field(default_factory=dict)  # their names, by folder ("" or ending in "/")
    others: list[str] = field(default_factory=list)  # the paths of all other files, except hidden ones
    links: list[str] = field(default_factory=list)  # neither to a folder nor to a photo, unless their target is gone
    faults: list[str] = field(default_factory=list)  # why some folders were passed over
    problems: list[str] = field(default_factory=list)  # why some tables could not be read

    def paths(self) -> list[str]:
        return [folder + name for folder, names in sorted(self.photos.items()) for name in sorted(names)]

    def require_whole(self) -> None:
        if self.faults:
            raise ShiftsetError(self.faults[0])
        check_links(self.links)


def walk(root: Path) -> Contents:
    """Links are followed, but a folder is listed once, under its real name if it has one below `root`."""
    found = Contents()
    seen: set[tuple[int, int]] = set()
    folders = deque([""])
    links = deque[str]()
    base = f"{root}/"
    while folders or links:
        folder = (folders or links).popleft()
        if folder.count("/") > MAX_DEPTH:
            found.faults.append(f"{base}{folder} is over {MAX_DEPTH} folders deep. Point to the photos themselves.")
            continue
        try:
            stat = os.stat(base + folder)
            if (stat.st_dev, stat.st_ino) in seen:
                continue
            seen.add((stat.st_dev, stat.st_ino))
            with os.scandir(base + folder) as listing:
                entries = list(listing)
        except OSError as error:
            found.faults.append(f"Cannot list {base}{folder}: {error.strerror}. Mend it, or move it away.")
            continue
        names, below = [], []
        for entry in entries:
            name = entry.name
            if name[0] == "." or name in CLUTTER:
                continue
            if entry.is_file(follow_symlinks=False) or (entry.is_symlink() and not os.path.isdir(entry)):
                if name.lower().endswith(SUFFIXES):
                    names.append(name)
                elif _portable(folder + name):
                    found.others.append(folder + name)
                    if entry.is_symlink() and not name.lower().endswith(DOCUMENTS):
                        found.links.append(entry.path)
            elif entry.is_dir():
                is_link = entry.is_symlink()
                if not (is_link and root.resolve().is_relative_to(os.path.realpath(entry))):  # not a way back up
                    below.append((name, is_link))
        for name, is_link in sorted(below):
            (links if is_link else folders).append(f"{folder}{name}/")
        if names and not _portable(folder + "".join(names)):
            odd = next(base + folder + name for name in names if not _portable(folder + name))
            found.faults.append(f"{odd!a} has a backslash, a line break or non-UTF-8 bytes. Rename it.")
            names = [name for name in names if _portable(folder + name)]
        if names:
            found.photos[folder] = names
    found.others.sort()
    return found


def why_unread(paths: Sequence[str]) -> str:
    """What the commonest kind of these files is that cannot be read, and what to do about it; or ""."""
    kinds = {key: [path for path in paths if path.lower().endswith(suffixes)] for key, suffixes in UNREAD.items()}
    (kind, cure), files = max(kinds.items(), key=lambda item: len(item[1]))
    return f"shiftset cannot read {kind}, such as {files[0]}. {cure}." if files else ""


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
    contents = walk(root)
    contents.require_whole()
    if not contents.photos:
        raise ShiftsetError(f"{root} holds no photos. {why_unread(contents.others) or 'Check the name.'}")
    return sorted(contents.paths())


def tails(paths: pd.Series) -> pd.Series:
    """Each photo's folder and name, which stay the same when the tree above them is renamed."""
    return pd.Series(["/".join(path.rsplit("/", 2)[-2:]) for path in paths.tolist()], paths.index, dtype=object)


def _portable(text: str) -> bool:
    """Whether a UTF-8 CSV file can carry the name to another system."""
    return "\\" not in text and (text.isprintable() or not any(c < " " or "\ud800" <= c <= "\udfff" for c in text))
