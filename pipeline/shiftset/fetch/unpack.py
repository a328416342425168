"""Unpacking an archive whole or not at all, and never outside its folder."""

import tarfile
from pathlib import Path, PurePosixPath

from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.files import remove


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
                name = PurePosixPath(entry.name)
                if name.is_absolute() or ".." in name.parts or not (entry.isfile() or entry.isdir()):
                    raise tarfile.FilterError(f"{entry.name!r} is a link or points outside the archive's folder")
                entries.extract(entry, aside, filter="data")
                advance((file.tell() >> 10) - shown)
                shown = file.tell() >> 10
        if not (aside / member).exists():
            raise tarfile.TarError(f"it holds no {member}")
        (aside / member).replace(target)
    except tarfile.TarError as error:
        raise ShiftsetError(f"{archive} was not unpacked: {error}. Delete it, and run again.") from error
    finally:
        remove(aside)
