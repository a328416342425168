"""The command line. It parses and prints, and imports the rest only when a command needs it."""

import atexit
import errno
import gc
import os
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shiftset.io.console import console, say, warn
from shiftset.io.errors import ShiftsetError, choose
from shiftset.schema.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from shiftset.params import Params

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
Set = Annotated[list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="Change a parameter.")]
From = Annotated[Path, typer.Option("--benchmark", help="A workspace, or a folder of manifests.")]
PhotoRoot = Annotated[Path | None, typer.Option(help="The folder that the manifests' paths start from, or an export.")]
TrainedOn = Annotated[Path | None, typer.Option(help="The model's training photos: a folder, a table or a manifest.")]
SetSource = Annotated[
    list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="A key of source, for --trained-on.")
]
ClassNames = Annotated[
    str | None, typer.Option(help="The model's outputs in order: names between commas, or a file with one to a line.")
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"shiftset {version('shiftset')}")
        raise typer.Exit


@app.callback()
def shiftset(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Build OOD and domain-shift benchmarks from labelled photos, and score detectors on them."""


@app.command()
def init(
    folder: Path,
    source: Annotated[Path, typer.Option(help="A folder of photos, or a CSV or Parquet table.")],
    set_: Set = None,
) -> None:
    """Make a workspace for your photos."""
    from shiftset.project import settings
    from shiftset.project.create import create

    say("\n".join([*create(folder, source, settings.parse(set_ or [])), "Next: `shiftset run` in that folder."]))


@app.command()
def run(stage: Annotated[str | None, typer.Argument(help="Stop after this stage.")] = None, set_: Set = None) -> None:
    """Run all that is due, through DVC. --set is saved to params.yaml."""
    _run(Workspace.find(), stage, set_)


def _run(work: Workspace, stage: str | None, assignments: list[str] | None) -> None:
    from shiftset.project import settings
    from shiftset.project.outcome import outcome_lines
    from shiftset.project.repro import repro

    repro(work, stage, settings.parse(assignments or []))
    say("\n".join(outcome_lines(work, stage)))


@app.command()
def demo(folder: Annotated[Path, typer.Argument()] = Path("demo"), set_: Set = None) -> None:
    """Draw a synthetic source and run every stage on it."""
    from shiftset.demo.sample import make_demo

    _run(make_demo(folder), None, set_)
    say("These photos are synthetic, so the scores say nothing about real ones.")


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
    @app.command(name, help=f"Stage: {summary}")
    def stage(set_: Set = None) -> None:
        _run_stages(*_open(set_), [name])


_add_stage("fetch", "download iNaturalist 2021 unless the source is there.")
_add_stage("scan", "list the photos with their labels.")
_add_stage("embed", "embed the photos that the cache lacks.")
_add_stage("clean", "remove unreadable, duplicate, mislabelled and unclear photos.")
_add_stage("cluster", "find the environments.")
_add_stage("split", "write the manifests.")
_add_stage("audit", "check the manifests for leaks, and measure their shifts.")


@app.command()
def review(
    files: Annotated[list[Path] | None, typer.Argument(help="Files that the page has saved, in any order.")] = None,
    set_: Set = None,
) -> None:
    """Stage: write a page to keep, drop and correct photos. Given FILES, add what they say to review.csv."""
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
    """Stage: train the models."""
    work, params = _open(set_)
    chosen = [choose(name, params.train.models, "model in train.models") for name in models or params.train.models]
    _run_stages(work, params, [f"train@{name}" for name in chosen])


_add_stage("evaluate", "score classification and OOD detection.")
_add_stage("study", "measure what each shift costs, over many splits.")
_add_stage("report", "write the HTML report.")


@app.command(hidden=True)
def code() -> None:
    """Tell DVC what each stage is given that dvc.yaml cannot name."""
    from shiftset.project.locks import stage_lock
    from shiftset.project.stages import write_code_files
    from shiftset.project.upgrade import require_exact_models

    work, params = _open()
    require_exact_models(work, params)
    with stage_lock(work):
        write_code_files(work, params)


@app.command()
def score(
    predictions: Annotated[list[Path], typer.Argument(help="CSVs of path with a model's answers, ood_score or both.")],
    benchmark: From = Path(),
    out: Annotated[Path | None, typer.Option(help="A folder for the whole tables.")] = None,
    draws: Annotated[int, typer.Option(min=100, max=20_000, help="Bootstrap draws.")] = 1000,
    keep: Annotated[float, typer.Option(min=0.01, max=1, help="Share of val.csv that the threshold accepts.")] = 0.95,
    baseline: Annotated[
        Path | None, typer.Option(help="Predictions to be no worse than, or the command fails.")
    ] = None,
    max_drop: Annotated[float | None, typer.Option(help="The loss that --baseline allows, such as 0.02.")] = None,
) -> None:
    """Score the predictions of models that were trained on train.csv alone. For any other, use check."""
    from shiftset.api.benchmark import Benchmark

    opened = Benchmark(benchmark)
    if max_drop is not None and not baseline:
        raise ShiftsetError("--max-drop needs the predictions to compare with. Give them as --baseline.")
    if baseline:
        if len(predictions) > 1:
            raise ShiftsetError("With --baseline, give the predictions of one new model.")
        gate = opened.gate(predictions[0], baseline, max_drop or 0.0, draws)
        if out:
            opened.score({"new": predictions[0], "baseline": baseline}, draws=draws, keep=keep).save(out)
        for note in gate.warnings:
            warn(note)
        print(gate)
        raise typer.Exit(0 if gate.passed else 1)

    scores = opened.score(predictions, draws=draws, keep=keep)
    _show(
        scores.classification[~scores.classification["manifest"].isin(["train", "val"])],
        ["balanced_accuracy", "matched_drop", "accuracy", "f1", "recall_1", "recall_0", "calibration_error"],
    )
    _show(scores.detection, ["auroc", "aupr_out", "aupr_in", "fpr95_ood_positive", "fpr95_id_positive"])
    if len(scores.groups):
        _print(scores.groups.drop(columns="benchmark_id"))
        for column in ("worst_group_accuracy", "shortcut_gap"):
            _show(scores.classification.dropna(subset=column), [column])
    if len(scores.differences):
        headline = scores.differences["metric"].isin(["balanced_accuracy", "worst_group_accuracy", "auroc"])
        _print(scores.differences[headline].drop(columns="benchmark_id"))
    if any(
        (table.get("part", "all") == "test").any() for table in (scores.classification, scores.detection) if len(table)
    ):
        say("da and ood_da are scored on their test part, since predictions for their adapt part are lacking.")
    say(
        f"These scores are of benchmark {opened.id}. They hold for a model that was trained on its train.csv alone; "
        "for any other, use `shiftset check`."
    )
    if len(scores.classification):
        say("Drops rest on this one split. matched_drop compares like with like; the study covers the choice of split.")
    for note in scores.warnings:
        warn(note)
    if out:
        scores.save(out)
        say(f"Wrote the whole tables to {out}.")


def _show(rows: "pd.DataFrame", columns: list[str]) -> None:
    """Print each figure, with the first one's interval."""
    if not rows.empty:
        keys = ["model", "manifest", "n"] if rows["model"].nunique() > 1 else ["manifest", "n"]
        first, *others = (name for name in columns if name in rows)
        _print(rows[[*keys, first, f"{first}_low", f"{first}_high", *others]])


def _print(rows: "pd.DataFrame") -> None:
    print(rows.to_string(index=False, float_format="{:.3f}".format, na_rep="-"), end="\n\n")


@app.command()
def methods(
    model: Annotated[str, typer.Argument(help="A classifier or probe of params.yaml, such as resnet.")],
    method: Annotated[list[str] | None, typer.Option(help="One method; may be repeated. Default: all.")] = None,
    study: Annotated[bool, typer.Option("--study", help="Compare them over the study's splits too.")] = False,
    set_: Set = None,
) -> None:
    """Train a model with each method, and compare each with plain training. The new sections go into params.yaml."""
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
    """Write the study's splits as ordinary manifests, to FOLDER/TASK/NUMBER."""
    from shiftset.evaluate.study.plans import write_splits
    from shiftset.project.receipts import require_inputs

    work, params = _open()
    require_inputs(work, "study", params)
    say(write_splits(work, params, folder, task, split or []))


@app.command()
def verify(
    benchmark: From = Path(),
    photos: PhotoRoot = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Make edited manifests a new benchmark.")] = False,
) -> None:
    """Check a copy of a benchmark against its id, and its photos against their hashes."""
    from shiftset.api.benchmark import Benchmark

    copy = Benchmark(benchmark, photos)
    say(copy.adopt() if adopt else copy.verify())


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(help="A folder of manifests, or a workspace.")],
    new: Annotated[Path, typer.Argument(help="Another.")],
    out: Annotated[Path | None, typer.Option(help="A new CSV file for every change.")] = None,
) -> None:
    """Say which photos changed sides of training, and which were added, removed, relabelled and moved."""
    from shiftset.api.benchmark import Benchmark

    found = Benchmark(old).diff(new)
    if out:
        found.save(out)
    print(found)
    if out:
        say(f"Wrote every change to {out}.")


@app.command()
def check(
    model: Annotated[
        str, typer.Argument(help="A predictions file, FILE.py:FUNCTION, or a timm model's name or folder.")
    ],
    trained_on: TrainedOn = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the page and tables. Default: checks/MODEL.")] = None,
    classes: ClassNames = None,
    benchmark: From = Path(),
    photos: PhotoRoot = None,
    device: Device = None,
    set_: SetSource = None,
) -> None:
    """Find where your own model fails: which kinds, and which surroundings."""
    from shiftset.api.benchmark import Benchmark
    from shiftset.api.check import default_folder, require_room

    out = out or default_folder(model)
    require_room(out)
    found = Benchmark(benchmark, photos).check(
        model, trained_on, classes=_classes(classes), settings=_chosen(set_, device)
    )
    page = found.save(out)
    print(found)
    say(f"Open {page}. {out / 'slices.csv'} has every slice.")


def _classes(typed: str | None) -> list[str] | None:
    from shiftset.io.files import decode_text

    if typed is None:
        return None
    if not os.path.isfile(typed):
        if typed.lower().endswith((".txt", ".csv")):
            raise ShiftsetError(f"There is no file {typed}. Check the name.")
        return [name.strip() for name in typed.split(",")]
    if (text := decode_text(Path(typed).read_bytes())) is None:
        raise ShiftsetError(f"{typed} is not a text file. Write a class's name on each line.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _chosen(assignments: list[str] | None, device: str | None) -> dict[str, object]:
    from shiftset.project import settings

    return settings.parse(assignments or []) | ({"embed.device": device} if device else {})


@app.command("filter")
def filter_(
    new: Annotated[list[Path], typer.Argument(help="A folder of new photos, or files. Nothing in it is changed.")],
    out: Annotated[Path | None, typer.Option(help="A new CSV file. Default: standard output.")] = None,
    trained_on: TrainedOn = None,
    predictions: Annotated[Path | None, typer.Option(help="Your model's answers. Paths start from NEW.")] = None,
    classes: ClassNames = None,
    model: Annotated[
        str | None, typer.Option(help="A workspace's model, a copy of its folder, or a saved guard.")
    ] = None,
    detector: Annotated[str | None, typer.Option(help="Default: the best in the study.")] = None,
    keep: Annotated[float | None, typer.Option(min=0.01, max=1, help="The share of good photos to keep: 0.95.")] = None,
    confidence: Annotated[float | None, typer.Option(min=0.5, max=0.999, help="How surely to keep it: 0.95.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The highest ood_score to accept, in place of --keep.")
    ] = None,
    calibrate: Annotated[Path | None, typer.Option(help="A folder of good photos to fit the filter to.")] = None,
    new_species: Annotated[bool, typer.Option(help="Whether new subdivisions of the seen kinds are good.")] = True,
    save: Annotated[Path | None, typer.Option(help="A folder to keep the guard of --trained-on in.")] = None,
    device: Device = None,
    set_: SetSource = None,
) -> None:
    """Accept or reject each new photo, for a model of the workspace or for your own."""
    if out and out.exists():
        raise ShiftsetError(f"{out} exists, and filter replaces nothing. Choose another name.")
    if missing := [path for path in new if not path.exists()]:
        raise ShiftsetError(f"There is no folder {missing[0]}, and no such file. Check the name.")
    if len(new) > 1 and any(path.is_dir() for path in new):
        raise ShiftsetError("Give one folder of photos, or any number of files.")
    if trained_on and (model or detector):
        raise ShiftsetError("--trained-on fits a guard of its own. Leave out --model and --detector.")

    from shiftset.api.guard import Guard
    from shiftset.io.tables import write_table
    from shiftset.project.trained import choose_filter

    asked = {name: value for name, value in {"keep": keep, "confidence": confidence}.items() if value is not None}
    options: dict[str, Any] = asked | {"calibrate": calibrate, "settings": _chosen(set_, device)}
    reasons: list[str] = []
    if trained_on:
        guard = Guard.fit(trained_on, classes=_classes(classes), predictions=predictions, **options)
    else:
        chosen = choose_filter(model, detector, calibrated=calibrate is not None)
        guard = Guard.load(chosen.folder, detector=chosen.detector, new_species=new_species, **options)
        reasons = chosen.reasons
    if threshold is not None:
        guard.threshold = threshold
    if save:
        guard.save(save)
    rows = guard(new[0] if new[0].is_dir() else new, predictions)
    if out:
        write_table(out, rows)
    else:
        _print_csv(rows)
    say("\n".join([guard.describe(rows, with_answers=predictions is not None), *reasons]))


@app.command()
def collect(
    pool: Annotated[Path, typer.Argument(help="A folder of unlabelled photos. Nothing in it is changed.")],
    budget: Annotated[int, typer.Option(min=1, help="How many photos you can label.")],
    out: Annotated[Path | None, typer.Option(help="A new CSV file, with a page beside it. Default: print it.")] = None,
    trained_on: TrainedOn = None,
    benchmark: Annotated[Path | None, typer.Option(help="A workspace, or a folder of manifests.")] = None,
    photos: PhotoRoot = None,
    device: Device = None,
    set_: SetSource = None,
) -> None:
    """List the unlabelled photos that are most worth labelling, in order."""
    from shiftset.api.benchmark import Benchmark
    from shiftset.api.collect import collect

    with suppress(ShiftsetError):
        work = Workspace.find()
        benchmark = benchmark or (work.root if work.manifests.exists() or not trained_on else None)
    opened = Benchmark(benchmark, photos) if benchmark else None
    picks = collect(pool, budget, trained_on, benchmark=opened, out=out, settings=_chosen(set_, device))
    if not out:
        _print_csv(picks)


def _print_csv(rows: "pd.DataFrame") -> None:
    from shiftset.io.tables import as_text

    as_text(rows).to_csv(sys.stdout, index=False, lineterminator="\n")


@app.command()
def export(
    format_: Annotated[str, typer.Argument(metavar="FORMAT", help="openood, domainbed, imagefolder or croissant.")],
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    benchmark: From = Path(),
    photos: PhotoRoot = None,
    copy: Annotated[bool, typer.Option("--copy", help="Copy the photos, less their metadata, for handing on.")] = False,
    name: Annotated[str | None, typer.Option(help="Croissant: the benchmark's name.")] = None,
    url: Annotated[str | None, typer.Option(help="Croissant: the address where you publish it.")] = None,
    creator: Annotated[str | None, typer.Option(help="Croissant: who made it.")] = None,
    date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Croissant: when. Default: today.")
    ] = None,
    license_: Annotated[str | None, typer.Option("--license", help="Croissant: the manifests' licence.")] = None,
) -> None:
    """Write the benchmark in another tool's format."""
    from shiftset.api.benchmark import Benchmark
    from shiftset.benchmark.export.croissant import Citation
    from shiftset.benchmark.export.formats import export_benchmark

    citation = Citation(name, url, creator, date.date() if date else None, license_)
    say(export_benchmark(Benchmark(benchmark, photos), format_, folder, copy, citation))


def main() -> None:
    gc.set_threshold(200_000)  # the collector otherwise takes a tenth of the time that imports do
    atexit.register(gc.freeze)
    try:
        app(prog_name="shiftset")
    except ShiftsetError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Memory has run out. Close other programs and run the command again; finished work is kept.")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "The disk is full: free some space" if full else "Mend that"
        _fail(f"{error}. {cure} and run the command again; finished work is kept.")


def _fail(message: str) -> None:
    console.print(f"Error: {message}", style="red")
    sys.exit(1)
