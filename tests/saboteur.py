"""Stop every stage of the current workspace at seeded moments. test_faults.py runs this as a script.

A child is killed just before one of its changes to the file system, or has its files limited to a few bytes, which is
how a full disk looks to it. After each, either the stage has no receipt or its outputs are whole.
"""

import os
import random
import resource
import signal
import sys
from importlib import import_module

from helpers import stages
from shiftset.io.hashes import sha256
from shiftset.project.stages import read_stages
from shiftset.schema.workspace import Workspace

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "shutil.rmtree")
work, chance = Workspace.find(), random.Random(0)


def outputs(step):
    return {
        file: sha256(file) for out in step.outs if out != work.receipt(step.name) for file in (out, *out.rglob("*"))
    }


def attempt(name, kill_at=None, limit=None):
    """Return the number of changes that the stage made, or 0 if it did not finish."""
    if child := os.fork():
        return max(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 0)
    count = 0

    def watch(event, arguments):
        nonlocal count
        if event in CHANGES and str(arguments[0]).startswith(str(work.root)):
            count += 1
            if count == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    if limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        stages(work, name)
    except OSError:
        os._exit(0)
    except BaseException as error:
        print("Traceback", name, repr(error), flush=True)
    os._exit(min(count, 255))


for name, step in read_stages(work, ["clip"]).items():
    if name in ("code", "fetch"):
        continue
    import_module(f"shiftset.{step.code.module}")
    changes = attempt(name)  # first, since the pages name the folder that this copy of a workspace is in
    whole = outputs(step)
    assert changes, name
    for sabotage in (
        {"limit": 700},
        {"kill_at": chance.randint(1, changes // 2)},
        {"kill_at": changes - chance.randint(4, 12)},
    ):
        attempt(name, **sabotage)
        now = outputs(step)
        if work.receipt(name) in step.outs:
            assert not work.receipt(name).exists() or now == whole, (name, sabotage)
        else:
            assert all(digest in ("", whole[file]) for file, digest in now.items()), (name, sabotage)
    assert attempt(name), name
    assert outputs(step) == whole, name
print("survived")
