"""How close the study's estimates come to planted effects, and how often its intervals cover them.

    python benchmarks/coverage.py [TRIALS]

The data is made up, and species are confounded with environments. No photo or model is needed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from planted import effects_of, planted_errors, study_of

PLANTED = (0.0, 0.05, 0.15)
TRIALS_PER_CORPUS = 10

if __name__ == "__main__":
    trials, rows = int(sys.argv[1]) if sys.argv[1:] else 200, []
    for task in ("binary", "multiclass"):
        for seed in range(trials // TRIALS_PER_CORPUS):
            (planned, layout), random = study_of(seed, task), np.random.default_rng(seed)
            wrong = {
                f"{cost} {trial}": planted_errors(planned, layout, random, cost, cost)
                for cost in PLANTED
                for trial in range(TRIALS_PER_CORPUS)
            }
            for (model, effect), row in effects_of(layout, **wrong).items():
                cost = float(model.split()[0])
                truth = 2 * cost if effect == "both" else cost
                errors = {"error": row["estimate"] - truth, "plain error": row["plain"] - truth}
                interval = {"covered": row["low"] <= truth <= row["high"], "margin": (row["high"] - row["low"]) / 2}
                rows.append({"task": task, "effect": effect, "planted": cost} | errors | interval)
    print(pd.DataFrame(rows).groupby(["task", "effect", "planted"], sort=False).mean().round(3).to_string())
