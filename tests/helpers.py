import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image

from shiftset.cli import main
from shiftset.io.files import remove
from shiftset.project import settings
from shiftset.project.runner import run_stage
from shiftset.schema.manifests import MANIFESTS
from shiftset.schema.taxonomy import RANKS

REPOSITORY = Path(__file__).parents[1]
SHIFTSET = [sys.executable, "-m", "shiftset"]
TO_MANIFESTS = ("fetch", "scan", "embed", "clean", "cluster", "split", "audit")
QUICK = {f"train.{model}.epochs": 1 for model in ("resnet", "resnet_smooth", "vae")}


def shared_folder(tmp_path_factory, name):
    """A place that all of pytest-xdist's workers have in common."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name


def made_once(folder, make):
    """The first worker to ask calls `make(folder)`, and the others wait for it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    done = folder.with_name(f"{folder.name}.done")
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if not done.exists():
            remove(folder)
            make(folder)
            done.touch()
    return folder


def command(*arguments, cwd, ok=True, **options):
    """Run a command with this environment's scripts on PATH, and return all that it printed."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        list(map(str, arguments)), cwd=cwd, env=environment, capture_output=True, text=True, **options
    )
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == ok, output
    assert "Traceback" not in output
    return output


def cli(*arguments, cwd, ok=True, **options):
    """Run a command in this process, unless it starts DVC's stages or the test is about the process itself."""
    if options or arguments[0] in ("run", "demo", "methods") or "PYTHONPROFILEIMPORTTIME" in os.environ:
        return command(*SHIFTSET, *arguments, cwd=cwd, ok=ok, **options)
    out, err = StringIO(), StringIO()
    argv = patch.object(sys, "argv", ["shiftset", *map(str, arguments)])
    with argv, chdir(cwd), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as end:
        main()
    output = out.getvalue() + err.getvalue()
    assert (not end.value.code) == ok, output
    return output


def stages(work, *names, changes=None):
    params = settings.load(work.params, changes)
    return "\n".join(run_stage(work, name, params) for name in names)


def manifest_bytes(work):
    return {path.name: path.read_bytes() for path in work.manifests.iterdir()}


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def all_rows(work):
    return pd.concat(
        [read(work.manifests / f"{name}.csv").assign(manifest=name) for name in MANIFESTS], ignore_index=True
    )


def picture(seed, size=(160, 120)):
    """A smooth random picture with some fine detail."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)).resize(size, 3) for n in (4, 20)]
    return Image.blend(*layers, 0.3)


def plant(root, *paths):
    for number, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture(number, (48, 36)).save(root / path, "JPEG")


def taxa(rows):
    """A frame of photos from dicts that give only some ranks."""
    photos = pd.DataFrame(rows)
    return photos.assign(**{rank: "" for rank in RANKS if rank not in photos})


def filtered(folder, model, detector=None, calibrate=None, **aim):
    """What `shiftset filter` gives for a stored model: its table and its summary."""
    from shiftset import Guard

    guard = Guard.load(model, detector=detector, calibrate=calibrate, **aim)
    return (table := guard(folder)), guard.describe(table)
