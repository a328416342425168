"""After the demo's run: the guard and `collect` on photos that no model has seen, graded by what was drawn."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.api.benchmark import Benchmark
from shiftset.api.collect import collect
from shiftset.api.guard import Guard
from shiftset.demo.sample import ITS_SCENE, LOOK_ALIKE
from shiftset.io.console import aligned, indented, say, shown_path
from shiftset.io.files import atomic
from shiftset.schema.manifests import LABELLED, in_adapt_part
from shiftset.schema.results import read_results
from shiftset.schema.workspace import Workspace

NEW, POOL = Path("synthetic/new"), Path("synthetic/pool")
TRAINED_ON = Path("data/manifests/train.csv")
BUDGET = 10  # one of the budgets of collect.csv
AT_HOME = "seen kinds in training scenes"
AWAY = "seen kinds in other scenes"
PLANTED = f"{LOOK_ALIKE}s"
UNSEEN = "other unseen kinds"
FOREIGN = "other animals, plants and fungi"
PLANT = f"Planted: {PLANTED} are mammals that look like birds, and many of them are in the {ITS_SCENE}."


def tour(work: Workspace) -> None:
    """Do what the two printed commands do. The pool is the adapt part, and the guard also gets some test photos."""
    benchmark = Benchmark(work.root)
    rows = benchmark.rows().merge(pd.read_csv(work.demo_truth, usecols=["path", "figure", "background"]))
    rows = rows.assign(drawn=as_drawn(rows), name=rows["path"].str.rpartition("/")[2])
    in_pool = in_adapt_part(rows)
    is_tested = rows["manifest"].isin(["id_test", "near_ood", "far_ood"])
    _copy_photos(rows[in_pool | is_tested], benchmark.photos, work.root / NEW)
    _copy_photos(rows[in_pool], benchmark.photos, work.root / POOL)

    say(f"\nTwo commands to try in {shown_path(work.root)}, on drawings that no model has seen.")
    with chdir(work.root):
        _guard(rows.set_index("name")["drawn"])
        if in_pool.any():
            _collect(benchmark, rows.set_index("name")["figure"], read_results(work.label_curve))
    say(f"\n{PLANT}\nThese photos are synthetic, so the scores say nothing about real ones.")


def as_drawn(rows: pd.DataFrame) -> np.ndarray:
    """What each photo is to a model of train.csv, going by its `figure` and `background`."""
    train = rows[rows["manifest"] == "train"]
    seen = rows["figure"].isin(train["figure"])
    cases = {
        AT_HOME: seen & rows["background"].isin(train["background"]),
        AWAY: seen,
        PLANTED: rows["figure"] == LOOK_ALIKE,
        UNSEEN: rows["manifest"].isin(LABELLED),
    }
    return np.select(list(cases.values()), list(cases), FOREIGN)


def _guard(drawn: pd.Series) -> None:
    """`drawn` is by file name. Files that the demo did not draw are not counted."""
    say(f"\n`shiftset filter {NEW} --trained-on {TRAINED_ON}` accepts:")
    decisions = Guard.fit(TRAINED_ON)(NEW)
    accepted = (decisions["decision"] == "accept").groupby(decisions["path"].map(drawn))
    counts = accepted.agg(["sum", "size"]).filter([AT_HOME, AWAY, UNSEEN, PLANTED, FOREIGN], axis=0)
    table = [[str(group), f"{count} of {total}"] for group, count, total in counts.itertuples()]
    say("\n".join(indented(aligned(table, "<>"))))


def _collect(benchmark: Benchmark, figures: pd.Series, curve: pd.DataFrame) -> None:
    """`curve` is collect.csv, for which evaluate has picked from the same pool."""
    say(f"\n`shiftset collect {POOL} --budget {BUDGET}` picks what to label first:")
    picked = collect(POOL, BUDGET, benchmark=benchmark)["path"].map(figures).value_counts()
    lines = [", ".join(f"{count} {figure}{'s' * (count > 1)}" for figure, count in picked.items()) + "."]
    for row in curve[curve["labels"] == BUDGET].itertuples():
        lines.append(
            f"Labelling {BUDGET} takes a probe's balanced accuracy in other scenes from {curve['picked'].iloc[0]:.2f} "
            f"to {row.picked:.2f} (random photos: {row.random:.2f})."
        )
    say("\n".join(indented(lines)))


def _copy_photos(rows: pd.DataFrame, root: Path, folder: Path) -> None:
    """Under names that give no label away. The cache has them, so none is embedded again."""
    if folder.exists():  # an earlier demo made it, and the user may have added to it
        return
    with atomic(folder) as aside:
        aside.mkdir()
        for path, name in zip(rows["path"], rows["name"]):
            shutil.copyfile(root / path, aside / name)
