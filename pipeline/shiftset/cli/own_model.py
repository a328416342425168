"""The commands for a model of the user's own: checking it, guarding it, and what to label for it."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shiftset.cli.manifests import From, PhotoRoot
from shiftset.io.console import indented, say
from shiftset.io.errors import ShiftsetError
from shiftset.schema.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
TrainedOn = Annotated[Path | None, typer.Option(help="The model's training photos: a folder, a table or a manifest.")]
SetSource = Annotated[
    list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="A key of source, for --trained-on.")
]
ClassNames = Annotated[
    str | None, typer.Option(help="The model's outputs in order: names between commas, or a file with one to a line.")
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]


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
    """Find the kinds and surroundings where your own model fails."""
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
    """Accept or reject each new photo. The guard is for a model of the workspace, or for your own."""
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
    outcome, *details = guard.describe(rows, with_answers=predictions is not None).splitlines()
    say("\n".join([outcome, *indented([*details, *reasons])]))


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
    """List the new photos that are most worth labelling, in order."""
    from shiftset.api.benchmark import Benchmark
    from shiftset.api.collect import collect

    with suppress(ShiftsetError):
        work = Workspace.find()
        benchmark = benchmark or (work.root if work.manifests.exists() or not trained_on else None)
    opened = Benchmark(benchmark, photos) if benchmark else None
    picks = collect(pool, budget, trained_on, benchmark=opened, out=out, settings=_chosen(set_, device))
    if not out:
        _print_csv(picks)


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


def _print_csv(rows: "pd.DataFrame") -> None:
    from shiftset.io.tables import as_text

    as_text(rows).to_csv(sys.stdout, index=False, lineterminator="\n")
