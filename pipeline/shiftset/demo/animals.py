"""Cartoon animals. Each is a list of strokes on a 100 × 100 grid, facing right."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from shiftset.demo.scenes import Colour, Random, vary

# (shape, colour, coordinates). Shapes: "oval" in a box, "patch" through corners, or a line's width.
Stroke = tuple[str | int, str | Colour, Sequence[float]]
DARK, WHITE, ORANGE, GREEN = (25, 20, 18), (250, 250, 245), (240, 160, 30), (50, 140, 55)


def _eye(x: float, y: float, radius: float = 2.6) -> list[Stroke]:
    sizes = (WHITE, radius), (DARK, radius * 0.6)
    return [("oval", colour, (x - r, y - r, x + r, y + r)) for colour, r in sizes]


def _legs(top: float, width: int, *xs: float) -> list[Stroke]:
    return [(width, "shade" if n % 2 else "coat", (x, top, x - 2, top + 14, x, 92)) for n, x in enumerate(xs)]


FIGURES: dict[str, list[Stroke]] = {
    "songbird": [
        (2, DARK, (50, 68, 48, 88, 56, 90)), (2, DARK, (58, 68, 58, 86, 66, 88)),
        ("patch", "shade", (34, 52, 2, 66, 6, 75, 40, 66)), ("oval", "coat", (28, 34, 78, 74)),
        ("oval", "light", (48, 46, 77, 72)), ("patch", ORANGE, (82, 25, 98, 31, 82, 36)),
        ("oval", "coat", (57, 16, 85, 45)), ("patch", "shade", (60, 44, 44, 39, 20, 62, 48, 62, 58, 55)), *_eye(75, 27),
    ],
    "duck": [
        (3, ORANGE, (42, 76, 42, 90, 52, 90)), (3, ORANGE, (54, 76, 54, 88, 64, 88)),
        ("patch", "coat", (24, 54, 2, 42, 16, 68)), ("oval", "coat", (12, 46, 80, 80)), (12, "coat", (68, 58, 69, 28)),
        ("oval", ORANGE, (76, 23, 99, 32)), ("oval", "shade", (58, 12, 83, 35)), ("oval", "shade", (24, 52, 60, 70)),
        *_eye(74, 21),
    ],
    "heron": [
        (2, DARK, (42, 58, 40, 78, 42, 98, 50, 98)), (2, DARK, (50, 58, 54, 76, 52, 96, 60, 96)),
        ("patch", "shade", (32, 42, 8, 64, 40, 58)), ("oval", "coat", (24, 36, 66, 62)),
        (6, "coat", (60, 46, 68, 34, 61, 22, 66, 10)), ("patch", ORANGE, (73, 6, 98, 13, 73, 13)),
        ("oval", "coat", (61, 3, 77, 16)), ("oval", "shade", (27, 41, 54, 56)), *_eye(70, 8, 2),
    ],
    "cat": [
        (5, "coat", (20, 54, 8, 44, 6, 28, 12, 18)), *_legs(60, 7, 24, 33, 58, 66), ("oval", "coat", (16, 44, 72, 72)),
        ("patch", "shade", (60, 32, 61, 11, 74, 24)), ("patch", "shade", (78, 24, 91, 11, 92, 32)),
        ("oval", "coat", (58, 20, 94, 53)), *_eye(69, 34, 3.4), *_eye(83, 34, 3.4),
        ("patch", DARK, (73, 40, 79, 40, 76, 44)),
        (1, WHITE, (54, 40, 72, 44, 55, 48)), (1, WHITE, (99, 40, 80, 44, 98, 48)),
    ],
    "deer": [
        *_legs(60, 4, 20, 28, 54, 61), ("oval", WHITE, (7, 41, 18, 51)), ("oval", "coat", (13, 42, 67, 67)),
        (11, "coat", (59, 52, 72, 29)), (2, "light", (72, 22, 64, 10, 56, 6, 64, 10, 66, 1)),
        (2, "light", (75, 22, 81, 10, 90, 6, 81, 10, 78, 1)), ("patch", "shade", (69, 27, 56, 19, 71, 20)),
        ("patch", "coat", (66, 22, 78, 20, 93, 32, 90, 37, 70, 37)), ("oval", DARK, (89, 31, 94, 36)), *_eye(77, 27, 2),
    ],
    "rabbit": [
        ("oval", WHITE, (6, 60, 24, 77)), ("oval", "coat", (16, 46, 72, 90)), ("oval", "shade", (56, 2, 68, 44)),
        ("oval", "coat", (69, 3, 81, 44)), ("oval", (240, 170, 175), (72, 10, 78, 36)),
        ("oval", "coat", (57, 34, 93, 63)),
        ("oval", "shade", (24, 82, 56, 93)), ("oval", "light", (58, 80, 78, 91)), *_eye(79, 45),
        ("oval", DARK, (89, 48, 94, 53)),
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
    image, scale = Image.new("RGBA", (400, 400)), 4
    draw, coat = ImageDraw.Draw(image), vary(coat, random)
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
