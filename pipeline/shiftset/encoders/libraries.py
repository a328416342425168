"""Any open_clip or timm model as an encoder, never with random weights."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from math import floor
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import timm
import torch
from huggingface_hub import hf_hub_download
from open_clip.transform import PreprocessCfg, image_transform_v2
from timm.layers import to_2tuple
from timm.models.vision_transformer import Attention, Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from shiftset.encoders.preprocessing import Framing
from shiftset.encoders.runtime import Fields, one_thread
from shiftset.encoders.spec import Spec
from shiftset.encoders.towers import Embedding, ImageModel, Normalise
from shiftset.io.machine import cores
from shiftset.schema.features import Arrays

FITS: dict[str, Any] = {"center": "shortest", "border": "longest", "squash": "squash"}  # by timm's crop_mode
TEXT_BATCH, TOKEN_STEP = 8, 4  # texts; a batch's length in tokens is a multiple of the step


def read_config(name: str, filename: str) -> dict[str, Any]:
    """A JSON file that lies beside the model's weights."""
    source, _, place = name.partition(":")
    if source == "local-dir":
        path = Path(place, filename)
    else:
        repository, _, revision = place.partition("@")
        path = Path(hf_hub_download(repository, filename, revision=revision or None))
    return json.loads(path.read_bytes())


def load_clip(name: str, pretrained: str | None, size: int | None = None) -> Any:
    if ":" in name:  # hf-hub: and local-dir: models carry their own weights
        pretrained = None
    preprocessing = _published_preprocessing(name) if pretrained and Path(pretrained).is_file() else {}
    model = open_clip.create_model_from_pretrained(
        name, pretrained, force_image_size=size, return_transform=False, **preprocessing
    )
    return model.eval().requires_grad_(False)


def encode_text(model: Any, name: str, texts: list[str]) -> np.ndarray:
    """Unit-length embeddings. A text sets its batch's shape and has one thread, so its bytes depend on nothing else."""
    tokens = open_clip.get_tokenizer(name)(texts)
    causal = getattr(model, "attn_mask", None) is not None and model.text_pool_type == "argmax"
    needed = tokens.argmax(dim=1) + 1 if causal else torch.tensor(tokens.shape[1]).expand(len(texts))  # up to its end
    lengths = (TOKEN_STEP * torch.ceil(needed / TOKEN_STEP)).int().clamp(max=tokens.shape[1])
    batches = [rows for each in lengths.unique() for rows in torch.where(lengths == each)[0].split(TEXT_BATCH)]

    @torch.inference_mode()
    def encode(rows: Tensor) -> Tensor:
        torch.set_num_threads(1)
        length = int(lengths[rows[0]])
        padded = tokens[rows.repeat(TEXT_BATCH)[:TEXT_BATCH], :length]
        return (_shortened(model, length) if causal else model).encode_text(padded, normalize=True)[: len(rows)]

    with one_thread(), ThreadPoolExecutor(cores()) as pool:
        return torch.cat(list(pool.map(encode, batches)))[torch.cat(batches).argsort()].numpy()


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


class ClipModel(ImageModel):
    def __init__(self, spec: Spec) -> None:
        self.name = spec.model
        self.clip = load_clip(spec.model, spec.pretrained, spec.size)
        config = PreprocessCfg(**self.clip.visual.preprocess_cfg)
        size = to_2tuple(config.size)
        interpolation = "bilinear" if config.interpolation == "bilinear" else "bicubic"  # "random" is for training
        framing = Framing(size, size, config.resize_mode, interpolation, (config.fill_color,) * 3)
        transform = image_transform_v2(config, is_train=False)
        super().__init__(self.clip.visual, transform, framing, Normalise(config.mean, config.std))

    def text(self, texts: list[str]) -> np.ndarray:
        return encode_text(self.clip, self.name, texts)


class TimmModel(ImageModel):
    def __init__(self, spec: Spec) -> None:
        """The classifier goes after loading: told to drop it, timm also lets any missing weight stay random."""
        is_file = spec.pretrained and Path(spec.pretrained).is_file()
        name = f"{spec.model}.{spec.pretrained}" if spec.pretrained and not is_file else spec.model
        config = timm_config(name)
        options = _from_checkpoint(str(spec.pretrained), config) if is_file else {}
        if spec.size and config.get("fixed_input_size"):  # a ViT is built for one size; a ResNet takes any
            options["img_size"] = spec.size
        model = timm.create_model(name, pretrained=True, **options)
        model.reset_classifier(0)
        preprocessing = timm.data.resolve_model_data_config(model, {"img_size": spec.size})
        transform = timm.data.create_transform(**preprocessing, is_training=False)
        normalise = Normalise(preprocessing["mean"], preprocessing["std"])
        super().__init__(model, transform, timm_framing(preprocessing), normalise)

    def fields_of(self, model: Any, prompts: Arrays) -> nn.Module:
        return ClassTokenViT(model) if _reads_class_token(model) else Embedding(model)


class ClassTokenViT(nn.Module):
    """timm's forward pass, on its own layers, for a ViT whose embedding reads the class token alone.

    The last block works out only that token. Its `attention` to the patches shows where the subject is.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Fields:
        model = self.model
        *early_blocks, last = model.blocks
        tokens = model.norm_pre(model._pos_embed(model.patch_embed(inputs)))
        for block in early_blocks:
            tokens = block(tokens)

        attn = last.attn
        by_head = attn.qkv(last.norm1(tokens)).unflatten(-1, (3, attn.num_heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, values = by_head.unbind()  # each (photos, heads, tokens, width)
        attention = (attn.q_norm(queries[:, :, :1]) @ attn.k_norm(keys).transpose(2, 3) * attn.scale).softmax(dim=-1)
        attended = attn.proj(attn.norm((attention @ values).transpose(1, 2).flatten(2)))
        class_token = tokens[:, :1] + last.ls1(attended)
        class_token = class_token + last.ls2(last.mlp(last.norm2(class_token)))
        return {
            "embedding": functional.normalize(model.forward_head(model.norm(class_token)).float(), dim=-1),
            "attention": attention.float().mean(dim=(1, 2))[:, model.num_prefix_tokens :],
        }


def _reads_class_token(model: Any) -> bool:
    if type(model) is not VisionTransformer or model.global_pool != "token" or type(model.blocks[-1]) is not Block:
        return False
    return type(attn := model.blocks[-1].attn) is Attention and getattr(attn, "gate", None) is None


def timm_framing(preprocessing: dict[str, Any]) -> Framing:
    _, height, width = preprocessing["input_size"]
    scaled = floor(height / preprocessing["crop_pct"]), floor(width / preprocessing["crop_pct"])
    border = tuple(round(255 * value) for value in preprocessing["mean"])
    fit = FITS[preprocessing["crop_mode"]]
    return Framing((height, width), scaled, fit, preprocessing["interpolation"], border)


def timm_config(name: str) -> dict[str, Any]:
    """The architecture and the preprocessing that go with a name, read without the weights."""
    if ":" not in name:
        return timm.models.resolve_pretrained_cfg(name).to_dict() | {"architecture": name.partition(".")[0]}
    stored = read_config(name, "config.json")
    return stored.get("pretrained_cfg", stored) | {"architecture": stored["architecture"]}


def _from_checkpoint(path: str, config: dict[str, Any]) -> dict[str, Any]:
    """Options that load every weight from a file, which may have been trained on any number of classes."""
    weights = timm.models.load_state_dict(path)
    if not weights:  # timm would fall back to the published weights
        raise ValueError(f"{path} holds no weights")
    classifier = config.get("classifier") or ""
    layer = classifier if isinstance(classifier, str) else classifier[0]  # a distilled model has two
    classes = len(weights.get(f"{layer}.weight", ()))
    overlay = {"state_dict": weights, "num_classes": classes, "label_offset": 0}
    return {"num_classes": classes, "pretrained_cfg_overlay": overlay}
