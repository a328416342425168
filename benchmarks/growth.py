"""Run every stage at iNaturalist's size and at ten times that, on features made from the stand-in photos'.

    python benchmarks/growth.py WORKSPACE [STAGE ...]

The networks train for one epoch at both sizes, since every epoch costs the same. It needs about 25 GB of disk.
"""

import os
import sys
import tempfile
from pathlib import Path

import scaled
from shiftset.core.params import BUILT_IN
from standin import StandIn
from timing import timed

STAGES = [
    "scan",
    "embed",
    "clean",
    "cluster",
    "split",
    "audit",
    *(f"train {name}" for name in BUILT_IN),
    "evaluate",
    "study",
    "report",
]

if __name__ == "__main__":
    standin, times = StandIn.open(Path(sys.argv[1])), {stage: [] for stage in sys.argv[2:] or STAGES}
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            changes = {"source.far_ood": 1000 * factor, "cluster.size_min": 2000 * factor}
            changes |= {f"train.{name}.epochs": 1 for name in ("resnet", "resnet_smooth", "vae")}
            work = scaled.build(standin, Path(scratch), 24_160 * factor, 1000 * factor, 0, **changes)
            os.sync()
            for stage, runs in times.items():
                runs.append(timed("shiftset", *stage.split(), cwd=work.root))
                print(f"{factor}× {stage}: {runs[-1]}", file=sys.stderr, flush=True)
    print("| Stage | 24,160 chordates | 241,600 | Time ratio |\n|---|---|---|---|")
    for stage, (small, large) in times.items():
        print(f"| {stage} | {small} | {large} | {large.seconds / small.seconds:.1f} |")
