"""The demo's photo tree in iNaturalist's layout, the truth about each photo, and its workspace.

One failure is planted. Bats are mammals that are drawn like birds, so a model that has seen none takes them for birds.
Many are drawn in the sky, which makes the sky look hard although it is as easy as any other scene.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps

from shiftset.demo.drawing import SCENES, SIZE, Colour, draw_figure, draw_scene, vary
from shiftset.io.console import progress, say
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import atomic
from shiftset.io.hashes import derive
from shiftset.io.machine import cores
from shiftset.io.tables import write_table
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace


class Kind(NamedTuple):
    lineage: str  # down to the order
    coat: Colour
    usual: int  # photos in a scene
    at_home: int  # photos in each of HOME


KINDS = {
    "songbird": Kind("Animalia_Chordata_Aves_Passeriformes", (200, 70, 50), 6, 24),
    "kingfisher": Kind("Animalia_Chordata_Aves_Coraciiformes", (40, 150, 210), 4, 5),
    "pigeon": Kind("Animalia_Chordata_Aves_Columbiformes", (150, 160, 185), 4, 5),
    "cat": Kind("Animalia_Chordata_Mammalia_Carnivora", (215, 135, 60), 4, 10),
    "pig": Kind("Animalia_Chordata_Mammalia_Artiodactyla", (240, 170, 175), 4, 10),
    "frog": Kind("Animalia_Chordata_Amphibia_Anura", (110, 195, 60), 4, 10),
    "rabbit": Kind("Animalia_Chordata_Mammalia_Lagomorpha", (175, 165, 160), 4, 4),
    "bat": Kind("Animalia_Chordata_Mammalia_Chiroptera", (150, 115, 170), 4, 5),
    "fish": Kind("Animalia_Chordata_Actinopterygii_Perciformes", (245, 130, 40), 1, 2),
    "turtle": Kind("Animalia_Chordata_Reptilia_Testudines", (130, 160, 80), 1, 2),
    "flower": Kind("Plantae_Tracheophyta_Magnoliopsida_Rosales", (235, 110, 180), 1, 1),
    "mushroom": Kind("Fungi_Basidiomycota_Agaricomycetes_Agaricales", (210, 40, 35), 1, 4),
}
HOME = SCENES[:2]  # the scenes with photos enough to train in
LOOK_ALIKE, ITS_SCENE, IN_ITS_SCENE = "bat", "sky", 20
SPECIES = ("prima", "secunda", "tertia", "quarta")
MISFILED = {"songbird": "cat", "cat": "songbird", "frog": "pig", "pig": "frog"}
COPIES = (
    lambda image: image,
    ImageOps.mirror,
    lambda image: image.resize((160, 160)),
    lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    lambda image: ImageOps.crop(image, SIZE // 20),
    lambda image: image.crop((SIZE // 10, 0, SIZE, SIZE)),
)
SPECK = 11  # the size in pixels of an animal that is too small to make out
BUSY_SCENES = ("foliage", "grass", "pebbles", "wall")  # on these, a speck is lost
ANIMAL_SHARE = (0.48, 0.66)  # of the picture's side
OFF_CENTRE = 22  # pixels, at most
COAT_SPREAD = 26  # grey levels between the species of one kind

SETTINGS = {
    "cluster.size_min": 0.05,
    "split.n_seen_negatives": 3,
    "split.n_train_environments": len(HOME),
    "split.ood_min": 15,
    "train.models": ["clip", "dino"],  # networks that learn from the pixels need more photos than these
    "train.dino.zoom": False,  # the animals are large
    "study.splits": 16,
    "study.tasks": ["binary"],
}


def photos_of(kind: str, scene: str) -> int:
    if (kind, scene) == (LOOK_ALIKE, ITS_SCENE):
        return IN_ITS_SCENE
    return KINDS[kind].at_home if scene in HOME else KINDS[kind].usual


def draw_photo(tree: Path, kind: str, scene: str, number: int, shown: str = "", size: int = 0) -> dict[str, str]:
    """Write one photo that is filed as `kind`, and return the truth about it."""
    figure = shown or kind
    random = np.random.default_rng(derive("demo", kind, scene, number))
    species = (number + SCENES.index(scene)) % len(SPECIES)
    coat = vary(KINDS[figure].coat, np.random.default_rng(derive("coat", figure, species)), COAT_SPREAD)
    image = draw_scene(scene, random)
    animal = draw_figure(figure, coat, size or int(random.uniform(*ANIMAL_SHARE) * SIZE), random)
    x, y = ((SIZE - side) // 2 + int(random.integers(-OFF_CENTRE, OFF_CENTRE + 1)) for side in animal.size)
    image.paste(animal, (x, y), animal)

    category = list(KINDS).index(kind) * len(SPECIES) + species
    folder = f"{category:05}_{KINDS[kind].lineage}_Synthetica_{kind.title()}_{SPECIES[species]}"
    path = f"{folder}/{random.bytes(6).hex()}.jpg"
    (tree / folder).mkdir(parents=True, exist_ok=True)
    image.save(tree / path, quality=90)
    return {"path": path, "figure": figure, "background": scene, "fault": "", "copy_of": ""}


def draw_sample(tree: Path) -> pd.DataFrame:
    """Write the photos, and return the truth about each.

    That is its `path`, `figure` and `background`, any `fault` for cleaning to find, what it is a `copy_of`, and which
    class it `looks_like` if that is not its own.
    """
    photos = []
    wanted = [(kind, scene, number) for scene in SCENES for kind in KINDS for number in range(photos_of(kind, scene))]
    with ThreadPoolExecutor(cores()) as pool, progress("Drawing", len(wanted)) as advance:
        for photo in pool.map(lambda each: draw_photo(tree, *each), wanted):
            photos.append(photo)
            advance(1)
    truth = pd.DataFrame(photos + _copies(tree, photos) + _other_faults(tree))
    truth["looks_like"] = np.where(truth["figure"] == LOOK_ALIKE, "Aves", "")
    return truth.sort_values("path", ignore_index=True)


def _copies(tree: Path, photos: list[dict[str, str]]) -> list[dict[str, str]]:
    copies = []
    for original, change in zip(photos[:: len(photos) // len(COPIES)], COPIES):
        path = original["path"].replace(".jpg", "_copy.jpg")
        with Image.open(tree / original["path"]) as image:
            change(image).save(tree / path, quality=70)
        copies.append(original | {"path": path, "fault": "duplicate", "copy_of": original["path"]})
    return copies


def _other_faults(tree: Path) -> list[dict[str, str]]:
    """They have negative numbers, which no other photo has."""
    misfiled = [
        draw_photo(tree, kind, scene, -1, shown) | {"fault": "label"}
        for scene, (kind, shown) in zip(SCENES, MISFILED.items())
    ]
    specks = [draw_photo(tree, "songbird", scene, -2, size=SPECK) | {"fault": "unclear"} for scene in BUSY_SCENES]
    damaged = draw_photo(tree, "frog", "grass", -3) | {"fault": "unreadable"}
    file = tree / damaged["path"]
    file.write_bytes(file.read_bytes()[:2000])
    return [*misfiled, *specks, damaged]


def make_demo(folder: Path) -> Workspace:
    """Make the workspace, or return the one that an earlier demo made, as it is."""
    work = Workspace(folder.resolve())
    if work.demo_truth.exists() and work.params.exists():
        return work
    if work.root.exists() and (not work.root.is_dir() or any(work.root.iterdir())):
        raise ShiftsetError(f"{folder} is not empty, and demo replaces nothing. Name a new folder.")
    with atomic(work.root) as aside:
        truth = draw_sample(tree := aside / "synthetic/val")
        write_table(Workspace(aside).demo_truth, truth)
        create(aside, tree, SETTINGS)
    say(f"Drew {len(truth):,} synthetic photos in {folder}. {work.demo_truth.name} says what is planted in them.")
    return work
