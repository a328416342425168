"""Receipts: what each stage was run on. They let a stage refuse inputs that are missing, stale or half-written."""

import json
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from shiftset.core.console import warn
from shiftset.core.errors import ShiftsetError, choose, some
from shiftset.core.files import hash_changed, read_json, write_json
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.project.settings import load, read_yaml


@dataclass(frozen=True)
class Step:
    """One stage of dvc.yaml. `deps` and `outs` hold its data: code fingerprints and receipts are left out."""

    name: str
    deps: list[str]
    params: list[str]
    outs: list[str]
    has_receipt: bool

    @property
    def command(self) -> str:
        return f"`shiftset {self.name.replace('@', ' ')}`"

    def feeds(self, other: "Step") -> bool:
        return any(_within(out, dep) or _within(dep, out) for out in self.outs for dep in other.deps)


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def read_steps(work: Workspace, params: Params | None = None) -> dict[str, Step]:
    receipts, code = _name(work, work.receipts), _name(work, work.code)
    bodies = {}
    for name, body in read_yaml(work.pipeline)["stages"].items():
        if "foreach" in body:
            for item in (params or load(work.params)).train.models:
                bodies[f"{name}@{item}"] = json.loads(json.dumps(body["do"]).replace("${item}", str(item)))
        else:
            bodies[name] = body
    steps = {}
    for name, body in bodies.items():
        entries = [entry for kind in ("outs", "metrics", "plots") for entry in body.get(kind, [])]
        outs = [entry if isinstance(entry, str) else next(iter(entry)) for entry in entries]
        steps[name] = Step(
            name,
            deps=[dep for dep in body.get("deps", []) if not _within(dep, receipts) and not _within(dep, code)],
            params=list(body.get("params", [])),
            outs=[out for out in outs if not _within(out, receipts)],
            has_receipt=any(_within(out, receipts) for out in outs),
        )
    return steps


def check_inputs(work: Workspace, steps: dict[str, Step], step: Step, params: Params | None = None) -> dict[str, str]:
    """Refuse unless every earlier stage has finished on the files as they are now. Return the step's input hashes."""
    earlier = [step]
    for other in reversed(steps.values()):
        if other.has_receipt and any(other.feeds(later) for later in earlier):
            earlier.append(other)
    inputs = _hash_inputs(work, earlier)
    for other in reversed(earlier[1:]):
        cure = f"Run {other.command} first, or `shiftset run` for all that is due."
        if not work.receipt(other.name).exists() or not all((work.root / out).exists() for out in other.outs):
            raise ShiftsetError(f"{step.name} needs the output of {other.name}. {cure}")
        receipt = read_json(work.receipt(other.name))
        if params and (
            differing := [k for k, value in _used(other, params).items() if receipt["params"].get(k) != value]
        ):
            warn(f"{other.name} ran with other values of {some(differing)} than are now set; its output is used.")
        used = receipt["inputs"]
        if changed := sorted({path for path, _ in used.items() ^ inputs[other.name].items()}):
            raise ShiftsetError(f"The output of {other.name} is stale: {changed[0]} has changed since it ran. {cure}")
    return inputs[step.name]


def require_inputs(work: Workspace, stage: str, params: Params) -> None:
    """Refuse unless all that a stage reads is there and up to date."""
    steps = read_steps(work, params)
    check_inputs(work, steps, steps[stage], params)


def finished_model(name: str | None) -> Path:
    """The folder of a trained model: a copy anywhere, or one of this workspace's by name. The default is `clip`."""
    if name and (Path(name) / "model.json").is_file():
        return Path(name)
    work = Workspace.find()
    listed = load(work.params).train.models
    name = choose(name or ("clip" if "clip" in listed else listed[0]), listed, "model or model folder")
    check_inputs(work, read_steps(work), Step("filter", [f"{_name(work, work.models)}/{name}"], [], [], False))
    return work.models / name


def _name(work: Workspace, path: Path) -> str:
    return path.relative_to(work.root).as_posix()


def write_receipt(work: Workspace, step: Step, params: Params, inputs: dict[str, str]) -> None:
    write_json(work.receipt(step.name), {"params": _used(step, params), "inputs": inputs})


def _used(step: Step, params: Params) -> dict[str, Any]:
    values: Any = params.model_dump()
    return {key: reduce(dict.__getitem__, key.split("."), values) for key in step.params}


def _hash_inputs(work: Workspace, steps: list[Step]) -> dict[str, dict[str, str]]:
    files = set()
    for dep in {dep for step in steps for dep in step.deps}:
        files |= {path for path in (work.root / dep, *(work.root / dep).rglob("[!.~]*")) if path.is_file()}
    paths = sorted(files)
    names = [_name(work, path) for path in paths]
    hashes = (
        dict(zip(names, hash_changed([str(path) for path in paths], work.scratch / "inputs.json"))) if paths else {}
    )
    return {
        step.name: {name: hashes[name] for name in names if any(_within(name, dep) for dep in step.deps)}
        for step in steps
    }
