"""After the demo's run: the guard and `collect` on a folder of new photos, graded by what was drawn."""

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
from shiftset.schema.workspace import Workspace

NEW_PHOTOS = "synthetic/new"
TRAINED_ON = "data/manifests/train.csv"
BUDGET = 6
SEEN, UNSEEN, PLANTED, FOREIGN = "seen kinds", "other unseen kinds", f"{LOOK_ALIKE}s", "other animals, plants and fungi"
PLANT = f"Planted: {PLANTED} are mammals that look like birds, and many are in the {ITS_SCENE}."


def tour(work: Workspace) -> None:
    """Do what the two printed commands do. The new photos are the adapt part, and those of foreign classes."""
    benchmark = Benchmark(work.root)
    rows = benchmark.rows().merge(pd.read_csv(work.demo_truth, usecols=["path", "figure"]))
    rows = rows.assign(drawn=as_drawn(rows), name=rows["path"].str.rpartition("/")[2])
    folder = work.root / NEW_PHOTOS
    if not folder.exists():
        _copy_photos(rows[in_adapt_part(rows) | ~rows["manifest"].isin(LABELLED)], benchmark.photos, folder)
    drawn = rows.set_index("name")["drawn"]

    say(f"\nTwo commands to try in {shown_path(work.root)}, on drawings that no model has seen.")
    with chdir(work.root):
        say(f"\n`shiftset filter {NEW_PHOTOS} --trained-on {TRAINED_ON}` guards a model:")
        decisions = Guard.fit(TRAINED_ON)(NEW_PHOTOS)
        accepted = decisions["path"][decisions["decision"] == "accept"]
        say("\n".join(indented(counts_table(drawn, decisions["path"], accepted, "accepted"))))

        say(f"\n`shiftset collect {NEW_PHOTOS} --budget {BUDGET}` picks what to label first:")
        picks = collect(NEW_PHOTOS, BUDGET, benchmark=benchmark)
        say("\n".join(indented(counts_table(drawn, decisions["path"], picks["path"], "picked"))))
    say(f"\n{PLANT}\nThese photos are synthetic, so the scores say nothing about real ones.")


def as_drawn(rows: pd.DataFrame) -> np.ndarray:
    """What each photo is to a model of train.csv, going by its `figure`."""
    trained = rows["figure"][rows["manifest"] == "train"]
    cases = {
        SEEN: rows["figure"].isin(trained),
        PLANTED: rows["figure"] == LOOK_ALIKE,
        UNSEEN: rows["manifest"].isin(LABELLED),
    }
    return np.select(list(cases.values()), list(cases), FOREIGN)


def counts_table(drawn: pd.Series, offered: pd.Series, chosen: pd.Series, heading: str) -> list[str]:
    """`drawn` is by file name. Files that the demo did not draw are not counted."""
    totals, counts = (names.map(drawn).value_counts() for names in (offered, chosen))
    groups = [group for group in (SEEN, PLANTED, UNSEEN, FOREIGN) if group in totals]
    rows = [[group, f"{counts.get(group, 0)} of {totals[group]}"] for group in groups]
    return aligned([["drawn as", heading], *rows], "<>")


def _copy_photos(rows: pd.DataFrame, root: Path, folder: Path) -> None:
    """No model has seen these, and their names give no label away. The cache has them, so none is embedded again."""
    with atomic(folder) as aside:
        aside.mkdir()
        for path, name in zip(rows["path"], rows["name"]):
            shutil.copyfile(root / path, aside / name)
