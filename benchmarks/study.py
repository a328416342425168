"""For docs/reference/measurements.md: the study on real photos, and its checks against a null and between seeds.

    python benchmarks/study.py WORKSPACE

WORKSPACE has been run to its end, or to `study`. The null deals the environments anew within each species, so that
surroundings truly cost nothing. Nothing in the workspace is changed but its `.shiftset` folder.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.evaluate.study.plans import plan_study
from shiftset.evaluate.study.tables import as_tables, task_tables
from shiftset.evaluate.study.trials import run_trials
from shiftset.params import Params
from shiftset.project import settings
from shiftset.report.findings import points
from shiftset.report.study import markdown_table
from shiftset.schema.corpus import Corpus
from shiftset.schema.results import read_study
from shiftset.schema.taxonomy import finest_taxon
from shiftset.schema.workspace import Workspace


def effects(corpus: Corpus, work: Workspace, params: Params) -> pd.DataFrame:
    tasks, models = plan_study(corpus, params)[0], params.study_models()
    return as_tables([task_tables(task, run_trials(task, models, work, params)) for task in tasks])["effects"]


def dealt_at_random(corpus: Corpus) -> Corpus:
    photos, moved = corpus.photos.copy(), ["environment", "basis", "typical"]
    clustered = photos[photos["kept"] & (photos["basis"] >= 0)]
    random = np.random.default_rng(0)
    for rows in clustered.groupby(finest_taxon(clustered, corpus.levels)).groups.values():
        photos.loc[rows, moved] = photos.loc[random.permutation(rows), moved].set_axis(rows)
    return replace(corpus, photos=photos)


def against_the_null(null: pd.DataFrame) -> str:
    costs = null[null["effect"] == "surroundings"]
    return (
        f"Every cost of surroundings is within {points(costs['estimate'].abs().max())} points of zero, and "
        f"{((costs['low'] <= 0) & (costs['high'] >= 0)).sum()} of {len(costs)} intervals hold zero."
    )


def between_seeds(one: pd.DataFrame, other: pd.DataFrame) -> str:
    both = one.merge(other, on=["task", "model", "effect"], suffixes=("", "_other"))
    moved = (both["estimate"] - both["estimate_other"]).abs()
    of_surroundings = both["effect"].str.startswith("surroundings")
    held = both["estimate_other"].between(both["low"], both["high"])
    return (
        f"No cost of surroundings moves by more than {points(moved[of_surroundings].max())} points, and no other by "
        f"more than {points(moved[~of_surroundings].max())}. {held.sum()} of {len(both)} estimates lie in the first "
        "seed's narrower interval."
    )


if __name__ == "__main__":
    work = Workspace.find(Path(sys.argv[1]))
    corpus, params, study = Corpus.read(work), settings.load(work.params), read_study(work)
    print("Training photos:", study["splits"].groupby("task")["train"].median().astype(int).to_dict())
    print(markdown_table(study["effects"]), flush=True)
    print("The null:", against_the_null(effects(dealt_at_random(corpus), work, params)), flush=True)
    again = effects(corpus, work, params.model_copy(update={"seed": params.seed + 1}))
    print("Another seed:", between_seeds(study["effects"], again))
