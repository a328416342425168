"""How close the study's estimates come to planted effects, and how often its two intervals cover them.

    python benchmarks/coverage.py [TRIALS]

The data is made up. Species are confounded with environments, and each kind and environment has a cost of its own,
from zero to twice the planted mean. No photo or model is needed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from planted import coverage_trials, study_of

PLANTED = (0.0, 0.1)
SOURCES = {
    "binary": {"task": "binary"},
    "multiclass": {"task": "multiclass"},
    "binary, four environments": {"task": "binary", "environments": 4, "orders": 4},
}
TRIALS_PER_CORPUS = 30

if __name__ == "__main__":
    trials, tables = int(sys.argv[1]) if sys.argv[1:] else 300, []
    for source, shape in SOURCES.items():
        for seed in range(max(trials // TRIALS_PER_CORPUS, 1)):
            study, random = study_of(seed, **shape), np.random.default_rng(seed)
            for mean in PLANTED:
                tables.append(coverage_trials(*study, random, mean, TRIALS_PER_CORPUS).assign(source=source, mean=mean))
    print(pd.concat(tables).groupby(["source", "mean", "effect"], sort=False).mean().round(3).to_string())
