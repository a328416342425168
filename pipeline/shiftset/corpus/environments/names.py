"""A distinct, readable name for each environment, and which environments show the same surroundings.

Every word of a name holds for most of the environment's typical photos, each judged by itself.
"""

import re
from colorsys import rgb_to_hsv
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from shiftset.encoders.vocabulary import NO_SCENE
from shiftset.schema.features import Features

# The share of photos that must bear out one word, and either of two. Votes understate a scene: one in five goes astray.
ONE, TWO = 0.55, 0.75

PLAIN, MIXED, AND = "plain", "mixed", " and "
VEGETATION = ("foliage", "grass")  # out of focus they look alike, and CLIP still calls them a forest or a meadow


BORDER = 9  # of 64 pixels: the outer ring of CLIP's seven patches

# Detail is the median step between neighbouring pixels of the border, across plus down, in grey levels. On the tuning
# part of benchmarks/backgrounds.csv, three quarters of the blurred photos are below 7 and of the leafy ones above 11.
FLAT = 1.5
BLURRED = 8
CLOSE_UP = 0.55  # of the frame is animal, as in three quarters of the photos there that show no background

DULL, DARK, BRIGHT = 0.15, 0.15, 0.85  # by eye: the saturation of grey, and the values of black and of white
HUES = {"red": 15, "brown": 60, "green": 170, "blue": 260, "purple": 335}  # the upper end of each, in degrees


@dataclass(frozen=True)
class Description:
    name: str
    scenes: tuple[str, ...] = ()  # those that it shows
    detail: str = ""  # what tells it from others of that name


def name_environments(samples: list[pd.DataFrame], origins: np.ndarray) -> tuple[list[str], list[str]]:
    """Each environment's name and scene, given `Scenery.votes` and `Looks.of` for a sample of its typical photos.

    Environments with the same number in `origins` are parts of one group, so they get one scene whatever their names.
    """
    descriptions = [describe(sample) for sample in samples]
    names = _distinct_names(descriptions, samples)
    return names, _scene_keys(names, [set(each.scenes) for each in descriptions], origins)


def name_by_style(samples: list[pd.DataFrame]) -> list[str]:
    """Each environment's name, where the samples also have each photo's `style`. Its surroundings come second."""
    descriptions = []
    for sample in samples:
        style = _usual(sample["style"]) or _either(sample["style"])
        surroundings = describe(sample).name
        detail = "" if surroundings == MIXED else surroundings
        descriptions.append(Description(style, detail=detail) if style else Description(surroundings))
    return _distinct_names(descriptions, samples)


def describe(photos: pd.DataFrame) -> Description:
    """The first of these that fits: blurred plants, a scene, a plain border, two scenes, what else they share."""
    colour = _usual(photos["colour"])
    scene = _usual(photos["scene"])
    if photos["blurred"].mean() >= ONE and photos["scene"].isin(VEGETATION).mean() >= ONE:
        return Description(_background("blurred", colour), VEGETATION[:1])
    if scene not in ("", NO_SCENE, PLAIN):
        phrase = re.sub("^(a|an|the) ", "", _usual(photos["phrase"]))
        return Description(scene, (scene,), colour if phrase in ("", scene) else phrase)
    if (photos["flat"] | (photos["scene"] == PLAIN)).mean() >= ONE:
        return Description(_background(PLAIN, colour), (PLAIN,))

    if both := _either(photos["scene"]):
        return Description(both, tuple(both.split(AND)))
    if photos["close_up"].mean() >= ONE:
        return Description("close-ups", ("close-ups",), colour)
    if colour in ("white", "black"):
        return Description(f"{colour} background", (PLAIN,))
    return Description(MIXED)


def _distinct_names(descriptions: list[Description], samples: list[pd.DataFrame]) -> list[str]:
    names = [_with_detail(each, descriptions).replace(",", "") for each in descriptions]
    return _numbered(names, [sample["brightness"].mean() for sample in samples])


def _with_detail(described: Description, descriptions: list[Description]) -> str:
    """The name, and the detail where that tells it from some other environment of the same name."""
    details = {other.detail for other in descriptions if other.name == described.name}
    return f"{described.name}: {described.detail}" if described.detail and len(details) > 1 else described.name


def _usual(values: pd.Series) -> str:
    """The value that most of the photos have, or "" if none is so common."""
    shares = values.value_counts(normalize=True)
    return str(shares.index[0]) if shares.max() >= ONE else ""


def _either(values: pd.Series) -> str:
    """The two values that nearly all photos have between them, or ""."""
    shares = values.value_counts(normalize=True).drop(NO_SCENE, errors="ignore").nlargest(2)
    return AND.join(sorted(shares.index)) if shares.sum() >= TWO else ""


def _background(kind: str, colour: str) -> str:
    return f"{kind} {colour} background" if colour else f"{kind} background"


def _numbered(names: list[str], brightness: list[float]) -> list[str]:
    """Tell equal names apart by a number, from dark to light."""
    table = pd.DataFrame({"name": names, "brightness": brightness})
    numbers = table.groupby("name")["brightness"].rank(method="first", na_option="top").astype(int).astype(str)
    return table["name"].mask(table["name"].duplicated(keep=False), table["name"] + " (" + numbers + ")").tolist()


def _scene_keys(names: list[str], shown: list[set[str]], origins: np.ndarray) -> list[str]:
    """Join environments that have a scene or an origin in common. The key is their scenes, or else their first name."""
    related = np.array([[bool(one & other) for other in shown] for one in shown]) | (origins[:, None] == origins)
    _, groups = connected_components(related, directed=False)
    keys = []
    for group in groups:
        members = np.flatnonzero(groups == group)
        scenes = sorted({scene for member in members for scene in shown[member]})
        keys.append(" and ".join(scenes) or min(names[member] for member in members))
    return keys


@dataclass(frozen=True)
class Looks:
    features: Features
    rows: np.ndarray
    styles: np.ndarray  # of each of `rows`

    def of(self, photos: np.ndarray) -> pd.DataFrame:
        """`colour`, `brightness`, `flat`, `blurred`, `close_up` and `style` for some positions in `rows`."""
        rows = self.rows[photos]
        pixels = self.features["pixels"][rows]
        y, x = _ring(pixels.shape[1])
        border = pixels[:, y, x]
        right = pixels[:, y, x + 1]
        below = pixels[:, y + 1, x]
        grey = _grey(border)  # (photos, pixels of the ring)
        detail = np.median(np.abs(_grey(right) - grey) + np.abs(_grey(below) - grey), axis=1)
        return pd.DataFrame(
            {
                "colour": colour_names(np.median(border, axis=1)),
                "brightness": grey.mean(axis=1),
                "flat": detail < FLAT,
                "blurred": detail < BLURRED,
                "close_up": self.features["area"][rows] > CLOSE_UP,
                "style": self.styles[photos],
            }
        )


def colour_names(colours: np.ndarray) -> np.ndarray:
    """An everyday word for each row of red, green and blue, from 0 to 255."""
    hue, saturation, value = np.reshape([rgb_to_hsv(*colour) for colour in (colours / 255).tolist()], (-1, 3)).T
    by_hue = np.array([*HUES, "red"])[np.searchsorted(list(HUES.values()), 360 * hue)]
    dull = saturation < DULL
    return np.select([value < DARK, dull & (value > BRIGHT), dull], ["black", "white", "grey"], by_hue)


def _ring(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of every fourth pixel of the border."""
    y, x = np.mgrid[0 : side - 1 : 2, 0 : side - 1 : 2]
    outer = (np.minimum(y, x) < BORDER) | (np.maximum(y, x) >= side - 1 - BORDER)
    return y[outer], x[outer]


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels @ np.full(3, 1 / 3, dtype=np.float32)
