"""The demo's drawings: ten backgrounds from noise and strokes, and cartoon animals. No two are alike."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = 224  # pixels, as the encoders take them
Random = np.random.Generator
Colour = tuple[int, int, int]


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
SCENES = ("foliage", "grass", "sky", "water", "underwater", "sand", "pebbles", "snow", "wall", "night")


# (shape, colour, coordinates). Shapes: "oval" in a box, "patch" through corners, or a line's width.
Stroke = tuple[str | int, str | Colour, Sequence[float]]
DARK, WHITE, ORANGE, GREEN = (25, 20, 18), (250, 250, 245), (240, 160, 30), (50, 140, 55)


def vary(colour: Colour, random: Random, spread: float = 12) -> Colour:
    lighter = random.normal(0, spread)
    tints = random.normal(0, spread / 3, 3).tolist()
    red, green, blue = (int(min(max(value + lighter + tint, 0), 255)) for value, tint in zip(colour, tints))
    return red, green, blue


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
    draw = ImageDraw.Draw(image)
    turn = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    outline = (np.cos(turn) + 1j * slim * np.sin(turn) ** (3 if slim < 0.6 else 1)) * radius
    for x, y, angle in random.uniform(0, SIZE, (count, 3)).tolist():
        angle = angle if slim > 0.1 else random.normal(np.pi / 2, 0.25)
        oval = outline * random.uniform(0.5, 1.3)
        points = oval * np.exp(1j * angle) + x + 1j * y
        fill = vary(colour, random, 24)
        edge = None if slim < 0.1 else tuple(int(value * 0.6) for value in fill)
        draw.polygon(points.view(float).tolist(), fill=fill, outline=edge)
    return image


def _bricks(random: Random) -> Image.Image:
    image = Image.new("RGB", (SIZE, SIZE), (205, 198, 185))
    high = int(random.integers(15, 24))
    draw = ImageDraw.Draw(image)
    left = random.uniform(-3, -2) * high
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


DRAWN_OTHERWISE: dict[str, Callable[[Random], Image.Image]] = {"underwater": _underwater, "wall": _bricks}


def draw_scene(name: str, random: Random) -> Image.Image:
    image = DRAWN_OTHERWISE[name](random) if name in DRAWN_OTHERWISE else _wash(random, *WASHES[name])
    if name in OVALS:
        image = _scatter(image, random, *OVALS[name])
    return image.filter(ImageFilter.GaussianBlur(0.5))


def _eye(x: float, y: float, radius: float = 2.6) -> list[Stroke]:
    sizes = (WHITE, radius), (DARK, radius * 0.6)
    return [("oval", colour, (x - r, y - r, x + r, y + r)) for colour, r in sizes]


def _legs(top: float, width: int, *xs: float) -> list[Stroke]:
    return [(width, "shade" if n % 2 else "coat", (x, top, x - 2, top + 14, x, 92)) for n, x in enumerate(xs)]


BIRD_LEGS: list[Stroke] = [(2, DARK, (50, 68, 48, 88, 56, 90)), (2, DARK, (58, 68, 58, 86, 66, 88))]
BIRD_WING: Stroke = ("patch", "shade", (60, 44, 44, 39, 20, 62, 48, 62, 58, 55))
FIGURES: dict[str, list[Stroke]] = {
    "songbird": [
        *BIRD_LEGS, ("patch", "shade", (34, 52, 2, 66, 6, 75, 40, 66)), ("oval", "coat", (28, 34, 78, 74)),
        ("oval", "light", (48, 46, 77, 72)), ("patch", ORANGE, (82, 25, 98, 31, 82, 36)),
        ("oval", "coat", (57, 16, 85, 45)), BIRD_WING, *_eye(75, 27),
    ],
    "kingfisher": [
        *BIRD_LEGS, ("patch", "shade", (34, 54, 16, 66, 20, 73, 40, 66)), ("oval", "coat", (28, 34, 78, 74)),
        ("oval", "light", (48, 46, 77, 72)), ("patch", ORANGE, (74, 24, 100, 31, 74, 35)),
        ("oval", "coat", (50, 14, 80, 45)), BIRD_WING, *_eye(70, 26),
    ],
    "pigeon": [
        *BIRD_LEGS, ("patch", "shade", (28, 50, 2, 50, 4, 66, 34, 68)), ("oval", "coat", (20, 36, 80, 76)),
        ("oval", "light", (52, 44, 79, 72)), ("patch", ORANGE, (82, 22, 94, 27, 82, 31)),
        (15, "coat", (66, 48, 72, 28)), ("oval", "coat", (62, 15, 84, 37)), BIRD_WING, *_eye(76, 24),
    ],
    "cat": [
        (5, "coat", (20, 54, 8, 44, 6, 28, 12, 18)), *_legs(60, 7, 24, 33, 58, 66), ("oval", "coat", (16, 44, 72, 72)),
        ("patch", "shade", (60, 32, 61, 11, 74, 24)), ("patch", "shade", (78, 24, 91, 11, 92, 32)),
        ("oval", "coat", (58, 20, 94, 53)), *_eye(69, 34, 3.4), *_eye(83, 34, 3.4),
        ("patch", DARK, (73, 40, 79, 40, 76, 44)),
        (1, WHITE, (54, 40, 72, 44, 55, 48)), (1, WHITE, (99, 40, 80, 44, 98, 48)),
    ],
    "pig": [
        (2, "shade", (14, 52, 6, 48, 9, 42)), *_legs(62, 8, 24, 33, 58, 66), ("oval", "coat", (12, 38, 76, 76)),
        ("patch", "shade", (60, 36, 58, 20, 72, 28)), ("patch", "shade", (78, 28, 92, 20, 90, 36)),
        ("oval", "coat", (58, 26, 94, 60)), ("oval", "light", (69, 43, 85, 54)), *_eye(69, 38), *_eye(83, 38),
    ],
    "rabbit": [
        ("oval", WHITE, (6, 60, 24, 77)), ("oval", "coat", (16, 46, 72, 90)), ("oval", "shade", (56, 2, 68, 44)),
        ("oval", "coat", (69, 3, 81, 44)), ("oval", (240, 170, 175), (72, 10, 78, 36)),
        ("oval", "coat", (57, 34, 93, 63)),
        ("oval", "shade", (24, 82, 56, 93)), ("oval", "light", (58, 80, 78, 91)), *_eye(79, 45),
        ("oval", DARK, (89, 48, 94, 53)),
    ],
    "bat": [  # the planted failure: a mammal with a bird's beak, tail and legs
        *BIRD_LEGS, ("patch", "shade", (34, 52, 2, 66, 6, 75, 40, 66)), ("oval", "coat", (28, 38, 78, 74)),
        ("patch", "shade", (62, 28, 62, 8, 72, 22)), ("patch", "shade", (72, 22, 81, 8, 82, 28)),
        ("patch", ORANGE, (82, 29, 98, 35, 82, 40)), ("oval", "coat", (57, 20, 85, 49)), *_eye(75, 31),
        ("patch", "shade", (58, 50, 50, 24, 36, 6, 2, 12, 15, 22, 8, 34, 23, 37, 21, 50, 35, 49, 40, 60)),
        (1, "light", (8, 34, 36, 8, 21, 50, 36, 8, 40, 58)),
    ],
    "frog": [
        (9, "shade", (32, 72, 10, 56, 20, 84, 4, 88)), (9, "shade", (68, 72, 90, 56, 80, 84, 96, 88)),
        ("oval", "coat", (24, 40, 76, 86)), ("oval", "light", (35, 56, 65, 84)), (5, "coat", (32, 62, 36, 88, 28, 92)),
        (5, "coat", (68, 62, 64, 88, 72, 92)), ("oval", "coat", (20, 26, 80, 58)), ("oval", "coat", (24, 15, 44, 36)),
        ("oval", "coat", (56, 15, 76, 36)), *_eye(34, 25, 6), *_eye(66, 25, 6),
        (2, DARK, (29, 43, 41, 49, 59, 49, 71, 43)),
    ],
    "fish": [
        ("patch", "shade", (28, 50, 2, 28, 9, 50, 2, 72)), ("patch", "shade", (38, 36, 48, 14, 70, 32)),
        ("patch", "shade", (44, 66, 48, 84, 62, 68)), ("oval", "coat", (20, 28, 97, 72)),
        (4, WHITE, (46, 31, 49, 50, 46, 69)),
        (4, WHITE, (66, 30, 69, 50, 66, 70)), ("patch", "shade", (64, 52, 52, 50, 55, 63)), *_eye(83, 45, 4),
    ],
    "turtle": [
        (10, "coat", (24, 62, 20, 78)), (10, "coat", (60, 62, 65, 78)), (8, "coat", (70, 58, 84, 50)),
        ("oval", "coat", (78, 38, 98, 55)), ("patch", "shade", (6, 66, 12, 44, 26, 30, 44, 25, 62, 31, 73, 46, 77, 66)),
        (2, "light", (12, 54, 28, 52, 34, 39, 52, 39, 58, 52, 72, 54, 58, 52, 52, 64, 34, 64, 28, 52)), *_eye(90, 45),
    ],
    "flower": [
        (4, GREEN, (50, 50, 47, 74, 50, 98)), ("oval", GREEN, (50, 74, 78, 84)), ("oval", "coat", (39, 2, 61, 28)),
        ("oval", "coat", (57, 16, 83, 38)), ("oval", "coat", (51, 38, 75, 62)), ("oval", "coat", (25, 38, 49, 62)),
        ("oval", "coat", (17, 16, 43, 38)), ("oval", ORANGE, (39, 23, 61, 45)),
    ],
    "mushroom": [
        (20, WHITE, (50, 45, 48, 92)), ("patch", "coat", (6, 54, 14, 30, 32, 14, 50, 10, 68, 14, 86, 30, 94, 54)),
        ("oval", WHITE, (22, 32, 34, 43)), ("oval", WHITE, (44, 18, 57, 29)), ("oval", WHITE, (64, 34, 77, 45)),
    ],
}  # fmt: skip


def draw_figure(name: str, coat: Colour, size: int, random: Random) -> Image.Image:
    """One individual on a clear ground, with its own build, colour and pose."""
    image = Image.new("RGBA", (400, 400))
    scale = 4
    draw = ImageDraw.Draw(image)
    coat = vary(coat, random)
    tones = {"coat": coat, "shade": tuple(int(v * 0.62) for v in coat), "light": tuple((v + 255) // 2 for v in coat)}
    for shape, colour, coordinates in FIGURES[name]:
        fill = tones[colour] if isinstance(colour, str) else colour
        points = [(value + random.normal(0, 0.35)) * scale for value in coordinates]
        if isinstance(shape, int):
            draw.line(points, fill=fill, width=shape * scale, joint="curve")
        else:
            (draw.ellipse if shape == "oval" else draw.polygon)(points, fill=fill, outline=DARK, width=2)
    image = image.resize((size, int(size * random.uniform(0.85, 1.1))), Image.Resampling.BOX)
    image = image.rotate(random.normal(0, 12), Image.Resampling.BICUBIC, expand=True)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image
