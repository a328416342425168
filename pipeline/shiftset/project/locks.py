"""One writer at a time in a workspace, be it `shiftset run`, DVC or a stage run by hand."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from shiftset.io.errors import ShiftsetError
from shiftset.schema.workspace import Workspace


@contextmanager
def stage_lock(work: Workspace) -> Iterator[None]:
    """Held while one stage runs."""
    with _held(work, work.scratch / "lock"):
        yield


@contextmanager
def run_lock(work: Workspace) -> Iterator[None]:
    """Held for the whole of a command that the user typed. It is refused while anything else is at work."""
    with _held(work, work.scratch / "run.lock"):
        # DVC holds its lock between stages, and lists its process in `rwlock` during one.
        with stage_lock(work), _held(work, work.root / ".dvc/tmp/lock"):
            if any(map(_is_dvc, _writers(work.root / ".dvc/tmp/rwlock"))):
                raise _busy(work)
        yield


@contextmanager
def _held(work: Workspace, path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(timeout=0)
    except Timeout as error:
        raise _busy(work) from error
    with lock:
        yield


def _busy(work: Workspace) -> ShiftsetError:
    return ShiftsetError(f"Another stage is running in {work.root}, so nothing was changed. Wait for it, or stop it.")


def _writers(rwlock: Path) -> list[int]:
    """The processes that DVC lists as writing. A list that a kill has cut short is deleted, or DVC would never start.

    DVC changes the list only under its lock, which the caller holds, so nobody is in the middle of writing it.
    """
    try:
        return [writer["pid"] for writer in json.loads(rwlock.read_bytes()).get("write", {}).values()]
    except (FileNotFoundError, ValueError):
        rwlock.unlink(missing_ok=True)
        return []


def _is_dvc(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):  # a killed DVC leaves its entry behind
        return any("dvc" in word for word in psutil.Process(pid).cmdline())
    return False
