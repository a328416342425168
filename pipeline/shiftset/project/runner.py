"""Running stages: check their inputs, let them write aside, then move their outputs into place."""

import os
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext

from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove
from shiftset.params import Params
from shiftset.project.git import ignore_photos
from shiftset.project.locks import run_lock, stage_lock
from shiftset.project.outdated import marking_pages
from shiftset.project.receipts import hash_inputs, require_inputs, write_receipt
from shiftset.project.stages import read_stages, write_code_files
from shiftset.project.upgrade import require_exact_models
from shiftset.schema.workspace import Workspace


def run_stage(work: Workspace, name: str, params: Params, by_dvc: bool = False) -> str:
    """Run the stage that dvc.yaml calls `name`, such as `split` or `train@vae`, and return its summary.

    A stage that fails or is killed leaves the earlier outputs as they were.
    """
    started = time.monotonic()
    stages = read_stages(work, params.train.models)
    stage = stages.get(name)
    if stage is None:
        raise ShiftsetError(f"{work.pipeline} has no stage {name}. `shiftset init` in a new folder writes a whole one.")
    receipt = work.receipt(name)
    # What DVC is running, which may be a user's stage.
    dvc_stage = name if by_dvc else os.environ.get("DVC_STAGE", "").rpartition(":")[2]
    with nullcontext() if dvc_stage else run_lock(work), _staging(work) as staged, chdir(work.root):
        ignore_photos(work, params)
        if dvc_stage != name:
            require_inputs(work, name, params)
        inputs = hash_inputs(work, stage, params)
        aside = {out: staged.root / out.relative_to(work.root) for out in stage.outs if out != receipt}
        for path in aside.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        summary = stage.run(work, staged, params)
        written = {out: path for out, path in aside.items() if path.exists()}  # a user's command may add others
        with marking_pages(work, stage, stages.values()):
            for out in (receipt, *written):
                remove(out)
            for out, path in written.items():
                out.parent.mkdir(parents=True, exist_ok=True)
                path.replace(out)
            stage.code.after(work, params)
            if receipt in stage.outs:
                write_receipt(work, stage, params, inputs)
    return f"{name} ({time.monotonic() - started:.1f} s): {summary}"


def run_code_stage(work: Workspace, params: Params) -> None:
    require_exact_models(work, params)
    with stage_lock(work):
        write_code_files(work, params)


@contextmanager
def _staging(work: Workspace) -> Iterator[Workspace]:
    staged = Workspace(work.scratch / "staging")
    with stage_lock(work):
        remove(staged.root)
        try:
            yield staged
        finally:
            remove(staged.root)
