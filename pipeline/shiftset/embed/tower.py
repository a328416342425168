"""open_clip's ViT forward pass, rearranged to be faster and to yield scene cues on the way.

The weights and the embedding are open_clip's. Three things differ:

- The last block works out the class token alone, since the embedding reads nothing else.
- Matrix products run in `dtype`, on weights packed once. The patch embedding, the residual stream and the norms stay
  in float32: a 16-bit patch embedding alone moves some photos to cosine 0.998.
- Each patch's value in the last block is projected as the class token is, which puts it in the space of the text
  embeddings (the idea of MaskCLIP, Zhou et al. 2022).
"""

import copy
from typing import Any

import torch
from open_clip.transformer import QuickGELU
from torch import Tensor
from torch.nn import functional

from shiftset.embed.hardware import has_onednn

QUICK_GELU = 1.702  # QuickGELU(x) = SiLU(1.702 x) / 1.702, so both factors can go into the weights
AREA_SHARPNESS = 200


class Linear:
    """x ↦ x Wᵀ + b, optionally followed by SiLU. On x86 it goes to oneDNN, which is fast on every maker's CPUs."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, silu: bool = False) -> None:
        self.dtype, self.silu, self.packed = dtype, silu, has_onednn(weight.device) and dtype != torch.float16
        self.weight, self.bias = weight.to(dtype).contiguous(), bias.to(dtype)
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 400)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self.packed:
            activation = "swish" if self.silu else "none"
            return torch.ops.mkldnn._linear_pointwise(x.contiguous(), self.weight, self.bias, activation, [], "")
        result = functional.linear(x, self.weight, self.bias)
        return functional.silu(result, inplace=True) if self.silu else result


class Block:
    def __init__(self, block: Any, dtype: torch.dtype, last: bool) -> None:
        attention, mlp = block.attn, block.mlp
        self.heads, self.norm_1, self.norm_2 = attention.num_heads, block.ln_1, block.ln_2
        weight, bias, width = attention.in_proj_weight, attention.in_proj_bias, mlp.c_fc.in_features
        skip = width if last else 0
        self.query = Linear(weight[:width], bias[:width], dtype) if last else None
        self.inputs = Linear(weight[skip:], bias[skip:], dtype)
        self.mix = Linear(block.ls_1(attention.out_proj.weight.T).T, block.ls_1(attention.out_proj.bias), dtype)
        quick = isinstance(mlp.gelu, QuickGELU)
        factor = QUICK_GELU if quick else 1
        self.activation = torch.nn.Identity() if quick else mlp.gelu
        self.widen = Linear(mlp.c_fc.weight * factor, mlp.c_fc.bias * factor, dtype, silu=quick)
        self.narrow = Linear(block.ls_2(mlp.c_proj.weight.T).T / factor, block.ls_2(mlp.c_proj.bias), dtype)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Update (batch, tokens, width) in place. Also return the attention's values."""
        normed = self.norm_1(x)
        parts = list(self.inputs(normed).split(x.shape[-1], dim=-1))
        if self.query:
            x, parts = x[:, :1], [self.query(normed[:, :1]), *parts]
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        x += self.mix(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        x += self.narrow(self.activation(self.widen(self.norm_2(x))))
        return x, parts[2]


class Tower:
    def __init__(self, visual: Any, animals: Tensor, scenery: Tensor, device: torch.device, dtype: torch.dtype) -> None:
        visual = visual if device.type == "cpu" else copy.deepcopy(visual).to(device)
        self.size, self.patch, self.grid = visual.image_size[0], visual.patch_size[0], visual.grid_size[0]
        mean, std = (torch.tensor(visual.preprocess_cfg[key], device=device) for key in ("mean", "std"))
        self.mean = mean * 255
        kernel = (visual.conv1.weight.permute(0, 2, 3, 1) / (std * 255)).flatten(1)
        self.patches = Linear(kernel, kernel.new_zeros(len(kernel)), torch.float32)
        self.class_token, self.positions = visual.class_embedding, visual.positional_embedding
        self.first_norm, self.last_norm, self.projection = visual.ln_pre, visual.ln_post, visual.proj
        blocks = visual.transformer.resblocks
        self.blocks = [Block(block, dtype, last=block is blocks[-1]) for block in blocks]
        self.texture_after = max(1, min(round(len(blocks) * 2 / 3), len(blocks) - 1))
        self.dense = Linear(visual.proj.T, visual.proj.new_zeros(visual.proj.shape[1]), dtype)
        self.animals, self.scenery = animals.to(device), scenery.to(device)
        ring, width = torch.ones(self.grid, self.grid, device=device), max(1, round(self.grid / 7))
        ring[width:-width, width:-width] = 0
        self.ring = (ring / ring.sum()).reshape(-1, 1)

    @torch.inference_mode()
    def __call__(self, views: Tensor) -> dict[str, Tensor]:
        """From (batch, size, size, 3) uint8 to the fields of the feature store, pixels aside."""
        side = self.grid * self.patch
        patches = views[:, :side, :side].reshape(-1, self.grid, self.patch, self.grid, self.patch * 3).transpose(2, 3)
        x = patches.reshape(len(views), self.grid**2, -1).float()
        x = self.patches(x.sub_(self.mean.repeat(self.patch**2)))
        x = self.first_norm(torch.cat([self.class_token.expand(len(x), 1, -1), x], dim=1) + self.positions)
        for depth, block in enumerate(self.blocks, 1):
            x, values = block(x)
            if depth == self.texture_after:
                texture = (functional.layer_norm(x[:, 1:], x.shape[-1:]) * self.ring).sum(dim=1)
        dense = self.dense(self.last_norm(self.blocks[-1].mix(values[:, 1:]).float()))
        dense = functional.normalize(dense.float(), dim=-1)
        margin = (dense @ self.animals.T).amax(dim=-1) - (dense @ self.scenery.T).amax(dim=-1)
        return {
            "embedding": functional.normalize(self.last_norm(x[:, 0]) @ self.projection, dim=-1),
            "surround": (dense * self.ring).sum(dim=1).half(),
            "texture": texture.half(),
            "area": torch.sigmoid(AREA_SHARPNESS * margin).mean(dim=1),
        }
