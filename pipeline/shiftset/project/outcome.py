"""What `shiftset run` ends with: the finding, and what to open."""

import os
from pathlib import Path

from shiftset.report.findings import verdict
from shiftset.schema.design import read_design
from shiftset.schema.results import read_study
from shiftset.schema.workspace import Workspace


def outcome_lines(work: Workspace, stage: str | None) -> list[str]:
    """`stage` is where the run was told to stop. Results of later stages may then be of an earlier run."""
    if stage is not None and stage.lower() != "report":
        return [f"Stopped after {stage}. `shiftset run` goes on to the report."]
    if not work.report.exists():  # the user has taken that stage out of dvc.yaml
        return []
    if found := verdict(read_study(work), read_design(work.manifests).task):
        lines = [f"Finding, on {found.task}: {found.claim}", *(f"  {detail}" for detail in found.details)]
    else:
        lines = ["No study has measured what each shift costs, so the report rests on one split."]
    return [*lines, f"Open {_shown(work.report)}. The benchmark to hand on is {_shown(work.manifests)}."]


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
