"""Building, training and running the networks."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shiftset.core.console import progress
from shiftset.core.features import Arrays
from shiftset.core.files import remove, sha256
from shiftset.core.params import Params, Schedule
from shiftset.core.seeds import derive
from shiftset.embed.hardware import pick_device, pick_dtype
from shiftset.train import fit, networks
from shiftset.train.inputs import Inputs
from shiftset.train.networks import Classifier, Network, Vae


def build(settings: dict[str, Any], classes: int, device: str, weights: Arrays | None = None) -> Network:
    """The network that a model's settings describe, with the given weights or its starting ones."""
    network: Any
    if "latents" in settings:
        network = Vae(settings["backbone"], settings["size"], settings["latents"])
    else:
        network = Classifier(settings["backbone"], settings["size"], classes, settings["alpha"], weights is None)
    if weights is not None:
        network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
    return network.to(pick_device(device), memory_format=torch.channels_last)


def train(
    inputs: Inputs, schedule: Schedule, params: Params, number: int, checkpoints: Path
) -> tuple[Network, list[float]]:
    """Train seed `number`, or pick up a run on the same photos, settings and code, finished or not."""
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(seed := derive(params.seed, "train", number))
    network = build(schedule.model_dump(), len(inputs.classes), params.embed.device)
    device = next(network.parameters()).device
    sixteen = pick_dtype(device, params.embed.precision)
    reduced = sixteen == torch.bfloat16 or (sixteen == torch.float16 and _has_bfloat16(device))

    parts = [inputs.of(name).query("classes >= 0") for name in ("train", "val")]
    arrays = [(inputs.pixels(rows, schedule.size), rows["classes"].to_numpy(np.int64)) for rows in parts]
    code = [sha256(str(module.__file__)) for module in (fit, networks)]
    identity = hashlib.sha256(json.dumps([schedule.model_dump(), seed, reduced, code]).encode())
    for pixels, classes in arrays:
        identity.update(pixels.data)
        identity.update(classes.tobytes())
    checkpoint = checkpoints / f"{number}-{identity.hexdigest()[:16]}.safetensors"
    for outdated in {*checkpoints.glob(f"{number}-*"), *checkpoints.glob(".*")} - {checkpoint}:
        remove(outdated)
    train, val = ((torch.from_numpy(pixels).to(device), torch.tensor(classes).to(device)) for pixels, classes in arrays)
    return network, fit.fit(network, train, val, schedule, seed, checkpoint, reduced)


@torch.inference_mode()
def predict(network: Network, count: int, size: int, load: Callable[[slice], np.ndarray]) -> Arrays:
    """The network's outputs, in float32, for `count` photos that `load` gives a batch at a time."""
    device, parts = next(network.eval().parameters()).device, []
    batch = max(8, 64 * 64**2 // size**2) * (1 if device.type == "cpu" else 8)
    with progress("Predicting", count) as advance:
        for start in range(0, count, 16 * batch):
            for pixels in torch.from_numpy(load(slice(start, start + 16 * batch))).split(batch):
                parts.append(
                    {name: values.cpu().numpy() for name, values in network.outputs(pixels.to(device)).items()}
                )
                advance(len(pixels))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@torch.inference_mode()
def reconstruct(network: Vae, pixels: np.ndarray) -> np.ndarray:
    pictures = network.eval().reconstruct(torch.from_numpy(pixels).to(next(network.parameters()).device))
    return (pictures * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def weights_of(network: torch.nn.Module) -> Arrays:
    return {name: values.cpu().numpy() for name, values in network.state_dict().items()}


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
