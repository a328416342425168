"""A download that resumes, and is given its name only once its checksum is right."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

import requests

from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.files import sha256
from shiftset.fetch.rename import rename

TRIES = 5  # in a row that gain nothing
TIMEOUT = 5, 60  # seconds to connect, and between bytes


@dataclass(frozen=True)
class Remote:
    url: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def download(remote: Remote, folder: Path) -> Path:
    path, part = folder / remote.name, folder / f"{remote.name}.part"
    if path.exists():
        if sha256(path) != remote.sha256:
            raise ShiftsetError(f"{path} is not the expected file: its checksum differs. Move it away, and run again.")
        return path
    part.touch()
    furthest, failures, reached = part.stat().st_size, 0, False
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
