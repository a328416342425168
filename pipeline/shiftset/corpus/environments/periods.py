"""Environments by time: stretches of the seasons or of the years, under the size limit and numbered in order."""

from bisect import bisect_left

import numpy as np
import pandas as pd

from shiftset.corpus.environments.clustering import Environments
from shiftset.io.errors import ShiftsetError

MONTH = 31  # places for days, so that a date has the same place in every year
SEASON = 3 * MONTH
SEASONS = ("winter", "spring", "summer", "autumn")  # the meteorological ones, from December in the north
FEWEST_PERIODS = 3  # with two, the study could never test a period both seen and unseen
UNITS = {"Y": "%Y", "M": "%b %Y", "D": "%d %b %Y"}  # coarse to fine, with how each is named


def find_seasons(days: pd.Series, latitudes: pd.Series, fitted: slice, count: int, size: int) -> Environments:
    """Dates follow the hemisphere of most photos; the other's count as half a year later. A season is one scene."""
    southern = (latitudes < 0).to_numpy()
    mostly_southern = southern[fitted].mean() > 0.5
    days = days.where(southern == mostly_southern, days + pd.DateOffset(months=6))
    first_of_winter = 6 if mostly_southern else 12
    since_winter = ((days.dt.month - first_of_winter) % 12 * MONTH + days.dt.day - 1).to_numpy()
    starts = _cut_seasons(since_winter[fitted], count, size)
    if len(starts) < 2:
        raise _too_few_days(size)
    labels = _periods(since_winter, starts)

    stretches = pd.Series(since_winter[fitted]).groupby(labels[fitted])
    middles = stretches.median().to_numpy()
    seasons = [SEASONS[int(middle // SEASON)] for middle in middles]
    if len(set(seasons)) == 1:
        raise ShiftsetError(
            f"Too few photos were taken outside {seasons[0]} for another season of {size:,}. "
            "Set cluster.features=year, which can also divide a short survey."
        )
    ends = zip(stretches.idxmin(), stretches.idxmax())
    spans = [name_span(pd.DatetimeIndex(days.iloc[fitted].iloc[list(pair)]), "%d %b") for pair in ends]
    names = [f"{season}: {span}" for season, span in zip(seasons, spans)]
    angles = 2 * np.pi * middles / (len(SEASONS) * SEASON)
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    return Environments(names, seasons, centres, labels, np.ones(len(labels), dtype=bool))


def _cut_seasons(since_winter: np.ndarray, count: int, size: int) -> list[int]:
    """No stretch crosses from one season into the next, if each season that has photos can have its own."""
    seasons, photos = np.unique(since_winter // SEASON, return_counts=True)
    if len(seasons) > count or photos.min() < size:
        return cut(since_winter, count, size)
    stretches = np.ones(len(seasons), dtype=int)
    while stretches.sum() < count:
        stretches[np.argmax(photos / (stretches + 1))] += 1
    cuts = [cut(since_winter[since_winter // SEASON == season], own, size) for season, own in zip(seasons, stretches)]
    return [start for starts in cuts for start in starts]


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
    names = [name_span(pd.DatetimeIndex(ends), UNITS[unit]) for ends in zip(dated.min(), dated.max())]
    centres = np.arange(len(starts), dtype=float)[:, None]
    return Environments(names, names, centres, labels, np.ones(len(labels), dtype=bool))


def cut(moments: np.ndarray, count: int, size: int) -> list[int]:
    """The first moment of each stretch. There are up to `count` of at least `size`, the smallest as large as can be."""
    values, counts = np.unique(moments, return_counts=True)

    def starts(least: int) -> list[int]:
        """Close each stretch as soon as it is large enough. What is left over joins the last."""
        found = []
        first = 0
        held = 0
        for place, photos in enumerate(counts):
            held += photos
            if held >= least:
                found.append(int(values[first]))
                first = place + 1
                held = 0
        return found

    possible = min(count, len(starts(size)))
    too_large = bisect_left(range(len(moments) + 1), True, lo=size, key=lambda least: len(starts(least)) < possible)
    return starts(too_large - 1)[:possible]


def _periods(moments: np.ndarray, starts: list[int]) -> np.ndarray:
    """A photo that cleaning removed can be older than the first period, and joins it."""
    return np.maximum(np.searchsorted(starts, moments, side="right") - 1, 0)


def name_span(ends: pd.DatetimeIndex, spelling: str) -> str:
    return " to ".join(dict.fromkeys(end.strftime(spelling).lstrip("0") for end in ends))


def _too_few_days(size: int) -> ShiftsetError:
    return ShiftsetError(
        f"The photos' dates do not make two periods of {size:,} photos each. "
        "Lower cluster.size_min, or set cluster.features=scene."
    )
