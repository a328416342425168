"""For each stage, a file of all that decides its result and that dvc.yaml cannot name. DVC depends on that file."""

import json
from pathlib import Path

from shiftset.io.files import write_text
from shiftset.io.hashes import sha256
from shiftset.models.contract import KINDS
from shiftset.params import Params
from shiftset.project.imports import PACKAGE, Imports
from shiftset.project.receipts import hash_paths
from shiftset.project.stages import MODULES, Stage, read_stages
from shiftset.schema.workspace import Workspace


def write_fingerprints(work: Workspace, params: Params) -> None:
    for name, text in fingerprints(work, params).items():
        write_text(work.code / name, text)


def fingerprints(work: Workspace, params: Params, package: Path = PACKAGE) -> dict[str, str]:
    imports, texts = Imports(work.scratch / "imports.json", package), {}
    for name, stage in read_stages(work, params.train.models).items():
        if work.code / name in stage.deps:
            texts[name] = json.dumps(_fingerprint(work, stage, params, imports), indent=1, sort_keys=True) + "\n"
    imports.save()
    return texts


def fingerprint_now(work: Workspace, stage: Stage, params: Params) -> dict[str, object]:
    """One stage's fingerprint. Its file may be out of date when the stage is run by hand."""
    return _fingerprint(work, stage, params, Imports(work.scratch / "imports.json"))


def _fingerprint(work: Workspace, stage: Stage, params: Params, imports: Imports) -> dict[str, object]:
    module = MODULES[stage.name.partition("@")[0]]
    sections = {name: params.train.sections[name] for name in stage.models(params)}
    encoders = params.encoders() if stage.name == "embed" else stage.encoders(params)

    modules = [f"shiftset.{module}", *(KINDS[section.kind].partition(":")[0] for section in sections.values())]
    if encoders:  # their stores are no dependency in dvc.yaml, so what makes them stands in for them
        modules.append("shiftset.encoders.embedder")
    weights = [text for encoder in encoders for text in (encoder.name, encoder.pretrained)]
    if stage.name == "embed":
        weights += [params.embed.model, params.embed.pretrained]
    files = [*stage.outside_files(work, params), *_local_weights(work, weights)]
    templates = imports.package.joinpath(*module.split(".")[:-1], "templates").glob("[!.]*")
    return {
        "code": imports.follow(modules),
        "templates": {path.name: sha256(path) for path in templates},
        "params": stage.values(params),
        "models": [[name, section.model_dump(mode="json")] for name, section in sections.items()],
        "encoders": [encoder.slug for encoder in encoders],
        "files": hash_paths(work, files),
    }


def _local_weights(work: Workspace, names: list[str | None]) -> list[Path]:
    """Those of some models' names and `pretrained` values that are a checkpoint file or an open_clip folder."""
    folders = [work.locate(name.removeprefix("local-dir:")) for name in names if name and name.startswith("local-dir:")]
    return folders + [work.locate(name) for name in names if name and work.locate(name).is_file()]
