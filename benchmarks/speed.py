"""Time shiftset and each peer in turn on the same input, and check that they agree.

    python benchmarks/speed.py WORKSPACE REAL_WORKSPACE FOLDER_NAMES [RACE ...]

WORKSPACE has been run on the stand-in tree, and the next two are as real_tree.py takes them. The races are the public
methods of `Races`, and all run by default. They use a CUDA card if there is one. On two cores `manifests` takes a
quarter of an hour with VNNI, and three times that without.
"""

import os
import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

import photo_sets
import real_tree
from shiftset import Benchmark
from shiftset.encoders.hardware import cpu_has
from shiftset.encoders.runtime import INT8
from shiftset.io.arrays import unit
from shiftset.io.files import read_json
from shiftset.params import Embed
from shiftset.params.models import DINO
from shiftset.schema.workspace import Workspace
from standin import StandIn
from timing import Timed, contender, timed

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WEB_PHOTOS, CAMERA_PHOTOS, FED_PHOTOS = {"cpu": (512, 96, 8192), "cuda": (24_160, 1024, 24_160)}[DEVICE]
CLIP, CONVOLUTIONAL = Embed().model, "resnet50.a1_in1k"
WAYS = ["autocast", "openvino"] if DEVICE == "cpu" else ["autocast"]


def show(work: str, ours: Timed, peer: Timed, note: str = "") -> None:
    print(f"| {work} | {ours} | {peer} | {peer.seconds / ours.seconds:.2f}x | {note} |", flush=True)


class Races:
    def __init__(self, standin: StandIn, real: StandIn, folder_names: Path, folder: Path) -> None:
        self.standin = standin
        self.real = real
        self.folder_names = folder_names
        self.folder = folder
        photo_sets.web_photos(standin.tree, folder / "warm-up", 16)

    def clip(self) -> None:
        self._embed(CLIP, self._web_photos, WAYS)

    def dino(self) -> None:
        self._embed(DINO, self._web_photos, WAYS)

    def convolutional(self) -> None:
        self._embed(CONVOLUTIONAL, self._web_photos, ["autocast"])

    def camera(self) -> None:
        photo_sets.camera_photos(self.standin.tree, self.folder / "camera", CAMERA_PHOTOS)
        for name in (CLIP, DINO) if DEVICE == "cpu" else (CLIP,):  # on a card, decoding is all of the work
            self._embed(name, "camera", ["autocast"])

    def feed(self) -> None:
        photos = self._web_photos if FED_PHOTOS == WEB_PHOTOS else "fed"
        if photos == "fed":
            photo_sets.web_photos(self.standin.tree, self.folder / photos, FED_PHOTOS)
        ours, peer = (contender(side, "feed", photos, DEVICE, cwd=self.folder) for side in ("ours", "peers"))
        show(f"feeding {FED_PHOTOS:,} photos", ours, peer, f"{FED_PHOTOS / ours.seconds:,.0f} a second")

    def training(self) -> None:
        work = shutil.copytree(self.standin.work.root, self.folder / "training")
        shutil.rmtree(work / ".shiftset/checkpoints", ignore_errors=True)
        rows = Benchmark(work).rows()
        for part in ("train", "val", "all"):
            chosen = rows if part == "all" else rows[rows["manifest"] == part]
            for number, (path, label) in enumerate(zip(chosen["path"], chosen["label"].fillna(0))):
                link = self.folder / f"folders/{part}/{label}/{number}{Path(path).suffix}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.standin.tree / path)
        for name in ("resnet", "resnet_smooth", "vae"):
            ours = timed("shiftset", "train", name, cwd=work)
            peer = contender("peers", "train", name, "folders", DEVICE, cwd=self.folder)
            show(f"training {name}, and predicting {len(rows):,} photos", ours, peer)

    def manifests(self) -> None:
        real_tree.with_photos(self.real, self.folder_names, self.folder / "val")
        os.sync()
        self._to_manifests("inaturalist", self.folder / "val")

    def standin_manifests(self) -> None:
        self._to_manifests("stand-in", self.standin.tree)

    @cached_property
    def _web_photos(self) -> str:
        photo_sets.web_photos(self.standin.tree, self.folder / "web", WEB_PHOTOS)
        return "web"

    def _embed(self, name: str, photos: str, ways: list[str]) -> None:
        """The cosines are with the library's own result: in float32 on a CPU, and in float16 on a card."""
        ours = contender("ours", "embed", name, photos, DEVICE, cwd=self.folder)
        peers = {way: contender("peers", "embed", way, name, photos, DEVICE, cwd=self.folder) for way in ways}
        exact = "float32" if DEVICE == "cpu" and cpu_has("bfloat16") else "autocast"
        if exact not in peers:
            contender("peers", "embed", exact, name, photos, DEVICE, cwd=self.folder)
        cosines = (np.load(self.folder / "ours.npy") * unit(np.load(self.folder / f"{exact}.npy"))).sum(axis=1)
        if cosines.mean() < INT8.mean_cosine:
            raise SystemExit(f"{name} strays: its mean cosine is {cosines.mean():.5f}, the least {cosines.min():.4f}.")
        note = f"{len(cosines) / ours.seconds:,.1f} a second; cosine {cosines.mean():.5f}, least {cosines.min():.4f}"
        for way, peer in peers.items():
            show(f"{name} on {len(cosines):,} {photos} photos, against {way}", ours, peer, note)

    def _to_manifests(self, name: str, tree: Path) -> None:
        ours = self._first_run(name, tree, "audit")
        size_min = read_json(Workspace(self.folder / name).clustering)["size_min"]
        peer = contender("peers", "manifests", tree, DEVICE, size_min, cwd=self.folder)
        show(f"tree to manifests, {name}", ours, peer)

    def _first_run(self, name: str, source: Path, *stage: str, **environment: str) -> Timed:
        """`shiftset run` in a new workspace with a cold cache."""
        environment["SHIFTSET_CACHE"] = str(self.folder / f"{name}-cache")
        timed("shiftset", "init", name, "--source", source, cwd=self.folder, **environment)
        run = timed("shiftset", "run", *stage, cwd=self.folder / name, **environment)
        print(run.output, file=sys.stderr, flush=True)
        return run


if __name__ == "__main__":
    print("| Work | shiftset | Peer | Ratio | Check |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        standin, real, folder_names = map(Path, sys.argv[1:4])
        races = Races(StandIn.open(standin), StandIn.open(real), folder_names, Path(scratch))
        for race in sys.argv[4:] or [name for name in vars(Races) if not name.startswith("_")]:
            getattr(races, race)()
