"""Environments by place: k-means on the globe under the size limit, named after broad regions.

A name says no more than a region and a point of the compass, since coordinates can give away rare animals.
"""

import numpy as np
import pandas as pd

from shiftset.corpus.environments.clustering import Environments, assign_photos, numbered_by_name
from shiftset.corpus.environments.kmeans import search
from shiftset.io.errors import ShiftsetError
from shiftset.schema.taxonomy import commonest_first

# The latitude and longitude of roughly the middle of each region. A photo counts for the nearest.
REGIONS = {
    "Alaska": (62, -150), "western Canada": (54, -113), "eastern Canada": (49, -70), "Arctic Canada": (68, -90),
    "Pacific Northwest": (47, -122), "California": (36, -120), "Rocky Mountains": (42, -110),
    "Arizona and New Mexico": (33, -109), "Texas": (31, -98), "Great Plains": (42, -98), "Great Lakes": (43, -85),
    "north-eastern United States": (41, -74), "south-eastern United States": (34, -85), "Florida": (28, -82),
    "northern Mexico": (25, -105), "southern Mexico": (19, -98), "Central America": (12, -85),
    "Caribbean": (18, -70), "northern Andes": (3, -76), "Amazon basin": (-4, -60), "central Andes": (-16, -70),
    "eastern Brazil": (-18, -44), "Argentina and Chile": (-36, -65), "Iceland and Greenland": (66, -28),
    "Britain and Ireland": (54, -3), "Scandinavia": (62, 15), "France": (46, 2), "Spain and Portugal": (40, -4),
    "central Europe": (51, 12), "Italy": (43, 12), "Balkans": (42, 23), "eastern Europe": (53, 33),
    "western Siberia": (57, 72), "eastern Siberia": (58, 125), "central Asia": (42, 68), "Middle East": (31, 42),
    "North Africa": (30, 5), "West Africa": (9, -3), "central Africa": (-1, 20), "East Africa": (-1, 37),
    "southern Africa": (-27, 25), "Madagascar": (-19, 47), "India": (20, 78), "northern China": (38, 110),
    "southern China and Taiwan": (24, 116), "Japan and Korea": (36, 135), "mainland Southeast Asia": (15, 102),
    "Malay Archipelago": (0, 113), "New Guinea": (-6, 144), "northern Australia": (-16, 137),
    "eastern Australia": (-33, 149), "western Australia": (-29, 118), "New Zealand": (-41, 173),
    "Hawaii": (20, -157), "South Pacific": (-18, -170), "Antarctica": (-70, -55),
}  # fmt: skip
EARTH_RADIUS = 6371  # km
FARTHEST = 2500 / EARTH_RADIUS  # radians; a place that is farther from every region is in none
REMOTE = "remote places"
MOST = 0.6  # the share of an environment's typical photos that its name must cover
COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def on_globe(degrees: np.ndarray) -> np.ndarray:
    """From (places, 2) latitudes and longitudes to (places, 3) unit vectors, which know no date line."""
    latitude, longitude = np.radians(degrees).T
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )


def find_regions(
    degrees: np.ndarray, fitted: slice, count: int, size: int, seed: int
) -> tuple[Environments, np.ndarray]:
    """The environments, and the photos' places as the points that they were clustered on."""
    if (distinct := len(np.unique(degrees[fitted], axis=0))) < count:
        raise ShiftsetError(f"The photos were taken in {distinct} places. Lower cluster.n_clusters from {count}.")
    places = on_globe(degrees)
    offsets = places - places[fitted].mean(axis=0)
    points = offsets / np.sqrt(offsets[fitted].var(axis=0).sum())  # one valley is then as easy as the whole world
    centres = search(points[fitted], count, size, seed)[0].astype(np.float64)
    labels, typical = assign_photos(points, centres, np.arange(count), fitted, size)

    members = [places[fitted][labels[fitted] == label] for label in range(count)]
    typical_places = [places[fitted][(typical & (labels == label))[fitted]] for label in range(count)]
    typical_places = [own if len(own) else everyone for own, everyone in zip(typical_places, members)]
    names = _told_apart([_name(own) for own in typical_places], np.array([own.mean(axis=0) for own in typical_places]))
    return numbered_by_name(Environments(names, names, centres, labels, typical)), points


def _name(places: np.ndarray) -> str:
    cosines = places @ on_globe(np.array(list(REGIONS.values()))).T  # (photos, regions)
    nearest = pd.Series(np.array(list(REGIONS))[cosines.argmax(axis=1)])
    regions = nearest.where(cosines.max(axis=1) >= np.cos(FARTHEST), REMOTE)
    largest = commonest_first(regions)
    for count in (1, 2):
        if regions.isin(largest[:count]).mean() >= MOST:
            return ", ".join(largest[:count])
    return f"{', '.join(largest[:2])} and beyond"


def _told_apart(names: list[str], middles: np.ndarray) -> list[str]:
    """Namesakes get their direction from their common middle, and then a number if they are still alike."""
    named = pd.Series(names)
    for rows in named.groupby(named).indices.values():
        if len(rows) > 1:
            middle = middles[rows].mean(axis=0)
            east = np.cross([0, 0, 1], middle)
            north = np.cross(middle, east) / np.linalg.norm(middle)
            bearings = np.arctan2(middles[rows] @ east, middles[rows] @ north)
            points = np.round(bearings / (2 * np.pi) * len(COMPASS)).astype(int) % len(COMPASS)
            named.iloc[rows] += [f": {COMPASS[point]}" for point in points]
    numbers = " (" + (named.groupby(named).cumcount() + 1).astype("str") + ")"
    return list(named.mask(named.duplicated(keep=False), named + numbers))
