"""The commands that need only a copy of the manifests."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftset.io.console import say, warn
from shiftset.io.errors import ShiftsetError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
From = Annotated[Path, typer.Option("--benchmark", help="A workspace, or a folder of manifests.")]
PhotoRoot = Annotated[Path | None, typer.Option(help="The folder that the manifests' paths start from, or an export.")]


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
    """Score predictions, or gate a release on them. For a model not trained on train.csv alone, use check."""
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
    say(f"These scores are of benchmark {opened.id}, and rest on its one split.")
    say("They hold for a model that was trained on its train.csv alone. For any other, use `shiftset check`.")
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
def verify(
    benchmark: From = Path(),
    photos: PhotoRoot = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Make edited manifests a new benchmark.")] = False,
) -> None:
    """Check a copy of the manifests, and its photos. They are compared with its id and their hashes."""
    from shiftset.api.benchmark import Benchmark

    copy = Benchmark(benchmark, photos)
    say(copy.adopt() if adopt else copy.verify())


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(help="A folder of manifests, or a workspace.")],
    new: Annotated[Path, typer.Argument(help="Another.")],
    out: Annotated[Path | None, typer.Option(help="A new CSV file for every change.")] = None,
) -> None:
    """Compare two copies of the manifests. It first says how many photos changed sides of training."""
    from shiftset.api.benchmark import Benchmark

    found = Benchmark(old).diff(new)
    if out:
        found.save(out)
    print(found)
    if out:
        say(f"Wrote every change to {out}.")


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
