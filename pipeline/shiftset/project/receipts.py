"""Receipts: what a stage's outputs were made from. With them a stage run by hand refuses to mix runs.

Under DVC they decide nothing. They are outputs like any other, so they travel with the files that they describe.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import read_json, write_json
from shiftset.io.hashes import hash_changed, hash_files
from shiftset.params import Params
from shiftset.project.settings import can_write
from shiftset.project.stages import Stage, read_stages
from shiftset.schema.workspace import Workspace

OR_RUN = "first, or `shiftset run` for all that is due."


def hash_inputs(work: Workspace, stage: Stage, params: Params) -> dict[str, str]:
    data = [dep for dep in stage.deps if not dep.is_relative_to(work.code) and not dep.is_relative_to(work.receipts)]
    stores = [work.store(encoder) / "photos" for encoder in stage.encoders(params)]  # extra sets follow from the scan
    return hash_paths(work, [*data, *stores, *stage.outside_files(work, params)])


def write_receipt(work: Workspace, stage: Stage, params: Params, inputs: dict[str, str]) -> None:
    # `dvc checkout` restores a receipt but not an uncached output, so the receipt must know that output again.
    uncached = hash_paths(work, [out for out, options in stage.outs.items() if options.get("cache") is False])
    write_json(work.receipt(stage.name), {"params": stage.values(params), "inputs": inputs | uncached})


def require_inputs(work: Workspace, name: str, params: Params) -> None:
    """Refuse unless every stage that this one builds on has finished on the files as they are now."""
    stages = read_stages(work, params.train.models)
    for earlier in _upstream(work, stages, stages[name]):
        if not all(out.exists() for out in earlier.outs):
            raise ShiftsetError(f"{name} needs the output of {earlier.name}. Run {earlier.command} {OR_RUN}")
        used = read_json(work.receipt(earlier.name))["params"]
        if differing := [key for key, value in earlier.values(params).items() if used.get(key) != value]:
            warn(f"{earlier.name} ran with other values of {some(differing)} than are now set; its output is used.")
        _refuse_stale(work, earlier)
    for encoder in stages[name].encoders(params):
        if not work.store(encoder).exists():
            raise ShiftsetError(f"{name} needs the output of embed for {encoder.name}. Run `shiftset embed` {OR_RUN}")


def require_fresh_model(work: Workspace, name: str) -> None:
    """A model needs none of its inputs, and a clone lacks some, so only those that are there are compared."""
    stages = read_stages(work, [name])
    training = stages.get(f"train@{name}")
    for stage in (*_upstream(work, stages, training), training) if training else ():
        if work.receipt(stage.name).exists():
            _refuse_stale(work, stage, absent_is_fine=True)


def _upstream(work: Workspace, stages: dict[str, Stage], last: Stage) -> list[Stage]:
    """The stages whose data reaches `last`, in the order of dvc.yaml."""
    found, wanted = [], list(last.deps)
    for stage in reversed(stages.values()):
        data = [out for out in stage.outs if not out.is_relative_to(work.receipts)]
        feeds = any(out.is_relative_to(dep) or dep.is_relative_to(out) for out in data for dep in wanted)
        if feeds and stage is not last and work.receipt(stage.name) in stage.outs:
            found.append(stage)
            wanted += stage.deps
    return found[::-1]


def _refuse_stale(work: Workspace, stage: Stage, absent_is_fine: bool = False) -> None:
    then = read_json(work.receipt(stage.name))["inputs"]
    for name, digest in hash_paths(work, [work.root / name for name in then]).items():
        if digest != then[name] and (digest or not absent_is_fine):
            stale = f"The output of {stage.name} is stale: {name} has changed since it ran."
            raise ShiftsetError(f"{stale} Run {stage.command} {OR_RUN}")


def hash_paths(work: Workspace, paths: Iterable[Path]) -> dict[str, str]:
    """The hash of each file or folder, by its name in the workspace, or "" where there is none."""
    hashes = {}
    for path in paths:
        name = (path.relative_to(work.root) if path.is_relative_to(work.root) else path).as_posix()
        files = sorted(file for file in (path, *path.rglob("[!.~]*")) if file.is_file())
        memo = work.scratch / "hashes" / f"{_digest(name)[:16]}.json"
        names = [str(file) for file in files]
        digests = hash_changed(names, memo) if can_write(memo.parent) else hash_files(names)
        if path.is_dir():
            hashes[name] = _digest("".join(f"{f.relative_to(path).as_posix()} {d}\n" for f, d in zip(files, digests)))
        else:
            hashes[name] = "".join(digests)
    return hashes


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
