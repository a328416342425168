"""Any image model, run as its library runs it."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.functional import center_crop

from shiftset.core.features import Arrays
from shiftset.core.images import MAX_ASPECT
from shiftset.embed.encoder import Forward, View


class PlainNetwork:
    cpu_batch = 1  # no architecture can then round a photo by its place in the batch

    def __init__(self, module: nn.Module, transform: Callable[[Image.Image], Tensor]) -> None:
        """`module` maps (batch, 3, height, width) to (batch, D), and `transform` is its evaluation transform."""
        self.module, self.transform = module.eval().requires_grad_(False), transform

    def view(self, image: Image.Image) -> View:
        longest = MAX_ASPECT * min(image.size)
        if max(image.size) > longest:  # resizing all of a very long image would take gigabytes
            image = center_crop(image, [min(image.height, longest), min(image.width, longest)])
        return self.transform(image), {}

    @torch.inference_mode()
    def reference(self, inputs: Tensor) -> Tensor:
        return self.module(inputs)

    def on(self, device: torch.device, dtype: torch.dtype, prompts: Arrays) -> Forward:
        autocast = dtype != torch.float32
        module = copy.deepcopy(self.module).to(device) if autocast or device.type != "cpu" else self.module
        for layer in module.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):  # autocast would convert their weights in every pass
                layer.to(dtype)

        @torch.inference_mode()
        def forward(inputs: Tensor) -> dict[str, Tensor]:
            with torch.autocast(device.type, dtype if autocast else None, enabled=autocast):
                embeddings = module(inputs)
            return {"embedding": nn.functional.normalize(embeddings.float(), dim=-1)}

        return forward

    def text(self, texts: list[str]) -> np.ndarray:
        raise TypeError("This model has no text tower.")
