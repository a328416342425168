"""The judge: a plain open_clip ViT, which also yields scene cues and the training image."""

from typing import Any

import numpy as np
import torch
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer
from PIL import Image
from torch import Tensor

from shiftset.core import images
from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Arrays
from shiftset.embed.clip import encode_text, load_clip
from shiftset.embed.encoder import Forward, View
from shiftset.embed.spec import Spec
from shiftset.embed.tower import Tower


class Judge:
    cpu_batch = 8

    def __init__(self, spec: Spec) -> None:
        self.name, self.model = spec.model, load_clip(spec.model, spec.pretrained)
        self.visual = self.model.visual
        if not _is_plain(self.visual):
            raise ShiftsetError(
                f"embed.model: scene features need a plain ViT that reads a centre crop into a class token, and "
                f"{self.name} is not one. Choose one of open_clip's own ViTs, such as ViT-B-32-quickgelu."
            )

    def view(self, image: Image.Image) -> View:
        """The centre square as (size, size, 3) uint8, and the training image."""
        resample = Image.Resampling[self.visual.preprocess_cfg["interpolation"].upper()]
        square = images.square(image, self.visual.image_size[0], resample)
        return torch.from_numpy(np.array(square)), {"pixels": images.thumbnail(square)}

    @torch.inference_mode()
    def reference(self, inputs: Tensor) -> Tensor:
        mean, std = (torch.tensor(self.visual.preprocess_cfg[key]) for key in ("mean", "std"))
        return self.visual(((inputs / 255 - mean) / std).permute(0, 3, 1, 2))

    def on(self, device: torch.device, dtype: torch.dtype, prompts: Arrays) -> Forward:
        return Tower(self.visual, torch.tensor(prompts["animals"]), torch.tensor(prompts["scenery"]), device, dtype)

    def text(self, texts: list[str]) -> np.ndarray:
        return encode_text(self.model, self.name, texts)


def _is_plain(visual: Any) -> bool:
    return (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and visual.image_size[0] == visual.image_size[1]
        and visual.preprocess_cfg["resize_mode"] == "shortest"
        and all(type(block) is ResidualAttentionBlock for block in visual.transformer.resblocks)
    )
