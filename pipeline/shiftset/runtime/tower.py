"""A *tower* is a torch module from (photos, height, width, 3) uint8 to named tensors with a row for each photo."""

from collections.abc import Callable

from torch import Tensor

Fields = dict[str, Tensor]  # what a tower returns
Forward = Callable[[Tensor], Fields]  # a tower, compiled for a device
