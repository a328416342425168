"""Time every stage and command at iNaturalist's size and at ten times that, on the tree of real_tree.py.

    python benchmarks/growth.py REAL_WORKSPACE FOLDER_NAMES [FACTOR ...]

The models are the two probes; speed.py times the networks. The larger size needs about 25 GB of disk.
"""

import os
import shutil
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

LATER_STAGES = ["review", "train", "evaluate", "study", "report"]
TRAIN = "data/manifests/train.csv"

# Each job as a command, and in Python.
JOBS = [
    ("verify", "Benchmark().verify()"),
    ("score new.csv", "Benchmark().score('new.csv')"),
    ("score new.csv --baseline old.csv --max-drop 0.1", "Benchmark().gate('new.csv', 'old.csv', 0.1)"),
    ("check new.csv", "Benchmark().check('new.csv')"),
    (f"check mine.py:predict --trained-on {TRAIN}", f"Benchmark().check('mine.py:predict', '{TRAIN}')"),
    (f"filter ../scanned --trained-on {TRAIN} --out kept.csv", f"Guard.fit('{TRAIN}')('../scanned')"),
    ("filter ../scanned --out filtered.csv", "Guard.load('data/models/dino')('../scanned')"),
    ("collect ../scanned --budget 500 --out picks.csv", "Benchmark().collect('../scanned', 500)"),
    ("diff ../earlier data/manifests", "Benchmark('../earlier').diff('data/manifests')"),
]
OWN_MODEL = "def predict(images):\n    return ['Aves', 'Mammalia'][: len(images)] + ['Amphibia'] * (len(images) - 2)\n"


def lay_out_inputs(work: Workspace) -> None:
    """Two predictions files, a model that costs nothing, and a folder of the photos whose features are in the cache."""
    rows, random = Benchmark(work.root).rows(), np.random.default_rng(0)
    for name in ("old", "new"):
        bird = (rows["class"] == "Aves") ^ (random.random(len(rows)) < 0.1)
        predictions = rows[["path"]].assign(probability=0.1 + 0.8 * bird, ood_score=random.random(len(rows)))
        predictions.to_csv(work.root / f"{name}.csv", index=False)
    (work.root / "mine.py").write_text(OWN_MODEL)
    tree = work.source_root()
    for path in work.read_photos(["path"])["path"]:
        link = work.root.parent / "scanned" / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(tree / path)


def measure(work: Workspace, changes: dict) -> Iterator[tuple[str, Timed]]:
    def command(line: str, remark: str = "") -> tuple[str, Timed]:
        return f"`{line}`{remark}", timed(*line.split(), cwd=work.root)

    def python(call: str) -> Timed:
        return timed(sys.executable, "-c", f"import shiftset; shiftset.{call}", cwd=work.root)

    cache = {"embed.cache": str(work.root.parent / "cache")}
    yield "`build`", python(f"build('../val', '../built', {changes | cache})")
    shutil.rmtree(work.root.parent / "built")
    yield command("dvc repro audit", ", the first time")
    yield command("dvc repro audit", ", with nothing due")
    shutil.copytree(work.manifests, work.root.parent / "earlier")
    paths = Benchmark(work.root).manifest("da")["path"]
    for number, line in enumerate(["shiftset run audit", "dvc repro audit"]):
        with work.review.open("a") as review:
            review.write(f"{paths[number]},drop\n")
        yield command(line, ", after a review")
    for stage in LATER_STAGES:
        yield command(f"shiftset {stage}")
    lay_out_inputs(work)
    for line, call in JOBS:
        yield command(f"shiftset {line}")
        yield f"`{call}`", python(call)


def at_size(real: StandIn, names: Path, factor: int, folder: Path) -> dict[str, Timed]:
    changes = {"source.far_ood": 1000 * factor, "cluster.size_min": 2000 * factor, "train.models": ["clip", "dino"]}
    work, times = real_tree.with_features(real, names, folder, factor, **changes), {}
    os.sync()
    for name, run in measure(work, changes):
        print(f"{factor}× {name}: {run}\n{run.output}", file=sys.stderr, flush=True)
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
