"""The evaluate row of the growth table, without the twenty minutes that the networks' outputs take to compute.

    python benchmarks/growth_evaluate.py WORKSPACE

WORKSPACE has been run to the end on the stand-in tree. Its rows and outputs are repeated, with noise, up to each size.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from shiftset.train.stored import PHOTOS, Reference, load_arrays, save_arrays

from shiftset.core.manifests import MANIFESTS, read_design, read_manifests, write_manifests
from shiftset.core.params import MODELS
from shiftset.core.workspace import Workspace
from timing import timed

EVALUATE = """
from pathlib import Path
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.evaluate.stage import run
run(Workspace(Path()), Workspace(Path()), Params())
"""


def enlarge(small: Workspace, large: Workspace, count: int) -> None:
    random, rows = np.random.default_rng(0), read_manifests(small.manifests)
    picked = np.sort(random.integers(len(rows), size=count))
    numbers = pd.Series(range(count))
    rows = rows.iloc[picked].reset_index(drop=True)
    rows = rows.assign(path=numbers.map("{:07}".format), species=(numbers // 10).astype("str"))
    write_manifests(large.manifests, {n: rows[rows["manifest"] == n] for n in MANIFESTS}, read_design(small.manifests))
    shutil.copytree(small.models, large.models)
    for name in MODELS:
        outputs = {key: values[picked] for key, values in load_arrays(small.outputs / name, "outputs", 0).items()}
        for values in outputs.values():
            values *= 0.9 + 0.2 * random.random(values.shape, np.float32)
        save_arrays(large.outputs / name, "outputs", 0, outputs)
        rows[["path", "manifest"]].to_parquet(large.outputs / name / PHOTOS)
        reference = Reference.load(small.models / name, 0)
        for part, arrays in (("train", reference.train), ("val", reference.val)):
            own = np.flatnonzero(rows["manifest"] == part)
            first = int(np.flatnonzero(read_manifests(small.manifests)["manifest"] == part)[0])
            arrays |= {key: values[own] for key, values in outputs.items()} | {
                "classes": arrays["classes"][picked[own] - first]
            }
        reference.save(large.models / name, 0)
    save_arrays(large.outputs / "clip", "resemblance", 0, {"familiar": np.zeros(count, bool)})


if __name__ == "__main__":
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            enlarge(Workspace.find(Path(sys.argv[1])), Workspace(Path(scratch)), 24_600 * factor)
            print(f"{factor}× evaluate: {timed(sys.executable, '-c', EVALUATE, cwd=Path(scratch))}", flush=True)
