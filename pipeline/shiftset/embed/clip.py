"""Loading an open_clip model, never with random weights, and embedding text with it."""

import copy
import logging
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer

from shiftset.core.arrays import unit
from shiftset.core.errors import ShiftsetError, suggest

SUPPORTED = "Choose one of open_clip's own ViTs, such as ViT-B-32-quickgelu, ViT-B-16 or ViT-L-14."


@lru_cache(maxsize=1)
def load_clip(name: str, pretrained: str | None) -> Any:
    if ":" in name:  # hf-hub: and local-dir: models carry their own weights
        pretrained = None
    else:
        _check_choice(name, pretrained)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        model = open_clip.create_model_from_pretrained(name, pretrained, return_transform=False)
    except Exception as error:  # the hub, the file system and the loader each have their own kinds
        raise ShiftsetError(
            f"Cannot load the weights of {name} ({pretrained or 'its own'}): {str(error).splitlines()[0]}\n"
            "Connect to the network once, or set embed.pretrained to a checkpoint file."
        ) from error
    _check_tower(name, model.visual)
    return model.eval().requires_grad_(False)


def encode_text(name: str, pretrained: str | None, texts: list[str]) -> np.ndarray:
    """Unit-length embeddings, one row for each text."""
    model, tokens = load_clip(name, pretrained), open_clip.get_tokenizer(name)(texts)
    causal = getattr(model, "attn_mask", None) is not None and model.text_pool_type == "argmax"
    lengths = tokens.argmax(dim=1) + 1 if causal else torch.full([len(texts)], tokens.shape[1])
    order = lengths.argsort(stable=True)
    with torch.inference_mode():
        parts = []
        for rows in order.split(32):
            length = int(lengths[rows].max())
            parts.append((_shortened(model, length) if causal else model).encode_text(tokens[rows, :length]))
    return unit(torch.cat(parts)[order.argsort()].numpy())


def _shortened(model: Any, length: int) -> Any:
    """The model with a shorter context. Under a causal mask the padding changes nothing, and is most of the work."""
    short = copy.copy(model)
    short._parameters = model._parameters | {"positional_embedding": model.positional_embedding[:length]}
    short._buffers = model._buffers | {"attn_mask": model.attn_mask[:length, :length]}
    return short


def _check_choice(name: str, pretrained: str | None) -> None:
    config = open_clip.get_model_config(name)
    if config is None:
        raise ShiftsetError(f"embed.model: open_clip has no {name}. {suggest(name, open_clip.list_models())}")
    vision = config.get("vision_cfg", {})
    if "timm_model_name" in vision or not isinstance(vision.get("layers"), int):
        raise ShiftsetError(f"embed.model: scene features need patch tokens, which {name} does not give. {SUPPORTED}")
    if pretrained and Path(pretrained).is_file():
        return
    tags = open_clip.list_pretrained_tags_by_model(name)
    if not pretrained or not (weights := open_clip.get_pretrained_cfg(name, pretrained)):
        raise ShiftsetError(
            f"embed.pretrained: {pretrained or 'null'} is neither a file nor weights of {name}, "
            f"and shiftset never runs on random weights. {suggest(pretrained or '', tags)}"
        )
    if weights.get("quick_gelu", False) != config.get("quick_gelu", False):
        right = f"{name}-quickgelu" if weights.get("quick_gelu") else name.replace("-quickgelu", "")
        raise ShiftsetError(f"The {pretrained} weights give wrong embeddings in {name}. Set embed.model to {right}.")


def _check_tower(name: str, visual: Any) -> None:
    plain = (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and visual.image_size[0] == visual.image_size[1]
        and visual.preprocess_cfg["resize_mode"] == "shortest"
        and all(type(block) is ResidualAttentionBlock for block in visual.transformer.resblocks)
    )
    if not plain:
        raise ShiftsetError(
            f"embed.model: scene features need a plain ViT that reads a centre crop into a class token, "
            f"and {name} is not one. {SUPPORTED}"
        )
