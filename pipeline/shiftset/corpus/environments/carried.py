"""Carrying an earlier benchmark's environments over: their numbers and names stay, and new photos join them.

An environment that was found by clustering is defined by its old photos, which keep it. A site or a period is a fact
of the source, like a label, so there each photo is where the source now says that it was taken.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import euclidean_distances

from shiftset.corpus.environments.clustering import Environments, margins, mark_typical
from shiftset.corpus.environments.former import Former
from shiftset.corpus.environments.periods import MONTH, UNITS, name_span
from shiftset.corpus.environments.regions import on_globe
from shiftset.io.arrays import group_means
from shiftset.io.console import warn
from shiftset.io.dates import read_dates
from shiftset.io.errors import ShiftsetError, some
from shiftset.schema.design import BY_SOURCE
from shiftset.schema.earlier import ANEW
from shiftset.schema.taxonomy import spelling_key

SAME_SITE = 0.9  # the share of their old photos that two names have in common, if one site has been renamed
LEAST_AGREEMENT = 0.5  # the share of the old photos that must show the environment which they were in


@dataclass(frozen=True)
class Periods:
    unit: str  # a key of UNITS
    starts: np.ndarray  # of each period, in that unit
    end: np.datetime64  # of the last


def carry_over(
    former: Former, photos: pd.DataFrame, features: str, appearance: np.ndarray, fitted: slice
) -> tuple[Environments, np.ndarray]:
    """The environments of `photos`, which are in fitting order, and the points that their centres lie among."""
    if features == BY_SOURCE:
        return _by_site(former, photos, appearance), appearance
    if features == "year":
        found = _by_period(former, read_dates(photos["date"])["day"])
        return found, found.centres[found.labels]
    if features == "season":
        points = _on_calendar(photos)
        return _by_nearest_photo(former, points), points
    points = appearance
    if features == "place":
        places = on_globe(photos[["latitude", "longitude"]].to_numpy(float))
        points = places - places.mean(axis=0)
        points /= max(points.std(), 1e-12)
    return _by_nearest_centre(former, points, fitted), points


def _by_nearest_centre(former: Former, points: np.ndarray, fitted: slice) -> Environments:
    """An environment's centre is that of its typical old photos, or of all its old ones if none is typical."""
    count = len(former.names)
    has_typical = np.isin(former.labels, former.labels[former.typical])
    defining = former.old & (former.typical | ~has_typical)
    centres = group_means(points[defining], former.labels[defining], count)
    costs = euclidean_distances(points, centres, squared=True)  # (photos, environments)
    costs[:, ~np.isin(np.arange(count), former.labels)] = np.inf  # nothing says what these looked like
    shown = costs.argmin(axis=1)
    if (agreement := (shown == former.labels)[defining].mean()) < LEAST_AGREEMENT:
        warn(
            f"Only {agreement:.0%} of the old photos lie nearest their own environment, so new ones may be misplaced. "
            "Check that cluster.features, embed.model and source.environments are as they were for the earlier copy."
        )
    scenes = pd.factorize(pd.Series(former.scenes))[0]
    margin = margins(costs, euclidean_distances(centres, squared=True), shown, scenes)
    typical = mark_typical(np.minimum(margin, 1), shown, fitted)
    labels = np.where(former.old, former.labels, shown)
    return Environments(former.names, former.scenes, centres, labels, np.where(former.old, former.typical, typical))


def _by_nearest_photo(former: Former, points: np.ndarray) -> Environments:
    """For stretches of the year, whose borders do not lie halfway between their middles."""
    nearest = KDTree(points[former.old]).query(points)[1]
    labels = np.where(former.old, former.labels, former.labels[former.old][nearest])
    centres = group_means(points, labels, len(former.names))
    return Environments(former.names, former.scenes, centres, labels, np.ones(len(labels), dtype=bool))


def _on_calendar(photos: pd.DataFrame) -> np.ndarray:
    """(photos, 2): each date on a circle, on which a southern one lies half a year on."""
    days = read_dates(photos["date"])["day"]
    southern = photos.reindex(columns=["latitude"])["latitude"] < 0
    angles = 2 * np.pi * (days.dt.month + 6 * southern + days.dt.day / MONTH).to_numpy(float) / 12
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _by_site(former: Former, photos: pd.DataFrame, points: np.ndarray) -> Environments:
    """A site that is new gets the next number. One that has only been renamed keeps its number and its name."""
    sites = photos["environment"].reset_index(drop=True)
    number_of = {spelling_key(name): number for number, name in enumerate(former.names)}
    numbers = {site: number_of.get(spelling_key(site)) for site in sorted(sites.unique())}
    names = list(former.names)
    for site in [site for site, number in numbers.items() if number is None]:
        numbers[site] = _renamed_from(former, (sites == site).to_numpy())
        if numbers[site] is None:
            numbers[site] = len(names)
            names.append(site)
    labels = sites.map(numbers).to_numpy(int)
    still_there = pd.Series(labels == former.labels).groupby(photos["sha256"].to_numpy()).transform("any").to_numpy()
    labels = np.where(still_there, former.labels, labels)  # a copy at another site does not take the photo away
    _require_agreement(former, labels, "the source's sites", "source.environments and source.environment_column")
    scenes = [*former.scenes, *names[len(former.names) :]]
    return Environments(names, scenes, group_means(points, labels, len(names)), labels, np.ones(len(labels), bool))


def _renamed_from(former: Former, at_site: np.ndarray) -> int | None:
    """The earlier environment that had nearly the same old photos as this site, if any did."""
    old_labels = former.labels[at_site & former.old]
    if not len(old_labels):
        return None
    number = int(np.bincount(old_labels).argmax())
    shared = np.count_nonzero(old_labels == number)
    formerly = int(np.count_nonzero(former.labels == number))
    return number if shared >= SAME_SITE * max(len(old_labels), formerly) else None


def _by_period(former: Former, days: pd.Series) -> Environments:
    """The photos from after the last period make a new one."""
    periods = _read_periods(former.names)
    moments = days.to_numpy().astype(f"datetime64[{periods.unit}]")
    labels = np.maximum(np.searchsorted(periods.starts, moments, side="right") - 1, 0)
    later = (moments > periods.end) & (former.labels != len(former.names) - 1)
    added = []
    if later.any():
        labels[later] = len(former.names)
        added.append(name_span(pd.DatetimeIndex([days[later].min(), days[later].max()]), UNITS[periods.unit]))
    _require_agreement(former, labels, "periods", "cluster.features and source.date_order")
    names = [*former.names, *added]
    centres = np.arange(len(names), dtype=float)[:, None]
    return Environments(names, [*former.scenes, *added], centres, labels, np.ones(len(labels), dtype=bool))


def _read_periods(names: list[str]) -> Periods:
    """From names such as `2009 to 2016` or `Mar 2020`."""
    texts = [*(name.partition(" to ")[0] for name in names), names[-1].rpartition(" to ")[2]]
    for unit, spelling in UNITS.items():
        dates = pd.to_datetime(texts, format=spelling, errors="coerce")
        if dates.notna().all():
            moments = dates.to_numpy().astype(f"datetime64[{unit}]")
            return Periods(unit, moments[:-1], moments[-1])
    raise ShiftsetError(
        f"cluster.features is year, and the environments that split.extends keeps are not periods: {some(names, 3)}. "
        f"Set cluster.features as it was for that benchmark, or {ANEW}."
    )


def _require_agreement(former: Former, labels: np.ndarray, what: str, keys: str) -> None:
    moved = (labels != former.labels)[former.old]
    if 1 - moved.mean() < LEAST_AGREEMENT:
        raise ShiftsetError(
            f"The environments now go by {what}, which would take {moved.sum():,} of {len(moved):,} old photos out of "
            f"those that split.extends keeps ({some(former.names, 3)}). Set {keys} as they were, or {ANEW}."
        )
