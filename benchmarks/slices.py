"""For docs/reference/measurements.md: how often planted failures are flagged, beside plain accuracy by group.

python benchmarks/slices.py [TRIALS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from failing import trial

PLANTED = {"order 0": "environment", "place 9": "order", "": ""}  # and the level of its partners
SETTINGS = [(0.02, 0.2, 0.7), (0.05, 0.2, 0.5), (0.05, 0.2, 0.7), (0.05, 0.2, 0.9), (0.1, 0.2, 0.7), (0.1, 0.3, 0.7)]


def outcome(table: pd.DataFrame, planted: str) -> dict[str, bool]:
    """The plain way flags an order or an environment whose 95% interval lies below the model's accuracy."""
    groups = table[table["level"].isin(["order", "environment"])]
    overall = 1 - groups["mistakes"].sum() / groups["photos"].sum()
    found = {}
    for way, flagged in {"ours": table[table["flagged"] == 1], "plain": groups[groups["high"] < overall]}.items():
        blames_partner = (flagged["level"] == "environment") == (PLANTED[planted] == "environment")
        found[f"{way}: found"] = planted in flagged.index
        found[f"{way}: false"] = bool(blames_partner.any() if planted else len(flagged))
    return found | {"ours: named": bool(planted) and table["verdict"][planted] in ("fails", "cannot be told apart")}


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 200
    random = np.random.default_rng(0)
    rows = []
    for base, excess, at_home in SETTINGS:
        for planted in PLANTED:
            tables = (trial(random, planted, base, excess, at_home=at_home) for _ in range(trials))
            shares = pd.DataFrame(outcome(table, planted) for table in tables).mean().round(3).to_dict()
            rows.append({"error": base, "excess": excess, "at home": at_home, "planted": planted or "none"} | shares)
    print(pd.DataFrame(rows).to_string(index=False))
