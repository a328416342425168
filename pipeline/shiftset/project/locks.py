"""One writer at a time in a workspace, be it `shiftset run`, DVC or a stage run by hand."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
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
        with stage_lock(work):
            if work.dvc.exists():
                _require_idle_dvc(work)
        yield


def _require_idle_dvc(work: Workspace) -> None:
    """DVC holds its lock between stages, and lists its process in `rwlock` during one."""
    rwlock = work.dvc / "tmp/rwlock"
    with _held(work, work.dvc / "tmp/lock"):
        try:
            writers = json.loads(rwlock.read_bytes()).get("write", {}).values()
        except (FileNotFoundError, ValueError):
            # A kill has cut the list short. DVC then refuses to start, and has no command that mends it.
            rwlock.unlink(missing_ok=True)
            return
    if any(_is_dvc(writer["pid"]) for writer in writers):
        raise _busy(work)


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


def _is_dvc(pid: int) -> bool:
    with suppress(psutil.Error):  # a killed DVC leaves its entry behind
        return any("dvc" in word for word in psutil.Process(pid).cmdline())
    return False
