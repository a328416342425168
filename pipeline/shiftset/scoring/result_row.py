"""A row of a result table, together with the bootstrap draws behind its figures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftset.scoring.bootstrap import rate_interval
from shiftset.scoring.detection import Metrics


@dataclass
class ResultRow:
    key: dict[str, str]  # `model`, `manifest` and perhaps `detector`
    columns: dict[str, Any]
    metrics: Metrics  # each has the sample's value, then one for each draw
    units: float  # how many independent units the draws rest on


def with_interval(name: str, values: np.ndarray, limits: tuple[float, float]) -> dict[str, float]:
    """The columns `X`, `X_low` and `X_high` of a metric X."""
    return {name: float(values[0]), f"{name}_low": limits[0], f"{name}_high": limits[1]}


def rate_columns(metrics: Metrics, units: float, photos: int) -> dict[str, float]:
    """Those columns for each of some figures from 0 to 1."""
    columns: dict[str, float] = {}
    for name, values in metrics.items():
        columns |= with_interval(name, values, rate_interval(values[1:], units, photos))
    return columns


def mean_over_seeds(seeds: list[Metrics]) -> Metrics:
    return {name: np.mean([seed[name] for seed in seeds], axis=0) for name in seeds[0]}
