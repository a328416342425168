"""Ten backgrounds, drawn from noise and strokes. No two drawings are alike."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = 224  # pixels, as the encoders take them
Random = np.random.Generator
Colour = tuple[int, int, int]


def vary(colour: Colour, random: Random, spread: float = 12) -> Colour:
    red, green, blue = (np.array(colour) + random.normal(0, spread) + random.normal(0, spread / 3, 3)).clip(0, 255)
    return int(red), int(green), int(blue)


def _wash(random: Random, dark: Colour, light: Colour, across: int, down: int) -> Image.Image:
    """Clouds of two colours, `across` by `down` blobs at the coarsest."""
    layers = [
        np.asarray(Image.fromarray(random.random((down * n, across * n), np.float32)).resize((SIZE, SIZE), 3)) / n
        for n in (1, 2, 4)
    ]
    mix = ((np.sum(layers, axis=0) - 0.875) * 1.3 + 0.5)[..., None].clip(0, 1)
    return Image.fromarray((np.array(vary(dark, random, 6)) * (1 - mix) + np.array(light) * mix).astype(np.uint8))


def _scatter(image: Image.Image, random: Random, count: int, colour: Colour, radius: float, slim: float) -> Image.Image:
    """Leaves, blades or pebbles: outlined ovals, `slim` times as wide as long."""
    draw, turn = ImageDraw.Draw(image), np.linspace(0, 2 * np.pi, 10, endpoint=False)
    for x, y, angle in random.uniform(0, SIZE, (count, 3)):
        angle = angle if slim > 0.1 else random.normal(np.pi / 2, 0.25)
        oval = (np.cos(turn) + 1j * slim * np.sin(turn) ** (3 if slim < 0.6 else 1)) * radius * random.uniform(0.5, 1.3)
        points = oval * np.exp(1j * angle) + x + 1j * y
        fill = vary(colour, random, 24)
        edge = None if slim < 0.1 else tuple(int(value * 0.6) for value in fill)
        draw.polygon(list(zip(points.real, points.imag)), fill=fill, outline=edge)
    return image


def _bricks(random: Random) -> Image.Image:
    image, high = Image.new("RGB", (SIZE, SIZE), (205, 198, 185)), int(random.integers(15, 24))
    draw, left = ImageDraw.Draw(image), random.uniform(-3, -2) * high
    for row, y in enumerate(range(-int(random.integers(high)), SIZE, high)):
        for x in np.arange(left + row % 2 * 1.25 * high, SIZE, 2.5 * high):
            draw.rectangle((x, y, x + 2.5 * high - 3, y + high - 3), fill=vary((160, 72, 52), random, 16))
    return image


def _underwater(random: Random) -> Image.Image:
    image = _wash(random, (0, 70, 110), (20, 190, 200), 5, 1)
    draw = ImageDraw.Draw(image)
    for x, y, radius in random.uniform([0, 0, 1], [SIZE, SIZE, 5], (25, 3)):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline=(190, 240, 250))
    for x in random.uniform(0, SIZE, 14):
        stalk = [(x + random.normal(0, 4), SIZE - 10 * step) for step in range(int(random.integers(3, 8)))]
        draw.line(stalk, fill=vary((20, 110, 90) if x % 2 < 1 else (225, 110, 120), random), width=5, joint="curve")
    return image


# Each background is a wash of two colours, some with ovals scattered over it. All values were chosen by eye.
WASHES: dict[str, tuple[Colour, Colour, int, int]] = {  # dark, light, and blobs across and down
    "foliage": ((8, 35, 10), (30, 70, 25), 4, 4),
    "grass": ((150, 130, 55), (190, 185, 90), 4, 4),
    "sky": ((60, 135, 240), (215, 232, 255), 2, 3),
    "water": ((25, 60, 95), (150, 180, 200), 4, 28),
    "sand": ((200, 150, 95), (240, 205, 150), 22, 30),
    "pebbles": ((50, 48, 45), (80, 75, 70), 4, 4),
    "snow": ((185, 198, 222), (255, 255, 255), 6, 12),
    "night": ((3, 3, 10), (22, 22, 45), 3, 3),
}
OVALS: dict[str, tuple[int, Colour, float, float]] = {  # how many, their colour, their radius, and how slim they are
    "foliage": (220, (45, 125, 45), 19, 0.5),
    "grass": (500, (195, 185, 95), 24, 0.05),
    "pebbles": (380, (135, 132, 128), 12, 0.75),
    "snow": (160, (255, 255, 255), 2.2, 1),
    "night": (50, (250, 250, 230), 1.6, 1),
}
DRAWN_OTHERWISE: dict[str, Callable[[Random], Image.Image]] = {"underwater": _underwater, "wall": _bricks}
SCENES = ("foliage", "grass", "sky", "water", "underwater", "sand", "pebbles", "snow", "wall", "night")


def draw_scene(name: str, random: Random) -> Image.Image:
    image = DRAWN_OTHERWISE[name](random) if name in DRAWN_OTHERWISE else _wash(random, *WASHES[name])
    if name in OVALS:
        image = _scatter(image, random, *OVALS[name])
    return image.filter(ImageFilter.GaussianBlur(0.5))
