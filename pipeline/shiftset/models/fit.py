"""The training loop. Images stay on the device as uint8, and each epoch has a seed of its own, so it can resume."""

import math
import time
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.files import atomic
from shiftset.core.seeds import derive
from shiftset.models.networks import Batch, Network
from shiftset.models.schedule import Schedule

SAVE_EVERY = 30  # seconds


def fit(
    network: Network, train: Batch, val: Batch, schedule: Schedule, seed: int, checkpoint: Path, autocast: bool
) -> list[float]:
    """Leave `network` with the weights of the epoch of least loss on `val`, and return each epoch's loss there."""
    optimizer = torch.optim.Adam(network.parameters(), fused=train.pixels.device.type in ("cpu", "cuda"))
    losses, best = _resume(checkpoint, network, optimizer)
    saved = time.monotonic()
    with progress("Training", schedule.epochs, len(losses)) as advance:
        for epoch in range(len(losses), schedule.epochs):
            torch.manual_seed(derive(seed, epoch))
            run_epoch(network, optimizer, train, schedule, epoch, autocast)
            losses.append(_loss(network, val, schedule.batch_size))
            if not math.isfinite(losses[-1]):
                raise ShiftsetError(f"Training diverged in epoch {epoch + 1}. Lower the model's learning_rate.")
            if losses[-1] == min(losses):
                best = {name: value.clone() for name, value in network.state_dict().items()}
            if len(losses) == schedule.epochs:
                _save(checkpoint, losses, {"best": best})
            elif time.monotonic() - saved > SAVE_EVERY:
                moments = {str(number): state for number, state in optimizer.state_dict()["state"].items()}
                _save(checkpoint, losses, {"best": best, "now": network.state_dict(), **moments})
                saved = time.monotonic()
            advance(1)
    network.load_state_dict(best)
    return losses


def run_epoch(
    network: Network, optimizer: torch.optim.Optimizer, train: Batch, schedule: Schedule, epoch: int, autocast: bool
) -> None:
    pixels = train.pixels
    network.train()
    steps = max(1, min(math.ceil(len(pixels) / schedule.batch_size), len(pixels) // 2))
    for step, rows in enumerate(torch.randperm(len(pixels)).to(pixels.device).tensor_split(steps)):
        optimizer.param_groups[0]["lr"] = learning_rate(schedule, epoch + step / steps)
        images = augment(pixels, rows) if schedule.augment else pixels[rows]
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=autocast):
            loss = network.loss(Batch(images, train.targets[rows], train.environments[rows]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def learning_rate(schedule: Schedule, epoch: float) -> float:
    if schedule.halve_every:
        return schedule.learning_rate / 2 ** (epoch // schedule.halve_every)
    return schedule.learning_rate * (1 + math.cos(math.pi * epoch / schedule.epochs)) / 2


def augment(pixels: Tensor, rows: Tensor) -> Tensor:
    """Shift each image by up to an eighth, repeating its edge, and mirror half of them."""
    size, device = pixels.shape[1], pixels.device
    shifts = torch.randint(-(size // 8), size // 8 + 1, (2, len(rows), 1), device=device)
    down, across = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
    across = torch.where(torch.rand(len(rows), 1, device=device) < 0.5, across.flip(1), across)
    return pixels[rows[:, None, None], down[:, :, None], across[:, None, :]]


@torch.no_grad()
def _loss(network: Network, examples: Batch, size: int) -> float:
    network.eval()
    batches = [Batch(*parts) for parts in zip(*(values.split(size) for values in examples))]
    return sum(float(network.loss(batch)) * len(batch.targets) for batch in batches) / len(examples.targets)


def _save(path: Path, losses: list[float], groups: dict[str, dict[str, Tensor]]) -> None:
    flat = {f"{group}/{name}": value.contiguous() for group, values in groups.items() for name, value in values.items()}
    flat["losses/val"] = torch.tensor(losses, dtype=torch.float64)
    with atomic(path) as temporary:
        temporary.write_bytes(save(flat))


def _resume(path: Path, network: Network, optimizer: torch.optim.Optimizer) -> tuple[list[float], dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    with suppress(OSError, SafetensorError):
        for key, value in load_file(path).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value.clone()
    if not groups:
        return [], {}
    if "now" in groups:
        network.load_state_dict(groups["now"])
        moments, parameters = {}, list(network.parameters())
        for number in (int(group) for group in groups if group.isdigit()):  # fused Adam needs each weight's own layout
            like, stored = parameters[number], groups[str(number)]
            moments[number] = {k: v if k == "step" else torch.empty_like(like).copy_(v) for k, v in stored.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return groups["losses"]["val"].tolist(), groups["best"]
