"""The demo's photo tree in iNaturalist's layout, the truth about each photo, and its workspace."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps

from shiftset.demo.drawing import SCENES, SIZE, draw_figure, draw_scene, vary
from shiftset.io.console import progress, say
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import atomic
from shiftset.io.hashes import derive
from shiftset.io.tables import write_table
from shiftset.project.create import create
from shiftset.schema.workspace import Workspace

# figure: (lineage down to the order, photos in each scene, usual colour)
KINDS = {
    "songbird": ("Animalia_Chordata_Aves_Passeriformes", 14, (200, 70, 50)),
    "duck": ("Animalia_Chordata_Aves_Anseriformes", 4, (225, 205, 90)),
    "heron": ("Animalia_Chordata_Aves_Pelecaniformes", 3, (190, 200, 215)),
    "cat": ("Animalia_Chordata_Mammalia_Carnivora", 6, (215, 135, 60)),
    "deer": ("Animalia_Chordata_Mammalia_Artiodactyla", 6, (150, 95, 55)),
    "frog": ("Animalia_Chordata_Amphibia_Anura", 6, (110, 195, 60)),
    "rabbit": ("Animalia_Chordata_Mammalia_Lagomorpha", 4, (175, 165, 160)),
    "fish": ("Animalia_Chordata_Actinopterygii_Perciformes", 3, (245, 130, 40)),
    "turtle": ("Animalia_Chordata_Reptilia_Testudines", 3, (130, 160, 80)),
    "flower": ("Plantae_Tracheophyta_Magnoliopsida_Rosales", 2, (235, 110, 180)),
    "mushroom": ("Fungi_Basidiomycota_Agaricomycetes_Agaricales", 2, (210, 40, 35)),
}
SPECIES = ("prima", "secunda", "tertia", "quarta", "quinta", "sexta")
MISFILED = {"songbird": "cat", "cat": "songbird", "frog": "deer", "deer": "duck", "duck": "frog", "fish": "songbird"}
COPIES = (
    lambda image: image,
    ImageOps.mirror,
    lambda image: image.resize((160, 160)),
    lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    lambda image: ImageOps.crop(image, SIZE // 20),
    lambda image: image.crop((SIZE // 10, 0, SIZE, SIZE)),
)
SPECK = 11  # the size in pixels of an animal that is too small to make out
PLAIN_SCENES = ("sky", "water", "underwater")  # even a speck stands out on these
ANIMAL_SHARE = (0.48, 0.66)  # of the picture's side
OFF_CENTRE = 22  # pixels, at most
COAT_SPREAD = 26  # grey levels between the species of one kind
LARGE_SCENES, LARGE_BY = 2, 3  # the first scenes have this many times the photos, to train in


SETTINGS = {
    "cluster.size_min": 0.05,
    "split.n_seen_negatives": 3,
    "split.ood_min": 30,
    **{f"train.{model}.batch_size": 16 for model in ("resnet", "resnet_smooth", "vae")},
    **{f"train.{model}.epochs": 10 for model in ("resnet", "resnet_smooth", "vae")},
}


def draw_sample(tree: Path, seed: int = 0) -> pd.DataFrame:
    """Write the photos. Return `path`, `figure`, `background`, any planted `fault`, and what it is a `copy_of`."""
    random = np.random.default_rng(derive(seed, "demo"))
    truth = []
    coats = {(kind, epithet): vary(KINDS[kind][2], random, COAT_SPREAD) for kind in KINDS for epithet in SPECIES}

    def add(kind: str, scene: str, shown: str | None = None, size: int = 0, fault: str = "") -> None:
        epithet = SPECIES[random.integers(len(SPECIES))]
        figure = shown or kind
        number = list(KINDS).index(kind) * len(SPECIES) + SPECIES.index(epithet)
        path = f"{number:05}_{KINDS[kind][0]}_Synthetica_{kind.title()}_{epithet}/{random.bytes(6).hex()}.jpg"
        image = draw_scene(scene, random)
        animal = draw_figure(figure, coats[figure, epithet], size or int(random.uniform(*ANIMAL_SHARE) * SIZE), random)
        x, y = ((SIZE - side) // 2 + int(random.integers(-OFF_CENTRE, OFF_CENTRE + 1)) for side in animal.size)
        image.paste(animal, (x, y), animal)
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        image.save(tree / path, quality=90)
        truth.append({"path": path, "figure": figure, "background": scene, "fault": fault, "copy_of": ""})

    with progress("Drawing", len(SCENES)) as advance:
        for place, scene in enumerate(SCENES):
            for kind, (_, count, _) in KINDS.items():
                for _ in range(count * (LARGE_BY if place < LARGE_SCENES else 1)):
                    add(kind, scene)
            advance(1)
    plain = truth[:: len(truth) // (2 * len(COPIES))]
    scenes = list(SCENES)
    for original, change in zip(plain, COPIES * 2):
        path = original["path"].replace(".jpg", "_copy.jpg")
        with Image.open(tree / original["path"]) as image:
            change(image).save(tree / path, quality=70)
        truth.append(original | {"path": path, "fault": "duplicate", "copy_of": original["path"]})
    for scene, (kind, shown) in zip(scenes, MISFILED.items()):
        add(kind, scene, shown, fault="label")
    for scene in scenes:
        if scene not in PLAIN_SCENES:
            add("songbird", scene, size=SPECK, fault="unclear")
    add("frog", "grass", fault="unreadable")
    cut = tree / truth[-1]["path"]
    cut.write_bytes(cut.read_bytes()[:2000])
    return pd.DataFrame(truth).sort_values("path", ignore_index=True)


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
    say(f"Drew {len(truth):,} synthetic photos in {folder}. {work.demo_truth.name} lists the faults planted in them.")
    return work
