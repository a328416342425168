"""Receipts: a record of what a stage's outputs were made from. With it a stage run by hand refuses to mix runs.

They never decide that work is reused or due. They are outputs, so they travel with the files that they describe.
"""

from collections.abc import Iterable
from pathlib import Path

from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import hash_path
from shiftset.params import Params
from shiftset.project.stages import Stage, read_stages
from shiftset.schema.records import Receipt
from shiftset.schema.workspace import Workspace

OR_RUN = "first, or `shiftset run` for all that is due."


def hash_inputs(work: Workspace, stage: Stage, params: Params) -> dict[str, str]:
    data = [dep for dep in stage.deps if not dep.is_relative_to(work.code) and not dep.is_relative_to(work.receipts)]
    return hash_paths(work, [*data, *stage.outside_files(work, params)])


def write_receipt(work: Workspace, stage: Stage, params: Params, inputs: dict[str, str]) -> None:
    # `dvc checkout` restores a receipt but not an uncached output, so the receipt must know that output again.
    uncached = hash_paths(work, [out for out, options in stage.outs.items() if options.get("cache") is False])
    Receipt(params=stage.values(params), inputs=inputs | uncached).write(work.receipt(stage.name))


def require_inputs(work: Workspace, name: str, params: Params) -> None:
    """Refuse unless every stage that this one builds on has finished on the files as they are now."""
    stages = read_stages(work, params.train.models)
    for earlier in _upstream(work, stages, stages[name]):
        if not all(out.exists() for out in earlier.outs):
            raise ShiftsetError(f"{name} needs the output of {earlier.name}. Run {earlier.command} {OR_RUN}")
        used = Receipt.read(work.receipt(earlier.name)).params
        if differing := [key for key, value in earlier.values(params).items() if used.get(key) != value]:
            warn(f"{earlier.name} ran with other values of {some(differing)} than are now set; its output is used.")
        _refuse_stale(work, earlier)


def require_fresh(work: Workspace, name: str, models: list[str]) -> None:
    """Refuse the outputs of a stage if they are stale. A clone lacks some inputs, so only the others are compared."""
    stages = read_stages(work, models)
    last = stages.get(name)
    for stage in (*_upstream(work, stages, last), last) if last else ():
        if work.receipt(stage.name).exists():
            _refuse_stale(work, stage, absent_is_fine=True)


def _upstream(work: Workspace, stages: dict[str, Stage], last: Stage) -> list[Stage]:
    """The stages whose data reaches `last`, in the order of dvc.yaml."""
    found = []
    wanted = list(last.deps)
    for stage in reversed(stages.values()):
        data = [out for out in stage.outs if not out.is_relative_to(work.receipts)]
        feeds = any(out.is_relative_to(dep) or dep.is_relative_to(out) for out in data for dep in wanted)
        if feeds and stage is not last and work.receipt(stage.name) in stage.outs:
            found.append(stage)
            wanted += stage.deps
    return found[::-1]


def _refuse_stale(work: Workspace, stage: Stage, absent_is_fine: bool = False) -> None:
    then = Receipt.read(work.receipt(stage.name)).inputs
    for name, digest in hash_paths(work, [work.root / name for name in then]).items():
        if digest != then[name] and (digest or not absent_is_fine):
            stale = f"The output of {stage.name} is stale: {name} has changed since it ran."
            raise ShiftsetError(f"{stale} Run {stage.command} {OR_RUN}")


def hash_paths(work: Workspace, paths: Iterable[Path]) -> dict[str, str]:
    return {work.name_of(path): hash_path(path, work.hashes) for path in paths}
