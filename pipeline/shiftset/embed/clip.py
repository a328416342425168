"""Loading an open_clip model, never with random weights, and embedding text with it."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from torch import Tensor

from shiftset.core.machine import cores
from shiftset.runtime.precision import one_thread


def load_clip(name: str, pretrained: str | None, size: int | None = None) -> Any:
    if ":" in name:  # hf-hub: and local-dir: models carry their own weights
        pretrained = None
    preprocessing = _published_preprocessing(name) if pretrained and Path(pretrained).is_file() else {}
    model = open_clip.create_model_from_pretrained(
        name, pretrained, force_image_size=size, return_transform=False, **preprocessing
    )
    return model.eval().requires_grad_(False)


def encode_text(model: Any, name: str, texts: list[str]) -> np.ndarray:
    """Unit-length embeddings. Each text goes alone through one thread, so that its bytes depend on nothing else."""
    causal = getattr(model, "attn_mask", None) is not None and model.text_pool_type == "argmax"

    @torch.inference_mode()
    def encode(tokens: Tensor) -> Tensor:
        torch.set_num_threads(1)
        if not causal:
            return model.encode_text(tokens, normalize=True)
        length = int(tokens.argmax()) + 1  # the end of the text has the highest number
        return _shortened(model, length).encode_text(tokens[:, :length], normalize=True)

    with one_thread(), ThreadPoolExecutor(cores()) as pool:
        return torch.cat(list(pool.map(encode, open_clip.get_tokenizer(name)(texts).split(1)))).numpy()


def _shortened(model: Any, length: int) -> Any:
    """The model with a shorter context. Under a causal mask the padding changes nothing, and is most of the work."""
    short = copy.copy(model)
    short._parameters = model._parameters | {"positional_embedding": model.positional_embedding[:length]}
    short._buffers = model._buffers | {"attn_mask": model.attn_mask[:length, :length]}
    return short


def _published_preprocessing(name: str) -> dict[str, Any]:
    """What all published weights of an architecture agree on. open_clip would give any checkpoint file OpenAI's."""
    published = [open_clip.get_pretrained_cfg(name, tag) for tag in open_clip.list_pretrained_tags_by_model(name)]
    agreed = {}
    for key in ("mean", "std", "interpolation", "resize_mode"):
        values = {weights.get(key) for weights in published}
        if len(values) == 1:
            agreed[f"image_{key}"] = values.pop()
    return agreed
