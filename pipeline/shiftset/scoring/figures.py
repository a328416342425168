"""A row of a result table, together with the bootstrap draws behind its figures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftset.scoring.bootstrap import difference_interval, interval, rate_interval
from shiftset.scoring.detection import Metrics


@dataclass
class Scored:
    key: dict[str, str]  # `model`, `manifest` and perhaps `detector`
    columns: dict[str, Any]
    metrics: Metrics  # each has the sample's value, then one for each draw
    units: float  # how many independent units the draws rest on


def with_intervals(metrics: Metrics, units: float, photos: int) -> dict[str, float]:
    """`X`, `X_low` and `X_high` for each metric X."""
    columns: dict[str, float] = {}
    for name, values in metrics.items():
        if name == "shortcut_gap":
            low, high = difference_interval(values, units, photos / 2)  # each side has half of the photos
        elif name.endswith("_drop"):
            low, high = interval(values[1:], units)
        else:
            low, high = rate_interval(values[1:], units, photos)
        columns |= {name: float(values[0]), f"{name}_low": low, f"{name}_high": high}
    return columns


def mean_over_seeds(seeds: list[Metrics]) -> Metrics:
    return {name: np.mean([seed[name] for seed in seeds], axis=0) for name in seeds[0]}
