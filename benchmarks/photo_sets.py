"""Inputs for the races: stand-in photos, in files the size of iNaturalist's or of a camera's."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from shiftset.core.images import open_photo

WEB_SIZE, WEB_QUALITY = (500, 375), 97  # iNaturalist's usual size, at a quality that gives about its 90 KB
CAMERA_SIZES, CAMERA_QUALITY = [(4000, 3000), (3024, 4032), (4243, 2829)], 90  # 12 megapixels; the last divides badly
CHORDATE_SPECIES, ALL_SPECIES, PHOTOS_OF_A_SPECIES = 2416, 10_000, 10
OTHERS_DRAWN = 400  # species outside Chordata with photos of their own. The rest link to those, and few are read.


def web_photos(tree: Path, folder: Path, count: int) -> None:
    """`count` photos of iNaturalist's size, laid out for `ImageFolder`."""
    _in_parallel(partial(_web_photo, folder=folder), enumerate(_sample(tree, count)))


def camera_photos(tree: Path, folder: Path, count: int) -> None:
    """`count` photos of 12 megapixels. They are enlargements with a sensor's grain, which brings them to about 3 MB."""
    _in_parallel(partial(_camera_photo, folder=folder), enumerate(_sample(tree, count)))


def inaturalist_tree(tree: Path, folder: Path) -> None:
    """100,000 files, named as the validation tree's are. No two of the 24,160 chordates are copies of each other."""
    photos, random = sorted(tree.glob("*/*")), np.random.default_rng(0)
    chordates = [photo.parent for photo in photos if "_Chordata_" in photo.parent.name]
    others = [photo.parent for photo in photos if "_Chordata_" not in photo.parent.name]
    taxa = [*random.choice(chordates, CHORDATE_SPECIES), *random.choice(others, ALL_SPECIES - CHORDATE_SPECIES)]
    species = [folder / f"{number:05}_{taxon.name[6:]}-{number}" for number, taxon in enumerate(taxa)]
    drawn = CHORDATE_SPECIES + OTHERS_DRAWN
    _in_parallel(_draw_species, zip(range(drawn), taxa, species))
    for number in range(drawn, ALL_SPECIES):
        species[number].mkdir()
        for photo in species[CHORDATE_SPECIES + number % OTHERS_DRAWN].iterdir():
            (species[number] / photo.name).hardlink_to(photo)


def _sample(tree: Path, count: int) -> list[Path]:
    photos = sorted(tree.glob("*/*"))
    return list(np.random.default_rng(0).choice(photos, count, replace=count > len(photos)))


def _in_parallel(function, tasks) -> None:
    with ProcessPoolExecutor() as pool:
        list(pool.map(function, tasks, chunksize=4))


def _save(image: Image.Image, file: Path, quality: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file, quality=quality, comment=file.name)  # the comment keeps repeated photos from sharing a hash


def _web_photo(task: tuple[int, Path], folder: Path) -> None:
    number, source = task
    _save(ImageOps.fit(open_photo(source), WEB_SIZE), folder / f"all/{number:06}.jpg", WEB_QUALITY)


def _camera_photo(task: tuple[int, Path], folder: Path) -> None:
    number, source = task
    smooth = np.asarray(ImageOps.fit(open_photo(source), CAMERA_SIZES[number % len(CAMERA_SIZES)], Image.BILINEAR))
    grain = np.random.default_rng(number).integers(-8, 9, (*smooth.shape[:2], 1), dtype=np.int16)
    grainy = Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))
    _save(grainy, folder / f"all/{number:06}.jpg", CAMERA_QUALITY)


def _draw_species(task: tuple[int, Path, Path]) -> None:
    """Each photo is a random part of one photo of the taxon, beside a random part of another."""
    number, taxon, folder = task
    random, sources = np.random.default_rng(number), sorted(taxon.iterdir())
    for photo in range(PHOTOS_OF_A_SPECIES):
        image, seam = Image.new("RGB", WEB_SIZE), int(random.integers(180, 320))
        for left, width in [(0, seam), (seam, WEB_SIZE[0] - seam)]:
            source = open_photo(random.choice(sources))
            part = ImageOps.fit(source, (width, WEB_SIZE[1]), Image.BILINEAR, random.uniform(0, 0.15), random.random(2))
            image.paste(ImageOps.mirror(part) if random.random() < 0.5 else part, (left, 0))
        _save(image, folder / f"{number:05}-{photo}.jpg", WEB_QUALITY)
