"""A tower whose linear layers multiply whole numbers of eight bits, after SmoothQuant (Xiao et al. 2023).

The result is a torch module that rounds as such hardware does. OpenVINO turns it into int8 instructions, and
torch rounds alike on a CPU that lacks them. The ranges come from made-up pictures, so they depend on nobody's photos.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from shiftset.io.machine import cores

# Chosen by the cosine with float32 on 88 photos, for CLIP ViT-B/32 and DINOv2. The deeper a layer, the further photos
# reach beyond made-up pictures, and to clip costs far more than to round.
SMOOTHING = 0.65  # the share of a channel's range that moves into the weights
FIRST_HEADROOM, LAST_HEADROOM = 1.15, 1.75
SPARSE = 7  # the widest range over the median one, above which neurons are too unequal for one scale

LOWEST, HIGHEST = -128, 127
AT_A_TIME = 4  # pictures that a thread calibrates on


class Reach(NamedTuple):
    """Of each channel of a layer's inputs."""

    lowest: Tensor
    mean: Tensor
    highest: Tensor

    @classmethod
    def of(cls, tokens: Tensor) -> "Reach":
        return cls(tokens.amin(dim=0), tokens.mean(dim=0), tokens.amax(dim=0))

    @classmethod
    def of_all(cls, parts: list["Reach"]) -> "Reach":
        lowest, mean, highest = map(torch.stack, zip(*parts))
        return cls(lowest.amin(dim=0), mean.mean(dim=0), highest.amax(dim=0))

    @property
    def ranges(self) -> Tensor:
        return self.highest - self.lowest

    def is_of_neurons(self) -> bool:
        """After an activation, channels reach much further up than down."""
        return bool((self.highest - self.mean).median() > 2 * (self.mean - self.lowest).median())

    def is_sparse(self) -> bool:
        """A few neurons fire strongly here. In photos others will, and they say most about what is shown."""
        return self.is_of_neurons() and bool(self.ranges.max() > SPARSE * self.ranges.median())


class Observed(NamedTuple):
    reach: Reach
    weight: Tensor
    bias: Tensor | None


@dataclass(frozen=True)
class RoundedLayer:
    """A linear layer on inputs that are mapped, channel by channel, to whole numbers from LOWEST to HIGHEST."""

    gain: Tensor  # (inputs,)
    offset: Tensor  # (inputs,)
    weight: Tensor  # (outputs, inputs) int8
    weight_step: Tensor  # (outputs, 1)
    bias: Tensor  # (outputs,)

    @classmethod
    def fit(cls, reach: Reach, weight: Tensor, bias: Tensor | None, depth: float) -> "RoundedLayer":
        """`depth` runs from 0 at the tower's first layer to 1 at its last."""
        lowest, mean, highest = reach
        headroom = FIRST_HEADROOM + (LAST_HEADROOM - FIRST_HEADROOM) * depth**2
        dormant = reach.ranges.median().item() * (1 + depth if reach.is_of_neurons() else 1)  # photos may wake any
        ranges = reach.ranges.clamp(min=max(dormant, 1e-6))
        smoothed = ranges**SMOOTHING / weight.norm(dim=0).clamp(min=1e-6) ** (1 - SMOOTHING)
        below = ((mean - lowest) / smoothed).max().clamp(min=1e-6)
        above = ((highest - mean) / smoothed).max().clamp(min=1e-6)
        step = smoothed * headroom * (below + above) / (HIGHEST - LOWEST)
        rounded_mean = LOWEST + (HIGHEST - LOWEST) * below / (below + above)  # where every channel's mean lands

        scaled = weight * step
        weight_step = scaled.abs().amax(dim=1, keepdim=True).clamp(min=1e-20) / HIGHEST
        whole = (scaled / weight_step).round()
        exact_at_the_mean = functional.linear(mean, weight, bias) - rounded_mean * (whole * weight_step).sum(dim=1)
        return cls(1 / step, rounded_mean - mean / step, whole.to(torch.int8), weight_step, exact_at_the_mean)

    def __call__(self, inputs: Tensor) -> Tensor:
        rounded = torch.fake_quantize_per_tensor_affine(inputs * self.gain + self.offset, 1.0, 0, LOWEST, HIGHEST)
        return functional.linear(rounded, self.weight.float() * self.weight_step, self.bias)


class Int8Tower(nn.Module):
    def __init__(self, tower: nn.Module, pixels: Tensor) -> None:
        """`pixels` are the pictures to calibrate on. A sparse layer stays as it is, as does one of a single token."""
        super().__init__()
        self.tower = tower

        @torch.no_grad()
        def fit(number: int) -> RoundedLayer:
            torch.set_num_threads(1)
            _, weight, bias = parts[0][number]
            return RoundedLayer.fit(reaches[number], weight, bias, depth=number / max(reaches))

        with ThreadPoolExecutor(cores()) as pool:
            parts = list(pool.map(partial(_observe, tower), pixels.split(AT_A_TIME)))
            reaches = {number: Reach.of_all([part[number].reach for part in parts]) for number in parts[0]}
            dense = [number for number, reach in reaches.items() if not reach.is_sparse()]
            self.layers = dict(zip(dense, pool.map(fit, dense)))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        def rounded(number: int, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
            return self.layers[number](inputs) if number in self.layers else functional.linear(inputs, weight, bias)

        with _InPlaceOfLinear(rounded):
            return self.tower(pixels)


@torch.no_grad()
def _observe(tower: nn.Module, pixels: Tensor) -> dict[int, Observed]:
    """Each linear layer that is given many tokens of a picture, by its number."""
    observed = {}

    def linear(number: int, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if len(tokens := inputs.flatten(end_dim=-2)) > len(pixels):
            observed[number] = Observed(Reach.of(tokens), weight, bias)
        return functional.linear(inputs, weight, bias)

    torch.set_num_threads(1)
    with _InPlaceOfLinear(linear):
        tower(pixels)
    return observed


class _InPlaceOfLinear(TorchFunctionMode):
    """Hands each call of `linear` to a function, with its number. Models call it outside `nn.Linear` too."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function
        self.calls = 0

    def __torch_function__(self, called: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if called is not functional.linear:
            return called(*args, **kwargs or {})
        self.calls += 1
        return self.function(self.calls, *args, **kwargs or {})
