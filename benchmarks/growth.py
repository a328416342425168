"""Time every stage and command at iNaturalist's size and at ten times that, on the tree of real_tree.py.

    python benchmarks/growth.py REAL_WORKSPACE FOLDER_NAMES [FACTOR ...]

The networks train for one epoch, since every epoch costs the same, and `resnet_smooth` is left out, since it costs what
`resnet` does. The larger size needs about 25 GB of disk.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import real_tree
from shiftset import Benchmark
from shiftset.schema.workspace import Workspace
from standin import StandIn
from timing import Timed, timed

MODELS = ["resnet", "vae", "clip", "dino"]
STAGES = ["scan", "embed", "clean", "cluster", "split", "audit", "review"]
STAGES += [*(f"train {name}" for name in MODELS), "evaluate", "study", "report"]
COMMANDS = ["verify", "score predictions.csv", "splits splits --task binary --split 0", "export openood openood"]
COMMANDS += ["filter ../scanned --out filtered.csv"]
METHODS = "methods clip --method balance --set train.models=clip --set study.splits=0"  # it runs all that is due
PYTHON = ["rows()", "dataset('da')[0]", "score('predictions.csv')"]


def link_scanned(work: Workspace) -> None:
    """A folder for `filter`, of the photos whose features are in the cache."""
    tree = work.source_root()
    for path in work.read_photos(["path"])["path"]:
        link = work.root.parent / "scanned" / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(tree / path)


def measure(work: Workspace) -> Iterator[tuple[str, Timed]]:
    for stage in STAGES:
        yield f"shiftset {stage}", timed("shiftset", *stage.split(), cwd=work.root)
    paths, random = Benchmark(work.root).rows()[["path"]], np.random.default_rng(0)
    predictions = paths.assign(probability=random.random(len(paths)), ood_score=random.random(len(paths)))
    predictions.to_csv(work.root / "predictions.csv")
    link_scanned(work)
    for command in COMMANDS:
        yield f"shiftset {command}", timed("shiftset", *command.split(), cwd=work.root)
    for call in PYTHON:
        script = f"from shiftset import Benchmark; Benchmark().{call}"
        yield f"Benchmark().{call}", timed(sys.executable, "-c", script, cwd=work.root)
    yield "dvc repro audit, the first time", timed("dvc", "repro", "audit", cwd=work.root)
    yield "dvc repro audit, with nothing due", timed("dvc", "repro", "audit", cwd=work.root)
    for number, command in enumerate(["shiftset run audit", "dvc repro audit"]):
        with work.review.open("a") as review:
            review.write(f"{paths['path'][number]},drop\n")
        yield f"{command}, after a review", timed(*command.split(), cwd=work.root)
    yield "shiftset methods", timed("shiftset", *METHODS.split(), cwd=work.root)


def at_size(real: StandIn, names: Path, factor: int, folder: Path) -> dict[str, Timed]:
    changes = {"source.far_ood": 1000 * factor, "cluster.size_min": 2000 * factor, "train.models": MODELS}
    changes |= {"train.resnet.epochs": 1, "train.vae.epochs": 1}
    work, times = real_tree.with_features(real, names, folder, factor, **changes), {}
    os.sync()
    for name, run in measure(work):
        print(f"{factor}× {name}: {run}", file=sys.stderr, flush=True)
        times[name] = run
    return times


if __name__ == "__main__":
    real, columns = StandIn.open(Path(sys.argv[1])), {}
    for factor in map(int, sys.argv[3:] or (1, 10)):
        with tempfile.TemporaryDirectory() as scratch:
            columns[f"{24_160 * factor:,} chordates"] = at_size(real, Path(sys.argv[2]), factor, Path(scratch))
    print("| Work |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for name in next(iter(columns.values())):
        print(f"| {name} |", " | ".join(str(times[name]) for times in columns.values()), "|")
