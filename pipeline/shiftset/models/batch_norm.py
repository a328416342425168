"""Adapting a trained network by normalising with the target's statistics (AdaBN; Li et al. 2016). No weight changes.

Each layer's mean and variance become (1 − s) times training's plus s times those of the n unlabelled photos, where
s = λ n / (n + 16). The 16 is the prior of Schneider et al. (2020), which keeps a handful of photos from deciding.
Unlike in either paper, all photos then get these statistics: a stored model is not told where a photo comes from.
"""

import math

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

PRIOR = 16  # photos


def running_statistics(network: nn.Module) -> list[Tensor]:
    return [values for name, values in network.named_buffers() if name.endswith(("running_mean", "running_var"))]


@torch.no_grad()
def adapt_batch_norm(network: nn.Module, unlabelled: Tensor, weight: float, batch_size: int) -> None:
    """`unlabelled` is (photos, height, width, 3) uint8, in random order and at least two."""
    count = len(unlabelled)
    trained = [values.clone() for values in running_statistics(network)]
    update_bn(unlabelled.tensor_split(min(math.ceil(count / batch_size), count // 2)), network)
    for values, before in zip(running_statistics(network), trained):
        values.copy_(before.lerp(values, weight * count / (count + PRIOR)))
