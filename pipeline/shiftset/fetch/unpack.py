"""Unpacking an archive whole or not at all, and never outside its folder."""

import shutil
import tarfile
from pathlib import Path, PureWindowsPath

from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.files import remove
from shiftset.fetch.rename import rename


def unpack(archive: Path, member: str, target: Path) -> None:
    """Put the archive's top-level file or folder `member` at `target`."""
    aside, shown = target.with_name(f".{target.name}.unpacking"), 0
    remove(aside)
    try:
        with (
            archive.open("rb") as file,
            tarfile.open(fileobj=file, mode="r|gz") as entries,
            progress(f"Unpacking {archive.name} (kB)", archive.stat().st_size >> 10) as advance,
        ):
            for entry in entries:
                _extract(entries, entry, aside)
                advance((file.tell() >> 10) - shown)
                shown = file.tell() >> 10
        if not (aside / member).exists():
            raise tarfile.TarError(f"it holds no {member}")
        rename(aside / member, target)
    except tarfile.TarError as error:
        raise ShiftsetError(f"{archive} was not unpacked: {error}. Delete it, and run again.") from error
    finally:
        remove(aside)


def _extract(entries: tarfile.TarFile, entry: tarfile.TarInfo, folder: Path) -> None:
    """Write a plain file or folder, without its owner or permissions. tarfile's own filter needs Python 3.11.4."""
    name = PureWindowsPath(entry.name)  # reads both kinds of slash, and drive letters
    if name.root or ":" in entry.name or ".." in name.parts or not (entry.isfile() or entry.isdir()):
        raise tarfile.TarError(f"{entry.name!r} is a link or points outside the archive's folder")
    path = folder.joinpath(*name.parts)
    if (content := entries.extractfile(entry)) is None:
        path.mkdir(parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
