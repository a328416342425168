"""What dvc.yaml says of shiftset's own stages, and what params.yaml adds that DVC cannot be told."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from shiftset.params import Params
from shiftset.params.models import Encoder
from shiftset.project.settings import read_yaml
from shiftset.schema.workspace import Workspace

MODULES = {
    "fetch": "corpus.sources.fetch",
    "scan": "corpus.sources.scan",
    "embed": "corpus.embed",
    "clean": "corpus.clean.stage",
    "cluster": "corpus.environments.stage",
    "split": "benchmark.split.stage",
    "audit": "benchmark.audit.stage",
    "review": "report.review",
    "train": "models.stage",
    "evaluate": "evaluate.stage",
    "study": "report.study",
    "report": "report.stage",
}


@dataclass(frozen=True)
class Stage:
    name: str  # such as `split` or `train@vae`
    deps: list[Path]
    params: list[str]
    outs: dict[Path, dict[str, Any]]  # with DVC's options for each

    @property
    def command(self) -> str:
        return f"`shiftset {self.name.replace('@', ' ')}`"

    def values(self, params: Params) -> dict[str, Any]:
        """The stage's parameters, with defaults and the recipe filled in."""
        values: Any = params.model_dump(mode="json")
        known = (key for key in self.params if key.partition(".")[0] in values)
        return {key: reduce(dict.__getitem__, key.split("."), values) for key in known}

    def models(self, params: Params) -> list[str]:
        if self.name == "study":
            return params.study_models() if params.study.splits else []
        return self.name.split("@")[1:]

    def encoders(self, params: Params) -> list[Encoder]:
        """The encoders, besides the judge, whose stores it reads."""
        if self.name == "clean":
            return [params.clean.second_encoder] if params.clean.second_encoder else []
        return [encoder for name in self.models(params) for encoder in params.train.sections[name].encoders()]

    def outside_files(self, work: Workspace, params: Params) -> list[Path]:
        return work.matching([file for name in self.models(params) for file in params.train.sections[name].files()])


def read_stages(work: Workspace, models: list[str]) -> dict[str, Stage]:
    """The stages in order, with one for each of `models` where there is a `foreach`. A user's own are left out."""
    stages = []
    for name, body in read_yaml(work.pipeline).get("stages", {}).items():
        if f"shiftset {name}" in str(body.get("do", body).get("cmd")):
            each = [(f"{name}@{model}", body["do"]) for model in models] if "do" in body else [(name, body)]
            stages += [_stage(work, *entry) for entry in each]
    return {stage.name: stage for stage in stages}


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
