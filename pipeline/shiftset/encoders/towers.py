"""A loaded image model, whichever library it comes from, and the tower that shiftset runs in its place."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from shiftset.encoders.preprocessing import Framing
from shiftset.encoders.runtime import Fields
from shiftset.schema.features import Arrays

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


class ImageModel:
    def __init__(
        self, model: nn.Module, transform: Callable[[Image.Image], Tensor], framing: Framing, normalise: Normalise
    ) -> None:
        """`transform` is the library's own preprocessing, and `framing` and `normalise` are shiftset's equivalent."""
        self.model = model.eval().requires_grad_(False)
        self.transform = transform
        self.framing = framing
        self.normalise = normalise

    def tower(self, prompts: Arrays) -> nn.Module:
        """The module that shiftset runs, from framed pixels to the fields of the feature store."""
        normalise, model = with_exact_inputs(self.normalise, self.model, self.framing.size)
        return nn.Sequential(normalise, self.fields_of(model, prompts)).eval()

    def fields_of(self, model: nn.Module, prompts: Arrays) -> nn.Module:
        return Embedding(model)

    @torch.inference_mode()
    def reference(self, pictures: list[Image.Image], prompts: Arrays) -> Fields:
        """The right result: that of the model's own library, in float32 on the CPU."""
        return Embedding(self.model)(torch.stack([self.transform(picture) for picture in pictures]))

    def text(self, texts: list[str]) -> np.ndarray:
        """Unit-length embeddings, one row for each text."""
        raise TypeError("This model has no text tower.")


class Embedding(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Fields:
        output = self.model(inputs)
        if isinstance(output, tuple):  # a captioning model, such as CoCa, returns its patch tokens after the embedding
            output = output[0]
        return {"embedding": functional.normalize(output.float(), dim=-1)}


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
