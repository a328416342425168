"""`shiftset run`: DVC's `reproduce`, in this process, which also runs shiftset's own stages."""

import logging
import os
import signal
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage import run as dvc_running

from shiftset.corpus.history import take_in
from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError, choose
from shiftset.io.machine import free_memory
from shiftset.params import Params
from shiftset.project import settings
from shiftset.project.locks import run_lock
from shiftset.project.prepare import prepare
from shiftset.project.runner import run_code_stage, run_stage
from shiftset.project.stages import STAGE_CODE
from shiftset.project.upgrade import plan_upgrade
from shiftset.schema.workspace import Workspace

STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
GRACE = 4  # seconds that a stage gets to tidy up, twice over, before it is killed


def repro(work: Workspace, stage: str | None, changes: Mapping[str, Any]) -> None:
    """Upgrade the workspace, save the changes and any saved reviews, then bring `stage` or everything up to date."""
    with run_lock(work):
        upgrade = plan_upgrade(work, changes)
        targets = [choose(stage, _stage_names(upgrade.pipeline, upgrade.params), "stage")] if stage else []
        for note in upgrade.apply():
            say(note)
        prepare(work, upgrade.params)
        if taken_in := take_in(work):
            say(taken_in)
        renewed = _reproduce(work, targets)
    say(f"\nBrought up to date: {', '.join(renewed)}." if renewed else "\nEverything was up to date.")


def _stage_names(pipeline: str, params: Params) -> list[str]:
    return [*settings.parse_yaml(pipeline)["stages"], *(f"train@{model}" for model in params.train.models)]


def _reproduce(work: Workspace, targets: list[str]) -> list[str]:
    """Return the stages that were due, less those that always are."""
    logging.getLogger("dvc").setLevel(logging.WARNING)  # each stage says what it does
    try:
        with _stoppable(), _own_commands(), _in_this_process(work), chdir(work.root), Repo() as repository:
            return [stage.addressing for stage in repository.reproduce(targets) if not stage.always_changed]
    except DvcException as error:
        if error.__cause__ and not isinstance(error.__cause__, DvcException):  # a stage's own error
            raise error.__cause__ from None
        raise ShiftsetError(f"DVC: {error}. {error.__cause__ or ''}".strip()) from error


@contextmanager
def _in_this_process(work: Workspace) -> Iterator[None]:
    """A process for each stage would spend most of a small job on imports. Any other command goes to DVC's shell."""
    in_a_shell = dvc_running.cmd_run

    def cmd_run(stage: Any, **options: Any) -> None:
        name = stage.name
        is_own = name.partition("@")[0] in (*STAGE_CODE, "code") and stage.cmd == f"shiftset {name.replace('@', ' ')}"
        if not is_own or Path(stage.wdir) != work.root:
            in_a_shell(stage, **options)
        elif name == "code":
            run_code_stage(work, settings.load(work.params))
        else:
            say(run_stage(work, name, settings.load(work.params), by_dvc=True))
            free_memory()

    dvc_running.cmd_run = cmd_run
    try:
        yield
    finally:
        dvc_running.cmd_run = in_a_shell


@contextmanager
def _own_commands() -> Iterator[None]:
    """DVC finds `shiftset` on PATH, where an environment that is not activated has not put it."""
    before = os.environ.get("PATH", "")
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + before
    try:
        yield
    finally:
        os.environ["PATH"] = before


@contextmanager
def _stoppable() -> Iterator[None]:
    """On SIGTERM or SIGHUP, stop the stage and then unwind, so that DVC releases its locks. Ctrl-C does so itself."""

    def stop(number: int, _: object) -> None:
        for each in heard:
            signal.signal(each, signal.SIG_IGN)
        _stop_children()
        raise SystemExit(128 + number)

    heard = [number for number in STOPS if signal.getsignal(number) != signal.SIG_IGN]  # nohup is respected
    previous = {number: signal.signal(number, stop) for number in heard}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _stop_children() -> None:
    """As Ctrl-C would, so that a stage saves what it has. One that goes on regardless is killed."""
    alive: list[psutil.Process] = []  # parents first, or a shell would go on to its next command
    for number in (signal.SIGINT, signal.SIGINT, signal.SIGKILL):
        alive += [child for child in psutil.Process().children(recursive=True) if child not in alive]
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        ended, _ = psutil.wait_procs(alive, timeout=GRACE)
        alive = [process for process in alive if process not in ended]
