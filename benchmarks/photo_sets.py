"""Inputs for the races: stand-in photos, in files the size of iNaturalist's or of a camera's."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from shiftset.io.images import open_photo

WEB_SIZE, WEB_QUALITY = (500, 375), 97  # iNaturalist's usual size, at a quality that gives about its 90 KB
CAMERA_SIZES, CAMERA_QUALITY = [(4000, 3000), (3024, 4032), (4243, 2829)], 90  # 12 megapixels; the last divides badly


def web_photos(tree: Path, folder: Path, count: int) -> None:
    """`count` photos of iNaturalist's size, laid out for `ImageFolder`."""
    _in_parallel(partial(_web_photo, folder=folder), enumerate(_sample(tree, count)))


def camera_photos(tree: Path, folder: Path, count: int) -> None:
    """`count` photos of 12 megapixels. They are enlargements with a sensor's grain, which brings them to about 3 MB."""
    _in_parallel(partial(_camera_photo, folder=folder), enumerate(_sample(tree, count)))


def _sample(tree: Path, count: int) -> list[Path]:
    photos = sorted(tree.glob("*/*"))
    return list(np.random.default_rng(0).choice(photos, count, replace=count > len(photos)))


def _in_parallel(function, tasks) -> None:
    with ProcessPoolExecutor() as pool:
        list(pool.map(function, tasks, chunksize=4))


def save_photo(image: Image.Image, file: Path, quality: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file, quality=quality, comment=file.name)  # the comment keeps repeated photos from sharing a hash


def _web_photo(task: tuple[int, Path], folder: Path) -> None:
    number, source = task
    save_photo(ImageOps.fit(open_photo(source), WEB_SIZE), folder / f"all/{number:06}.jpg", WEB_QUALITY)


def _camera_photo(task: tuple[int, Path], folder: Path) -> None:
    number, source = task
    smooth = np.asarray(ImageOps.fit(open_photo(source), CAMERA_SIZES[number % len(CAMERA_SIZES)], Image.BILINEAR))
    grain = np.random.default_rng(number).integers(-8, 9, (*smooth.shape[:2], 1), dtype=np.int16)
    grainy = Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))
    save_photo(grainy, folder / f"all/{number:06}.jpg", CAMERA_QUALITY)
