"""Running one stage: check its inputs, let it write aside, then move its outputs into place."""

import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import import_module

from shiftset.core.errors import ShiftsetError
from shiftset.core.files import read_json, remove
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.project.receipts import check_inputs, read_steps, write_receipt


def run_stage(work: Workspace, name: str, params: Params) -> str:
    """Run the stage that dvc.yaml calls `name`, such as `split` or `train@vae`, and return its summary.

    A stage that fails or is killed leaves the earlier outputs as they were.
    """
    started = time.monotonic()
    steps = read_steps(work, params)
    if name not in steps:
        raise ShiftsetError(f"{work.pipeline} has no stage {name}. `shiftset init` in a new folder writes a whole one.")
    step = steps[name]
    module, *arguments = name.split("@")
    with _staging(work) as staged, chdir(work.root):
        inputs = check_inputs(work, steps, step, params)
        if name == "embed":
            _try_split(work, params)
        for out in step.outs:
            (staged.root / out).parent.mkdir(parents=True, exist_ok=True)
        summary = import_module(f"shiftset.{module}.stage").run(work, staged, params, *arguments)
        remove(work.receipt(name))
        for out in step.outs:
            remove(work.root / out)
        for out in step.outs:
            (work.root / out).parent.mkdir(parents=True, exist_ok=True)
            (staged.root / out).replace(work.root / out)
        if step.has_receipt:
            write_receipt(work, step, params, inputs)
    return f"{name} ({time.monotonic() - started:.1f} s): {summary}"


def _try_split(work: Workspace, params: Params) -> None:
    """Embedding takes long, so a split that the listing rules out is refused first."""
    import pandas as pd

    from shiftset.split.preflight import try_split

    source = read_json(work.source)
    try_split(pd.read_parquet(work.photos), source["levels"], source["taxonomy"], params)


@contextmanager
def _staging(work: Workspace) -> Iterator[Workspace]:
    from filelock import FileLock, Timeout

    staged = Workspace(work.scratch / "staging")
    work.scratch.mkdir(exist_ok=True)
    try:
        lock = FileLock(work.scratch / "lock").acquire(timeout=0)
    except Timeout as error:
        raise ShiftsetError(f"Another stage is running in {work.root}. Wait for it, or stop it.") from error
    with lock:
        remove(staged.root)
        try:
            yield staged
        finally:
            remove(staged.root)
