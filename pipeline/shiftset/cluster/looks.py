"""What the border of a photo looks like, measured on its pixels. It names environments where no scene does."""

from colorsys import rgb_to_hsv
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.core.features import Features

BORDER = 9  # of 64 pixels: the outer ring of CLIP's seven patches

# Detail is the median step between neighbouring pixels of the border, across plus down, in grey levels. On the tuning
# part of benchmarks/backgrounds.csv, three quarters of the blurred photos are below 7 and of the leafy ones above 11.
FLAT = 1.5
BLURRED = 8
CLOSE_UP = 0.55  # of the frame is animal, as in three quarters of the photos there that show no background

DULL, DARK, BRIGHT = 0.15, 0.15, 0.85  # by eye: the saturation of grey, and the values of black and of white
HUES = {"red": 15, "brown": 60, "green": 170, "blue": 260, "purple": 335}  # the upper end of each, in degrees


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
        border, right, below = pixels[:, y, x], pixels[:, y, x + 1], pixels[:, y + 1, x]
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
