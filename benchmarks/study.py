"""Check the study on real photos: against a null, and between seeds.

    python benchmarks/study.py WORKSPACE

WORKSPACE has been run up to `cluster`. The null deals the environments anew within each species, so that surroundings
truly cost nothing. Nothing in the workspace is changed but its `.shiftset` folder.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.corpus import Corpus
from shiftset.core.params import Params
from shiftset.core.taxonomy import finest_taxon
from shiftset.core.workspace import Workspace
from shiftset.project import settings
from shiftset.study.plans import plan_study
from shiftset.study.result_rows import COLUMNS, task_tables
from shiftset.study.runner import run_trials


def effects(corpus: Corpus, work: Workspace, params: Params) -> pd.DataFrame:
    rows = []
    for task in plan_study(corpus, params)[0]:
        rows += task_tables(task, run_trials(task, params.study_models(), work, params))["effects"]
    return pd.DataFrame(rows, columns=COLUMNS["effects"])


def dealt_at_random(corpus: Corpus) -> Corpus:
    photos, moved = corpus.photos.copy(), ["environment", "basis", "typical"]
    clustered = photos[photos["kept"] & (photos["basis"] >= 0)]
    random = np.random.default_rng(0)
    for rows in clustered.groupby(finest_taxon(clustered, corpus.levels)).groups.values():
        photos.loc[rows, moved] = photos.loc[random.permutation(rows), moved].set_axis(rows)
    return replace(corpus, photos=photos)


if __name__ == "__main__":
    work = Workspace.find(Path(sys.argv[1]))
    corpus, params = Corpus.read(work), settings.load(work.params)
    runs = {
        "the workspace's seed": lambda: effects(corpus, work, params),
        "another seed": lambda: effects(corpus, work, params.model_copy(update={"seed": params.seed + 1})),
        "the null": lambda: effects(dealt_at_random(corpus), work, params).query("effect == 'surroundings'"),
    }
    for title, run in runs.items():
        print(f"\n{title}\n{run().to_string(index=False, float_format='{:.3f}'.format)}", flush=True)
