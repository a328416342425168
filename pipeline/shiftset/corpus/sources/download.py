"""Getting iNaturalist 2021. A download resumes, and nothing gets its name until it is whole and checked."""

import re
import shutil
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import requests

from shiftset.io.console import progress, say
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove
from shiftset.io.hashes import sha256
from shiftset.schema.design import INATURALIST

PAUSES = (0, 0.1, 0.5, 2, 8)  # seconds before each try
TRIES = 5  # in a row that gain nothing
TIMEOUT = 5, 60  # seconds to connect, and between bytes
BASE = "https://ml-inat-competition-datasets.s3.amazonaws.com/2021"
ARCHIVES = {  # name: (bytes, SHA-256)
    "val.tar.gz": (8_931_661_582, "f162b45fed0f676839f335968990fa0f236433d6123bb07b7591f6732c56455d"),
    "val.json.tar.gz": (9_797_665, "d63dfdb2e5fbc0262373833ed3fd02030787bd4b5cf2bd4ff3caea6d3f4e2970"),
    "train_mini.tar.gz": (44_636_137_542, "faedb949568676e35cc0088b78090a761ab29e30f53edaa65dcad87940fdc7b5"),
    "train_mini.json.tar.gz": (46_769_466, "7dffc85ec942b603f828229b20cf89c72072310a29954c74997d107d764c2789"),
}


def rename(finished: Path, target: Path) -> None:
    """`target` must not exist, since Windows cannot replace a folder.

    Windows also refuses while a virus scanner or an indexer has a new file open, so the rename is tried a few times.
    """
    for pause in PAUSES:
        time.sleep(pause)
        try:
            finished.rename(target)
            return
        except PermissionError as error:
            cause = error.strerror
    raise ShiftsetError(
        f"Cannot rename {finished} to {target.name}: {cause}. Close any program that has it open, and run again. "
        "Nothing needs to be downloaded again."
    )


@dataclass(frozen=True)
class Remote:
    url: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def download(remote: Remote, folder: Path) -> Path:
    path = folder / remote.name
    part = folder / f"{remote.name}.part"
    if path.exists():
        if sha256(path) != remote.sha256:
            raise ShiftsetError(f"{path} is not the expected file: its checksum differs. Move it away, and run again.")
        return path
    part.touch()
    furthest = part.stat().st_size
    failures = 0
    reached = False
    while part.stat().st_size < remote.size:
        try:
            _append(remote, part)
            problem = "it ended early"
        except requests.RequestException as error:
            problem = str(error)
        size = part.stat().st_size
        reached |= size > furthest
        furthest, failures = max(size, furthest), 0 if size > furthest else failures + 1
        if failures >= (TRIES if reached else 1):
            raise ShiftsetError(
                f"Cannot download {remote.url}: {problem}\nWhat has arrived is kept for the next try. "
                "To work without a network, point source.path to photos that you have, or run `make demo`."
            )
        time.sleep(0.5 * failures)
    if sha256(part) != remote.sha256:
        part.unlink()
        raise ShiftsetError(
            f"{remote.url} arrived with a wrong checksum and was deleted. Run again to fetch it afresh."
        )
    rename(part, path)
    return path


def _append(remote: Remote, part: Path) -> None:
    have = part.stat().st_size
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with requests.get(remote.url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        resumed = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        start = int(resumed[1]) if resumed else 0  # a server without ranges starts again
        with part.open("r+b") as file, progress(f"{remote.name} (kB)", remote.size >> 10, start >> 10) as advance:
            file.seek(start)
            for block in response.iter_content(1 << 16):
                file.write(block)
                advance(len(block) >> 10)
                if file.tell() > remote.size:
                    return


def unpack(archive: Path, member: str, target: Path) -> None:
    """Put the archive's top-level file or folder `member` at `target`."""
    aside = target.with_name(f".{target.name}.unpacking")
    shown = 0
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


def fetch(name: str, tree: Path) -> None:
    size = ARCHIVES[f"{name}.tar.gz"][0]
    needed = 2 * size - sum(path.stat().st_size for path in tree.parent.glob(f"{name}.tar.gz*"))
    say(f"Downloading iNaturalist 2021 {name}: {size / 1e9:.1f} GB, and as much again to unpack. {INATURALIST}")
    for target in (tree.with_name(f"{name}.json"), tree):  # the tree comes last, since it is the sign of success
        if target == tree and (free := shutil.disk_usage(tree.parent).free) < needed:
            raise ShiftsetError(
                f"{tree.parent} has {free / 1e9:.1f} GB free and needs {needed / 1e9:.1f}. "
                "Free some, or point source.path to another disk."
            )
        if not target.exists():
            file = f"{target.name}.tar.gz"
            was_there = (tree.parent / file).exists()
            archive = download(Remote(f"{BASE}/{file}", *ARCHIVES[file]), tree.parent)
            unpack(archive, target.name, target)
            if not was_there:
                archive.unlink()
