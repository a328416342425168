"""The judge: a plain open_clip ViT, which yields scene cues beside its embedding."""

from typing import Any

import torch
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from shiftset.encoders.libraries import ClipModel
from shiftset.encoders.runtime import Fields
from shiftset.encoders.spec import Spec
from shiftset.io.errors import ShiftsetError
from shiftset.schema.features import Arrays

TEXTURE_DEPTH = 2 / 3  # the share of the blocks after which patches still describe their own surface
RING_WIDTH = 1 / 7  # the outer share of each side that counts as surroundings: one patch of ViT-B/32's seven
AREA_SHARPNESS = 200  # twice CLIP's own temperature, so that a patch counts as nearly all animal or nearly none


class Judge(ClipModel):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if not _is_plain(self.model):
            raise ShiftsetError(
                f"embed.model: scene features need a plain ViT that reads a centre crop into a class token, and "
                f"{self.name} is not one. Choose one of open_clip's own ViTs, such as ViT-B-32-quickgelu."
            )

    def fields_of(self, model: nn.Module, prompts: Arrays) -> nn.Module:
        return SceneCues(model, torch.tensor(prompts["animals"]), torch.tensor(prompts["scenery"]))

    @torch.inference_mode()
    def reference(self, pictures: list[Image.Image], prompts: Arrays) -> Fields:
        """open_clip has no scene cues, so theirs is the result of plain torch in float32."""
        cues = self.tower(prompts)(self.framing.stack(pictures))
        return cues | super().reference(pictures, prompts)


class SceneCues(nn.Module):
    """open_clip's forward pass, on its own layers, with two departures.

    - The last block works out the class token alone, since the embedding reads nothing else.
    - Each patch's value in the last block is projected as the class token is, which puts it in the space of the text
      embeddings (the idea of MaskCLIP, Zhou et al. 2022).
    """

    animals: Tensor  # (prompts, D)
    scenery: Tensor  # (prompts, D)
    ring: Tensor  # (patches, 1): equal weights on the outer patches, which add up to 1

    def __init__(self, visual: Any, animals: Tensor, scenery: Tensor) -> None:
        super().__init__()
        self.visual = visual
        blocks = len(visual.transformer.resblocks)
        self.texture_after = max(1, min(round(blocks * TEXTURE_DEPTH), blocks - 1))
        for name, values in {"animals": animals, "scenery": scenery, "ring": _ring(visual.grid_size[0])}.items():
            self.register_buffer(name, values)

    def forward(self, inputs: Tensor) -> Fields:
        *early_blocks, last_block = self.visual.transformer.resblocks
        tokens = textured = self._first_tokens(inputs)  # (photos, 1 + patches, width)
        for depth, block in enumerate(early_blocks, 1):
            tokens = tokens + block.ls_1(block.attn(block.ln_1(tokens)))  # one product gives query, key and value
            tokens = tokens + block.ls_2(block.mlp(block.ln_2(tokens)))
            if depth == self.texture_after:
                textured = tokens
        textures = functional.layer_norm(textured[:, 1:], self.visual.class_embedding.shape)

        normed = last_block.ln_1(tokens)
        class_token = tokens[:, :1] + last_block.ls_1(last_block.attention(normed[:, :1], normed, normed))
        class_token = class_token + last_block.ls_2(last_block.mlp(last_block.ln_2(class_token)))
        patches = self._project(_values(last_block, normed[:, 1:]))  # (photos, patches, D)

        animal_lead = (patches @ self.animals.T).amax(dim=-1) - (patches @ self.scenery.T).amax(dim=-1)
        return {
            "embedding": self._project(class_token[:, 0]),
            "surround": (patches * self.ring).sum(dim=1),
            "texture": (textures * self.ring).sum(dim=1),
            "area": torch.sigmoid(AREA_SHARPNESS * animal_lead.float()).mean(dim=1),
        }

    def _first_tokens(self, inputs: Tensor) -> Tensor:
        patches = self.visual.conv1(inputs).flatten(2).transpose(1, 2).float()
        class_token = self.visual.class_embedding.expand(inputs.shape[0], 1, -1)
        return self.visual.ln_pre(torch.cat([class_token, patches], dim=1) + self.visual.positional_embedding)

    def _project(self, tokens: Tensor) -> Tensor:
        """Tokens as unit vectors in the space of the text embeddings."""
        projected = self.visual.ln_post(tokens.float()) @ self.visual.proj
        return functional.normalize(projected.float(), dim=-1)


def _values(block: Any, normed: Tensor) -> Tensor:
    """What the block's attention would give each token if it attended to itself alone."""
    weight, bias = block.attn.in_proj_weight.chunk(3)[2], block.attn.in_proj_bias.chunk(3)[2]  # query, key, value
    return block.ls_1(block.attn.out_proj(functional.linear(normed, weight, bias)))


def _ring(grid: int) -> Tensor:
    outer = torch.ones(grid, grid)
    width = max(1, round(grid * RING_WIDTH))
    outer[width:-width, width:-width] = 0
    return (outer / outer.sum()).reshape(-1, 1)


def _is_plain(visual: Any) -> bool:
    return (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and visual.image_size[0] == visual.image_size[1]
        and visual.preprocess_cfg["resize_mode"] == "shortest"
        and all(type(block) is ResidualAttentionBlock for block in visual.transformer.resblocks)
    )
