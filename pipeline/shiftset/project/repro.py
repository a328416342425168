"""`dvc repro`, run with this installation's interpreter and commands."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError, choose
from shiftset.io.files import write_text
from shiftset.params import Params
from shiftset.project import settings
from shiftset.project.git import ensure_repository, ignore_photos, write_gitignore
from shiftset.project.locks import run_lock
from shiftset.project.upgrade import plan_upgrade
from shiftset.schema.workspace import Workspace

SUPPORT_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}
STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
POLL = 0.02  # seconds between looks at whether DVC has ended, or a signal has come
GRACE = 4  # seconds that DVC and its stage get to tidy up, twice over, before they are killed


HOUSEKEEPING = ("code", "fetch", "scan")  # they run every time
RUNNING = re.compile(r"Running stage '(.+)':")
SKIPPED = re.compile(r"Stage '(.+)' (?:didn't change, skipping|is cached - skipping run, checking out outputs)")
CHATTER = re.compile(
    r"|> shiftset [\w -]+|(?:Generating|Updating) lock file '.*'|To track the changes with git, run:|\tgit add .*"
    r"|To enable auto staging, run:|\tdvc config core\.autostage true|Use `dvc push` to send .*"
    r"|Data and pipelines are up to date\."
)


def prepare(work: Workspace, params: Params) -> None:
    """Add whatever DVC needs and the workspace lacks, and keep its photos out of git."""
    wanted = {work.root / name: text for name, text in SUPPORT_FILES.items()} | {work.review: "path,decision\n"}
    for path, text in wanted.items():
        if not path.exists():
            write_text(path, text)
    write_gitignore(work)
    ensure_repository(work)
    ignore_photos(work, params)
    if _has_braces(work.root):
        _move_dvc_cache(work)


def _has_braces(path: Path | str) -> bool:
    return "{" in str(path) or "}" in str(path)


def _move_dvc_cache(work: Workspace) -> None:
    """DVC takes its cache's path for a format string, and fails on a brace. So the cache goes where there is none."""
    from dvc.config import Config
    from platformdirs import user_data_path

    config = Config(str(work.root / ".dvc"))
    if not _has_braces(config["cache"].get("dir", work.root)):
        return
    folder = user_data_path("shiftset") / "dvc" / uuid.uuid4().hex
    if _has_braces(folder):
        raise ShiftsetError("DVC fails if its cache's path has a brace. Choose another: `dvc cache dir --local PATH`.")
    with config.edit("local") as local:
        local["cache"]["dir"] = str(folder)
    say(f"DVC fails if its cache's path has a brace, so this workspace's DVC cache is in {folder}.")


def repro(work: Workspace, stage: str | None, changes: Mapping[str, Any]) -> int:
    """Upgrade the workspace, save the changes, then bring `stage` or everything up to date. Return the exit status."""
    with run_lock(work):
        upgrade = plan_upgrade(work, changes)
        targets = [choose(stage, _stage_names(upgrade.pipeline, upgrade.params), "stage")] if stage else []
        for note in upgrade.apply():
            say(note)
        prepare(work, upgrade.params)
        return _run_dvc(work, targets)


def _stage_names(pipeline: str, params: Params) -> list[str]:
    return [*settings.parse_yaml(pipeline)["stages"], *(f"train@{model}" for model in params.train.models)]


def _run_dvc(work: Workspace, targets: list[str]) -> int:
    received: list[int] = []
    heard = [number for number in STOPS if signal.getsignal(number) != signal.SIG_IGN]  # nohup is respected
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heard}
    # Ctrl-C reaches DVC and its stage directly, and they need a moment to release their locks.
    previous[signal.SIGINT] = signal.signal(signal.SIGINT, lambda *_: None)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", "")}
    environment["PYTHONUNBUFFERED"] = "1"  # so that a user's stage still prints as it goes
    command = [sys.executable, "-m", "dvc", "repro", *targets]
    try:
        dvc = subprocess.Popen(command, cwd=work.root, env=environment, stdout=subprocess.PIPE, errors="replace")
        relay = threading.Thread(target=_relay, args=(dvc.stdout,), daemon=True)
        relay.start()
        while not received and dvc.poll() is None:
            time.sleep(POLL)
        if received:
            _stop(dvc.pid)
        relay.join(GRACE)  # a process that a user's stage has left in the background keeps the pipe open
        return 128 + received[0] if received else dvc.returncode
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _relay(pipe: TextIO) -> None:
    """Read to the end even if nobody reads on, as after `| head`. A full pipe would block the stage."""
    with pipe:
        for line in without_chatter(pipe):
            with suppress(OSError, UnicodeError):
                print(line, flush=True)


def _stop(pid: int) -> None:
    """Stop DVC and all that it started as Ctrl-C would, which is the one signal that it releases its locks on.

    DVC is signalled first. If its stage ended before that, the signal could cut DVC short while it writes its locks.
    """
    import psutil

    alive = [psutil.Process(pid)]
    for number in (signal.SIGINT, signal.SIGINT, signal.SIGKILL):
        for process in list(alive):
            with suppress(psutil.NoSuchProcess):
                alive += [child for child in process.children(recursive=True) if child not in alive]
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        ended, _ = psutil.wait_procs(alive, timeout=GRACE)
        alive = [process for process in alive if process not in ended]


def without_chatter(lines: Iterable[str]) -> Iterator[str]:
    """What a user's own stage prints passes through. Stages that are skipped in a row share a line."""
    skipped: list[str] = []
    for line in (line.rstrip("\n") for line in lines):
        if match := SKIPPED.fullmatch(line):
            skipped.append(match[1])
        elif not CHATTER.fullmatch(line):
            yield from _up_to_date(skipped)
            skipped = []
            if not (match := RUNNING.fullmatch(line)):
                yield line
            elif match[1] not in HOUSEKEEPING:
                yield f"\nRunning {match[1]}"
    yield from _up_to_date(skipped)


def _up_to_date(stages: list[str]) -> list[str]:
    return [f"\nUp to date: {', '.join(stages)}."] if stages else []
