"""shiftset's side of the races that leave start-up out. In the others it is the `shiftset` command."""

import sys
import tempfile
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

import numpy as np
import torch

from shiftset.encoders.embedder import Embedder
from shiftset.encoders.preprocessing import Framing
from shiftset.encoders.running import CARD_BATCH
from shiftset.encoders.spec import Photo
from shiftset.encoders.workers import batches_on_card, decoding_processes
from shiftset.io.hashes import hash_files
from shiftset.params import Embed
from shiftset.params.models import Encoder
from timing import run_contender


def listed(folder: str) -> dict[str, str]:
    files = sorted(map(str, Path(folder).absolute().glob("*/*")))
    return dict(zip(hash_files(files), files))


def embed(name: str, folder: str, device: str) -> float:
    """Into a cold cache, with scene cues and training images if `name` is the judge."""
    paths, warm_up = listed(folder), listed("warm-up")
    with tempfile.TemporaryDirectory() as cache:
        settings = Embed(device=device, cache=cache)
        embedder = Embedder(settings, None if name == settings.model else Encoder(name=name))
        embedder.collect(warm_up, list(warm_up))
        start = perf_counter()
        arrays, _ = embedder.collect(paths, list(paths))
        seconds = perf_counter() - start
    np.save("ours.npy", arrays["embedding"])
    return seconds


def feed(folder: str, device: str) -> float:
    """All that happens before the judge's forward pass on a card."""
    photos = [Photo(path, digest) for digest, path in listed(folder).items()]
    card = torch.zeros(1, device=device).device
    stub = SimpleNamespace(framing=Framing.square(224), is_judge=True, device=card, batch=CARD_BATCH["cuda"])
    start = perf_counter()
    fed = sum(len(batch.hashes) for batch in batches_on_card(stub, photos, decoding_processes(stub)))
    assert fed == len(photos)
    return perf_counter() - start


if __name__ == "__main__":
    run_contender(globals(), sys.argv[1:])
