"""shiftset's stages: which module runs each, what dvc.yaml says of it, and what it is given that DVC cannot be told."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from shiftset.io.files import write_text
from shiftset.io.hashes import hash_path
from shiftset.io.kept import installation
from shiftset.params import Params
from shiftset.params.models import Encoder
from shiftset.params.values import Section
from shiftset.project.git import ignore_listed
from shiftset.project.settings import read_yaml
from shiftset.schema.workspace import Workspace


def _embed_uses(params: Params) -> list[Section]:
    judge = Encoder(name=params.embed.model, pretrained=params.embed.pretrained)
    return [judge, *params.encoders()]


def _clean_uses(params: Params) -> list[Section]:
    return [params.clean.second_encoder] if params.clean.second_encoder else []


def _train_uses(params: Params, *models: str) -> list[Section]:
    sections = [params.train.sections[name] for name in models]
    return [*sections, *(encoder for section in sections for encoder in section.encoders())]


def _study_uses(params: Params) -> list[Section]:
    return _train_uses(params, *params.study_models()) if params.study.splits else []


def _try_split(work: Workspace, params: Params) -> None:
    """Embedding takes long, so a split that the listing rules out is refused first."""
    from shiftset.benchmark.split.preflight import try_split
    from shiftset.schema.earlier import read_extended

    source = work.scanned()
    try_split(work.read_photos(), source.levels, source.taxonomy, params, read_extended(work, params.split.extends))


def _ignore_scanned(work: Workspace, params: Params) -> None:
    ignore_listed(work, work.source_root(), work.read_photos(["path"])["path"].tolist())


def _remove_stale_stores(work: Workspace, params: Params) -> None:
    from shiftset.corpus.stores import remove_stale_stores

    remove_stale_stores(work, params)


def _saved_decisions(work: Workspace) -> object:
    from shiftset.corpus.history import saved_statements

    return saved_statements(work)


def _nothing(*_: object) -> Any:
    return []


@dataclass(frozen=True)
class StageCode:
    """What runs a stage. `module` has `run(work, out, params)`, which reads, writes to `out` and says what it did."""

    module: str
    uses: Callable[..., list[Section]] = _nothing  # the models and encoders that the parameters choose for it
    finds: Callable[[Workspace], object] = _nothing  # what it reads from files whose names nobody knows beforehand
    before: Callable[[Workspace, Params], None] = _nothing
    after: Callable[[Workspace, Params], None] = _nothing
    extends: bool = False  # whether it reads the manifests that split.extends names


STAGE_CODE = {
    "fetch": StageCode("corpus.sources.fetch"),
    "scan": StageCode("corpus.sources.scan", after=_ignore_scanned),
    "embed": StageCode("corpus.embed", _embed_uses, before=_try_split, after=_remove_stale_stores),
    "clean": StageCode("corpus.clean.stage", _clean_uses, _saved_decisions),
    "cluster": StageCode("corpus.environments.stage", extends=True),
    "split": StageCode("benchmark.split.stage", extends=True),
    "audit": StageCode("benchmark.audit.stage"),
    "review": StageCode("report.review", finds=_saved_decisions),
    "train": StageCode("models.stage", _train_uses),
    "evaluate": StageCode("evaluate.stage"),
    "study": StageCode("report.study", _study_uses),
    "report": StageCode("report.stage", finds=_saved_decisions),
}


@dataclass(frozen=True)
class Stage:
    name: str  # such as `split` or `train@vae`
    deps: list[Path]
    params: list[str]
    outs: dict[Path, dict[str, Any]]  # with DVC's options for each

    @property
    def code(self) -> StageCode:
        return STAGE_CODE[self.name.partition("@")[0]]

    @property
    def arguments(self) -> list[str]:
        return self.name.split("@")[1:]

    @property
    def command(self) -> str:
        return f"`shiftset {self.name.replace('@', ' ')}`"

    def run(self, work: Workspace, out: Workspace, params: Params) -> str:
        self.code.before(work, params)
        return import_module(f"shiftset.{self.code.module}").run(work, out, params, *self.arguments)

    def values(self, params: Params) -> dict[str, Any]:
        """The stage's parameters, with defaults and the recipe filled in."""
        values: Any = params.model_dump(mode="json")
        known = (key for key in self.params if key.partition(".")[0] in values)
        return {key: reduce(dict.__getitem__, key.split("."), values) for key in known}

    def uses(self, params: Params) -> list[Section]:
        return self.code.uses(params, *self.arguments)

    def outside_files(self, work: Workspace, params: Params) -> list[Path]:
        files = [file for section in self.uses(params) for file in work.files_named_in(section)]
        if self.code.extends and params.split.extends:
            files.append(work.manifests_at(params.split.extends))
        return files


def read_stages(work: Workspace, models: list[str]) -> dict[str, Stage]:
    """The stages in order, with one for each of `models` where there is a `foreach`. A user's own are left out."""
    stages = []
    for name, body in read_yaml(work.pipeline).get("stages", {}).items():
        if name in STAGE_CODE and f"shiftset {name}" in str(body.get("do", body).get("cmd")):
            each = [(f"{name}@{model}", body["do"]) for model in models] if "do" in body else [(name, body)]
            stages += [_stage(work, *entry) for entry in each]
    return {stage.name: stage for stage in stages}


def write_code_files(work: Workspace, params: Params) -> None:
    """For each stage, a file of all that it is given and that dvc.yaml cannot name. DVC depends on that file."""
    found = cache(lambda finds: finds(work))
    for name, stage in read_stages(work, params.train.models).items():
        if work.code / name in stage.deps:
            given = {
                "installation": installation(),
                "params": stage.values(params),
                "uses": [section.model_dump(mode="json") for section in stage.uses(params)],
                "finds": found(stage.code.finds),
                "files": {
                    work.name_of(file): hash_path(file, work.hashes) for file in stage.outside_files(work, params)
                },
            }
            write_text(work.code / name, json.dumps(given, indent=1, sort_keys=True) + "\n")


def _stage(work: Workspace, name: str, body: dict[str, Any]) -> Stage:
    def filled(text: str) -> str:
        return text.replace("${item}", name.partition("@")[2])

    outs: dict[str, Any] = {}
    for entry in (*body.get("outs", []), *body.get("metrics", []), *body.get("plots", [])):
        outs |= {entry: {}} if isinstance(entry, str) else entry
    return Stage(
        name,
        deps=[work.root / filled(dep) for dep in body.get("deps", [])],
        params=[filled(key) for key in body.get("params", []) if isinstance(key, str)],
        outs={work.root / filled(out): options or {} for out, options in outs.items()},
    )
