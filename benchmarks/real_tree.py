"""Trees of the shape of iNaturalist 2021's validation set: its 10,000 folder names, with ten photos in each.

    python benchmarks/real_tree.py REAL_WORKSPACE FOLDER_NAMES OUT

REAL_WORKSPACE has been run up to `embed` on a sample of iNaturalist's photos, and FOLDER_NAMES is a text file with a
name on each line. Each made-up photo is modelled on a real one of its order, or else of its class, so each class has
its scenes in the real proportions. The command makes OUT/work, runs it up to `audit` and describes its train.csv.
"""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from photo_sets import WEB_QUALITY, WEB_SIZE, save_photo
from shiftset import Benchmark
from shiftset.encoders.embedder import Embedder
from shiftset.io.arrays import unit
from shiftset.io.images import open_photo
from shiftset.params import Embed, Params
from shiftset.project.create import create
from shiftset.schema.features import Arrays, Features
from shiftset.schema.workspace import Workspace
from standin import StandIn
from timing import timed

PHOTOS_OF_A_SPECIES = 10
FEWEST_MODELS = 5  # real photos that a taxon needs to stand for its species
NOISE = 0.5  # of each feature's standard deviation
NOISY = ("embedding", "surround", "texture")
OTHERS_DRAWN = 400  # species outside Chordata with photos of their own. The rest link to those, and few are read.


def with_features(real: StandIn, names: Path, folder: Path, factor: int = 1, **changes: object) -> Workspace:
    """A workspace on `factor` times the chordates. Its files are blank, and their features are already in its cache."""
    Image.new("RGB", (8, 8)).save(blank := BytesIO(), "JPEG")
    random = np.random.default_rng(0)
    for species in _species(names, factor):
        (folder / "val" / species).mkdir(parents=True)
        for _ in range(PHOTOS_OF_A_SPECIES):
            (folder / "val" / species / f"{(own := random.bytes(16)).hex()}.jpg").write_bytes(blank.getvalue() + own)

    embed = Embed(cache=str(folder / "cache"))
    create(folder / "work", folder / "val", {"embed.cache": embed.cache} | changes)
    work = Workspace(folder / "work")
    timed("shiftset", "run", "scan", cwd=work.root)
    usual = Embedder(Embed())
    usual.scenes(), usual.prompts()
    for encoder in Params().encoders():
        Embedder(Embed(), encoder).job()
    shutil.copytree(usual.cache.folder.parent, embed.cache, ignore=shutil.ignore_patterns("photos-*"))

    photos = pd.read_parquet(work.photos)
    folders = photos["path"].str.partition("/")[0]
    models = _models(real, list(folders.unique()))
    rows = np.array([random.choice(models[name]) for name in folders])
    for encoder in [None, *Params().encoders()]:
        cache, features = Embedder(embed, encoder).cache, real.store(encoder)
        for part in np.array_split(np.arange(len(photos)), len(photos) // 1000):
            cache.add(photos["sha256"][part].tolist(), _moved(features, rows[part], random))
        cache.flush()
    return work


def with_photos(real: StandIn, names: Path, folder: Path) -> None:
    """100,000 files of iNaturalist's usual size. No two of the chordates are copies of each other."""
    species = _species(names, 1)
    others = [name for name in species if "_Chordata_" not in name]
    drawn = [name for name in species if "_Chordata_" in name] + others[:OTHERS_DRAWN]
    models = _models(real, drawn)
    files = [[real.tree / path for path in real.photos["path"][models[name]]] for name in drawn]
    with ProcessPoolExecutor() as pool:
        list(pool.map(_draw_species, [folder / name for name in drawn], files, chunksize=4))
    for number, name in enumerate(others[OTHERS_DRAWN:]):
        (folder / name).mkdir()
        for photo in (folder / others[number % OTHERS_DRAWN]).iterdir():
            (folder / name / photo.name).hardlink_to(photo)


def _species(names: Path, factor: int) -> list[str]:
    real = names.read_text().split()
    return real + [f"{name}-{copy}" for copy in range(1, factor) for name in real if "_Chordata_" in name]


def _models(real: StandIn, species: list[str]) -> dict[str, np.ndarray]:
    """For each folder name, the rows of the real photos of its order, or of the lowest taxon above that has enough."""
    ranks = ["kingdom", "phylum", "class", "order"]
    rows_of = {(): real.photos.index.to_numpy()}
    for depth in range(1, len(ranks) + 1):
        rows_of |= {taxon: photos.index.to_numpy() for taxon, photos in real.photos.groupby(ranks[:depth])}

    def rows(name: str) -> np.ndarray:
        lineage = tuple(name.split("_")[1 : 1 + len(ranks)])
        while len(rows_of.get(lineage, ())) < FEWEST_MODELS:
            lineage = lineage[:-1]
        return rows_of[lineage]

    return {name: rows(name) for name in species}


def _moved(features: Features, rows: np.ndarray, random: np.random.Generator) -> Arrays:
    """The rows' features with noise added. A thumbnail blends three that are rolled, so that none is a version."""
    arrays = {file.stem: features[file.stem][rows] for file in sorted(features.folder.glob("*.npy"))}
    for name in (name for name in NOISY if name in arrays):
        spread = NOISE * features[name].astype(np.float32).std(axis=0)
        arrays[name] += (random.standard_normal(arrays[name].shape, np.float32) * spread).astype(arrays[name].dtype)
    arrays["embedding"] = unit(arrays["embedding"])
    pixels = features.get("pixels")
    for thumbnail in arrays.get("pixels", ()):
        others = pixels[random.integers(len(pixels), size=3)]
        thumbnail[:] = np.mean([np.roll(other, random.integers(64, size=2), (0, 1)) for other in others], axis=0)
    return arrays


def _draw_species(folder: Path, models: list[Path]) -> None:
    """Each photo is a random part of one real photo, beside a random part of another."""
    random = np.random.default_rng(int(folder.name[:5]))
    for photo in range(PHOTOS_OF_A_SPECIES):
        image, seam = Image.new("RGB", WEB_SIZE), int(random.integers(180, 320))
        for left, width in [(0, seam), (seam, WEB_SIZE[0] - seam)]:
            source = open_photo(random.choice(models))
            part = ImageOps.fit(source, (width, WEB_SIZE[1]), Image.BILINEAR, random.uniform(0, 0.15), random.random(2))
            image.paste(ImageOps.mirror(part) if random.random() < 0.5 else part, (left, 0))
        save_photo(image, folder / f"{folder.name[:5]}-{photo}.jpg", WEB_QUALITY)


if __name__ == "__main__":
    work = with_features(StandIn.open(Path(sys.argv[1])), Path(sys.argv[2]), Path(sys.argv[3]).absolute())
    print(timed("shiftset", "run", "audit", cwd=work.root).output)
    print(
        Benchmark(work.root).rows().query("manifest == 'train'").value_counts(["label", "class", "order"]).to_string()
    )
