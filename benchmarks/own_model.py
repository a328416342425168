"""Times for a user's own model: `check` beside timm's own loop, and `collect` on a pool of 100,000.

    python benchmarks/own_model.py check WORKSPACE
    python benchmarks/own_model.py collect TRAINING_PHOTOS FOLDER

`collect` makes its pool in FOLDER: small made-up pictures, whose embeddings are planted in the cache that it is given.
"""

import io
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from shiftset import Benchmark
from shiftset.encoders.embedder import Embedder
from shiftset.io.arrays import unit
from shiftset.io.hashes import hash_files
from shiftset.io.machine import cores
from shiftset.params import Clean, Embed

MODEL = "resnet18.a1_in1k"
POOL, BUDGET, GROUPS = 100_000, 500, 800


def timms_loop(benchmark: Benchmark) -> list[int]:
    """As timm's inference script: a DataLoader with workers, channels last, and autocast where it pays."""
    model = timm.create_model(MODEL, pretrained=True).eval().to(memory_format=torch.channels_last)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photos = torch.utils.data.ConcatDataset([benchmark.dataset(name, transform) for name in benchmark.names])
    said = []
    with torch.inference_mode(), torch.autocast("cpu", enabled=torch.cpu.get_capabilities().get("avx512_bf16", False)):
        for images, _ in torch.utils.data.DataLoader(photos, 32, num_workers=cores()):
            said += model(images.to(memory_format=torch.channels_last)).argmax(dim=1).tolist()
    return said


def race_check(workspace: str) -> None:
    benchmark = Benchmark(workspace)
    for name, run in {"timm's loop, answers only": timms_loop, "check": lambda each: each.check(MODEL)}.items():
        started = time.perf_counter()
        run(benchmark)
        print(f"{name}: {time.perf_counter() - started:.1f} s for {len(benchmark.rows()):,} photos")


def plant_pool(folder: Path) -> None:
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(1000):
        Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((48, 48)).save(
            data := io.BytesIO(), "JPEG"
        )
        pictures.append(data.getvalue())
    files = [folder / f"{number // 1000}/{number}.jpg" for number in range(POOL)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pictures[number % 1000] + str(number).encode())
    hashes = hash_files(list(map(str, files)))
    cache = Embedder(Embed(), Clean().second_encoder).cache
    centres = random.normal(size=(GROUPS, 384))
    for start in range(0, POOL, 1000):
        embedding = unit(centres[random.integers(GROUPS, size=1000)] + random.normal(size=(1000, 384)))
        fields = {"embedding": embedding.astype(np.float32), "attention": np.zeros((1000, 256), np.float16)}
        cache.add(hashes[start : start + 1000], fields)
    cache.flush()


def time_collect(training: str, folder: Path) -> None:
    if not (folder / "pool").exists():
        plant_pool(folder / "pool")
    out = folder / f"picks-{time.time_ns()}.csv"
    started = time.perf_counter()
    command = ["collect", folder / "pool", "--budget", BUDGET, "--trained-on", training, "--out", out]
    subprocess.run([sys.executable, "-m", "shiftset", *map(str, command)], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{BUDGET} picks from {POOL:,}: {time.perf_counter() - started:.0f} s and {peak:.1f} GB")


if __name__ == "__main__":
    race_check(sys.argv[2]) if sys.argv[1] == "check" else time_collect(sys.argv[2], Path(sys.argv[3]))
