"""A loaded image model, whichever library it comes from."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from shiftset.core.features import Arrays
from shiftset.embed.framing import Framing
from shiftset.embed.normalising import Normalise, with_exact_inputs
from shiftset.runtime.tower import Fields


class Network:
    cpu_batch = 4  # photos; the activations of larger batches no longer fit a CPU's cache

    def __init__(
        self, model: nn.Module, transform: Callable[[Image.Image], Tensor], framing: Framing, normalise: Normalise
    ) -> None:
        """`transform` is the library's own preprocessing, and `framing` and `normalise` are shiftset's equivalent."""
        self.model, self.transform = model.eval().requires_grad_(False), transform
        self.framing, self.normalise = framing, normalise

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
