"""The training loop. Images stay on the device as uint8, and each epoch has a seed of its own, so it can resume."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import atomic
from shiftset.io.hashes import derive
from shiftset.io.machine import keep_freed_memory
from shiftset.models.objectives import Batch, Objective
from shiftset.params.models import Schedule

SAVE_EVERY = 30  # seconds


class Tensors(NamedTuple):
    train: Batch
    val: Batch
    unlabelled: Tensor  # (photos, height, width, 3) uint8; none unless the method adapts


def fit(
    objective: Objective, photos: Tensors, schedule: Schedule, seed: int, autocast: bool, checkpoint: Path
) -> list[float]:
    """Leave `objective` with the weights of the epoch of least loss on val.csv, and return each epoch's loss there."""
    keep_freed_memory()
    fused = photos.unlabelled.device.type in ("cpu", "cuda")
    optimizer = torch.optim.Adam(objective.parameters(), weight_decay=schedule.weight_decay, fused=fused)
    losses, best = _resume(checkpoint, objective, optimizer)
    saved = time.monotonic()
    with progress("Epochs trained", schedule.epochs, len(losses)) as advance:
        for epoch in range(len(losses), schedule.epochs):
            torch.manual_seed(derive(seed, epoch))
            run_epoch(objective, optimizer, photos, schedule, epoch, autocast)
            losses.append(_validation_loss(objective, photos.val, schedule.batch_size, autocast))
            if not math.isfinite(losses[-1]):
                raise ShiftsetError(f"Training diverged in epoch {epoch + 1}. Lower the model's learning_rate.")
            if losses[-1] == min(losses):
                best = {name: value.clone() for name, value in objective.state_dict().items()}
            if len(losses) == schedule.epochs:
                _save(checkpoint, losses, {"best": best})
            elif time.monotonic() - saved > SAVE_EVERY:
                moments = {str(number): state for number, state in optimizer.state_dict()["state"].items()}
                _save(checkpoint, losses, {"best": best, "now": objective.state_dict(), **moments})
                saved = time.monotonic()
            advance(1)
    objective.load_state_dict(best)
    return losses


def run_epoch(
    objective: Objective,
    optimizer: torch.optim.Optimizer,
    photos: Tensors,
    schedule: Schedule,
    epoch: int,
    autocast: bool,
) -> None:
    train = photos.train
    device = photos.unlabelled.device
    count = len(train.targets)
    steps = max(1, min(math.ceil(count / schedule.batch_size), count // 2))  # batch normalisation needs two photos
    order = draw_by_shares(train.shares.cpu())

    # The unlabelled photos have random numbers of their own, so every method sees plain training's labelled batches.
    aside = torch.Generator(device).manual_seed(derive(torch.initial_seed(), "unlabelled", epoch))

    def images(pixels: Tensor, rows: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return augment(pixels, rows, generator) if schedule.augment else pixels[rows]

    objective.train()
    for step, rows in enumerate(order.to(device).tensor_split(steps)):
        epochs_done = epoch + step / steps
        optimizer.param_groups[0]["lr"] = learning_rate(schedule, epochs_done)
        batch = Batch(images(train.pixels, rows), *(values[rows] for values in train[1:]))
        unlabelled = photos.unlabelled
        if len(unlabelled):
            drawn = torch.randint(len(unlabelled), (len(rows),), generator=aside, device=device)
            unlabelled = images(unlabelled, drawn, aside)
        with torch.autocast(device.type, torch.bfloat16, enabled=autocast, cache_enabled=False):  # as graphs need
            loss = objective.training_loss(
                batch, unlabelled, epochs_done / schedule.epochs, 1 / (steps * schedule.epochs)
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def draw_by_shares(shares: Tensor) -> Tensor:
    """An epoch's rows in random order, each as often as its share asks to within one: systematic resampling."""
    count = len(shares)
    shuffled = torch.randperm(count)
    ends = shares[shuffled].double().cumsum(dim=0)
    ticks = (torch.arange(count).double() + torch.rand(1)) / count * ends[-1]
    return shuffled[torch.searchsorted(ends, ticks)][torch.randperm(count)]


def learning_rate(schedule: Schedule, epoch: float) -> float:
    if schedule.halve_every:
        return schedule.learning_rate / 2 ** (epoch // schedule.halve_every)
    return schedule.learning_rate * (1 + math.cos(math.pi * epoch / schedule.epochs)) / 2


def augment(pixels: Tensor, rows: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Shift each image by up to an eighth, repeating its edge, and mirror half of them."""
    size = pixels.shape[1]
    device = pixels.device
    farthest = size // 8
    shifts = torch.randint(-farthest, farthest + 1, (2, len(rows), 1), generator=generator, device=device)
    down, across = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
    mirrored = torch.rand(len(rows), 1, generator=generator, device=device) < 0.5
    across = torch.where(mirrored, across.flip(1), across)
    return pixels[rows[:, None, None], down[:, :, None], across[:, None, :]]


@torch.no_grad()
def _validation_loss(objective: Objective, val: Batch, batch_size: int, autocast: bool) -> float:
    objective.eval()
    batches = [Batch(*parts) for parts in zip(*(values.split(batch_size) for values in val))]
    with torch.autocast(val.pixels.device.type, torch.bfloat16, enabled=autocast):
        losses = torch.cat([objective.losses(batch) for batch in batches])
    return objective.validation_loss(*(values.cpu().numpy() for values in (losses.float(), val.shares, val.groups)))


def _save(path: Path, losses: list[float], groups: dict[str, dict[str, Tensor]]) -> None:
    flat = {f"{group}/{name}": value.contiguous() for group, values in groups.items() for name, value in values.items()}
    flat["losses/val"] = torch.tensor(losses, dtype=torch.float64)
    with atomic(path) as temporary:
        temporary.write_bytes(save(flat))


def _resume(
    path: Path, objective: Objective, optimizer: torch.optim.Optimizer
) -> tuple[list[float], dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    with suppress(OSError, SafetensorError):
        for key, value in load_file(path).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value.clone()
    if not groups:
        return [], {}
    if "now" in groups:
        objective.load_state_dict(groups["now"])
        moments = {}
        parameters = list(objective.parameters())
        for number in (int(group) for group in groups if group.isdigit()):  # fused Adam needs each weight's own layout
            like = parameters[number]
            stored = groups[str(number)]
            moments[number] = {k: v if k == "step" else torch.empty_like(like).copy_(v) for k, v in stored.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return groups["losses"]["val"].tolist(), groups["best"]
