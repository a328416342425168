"""The commands that make a workspace and run its stages."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftset.io.console import indented, say
from shiftset.io.errors import choose
from shiftset.schema.workspace import Workspace

if TYPE_CHECKING:
    from shiftset.params import Params

app = typer.Typer()
Set = Annotated[list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="Change a parameter.")]


@app.command()
def init(
    folder: Path,
    source: Annotated[Path, typer.Option(help="A folder of photos, or a CSV or Parquet table.")],
    set_: Set = None,
) -> None:
    """Make a workspace for your photos."""
    from shiftset.project import settings
    from shiftset.project.create import create

    made, *notes = create(folder, source, settings.parse(set_ or []))
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    say("\n".join([made, *indented(notes), f"Next: `{go_there}shiftset run`"]))


@app.command()
def run(stage: Annotated[str | None, typer.Argument(help="Stop after this stage.")] = None, set_: Set = None) -> None:
    """Run every stage that is due, through DVC. --set is saved to params.yaml."""
    from shiftset.project import settings
    from shiftset.project.outcome import outcome_lines
    from shiftset.project.repro import repro

    work = Workspace.find()
    repro(work, stage, settings.parse(set_ or []))
    say("\n".join(outcome_lines(work, stage)))


@app.command()
def demo(folder: Annotated[Path, typer.Argument()] = Path("demo"), set_: Set = None) -> None:
    """Try it all on drawings with a planted failure."""
    from shiftset.demo.sample import make_demo
    from shiftset.project import settings
    from shiftset.project.outcome import outcome_lines
    from shiftset.project.repro import repro

    changes = settings.parse(set_ or [])
    work = make_demo(folder)
    repro(work, None, changes)

    from shiftset.demo.tour import tour  # it loads torch, which the lines above need not wait for

    tour(work)
    say("\n".join(outcome_lines(work, None, "`shiftset init FOLDER --source PHOTOS` starts on your own photos.")))


def _open(assignments: list[str] | None = None) -> tuple[Workspace, "Params"]:
    """The current workspace and its parameters, unless it needs an upgrade."""
    from shiftset.project import settings
    from shiftset.project.upgrade import require_current

    require_current(work := Workspace.find())
    return work, settings.load(work.params, settings.parse(assignments or []))


def _run_stages(work: Workspace, params: "Params", names: list[str]) -> None:
    from shiftset.project.runner import run_stage

    for name in names:
        say(run_stage(work, name, params))


def _add_stage(name: str, summary: str) -> None:
    @app.command(name, help=summary)
    def stage(set_: Set = None) -> None:
        _run_stages(*_open(set_), [name])


_add_stage("fetch", "Download iNaturalist 2021 unless the source is there.")
_add_stage("scan", "List the photos with their labels.")
_add_stage("embed", "Embed the photos that the cache lacks.")
_add_stage("clean", "Remove unreadable, duplicate, mislabelled and unclear photos.")
_add_stage("cluster", "Find the environments.")
_add_stage("split", "Write the manifests.")
_add_stage("audit", "Check the manifests for leaks, and measure their shifts.")


@app.command()
def review(
    files: Annotated[list[Path] | None, typer.Argument(help="Files that the page has saved, in any order.")] = None,
    set_: Set = None,
) -> None:
    """Write a page to keep, drop and correct photos. Given FILES, add what they say to review.csv."""
    from shiftset.corpus.history import take_in
    from shiftset.project.locks import run_lock

    work, params = _open(set_)
    if files:
        with run_lock(work):
            say(f"{take_in(work, files) or 'review.csv has these decisions, or later ones.'} Next: `shiftset run`.")
    else:
        _run_stages(work, params, ["review"])


@app.command()
def train(
    models: Annotated[list[str] | None, typer.Argument(help="Default: all of train.models.")] = None, set_: Set = None
) -> None:
    """Train the models."""
    work, params = _open(set_)
    chosen = [choose(name, params.train.models, "model in train.models") for name in models or params.train.models]
    _run_stages(work, params, [f"train@{name}" for name in chosen])


_add_stage("evaluate", "Score classification and OOD detection.")
_add_stage("study", "Measure what each shift costs, over many splits.")
_add_stage("report", "Write the HTML report.")


@app.command(hidden=True)
def code() -> None:
    """Tell DVC what each stage is given that dvc.yaml cannot name."""
    from shiftset.project.runner import run_code_stage

    run_code_stage(*_open())


@app.command()
def methods(
    model: Annotated[str, typer.Argument(help="A classifier or probe of params.yaml, such as resnet.")],
    method: Annotated[list[str] | None, typer.Option(help="One method; may be repeated. Default: all.")] = None,
    study: Annotated[bool, typer.Option("--study", help="Compare them over the study's splits too.")] = False,
    set_: Set = None,
) -> None:
    """Compare training methods for one model. The new sections go into params.yaml."""
    from shiftset.project import settings
    from shiftset.project.compare import comparison, has_target, with_methods
    from shiftset.project.repro import repro

    work = Workspace.find()
    changes = settings.parse(set_ or [])
    with_methods(work, changes, model, method or [], study)  # a mistyped name is refused before any work
    repro(work, "split", changes)  # the manifests say whether there is anything to adapt on
    repro(work, None, with_methods(work, changes, model, method or [], study, has_target(work)))
    print(comparison(work))


@app.command()
def splits(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    task: Annotated[str | None, typer.Option(help="binary or multiclass. Default: all that the study has.")] = None,
    split: Annotated[list[int] | None, typer.Option(help="A split's number; may be repeated. Default: all.")] = None,
) -> None:
    """Write the study's splits as ordinary manifests. They go to FOLDER/TASK/NUMBER."""
    from shiftset.evaluate.study.plans import write_splits
    from shiftset.project.receipts import require_inputs

    work, params = _open()
    require_inputs(work, "study", params)
    say(write_splits(work, params, folder, task, split or []))
