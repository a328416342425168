"""The paper's two networks. Both take (batch, height, width, 3) uint8.

`forward` is the pass that training differentiates, and `outputs` gives what is recorded for each photo.
"""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from shiftset.io.errors import ShiftsetError, suggest

PIXEL_NOISE = 0.1  # standard deviation of the VAE's Gaussian likelihood
FIRST_LOG_VARIANCE = -4  # of its latents; starting with little noise lets a short run learn shapes
LOG_VARIANCES = (-12, 6)  # the range that they are held in, so that their exponential stays finite in any precision
DECODER_CHANNELS = (256, 128, 64, 32, 32, 32)  # five doublings, so the first map is a thirty-second of the image


CELLS = [(0, 0), (0, 1), (1, 0), (1, 1)]  # the (row, column) of a 2 × 2 map


def _backbone(name: str, size: int, pretrained: bool) -> tuple[Any, int]:
    """A timm model without its head, and the width of its features."""
    if ":" not in name and not timm.is_model(name):
        raise ShiftsetError(f"timm has no backbone called {name}. {suggest(name, timm.list_models())}")
    try:
        config = None if ":" in name else timm.get_pretrained_cfg(name)
        sized = {"img_size": size} if config and config.fixed_input_size else {}
        model = timm.create_model(name, pretrained=pretrained, num_classes=0, **sized)
        speed_up_small_maps(model)
        with torch.no_grad():
            return model, model.eval()(torch.zeros(1, 3, size, size)).shape[1]
    except Exception as error:  # the hub, the registry and the model each have their own kinds
        raise ShiftsetError(
            f"Cannot load the backbone {name} for {size} px images: {str(error).splitlines()[0]}\n"
            "Connect to the network once, or choose another backbone or size."
        ) from error


def _scaled(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float() / 255


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: str, size: int, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone, width = _backbone(backbone, size, pretrained)
        self.head = nn.Linear(width, classes)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.backbone.pretrained_cfg[name]).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        features = self.backbone((_scaled(pixels) - self.mean) / self.std)
        return {"features": features, "logits": self.head(features)}

    def outputs(self, pixels: Tensor) -> dict[str, Tensor]:
        return self(pixels)


class Vae(nn.Module):
    """An encoder trained from scratch, and five transposed convolutions that each double the size."""

    def __init__(self, backbone: str, size: int, latents: int) -> None:
        super().__init__()
        self.encoder, width = _backbone(backbone, size, pretrained=False)
        self.mean = nn.Linear(width, latents)
        self.log_variance = nn.Linear(width, latents)
        nn.init.constant_(self.log_variance.bias, FIRST_LOG_VARIANCE)
        side = size // 32
        channels = DECODER_CHANNELS
        layers = [nn.Linear(latents, channels[0] * side**2), nn.Unflatten(1, (channels[0], side, side))]
        for wide, narrow in pairwise(channels):
            layers += [nn.ConvTranspose2d(wide, narrow, 4, 2, 1), nn.LeakyReLU(), nn.BatchNorm2d(narrow)]
        self.decoder = nn.Sequential(*layers, nn.Conv2d(channels[-1], 3, 1), nn.Sigmoid())

    def reconstruct(self, pixels: Tensor) -> Tensor:
        """From the mean latent, so the same photo always gives the same picture. (batch, 3, height, width) in 0 … 1."""
        return self.decoder(self.mean(self.encoder(_scaled(pixels))))

    def outputs(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"error": (self.reconstruct(pixels) - _scaled(pixels)).square().mean(dim=(1, 2, 3))}

    def forward(self, pixels: Tensor) -> Tensor:
        """For each photo, the negative evidence lower bound per pixel value."""
        encoded = self.encoder(image := _scaled(pixels))
        mean = self.mean(encoded).float()
        log_variance = self.log_variance(encoded).float().clamp(*LOG_VARIANCES)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        misfit = (self.decoder(latent).float() - image).square().sum(dim=(1, 2, 3)) / (2 * PIXEL_NOISE**2)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1) / 2
        return (misfit + divergence) / image[0].numel()


Network = Classifier | Vae


class Predictor(nn.Module):
    """A network whose forward pass is its `outputs`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.network.outputs(pixels)


class SmallMapConv2d(nn.Conv2d):
    """`nn.Conv2d`, made faster on a CPU where it meets a 2 × 2 map, as ResNet's last stage does at 64 px.

    Of the 36 products of such a 3 × 3 convolution, 20 are with padding. The other 16 make one plain matrix product.
    """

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
