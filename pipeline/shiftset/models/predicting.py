"""A trained network's outputs for any number of photos, in float32."""

from concurrent.futures import ThreadPoolExecutor

import torch

from shiftset.core.console import progress
from shiftset.core.features import Arrays
from shiftset.core.machine import cores
from shiftset.embed.framing import Framing
from shiftset.models.contract import Photos
from shiftset.models.networks import Network, Predictor
from shiftset.runtime.check import made_up_pictures
from shiftset.runtime.runner import Runner, Trial
from shiftset.runtime.tower import Fields

CPU_PIXELS, CARD_PIXELS = 64 * 64**2, 1024 * 64**2  # in a batch
PIXELS_LOADED = 4096 * 64**2  # decoded or read at a time: 50 MB


def predict(runner: Runner, photos: Photos, size: int) -> Arrays:
    parts: list[Fields] = []
    at_a_time = max(PIXELS_LOADED // size**2, runner.batch * cores())
    threads = cores() if runner.device.type == "cpu" else 1
    with ThreadPoolExecutor(threads) as pool, progress("Predicting", len(photos)) as advance:
        for start in range(0, len(photos), at_a_time):
            loaded = torch.from_numpy(photos.take(slice(start, start + at_a_time)).pixels(size))
            parts += pool.map(runner, loaded.split(runner.batch))
            advance(len(loaded))
    return {field: torch.cat([part[field] for part in parts]).numpy() for field in parts[0]}


def runner_for(name: str, network: Network, size: int, device: torch.device) -> Runner:
    predictor = Predictor(network).eval()
    pixels = Framing.square(size).stack(made_up_pictures())

    @torch.inference_mode()
    def reference() -> Fields:
        return {field: rows.cpu() for field, rows in predictor(pixels.to(device)).items()}

    batch = max(1, (CPU_PIXELS if device.type == "cpu" else CARD_PIXELS) // size**2)
    return Runner(name, predictor, device, "float32", batch, Trial(pixels, reference))
