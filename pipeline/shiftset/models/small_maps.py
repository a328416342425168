"""A faster way on a CPU for the 3 × 3 convolutions that meet a 2 × 2 map, as ResNet's last stage does at 64 px.

Of the 36 products of such a convolution, 20 are with padding. The other 16 make one plain matrix product.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

CELLS = [(0, 0), (0, 1), (1, 0), (1, 1)]  # the (row, column) of a 2 × 2 map


class SmallMapConv2d(nn.Conv2d):
    """The same weights and the same result as `nn.Conv2d`."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.device.type != "cpu" or maps.shape[2:] != (2, 2):
            return super().forward(maps)
        taps = self.weight.permute(0, 2, 3, 1).flatten(1, 2).unbind(1)  # nine of (out, in), row by row

        def tap(to_cell: tuple[int, int], from_cell: tuple[int, int]) -> Tensor:
            row, column = (1 + source - target for source, target in zip(from_cell, to_cell))
            return taps[3 * row + column]

        cells = maps.permute(0, 2, 3, 1).flatten(1)  # (photos, 4 × in)
        outputs = [functional.linear(cells, torch.cat([tap(to, each) for each in CELLS], dim=1)) for to in CELLS]
        return torch.stack(outputs, dim=1).unflatten(1, (2, 2)).permute(0, 3, 1, 2)


def speed_up_small_maps(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_plain_3x3(layer):
            layer.__class__ = SmallMapConv2d


def _is_plain_3x3(layer: nn.Conv2d) -> bool:
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    usual = layer.groups == 1 and layer.bias is None and layer.padding_mode == "zeros"
    return usual and shape == ((3, 3), (1, 1), (1, 1), (1, 1))
