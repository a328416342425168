"""Time the study at iNaturalist's size, or at a multiple of it, on a corpus made by repeating the stand-in's.

    python benchmarks/study_size.py WORKSPACE [FACTOR]

WORKSPACE has been run up to `cluster`. As in iNaturalist, each species has ten photos. Their features get some noise.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.arrays import unit
from shiftset.core.files import read_json, write_json
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from timing import timed

PHOTOS = 25_160  # chordates, and the far-OOD sample
NOISE = 0.5  # of each feature's standard deviation
STUDY = """
from pathlib import Path
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.study.stage import run
print(run(Workspace(Path.cwd()), Workspace(Path.cwd()), Params()))
"""


def repeat(real: Workspace, made: Workspace, count: int) -> None:
    random = np.random.default_rng(0)
    photos = pd.read_parquet(real.photos)
    rows = np.sort(random.choice(np.flatnonzero(pd.read_parquet(real.status)["kept"]), count))
    numbers = pd.Series(np.arange(count))
    photos = photos.iloc[rows].reset_index(drop=True)
    photos = photos.assign(
        path=numbers.astype("str") + ".jpg",
        sha256=[random.bytes(32).hex() for _ in rows],
        species=photos["species"]
        + " "
        + (pd.Series(random.random(count)).groupby(photos["species"]).rank() // 10).astype("str"),
    )
    members = pd.DataFrame({"original": rows, "row": numbers}).merge(
        pd.read_parquet(real.members).rename(columns={"row": "original"})
    )
    tables = {
        made.photos: photos,
        made.status: pd.read_parquet(real.status).iloc[rows].reset_index(drop=True),
        made.pairs: pd.read_parquet(real.pairs).head(0),
        made.members: members,
    }
    for path, table in tables.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(path)
    for name in ("source", "clustering"):
        write_json(getattr(made, name), read_json(getattr(real, name)))
    for encoder in [None, *Params().encoders()]:
        embeddings = np.load(real.store(encoder) / "photos/embedding.npy")
        noise = random.standard_normal((count, embeddings.shape[1]), np.float32) * NOISE * embeddings.std(axis=0)
        (made.store(encoder) / "photos").mkdir(parents=True)
        np.save(made.store(encoder) / "photos/embedding.npy", unit(embeddings[rows] + noise))
        shutil.copy(real.store(encoder) / "model.json", made.store(encoder))


if __name__ == "__main__":
    count = PHOTOS * int(sys.argv[2] if sys.argv[2:] else 1)
    with tempfile.TemporaryDirectory() as scratch:
        repeat(Workspace.find(Path(sys.argv[1])), Workspace(Path(scratch)), count)
        study = timed(sys.executable, "-c", STUDY, cwd=Path(scratch))
    print(study.output, f"{count:,} photos: {study}", sep="\n")
