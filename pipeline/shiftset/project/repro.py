"""`dvc repro`, run with this installation's interpreter and commands."""

import os
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from typing import Any

from shiftset.core.errors import choose
from shiftset.core.files import write_text
from shiftset.core.workspace import Workspace
from shiftset.project import settings
from shiftset.project.receipts import read_steps

SUPPORT_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".gitignore": "/data/\n/.shiftset/\n",
}


def prepare(work: Workspace) -> None:
    """Add whatever DVC needs and the workspace lacks. Nothing that exists is touched."""
    wanted = {work.root / name: text for name, text in SUPPORT_FILES.items()} | {work.review: "path,decision\n"}
    for path, text in wanted.items():
        if not path.exists():
            write_text(path, text)
    if not (work.root / ".git").exists():
        from dvc.scm import Git

        Git.init(str(work.root)).close()


def repro(work: Workspace, stage: str | None, changes: Mapping[str, Any]) -> int:
    """Save the changes to params.yaml, then bring `stage`, or everything, up to date. Return DVC's exit status."""
    targets = []
    if stage:
        steps = read_steps(work)
        targets = [choose(stage, {*steps, *(name.partition("@")[0] for name in steps)}, "stage")]
    if changes:
        settings.save(work.params, changes)
    else:
        settings.load(work.params)
    prepare(work)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", "")}
    with subprocess.Popen([sys.executable, "-m", "dvc", "repro", *targets], cwd=work.root, env=environment) as dvc:
        # Ctrl-C reaches DVC and its stage directly, and they need a moment to release their locks.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            return dvc.wait()
        finally:
            signal.signal(signal.SIGINT, previous)
