"""Running a tower in torch: the way on a card, and the last resort on a CPU."""

import copy

import torch
from torch import Tensor, nn

from shiftset.runtime.tower import Fields, Forward


def in_torch(tower: nn.Module, device: torch.device, dtype: torch.dtype) -> Forward:
    autocast = dtype != torch.float32
    if next(tower.parameters()).device.type != device.type:
        tower = copy.deepcopy(tower).to(device)

    @torch.inference_mode()
    def forward(pixels: Tensor) -> Fields:
        with torch.autocast(device.type, dtype if autocast else None, enabled=autocast):
            return tower(pixels.to(device))

    return forward
