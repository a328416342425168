"""The edits that augmenters make, for planting versions of photos."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

Random = np.random.Generator


def _quarter_turn(image: Image.Image, random: Random) -> Image.Image:
    """Any of the turns and flips of a square, but for none and the mirror, which makes a copy."""
    return image.transpose(Image.Transpose(random.integers(1, 7)))


def _tilt(image: Image.Image, random: Random, most: float = 25, expand: bool = False) -> Image.Image:
    angle = random.choice([-1, 1]) * random.uniform(3, most)
    fill = str(random.choice(["black", "black", "white", "grey"]))
    return image.rotate(angle, Image.Resampling.BILINEAR, expand, fillcolor=fill)


def _shear(image: Image.Image, random: Random) -> Image.Image:
    """Tilted, sheared, zoomed and shifted at once, with the edge drawn out into the corners."""
    angle = np.radians(random.uniform(-20, 20))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn @ [[random.uniform(0.85, 1.15), random.uniform(-0.15, 0.15)], [0, random.uniform(0.85, 1.15)]]
    size, pad = np.array(image.size), max(image.size)
    offset = pad + size * (0.5 + random.uniform(-0.1, 0.1, 2)) - matrix @ size / 2
    padded = Image.fromarray(np.pad(image, [(pad, pad), (pad, pad), (0, 0)], "edge"))
    return padded.transform(
        image.size, Image.Transform.AFFINE, np.c_[matrix, offset].ravel(), Image.Resampling.BILINEAR
    )


def _grey(image: Image.Image, random: Random) -> Image.Image:
    return image.convert("L").convert("RGB")


def _recolour(image: Image.Image, random: Random) -> Image.Image:
    hue, saturation, value = image.convert("HSV").split()
    step = int(random.integers(15, 241))
    image = Image.merge("HSV", [hue.point(lambda level: (level + step) % 256), saturation, value]).convert("RGB")
    for enhancer in (ImageEnhance.Color, ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = enhancer(image).enhance(random.uniform(0.7, 1.3))
    return image


def _cut_out(image: Image.Image, random: Random, least: float = 0.7, most: float = 0.9) -> Image.Image:
    """Any part whose sides are between `least` and `most` of the photo's."""
    width, height = np.array(image.size) * random.uniform(least, most, 2)
    left, top = random.uniform(0, [image.width - width, image.height - height])
    return image.crop((left, top, left + width, top + height))


def _blank(image: Image.Image, random: Random) -> Image.Image:
    """One large patch or several small ones, which cover up to a ninth of the photo."""
    image = image.copy()
    count = int(random.choice([1, 3, 6]))
    size = np.array(image.size) * random.uniform(0.2, 0.33) / np.sqrt(count)
    fill = str(random.choice(["black", "black", "white", "grey"]))
    for corner in random.uniform(0, image.size - size, (count, 2)):
        ImageDraw.Draw(image).rectangle([*corner, *(corner + size)], fill)
    return image


def _three_edits(image: Image.Image, random: Random) -> Image.Image:
    edits = [_cut_out, _quarter_turn, _tilt, _recolour, _grey, _blank]
    for number in sorted(random.choice(len(edits), 3, replace=False)):
        image = edits[number](image, random)
    return image


VERSIONS = {
    "quarter turn or flip": _quarter_turn,
    "tilted up to 25°": _tilt,
    "tilted up to 45°, on a larger canvas": lambda image, random: _tilt(image, random, 45, expand=True),
    "sheared, zoomed and shifted": _shear,
    "grey": _grey,
    "recoloured": _recolour,
    "cropped to 70–90% a side": _cut_out,
    "cropped to 50–70% a side": lambda image, random: _cut_out(image, random, 0.5, 0.7),
    "patches blanked": _blank,
    "three edits at once": _three_edits,
}
