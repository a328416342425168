"""Any timm model as a further encoder. Its embedding is what its classifier would read."""

from math import floor
from pathlib import Path
from typing import Any

import timm
from timm.models.vision_transformer import Attention, Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from shiftset.core.features import Arrays
from shiftset.embed.framing import Framing
from shiftset.embed.hub import read_config
from shiftset.embed.network import Embedding, Network
from shiftset.embed.normalising import Normalise
from shiftset.embed.spec import Spec
from shiftset.runtime.tower import Fields

FITS: dict[str, Any] = {"center": "shortest", "border": "longest", "squash": "squash"}  # by timm's crop_mode


class TimmNetwork(Network):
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
        super().__init__(model, transform, _framing(preprocessing), normalise)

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


def _framing(preprocessing: dict[str, Any]) -> Framing:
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
