"""`shiftset.build`: the stages up to the audit, run in this process, without git or DVC."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import atomic, remove, write_text
from shiftset.io.machine import free_memory
from shiftset.io.tables import PATH_HEADINGS, as_table, column_name
from shiftset.project import settings
from shiftset.project.create import plan_workspace
from shiftset.project.extending import plan_keeping
from shiftset.project.git import write_gitignore
from shiftset.project.locks import run_lock
from shiftset.project.runner import run_stage
from shiftset.schema.workspace import Workspace

TO_MANIFESTS = ("fetch", "scan", "embed", "clean", "cluster", "split", "audit")
SAVED_TABLE = "[0-9a-f]" * 16 + ".parquet"  # named after its content
HEADING = "# shiftset.build wrote this file, and replaces it when it is called with other settings.\n"


def build_manifests(source: str | Path | pd.DataFrame, folder: str | Path, chosen: Mapping[str, Any]) -> Workspace:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise ShiftsetError(f"The source must be a path or a DataFrame, and is a {type(source).__name__}.")
    work = Workspace(Path(folder).expanduser().resolve())
    changes = settings.as_changes(chosen)
    _require_own_folder(work)
    if isinstance(source, pd.DataFrame):
        table = as_table(source)
        changes |= _root_of(table, changes)
        source = _save_table(work, table)

    extends = changes.get("split.extends")
    if extends and (keeping := plan_keeping(work, os.path.abspath(os.path.expanduser(str(extends))))):
        say(keeping.apply())
        changes["split.extends"] = str(work.locate(keeping.extends))

    plan = plan_workspace(work, Path(source), changes)
    say("\n".join(plan.notes))
    with run_lock(work):
        write_gitignore(work)
        write_text(work.params, HEADING + plan.params_text)
        write_text(work.pipeline, settings.template("dvc.yaml"))
        for earlier in set(work.frames.glob(SAVED_TABLE)) - {Path(source).absolute()}:
            remove(earlier)
    for name in TO_MANIFESTS:
        say(run_stage(work, name, plan.params))
        free_memory()
    return work


def _require_own_folder(work: Workspace) -> None:
    """Only what an earlier call wrote is replaced. Once DVC has run there, the settings are the user's."""
    if work.root.exists() and not work.root.is_dir():
        raise ShiftsetError(f"{work.root} is a file. Name a new folder.")
    if work.params.exists() and settings.read_text(work.params).startswith(HEADING) and not work.dvc.exists():
        return
    beside_the_frame = [path for path in work.data.glob("[!.]*") if path != work.frames]
    if taken := next((path for path in (work.params, work.pipeline, *beside_the_frame) if path.exists()), None):
        raise ShiftsetError(
            f"{taken} exists, and build replaces only what it wrote. Name another folder, or open that one with "
            "shiftset.Benchmark."
        )


def _root_of(table: pd.DataFrame, changes: Mapping[str, Any]) -> dict[str, str]:
    """A frame lies in no folder, so its relative paths and `source.root` start from the current one."""
    paths = table[[name for name in table if column_name(name) in PATH_HEADINGS]].to_numpy().ravel()
    if not changes.get("source.root") and len(paths) and all(map(os.path.isabs, paths)):
        return {}
    return {"source.root": os.path.abspath(os.path.expanduser(changes.get("source.root") or "."))}


def _save_table(work: Workspace, table: pd.DataFrame) -> Path:
    """Scan reads it like any other table. It may hold coordinates, so git must ignore it first."""
    write_gitignore(work)
    data = table.to_parquet()
    file = work.frames / f"{hashlib.sha256(data).hexdigest()[:16]}.parquet"  # if it is refused, the earlier one stays
    with atomic(file) as aside:
        aside.write_bytes(data)
    return file
