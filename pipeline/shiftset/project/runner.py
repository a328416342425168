"""Running stages: check their inputs, let them write aside, then move their outputs into place."""

import os
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from importlib import import_module

from shiftset.io.errors import ShiftsetError
from shiftset.io.files import read_json, remove
from shiftset.params import Params
from shiftset.project.git import ignore_listed, ignore_photos
from shiftset.project.locks import run_lock, stage_lock
from shiftset.project.memos import forget_stale
from shiftset.project.receipts import hash_inputs, require_inputs, write_receipt
from shiftset.project.stages import MODULES, read_stages
from shiftset.schema.workspace import Workspace


def run_stage(work: Workspace, name: str, params: Params) -> str:
    """Run the stage that dvc.yaml calls `name`, such as `split` or `train@vae`, and return its summary.

    A stage that fails or is killed leaves the earlier outputs as they were.
    """
    started = time.monotonic()
    stage = read_stages(work, params.train.models).get(name)
    if stage is None:
        raise ShiftsetError(f"{work.pipeline} has no stage {name}. `shiftset init` in a new folder writes a whole one.")
    module, *arguments = name.split("@")
    receipt = work.receipt(name)
    dvc_stage = os.environ.get("DVC_STAGE", "").rpartition(":")[2]  # what DVC is running, which may be a user's stage
    with nullcontext() if dvc_stage else run_lock(work), _staging(work) as staged, chdir(work.root):
        ignore_photos(work, params)
        if dvc_stage != name:
            require_inputs(work, name, params)
        inputs = hash_inputs(work, stage, params)
        forget_stale(work, stage, params, inputs)
        if name == "embed":
            _try_split(work, params)
        aside = {out: staged.root / out.relative_to(work.root) for out in stage.outs if out != receipt}
        for path in aside.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        summary = import_module(f"shiftset.{MODULES[module]}").run(work, staged, params, *arguments)
        written = {out: path for out, path in aside.items() if path.exists()}  # a user's command may add others
        for out in (receipt, *written):
            remove(out)
        for out, path in written.items():
            out.parent.mkdir(parents=True, exist_ok=True)
            path.replace(out)
        if name == "scan":
            _ignore_scanned(work)
        if receipt in stage.outs:
            write_receipt(work, stage, params, inputs)
    return f"{name} ({time.monotonic() - started:.1f} s): {summary}"


def _try_split(work: Workspace, params: Params) -> None:
    """Embedding takes long, so a split that the listing rules out is refused first."""
    import pandas as pd

    from shiftset.benchmark.split.preflight import try_split

    source = read_json(work.source)
    try_split(pd.read_parquet(work.photos), source["levels"], source["taxonomy"], params)


def _ignore_scanned(work: Workspace) -> None:
    import pandas as pd

    ignore_listed(work, work.source_root(), pd.read_parquet(work.photos, columns=["path"])["path"].tolist())


@contextmanager
def _staging(work: Workspace) -> Iterator[Workspace]:
    staged = Workspace(work.scratch / "staging")
    with stage_lock(work):
        remove(staged.root)
        try:
            yield staged
        finally:
            remove(staged.root)
