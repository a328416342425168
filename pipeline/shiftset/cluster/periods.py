"""Environments by time: stretches of the seasons or of the years, under the size limit and numbered in order."""

from bisect import bisect_left

import numpy as np
import pandas as pd

from shiftset.cluster.environments import Environments
from shiftset.core.errors import ShiftsetError

YEAR = 365  # days
FIRST_OF_WINTER = pd.Timestamp("2022-12-01")  # in the north, by the meteorological seasons; its year has no leap day
SEASONS = ("winter", "spring", "summer", "autumn")
FEWEST_PERIODS = 3  # with two, the study could never test a period both seen and unseen
UNITS = {"Y": "%Y", "M": "%b %Y", "D": "%d %b %Y"}  # coarse to fine, with how each is named


def find_seasons(days: pd.Series, latitudes: pd.Series, fitted: slice, count: int, size: int) -> Environments:
    """A southern photo counts as taken half a year later. Stretches of one season count as one scene."""
    southern = (latitudes < 0).to_numpy()
    since_winter = (days.dt.dayofyear.to_numpy() - FIRST_OF_WINTER.dayofyear + southern * (YEAR // 2)) % YEAR
    starts = cut(since_winter[fitted], count, size)
    if len(starts) < 2:
        raise _too_few_days(size)
    labels = _periods(since_winter, starts)

    names, seasons, southern_calendar = [], [], southern[fitted].mean() > 0.5
    for label in range(len(starts)):
        own = since_winter[fitted][labels[fitted] == label]
        seasons.append(SEASONS[int(np.median(own) * len(SEASONS) / YEAR)])
        ends = FIRST_OF_WINTER + pd.to_timedelta(
            np.array([own.min(), own.max()]) - southern_calendar * (YEAR // 2), "D"
        )
        names.append(f"{seasons[-1]}: {_span(ends, '%d %b')}")
    angles = 2 * np.pi * pd.Series(since_winter[fitted]).groupby(labels[fitted]).median().to_numpy() / YEAR
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    return Environments(names, seasons, centres, labels, np.ones(len(labels), dtype=bool))


def find_years(days: pd.Series, fitted: slice, count: int, size: int) -> Environments:
    """Whole years if they make enough periods, and otherwise whole months or days."""
    for unit in UNITS:
        moments = days.to_numpy().astype(f"datetime64[{unit}]")
        starts = cut(moments[fitted].astype(int), count, size)
        if len(starts) >= min(count, FEWEST_PERIODS):
            break
    if len(starts) < 2:
        raise _too_few_days(size)
    labels = _periods(moments.astype(int), starts)
    dated = days.iloc[fitted].groupby(labels[fitted])
    names = [_span(pd.DatetimeIndex(ends), UNITS[unit]) for ends in zip(dated.min(), dated.max())]
    centres = np.arange(len(starts), dtype=float)[:, None]
    return Environments(names, names, centres, labels, np.ones(len(labels), dtype=bool))


def cut(moments: np.ndarray, count: int, size: int) -> list[int]:
    """The first moment of each stretch. There are up to `count` of at least `size`, the smallest as large as can be."""
    values, counts = np.unique(moments, return_counts=True)

    def starts(least: int) -> list[int]:
        """Close each stretch as soon as it is large enough. What is left over joins the last."""
        found, first, held = [], 0, 0
        for place, photos in enumerate(counts):
            held += photos
            if held >= least:
                found.append(int(values[first]))
                first, held = place + 1, 0
        return found

    possible = min(count, len(starts(size)))
    too_large = bisect_left(range(len(moments) + 1), True, lo=size, key=lambda least: len(starts(least)) < possible)
    return starts(too_large - 1)[:possible]


def _periods(moments: np.ndarray, starts: list[int]) -> np.ndarray:
    """A photo that cleaning removed can be older than the first period, and joins it."""
    return np.maximum(np.searchsorted(starts, moments, side="right") - 1, 0)


def _span(ends: pd.DatetimeIndex, spelling: str) -> str:
    return " to ".join(dict.fromkeys(end.strftime(spelling).lstrip("0") for end in ends))


def _too_few_days(size: int) -> ShiftsetError:
    return ShiftsetError(
        f"The photos' dates do not make two periods of {size:,} photos each. "
        "Lower cluster.size_min, or set cluster.features=scene."
    )
