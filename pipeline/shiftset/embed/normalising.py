"""From framed pixels to the floats that a model was trained on."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MIDDLE = 128  # levels, counted from here, are whole numbers that sixteen bits hold exactly


class Normalise(nn.Module):
    """From (photos, height, width, 3) uint8 to (photos, 3, height, width) float32."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], white: int = 255) -> None:
        """`mean` and `std` are shares of `white`."""
        super().__init__()
        self.register_buffer("mean", white * torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", white * torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std


def with_exact_inputs(normalise: Normalise, model: nn.Module, size: tuple[int, int]) -> tuple[Normalise, nn.Module]:
    """An equivalent pair, in which a model that starts with a patch embedding is given whole numbers.

    Normalised pixels lose levels in bfloat16, and CLIP sees the banding in a clear sky: that alone takes some photos to
    cosine 0.998. So the normalisation moves into the patch embedding of a copy, which shares all other weights.
    """
    if _patch_embedding(model, size) is None:
        return normalise, model
    twin = sharing_weights(model)
    patches = _patch_embedding(twin, size)
    assert patches is not None
    kernel = patches.weight / normalise.std  # (width, 3, patch height, patch width)
    offset = (kernel * (MIDDLE - normalise.mean)).sum(dim=(1, 2, 3))
    patches.weight = nn.Parameter(kernel, requires_grad=False)
    patches.bias = nn.Parameter(offset if patches.bias is None else offset + patches.bias, requires_grad=False)
    return Normalise([MIDDLE] * 3, [1] * 3, white=1), twin


def sharing_weights(model: nn.Module) -> nn.Module:
    """A copy whose layers can be replaced without touching the model, and that takes no memory for weights."""
    return copy.deepcopy(model, memo={id(weight): weight for weight in model.parameters()})


def _patch_embedding(model: nn.Module, size: tuple[int, int]) -> nn.Conv2d | None:
    """The model's one convolution of the photo itself, if it cuts the photo into tiles without any padding."""
    stems = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.in_channels == 3]
    if len(stems) != 1 or type(stem := stems[0]) is not nn.Conv2d:
        return None
    tiles = stem.kernel_size == stem.stride and stem.padding == (0, 0) and stem.groups == 1
    return stem if tiles and all(side % step == 0 for side, step in zip(size, stem.stride)) else None
