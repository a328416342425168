"""Pictures that shiftset makes, to calibrate int8 on and to check each way of running a network."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

BLOBS = [(320, 240, 4), (240, 320, 9), (256, 256, 24), (500, 375, 60)]  # width, height, and blobs along a side
HEAPS, HEAP_SIDE = 24, 320
FEWEST_LEAVES, MOST_LEAVES, LARGEST_RADIUS = 8, 3000, 120


def made_up_pictures() -> list[Image.Image]:
    """Blobs of colour, from a few broad ones to a fine mottle, with some grain."""
    random = np.random.default_rng(0)
    pictures = []
    for width, height, blobs in BLOBS:
        colours = Image.fromarray(random.integers(256, size=(blobs, blobs, 3), dtype=np.uint8))
        smooth = np.asarray(colours.resize((width, height), Image.Resampling.BICUBIC))
        grain = random.integers(-8, 9, size=(height, width, 1))
        pictures.append(Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)))
    return pictures


def dead_leaves() -> list[Image.Image]:
    """Heaps of shapes whose sizes follow a power law, which have the edges and the spectrum of natural scenes."""
    random = np.random.default_rng(0)
    return [_heap(random) for _ in range(HEAPS)]


def _heap(random: np.random.Generator) -> Image.Image:
    ground = random.uniform(40, 215) + random.normal(0, 25, 3)
    contrast = random.uniform(15, 70)
    picture = Image.new("RGB", (HEAP_SIDE, HEAP_SIDE), _colour(ground))
    draw = ImageDraw.Draw(picture)
    count = int(np.exp(random.uniform(np.log(FEWEST_LEAVES), np.log(MOST_LEAVES))))
    radii = random.uniform(2, 12) / np.sqrt(random.uniform(size=count)) * (MOST_LEAVES / count) ** 0.25
    for radius in np.sort(radii.clip(max=LARGEST_RADIUS))[::-1]:
        colour = _colour(ground + random.normal(0, contrast) + random.normal(0, contrast / 2, 3))
        middle = random.uniform(0, HEAP_SIDE, 2)
        if random.random() < 0.5:
            reach = radius * np.array([1, random.uniform(0.3, 1)])
            draw.ellipse([*(middle - reach), *(middle + reach)], fill=colour)
        else:
            draw.polygon((middle + random.normal(0, radius, (3, 2))).ravel().tolist(), fill=colour)
    blurred = picture.filter(ImageFilter.GaussianBlur(float(random.choice([0, 0.7, 1, 3]))))
    grain = random.normal(0, random.uniform(0, 10), (HEAP_SIDE, HEAP_SIDE, 1))
    return Image.fromarray((np.asarray(blurred) + grain).clip(0, 255).astype(np.uint8))


def _colour(levels: np.ndarray) -> tuple[int, ...]:
    return tuple(levels.clip(0, 255).astype(int).tolist())
