"""For docs/reference/measurements.md: the gate's false alarms, and ten-point losses on one kind that it catches.

python benchmarks/gate.py [TRIALS]
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from made_up import benchmark_of, wildlife
from test_gate import an_unseen_order, gate

ACCURACY = 0.9

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 200
    world = benchmark_of(wildlife(0, orders=10, species=10, each=10, liking=2))
    inside = an_unseen_order(world[0])[1]
    random = np.random.default_rng(0)
    for redrawn in (0, 0.05, 1):  # the share of answers that the new model gives independently of the baseline's
        for max_drop in (0, 0.02):
            alarms = caught = 0
            for _ in range(trials):
                baseline, other = random.random((2, len(inside))) < ACCURACY
                equal = np.where(random.random(len(inside)) < redrawn, other, baseline)
                worse = equal.copy()
                worse[random.choice(np.flatnonzero(inside & equal), 10, replace=False)] = False
                alarms += bool(redrawn) and not gate(world, equal, baseline, max_drop)
                caught += not gate(world, worse, baseline, max_drop)
            changed = 2 * ACCURACY * (1 - ACCURACY) * redrawn
            print(f"{changed:.1%} change, drop {max_drop}: alarms {alarms / trials:.1%}, caught {caught / trials:.0%}")
