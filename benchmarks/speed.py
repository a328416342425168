"""Time shiftset and each peer in turn on the same input, and check that they agree.

    python benchmarks/speed.py WORKSPACE [embed] [cluster] [manifests] [commands] [epoch] [scoring]

WORKSPACE has been run up to `embed` on the stand-in tree. With a CUDA card, embed and epoch run on it too.
"""

import os
import re
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps

import scaled
from shiftset import Benchmark
from shiftset.core.features import Features
from shiftset.core.images import open_photo
from shiftset.core.workspace import Workspace
from shiftset.embed.hardware import pick_dtype
from standin import StandIn
from timing import Timed, contender, timed

CHORDATES, FAR, POINTS = 24_160, 1000, 23_660
GFLOP = 8.25  # shiftset's matrix products for one photo; plain open_clip has 8.8
SAMPLE = {"cpu": 768, "cuda": 8192}
DEVICES = ["cuda", "cpu"] if torch.cuda.is_available() else ["cpu"]


def precisions(device: str) -> list[str]:
    return ["float32"] + ["auto"] * (pick_dtype(torch.device(device), "auto") != torch.float32)


def show(work: str, ours: object, peer: object = "", note: str = "") -> None:
    ratio = f"{peer.seconds / ours.seconds:.2f}x" if isinstance(peer, Timed) and isinstance(ours, Timed) else ""
    print(f"| {work} | {ours} | {peer} | {ratio} | {note} |", flush=True)


class Races:
    def __init__(self, standin: StandIn, folder: Path) -> None:
        self.standin, self.folder = standin, folder
        self.embedding: dict[str, tuple[Timed, float, Timed]] = {}  # on the CPU: ours, our start-up, the peer's
        self.clustering: Timed | None = None

    def photos(self, device: str) -> Path:
        """Stand-in photos, enlarged to iNaturalist's 500 × 375."""
        if not (folder := self.folder / device).exists():
            paths = self.standin.photos.drop_duplicates("sha256")["path"].sample(SAMPLE[device] + 1, random_state=0)
            for number, path in enumerate(paths):
                file = folder / (f"photos/{number % 2}/{number:05}.jpg" if number else "warm.jpg")
                file.parent.mkdir(parents=True, exist_ok=True)
                ImageOps.fit(open_photo(self.standin.tree / path), (500, 375)).save(file, quality=95)
        return folder

    @cached_property
    def real_size(self) -> tuple[Workspace, Timed]:
        work = scaled.build(self.standin, self.folder, CHORDATES, 100_000 - CHORDATES, 90_000)
        os.sync()
        first = timed("shiftset", "run", "audit", cwd=work.root)
        chordates = Features(work.features)["embedding"][StandIn.open(work.root).photos["included"]]
        np.save(self.folder / "chordates.npy", chordates)
        np.save(self.folder / "points.npy", np.random.default_rng(0).permutation(chordates)[:POINTS])
        return work, first

    def embed(self) -> None:
        for device in DEVICES:
            for precision in precisions(device):
                folder, count = self.photos(device), SAMPLE[device]
                peer, _ = contender("peer_embed", device, precision, cwd=folder)
                ours, facts = contender("our_embed", device, precision, cwd=folder)
                exact, *others = (
                    np.load(folder / f"{name}.npy") for name in ("peer-float32", "ours", f"peer-{precision}")
                )
                cosines = [(exact * other).sum(axis=1).min() for other in others]
                assert cosines[0] >= 0.999, cosines
                note = f"{count / ours.seconds:.1f} photos/s; least cosine {cosines[0]:.4f} (peer {cosines[1]:.4f})"
                if device == "cpu":
                    top = contender("ceiling", precision, cwd=folder)[1]["gflops"]
                    note += f"; {count / ours.seconds * GFLOP / top:.0%} of {top:.0f} GFLOP/s"
                    self.embedding[precision] = ours, facts["start"], peer
                show(f"embedding {count} photos, {device}, {precision}", ours, peer, note)

    def cluster(self) -> None:
        _ = self.real_size
        self.clustering, theirs = contender("peer_cluster", cwd=self.folder)
        runs = sorted(
            (contender("our_cluster", seed, cwd=self.folder) for seed in range(5)), key=lambda run: run[0].seconds
        )
        excess = [facts["squares"] / theirs["squares"] - 1 for _, facts in runs]
        assert all(facts["smallest"] >= 2000 for _, facts in runs)
        note = f"sum of squares {min(excess):+.3%} to {max(excess):+.3%} over five seeds"
        show("clustering 23,660 × 512", runs[2][0], self.clustering, note)

    def manifests(self) -> None:
        """Everything but embedding is run at full size. Embedding is scaled up from its sample."""
        if not self.embedding:
            self.embed()
        if not self.clustering:
            self.cluster()
        first, (rest, _) = self.real_size[1], contender("peer_walk_and_clean", cwd=self.folder)
        for precision, (ours, start, peer) in self.embedding.items():
            total = first.seconds + start + ours.seconds * (CHORDATES + FAR) / SAMPLE["cpu"]
            theirs = rest.seconds + self.clustering.seconds + peer.seconds * CHORDATES / SAMPLE["cpu"]
            peaks = max(first.gigabytes, ours.gigabytes), max(rest.gigabytes, peer.gigabytes, self.clustering.gigabytes)
            note = f"{first.seconds:.0f} s besides embedding, the audit included"
            show(f"tree to manifests, {precision}", Timed(total, peaks[0], ""), Timed(theirs, peaks[1], ""), note)

    def commands(self) -> None:
        def median(*command: object, cwd: Path) -> Timed:
            return sorted((timed(*command, cwd=cwd) for _ in range(5)), key=lambda run: run.seconds)[2]

        work = self.real_size[0]
        (self.folder / "dvc.yaml").write_text(
            "stages:\n  recipe:\n    cmd: echo > done\n    deps: [val]\n    outs: [done]\n"
        )
        (self.folder / ".gitignore").write_text("/*/\n!/.dvc/\n")
        (self.folder / ".dvc").mkdir()
        (self.folder / ".dvc/config").write_bytes((work.root / ".dvc/config").read_bytes())
        timed("git", "init", cwd=self.folder)
        peer = median("dvc", "repro", cwd=self.folder)
        show("no-op run, 100,000 files", median("shiftset", "run", "audit", cwd=work.root), peer)
        show("no-op dvc repro, 100,000 files", median("dvc", "repro", "audit", cwd=work.root), peer)
        show(
            "new split value to audited manifests",
            timed("shiftset", "run", "audit", "-S", "split.n_seen_negatives=3", cwd=work.root),
        )
        show("shiftset --help", median("shiftset", "--help", cwd=work.root))

        paths, random = Benchmark(work.root).rows()[["path"]], np.random.default_rng(0)
        paths.assign(probability=random.random(len(paths)), ood_score=random.random(len(paths))).to_csv(
            work.root / "p.csv"
        )
        show(f"shiftset score, {len(paths):,} rows", median("shiftset", "score", "p.csv", cwd=work.root))

        species, added = (
            next(self.folder.glob("val/*_Aves_*")),
            sorted(self.photos("cpu").glob("photos/*/*"))[: CHORDATES // 100],
        )
        for photo in added:
            (species / photo.name).hardlink_to(photo)
        more = timed("shiftset", "run", "embed", cwd=work.root)
        show(f"{len(added)} more photos", more, note=re.search(r"[\d,]+ photos embedded", more.output)[0])

    def epoch(self) -> None:
        for device in DEVICES:
            for precision in precisions(device):
                ours, peer = (
                    contender(name, device, precision, cwd=self.photos(device))[0]
                    for name in ("our_epoch", "peer_epoch")
                )
                show(f"an epoch of {SAMPLE[device]} photos, {device}, {precision}", ours, peer)

    def scoring(self) -> None:
        ours, peer = (contender(name, cwd=self.folder)[0] for name in ("our_scoring", "peer_scoring"))
        gap = np.abs(np.load(self.folder / "ours.npy") - np.load(self.folder / "peer.npy")).max()
        assert gap < 1e-5, gap
        show("five metrics, 8,500 photos, 1,000 draws", ours, peer, f"largest difference {gap:.0e}")


if __name__ == "__main__":
    print("| Work | shiftset | Peer | Ratio | Check |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        races = Races(StandIn.open(Path(sys.argv[1])), Path(scratch))
        for race in sys.argv[2:] or ("embed", "cluster", "manifests", "commands", "epoch", "scoring"):
            getattr(races, race)()
