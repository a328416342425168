"""What `shiftset run` ends with: the finding, the worst slices, and the next command."""

import pandas as pd

from shiftset.benchmark.scoring.claims import marked, models_at_chance
from shiftset.evaluate.recommend import recommend
from shiftset.io.console import aligned, shown_path
from shiftset.report.console import slice_lines
from shiftset.report.findings import verdict
from shiftset.report.slices import failures
from shiftset.schema.design import read_design
from shiftset.schema.results import read_results, read_study
from shiftset.schema.workspace import Workspace

COLLECT = "`shiftset collect NEW_PHOTOS --budget 50` picks the photos to label first."
CHECK = "`shiftset check MODEL` finds where a model of your own fails."


def outcome_lines(work: Workspace, stage: str | None, next_step: str = "") -> list[str]:
    """`stage` is where the run was told to stop. Results of later stages may then be of an earlier run."""
    if stage is not None and stage.lower() != "report":
        return [f"Stopped after {stage}. `shiftset run` goes on to the report."]
    if not work.report.exists():  # the user has taken that stage out of dvc.yaml
        return []
    task = read_design(work.manifests).task
    study = read_study(work)
    lines = ["No study has measured what each shift costs, so the report rests on one split."]
    if found := verdict(study, task):
        lines = [f"Finding, on {found.task} and these photos: {found.claim}"]

    slices = read_results(work.slices)
    if len(slices):
        at_chance = models_at_chance(read_results(work.classification))
        model = _leading_model(slices, at_chance, study["detectors"], task)
        slices = slices[slices["model"] == model]
        lines += slice_lines(slices, marked(model, at_chance))
    where = [
        ["Report:", shown_path(work.report)],
        *([["To quote:", shown_path(work.study / "findings.md")]] if found else []),
        ["Benchmark:", shown_path(work.manifests)],
        ["Next:", next_step or (COLLECT if failures(slices) else CHECK)],
    ]
    return ["", *lines, "", *aligned(where, "<<")]


def _leading_model(slices: pd.DataFrame, at_chance: list[str], detectors: pd.DataFrame, task: str) -> str:
    """The study's recommendation, among the models that beat chance if any does."""
    models = list(slices["model"].unique())
    return recommend(detectors, task, [model for model in models if model not in at_chance] or models).model
