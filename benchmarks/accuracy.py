"""How far a fast path moves the results: compare a finished workspace with one that was run in float32.

python benchmarks/accuracy.py FLOAT32_WORKSPACE WORKSPACE
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from shiftset.io.arrays import unit
from shiftset.params.models import DINO, Encoder
from shiftset.schema.features import Features
from shiftset.schema.workspace import Workspace
from standin import table

FIELDS = [(None, "embedding"), (None, "surround"), (None, "texture"), (Encoder(name=DINO), "embedding")]


def cosines(works: list[Workspace]) -> list[dict]:
    rows = []
    for encoder, field in FIELDS:
        exact, fast = (unit(Features(work.store(encoder) / "photos")[field].astype(np.float32)) for work in works)
        each = (exact * fast).sum(axis=1)
        rows.append({"field": f"{'dino' if encoder else 'judge'} {field}", "mean": each.mean(), "least": each.min()})
    return rows


def same_environment(works: list[Workspace]) -> float:
    """The share of photos with the same environment, under the best pairing of their numbers."""
    exact, fast = (pd.read_csv(work.manifests / "environments.csv", index_col="path")["environment"] for work in works)
    counts = pd.crosstab(exact, fast).to_numpy()
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(exact)


def auroc_moves(works: list[Workspace]) -> list[dict]:
    exact, fast = (
        pd.read_csv(work.detection).set_index(["model", "detector", "manifest", "part"])["auroc"] for work in works
    )
    moves = (exact - fast).abs().groupby("model")
    return [{"model": model, "median": own.median(), "most": own.max()} for model, own in moves]


if __name__ == "__main__":
    workspaces = [Workspace.find(Path(folder)) for folder in sys.argv[1:3]]
    table("Cosine with float32", cosines(workspaces), digits=5)
    areas = [Features(work.features)["area"] for work in workspaces]
    print(f"\nThe largest change of area is {np.abs(areas[0] - areas[1]).max():.3f}.")
    print(f"{same_environment(workspaces):.2%} of the photos have the same environment.")
    table("Changes of AUROC", auroc_moves(workspaces), digits=4)
