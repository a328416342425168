"""A source of any size, shaped like iNaturalist's validation tree, with its features already in the cache.

Each species has ten photos. A photo's features are a stand-in photo's, moved at random, and its thumbnail is another
one's, turned and rolled. So every stage after embed has realistic work, and nothing needs embedding.
"""

import hashlib
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from shiftset.core.arrays import unit
from shiftset.core.features import Features
from shiftset.core.params import Embed, Params
from shiftset.core.workspace import Workspace
from shiftset.embed.service import Embedder
from shiftset.project.create import create
from standin import StandIn

NOISE = 0.5  # of each feature's standard deviation


def build(standin: StandIn, folder: Path, chordates: int, others: int, file_bytes: int, **changes: object) -> Workspace:
    random, embed = np.random.default_rng(0), Embed(cache=str(folder / "cache"))
    usual, cache = Embedder(Embed()), Embedder(embed).cache
    usual.scenes(), usual.prompts()
    shutil.copytree(usual.cache.folder, cache.folder, ignore=shutil.ignore_patterns("photos-*"))
    fields = {name: standin.features[name] for name in ("embedding", "surround", "texture", "area", "pixels")}
    spreads = {
        name: NOISE * fields[name].astype(np.float32).std(axis=0) for name in ("embedding", "surround", "texture")
    }
    further = [
        (Embedder(embed, encoder).cache, Features(standin.work.store(encoder) / "photos")["embedding"])
        for encoder in Params().encoders()
    ]
    further_spreads = [NOISE * embeddings.std(axis=0) for _, embeddings in further]
    photos, taxa = standin.photos, standin.photos["path"].str.partition("/")[0]
    rows_of = taxa.groupby(taxa).indices
    Image.new("RGB", (500, 375), "grey").save(jpeg := BytesIO(), "JPEG")
    examples = [*random.choice(photos.index[photos["included"]], chordates // 10)]
    examples += [*random.choice(photos.index[~photos["included"]], others // 10)]
    for number, example in enumerate(examples):
        species = folder / "val" / f"{number:05}_{taxa[example][6:]}-{number}"
        species.mkdir(parents=True)
        padding = bytes(max(0, file_bytes - jpeg.tell()) if photos["included"][example] else 0)
        files = [jpeg.getvalue() + padding + random.bytes(16) for _ in range(10)]
        for data in files:
            (species / f"{data[-16:].hex()}.jpg").write_bytes(data)
        rows = random.choice(rows_of[taxa[example]], 10, replace=False)
        arrays = {name: values[rows] for name, values in fields.items()}
        for name, spread in spreads.items():
            arrays[name] += (random.standard_normal(arrays[name].shape, np.float32) * spread).astype(arrays[name].dtype)
        pixels = np.rot90(fields["pixels"][random.integers(len(photos), size=10)], random.integers(4), (1, 2))
        arrays |= {
            "embedding": unit(arrays["embedding"]),
            "pixels": np.roll(pixels, random.integers(64, size=2), (1, 2)),
        }
        hashes = [hashlib.sha256(data).hexdigest() for data in files]
        cache.add(hashes, arrays)
        for (own_cache, embeddings), spread in zip(further, further_spreads):
            noise = random.standard_normal((len(rows), len(spread)), np.float32) * spread
            own_cache.add(hashes, {"embedding": unit(embeddings[rows] + noise)})
    cache.flush()
    for own_cache, _ in further:
        own_cache.flush()
    create(folder / "work", folder / "val", {"embed.cache": embed.cache} | changes)
    return Workspace(folder / "work")
