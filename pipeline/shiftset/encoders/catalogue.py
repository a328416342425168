"""From the name of an encoder to its spec and its loaded model, or to a refusal that says what was meant."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from textwrap import shorten
from typing import Any

import open_clip
import timm

from shiftset.encoders.judge import Judge
from shiftset.encoders.libraries import ClipModel, TimmModel, read_config, timm_config
from shiftset.encoders.runtime import one_thread
from shiftset.encoders.spec import JUDGE, Spec, weights_identity
from shiftset.encoders.towers import ImageModel
from shiftset.io.errors import ShiftsetError, suggest
from shiftset.io.machine import releases
from shiftset.params.models import Encoder

# timm lists DINOv2 at 518 px. Its authors evaluate classification at 224 px, which has under a fifth of the patches.
DINOV2_LISTED, DINOV2_SIZE = 518, 224


NETWORKS: dict[str, Callable[[Spec], ImageModel]] = {JUDGE: Judge, "timm": TimmModel, "open_clip": ClipModel}


def look_up(encoder: Encoder, precision: str) -> Spec:
    """Choose the library, and settle the tag and the size so that the record keeps its meaning."""
    name, pretrained = encoder.name, encoder.pretrained
    if name.startswith(("hf-hub:", "local-dir:")):
        if pretrained:
            raise ShiftsetError(f"{name} brings its own weights. Leave out `pretrained: {pretrained}`.")
        family, config = _stored_config(name)
    elif _is_open_clips(name, pretrained):
        family = "open_clip"
        config = open_clip.get_model_config(name)
        _check_clip_weights(name, pretrained, "the encoder's name")
    elif timm.is_model(name):
        pretrained = _timm_weights(name, pretrained)
        family = "timm"
        config = timm_config(name)
    else:
        raise ShiftsetError(f"Neither timm nor open_clip has a model called {name}. {_suggest_name(name)}")

    spec = Spec(
        name, pretrained, precision, weights_identity(name, pretrained), family, encoder.size, False, encoder.zoom
    )
    if family == "open_clip":
        return replace(spec, reads_text=_has_own_tokenizer(config))
    if "dinov2" in config["architecture"] and config["input_size"][-1] == DINOV2_LISTED:
        return replace(spec, size=encoder.size or DINOV2_SIZE)
    return spec


def check_judge(name: str, pretrained: str | None) -> None:
    if ":" in name:
        return
    config = open_clip.get_model_config(name)
    if config is None:
        raise ShiftsetError(f"embed.model: open_clip has no {name}. {suggest(name, open_clip.list_models())}")
    vision = config.get("vision_cfg", {})
    if "timm_model_name" in vision or not isinstance(vision.get("layers"), int):
        raise ShiftsetError(
            f"embed.model: scene features need patch tokens, which {name} does not give. "
            "Choose one of open_clip's own ViTs, such as ViT-B-32-quickgelu, ViT-B-16 or ViT-L-14."
        )
    _check_clip_weights(name, pretrained, "embed.model")


def _is_open_clips(name: str, pretrained: str | None) -> bool:
    """A few names, such as convnext_base, are in both libraries. They mean timm's unless the tag is open_clip's."""
    if name not in open_clip.list_models():
        return False
    return not timm.is_model(name) or pretrained in open_clip.list_pretrained_tags_by_model(name)


def _stored_config(name: str) -> tuple[str, dict[str, Any]]:
    """The library and its description of a repository or a folder. One that serves both goes to open_clip."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return "open_clip", read_config(name, "open_clip_config.json")["model_cfg"]
    except Exception:  # the hub and the file system each have their own kinds
        try:
            return "timm", timm_config(name)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise ShiftsetError(
                f"{name} offers neither open_clip's open_clip_config.json nor timm's config.json "
                f"({type(error).__name__}: {cause}). Check the name. The hub needs the network once."
            ) from error


def _check_clip_weights(name: str, pretrained: str | None, setting: str) -> None:
    if pretrained and Path(pretrained).is_file():
        return
    if not pretrained or not (weights := open_clip.get_pretrained_cfg(name, pretrained)):
        raise _no_weights(name, pretrained, open_clip.list_pretrained_tags_by_model(name))
    if weights.get("quick_gelu", False) != open_clip.get_model_config(name).get("quick_gelu", False):
        right = f"{name}-quickgelu" if weights.get("quick_gelu") else name.replace("-quickgelu", "")
        raise ShiftsetError(f"The {pretrained} weights give wrong embeddings in {name}. Set {setting} to {right}.")


def _timm_weights(name: str, pretrained: str | None) -> str | None:
    """The checkpoint file, or the tag unless the name holds it, as in `resnet50.a1_in1k`."""
    architecture, _, named_tag = name.partition(".")
    tags = [full.partition(".")[2] for full in timm.list_pretrained(f"{architecture}.*")]
    if named_tag and named_tag not in tags:
        raise _no_weights(architecture, named_tag, tags)
    if pretrained and Path(pretrained).is_file():
        return pretrained
    if named_tag:
        if pretrained:
            raise ShiftsetError(f"{name} names its weights, and {pretrained} is no file. Leave out `pretrained`.")
        return None
    tag = pretrained or timm_config(name).get("tag")
    if tag not in tags:
        raise _no_weights(name, pretrained, tags)
    return tag


def _no_weights(name: str, typed: str | None, tags: list[str]) -> ShiftsetError:
    return ShiftsetError(
        f"pretrained: {typed or 'null'} is neither a file nor weights of {name}, "
        f"and shiftset never runs on random weights. {suggest(typed or '', tags)}"
    )


def _suggest_name(name: str) -> str:
    if Path(name).is_dir():
        return f"Did you mean local-dir:{name}?"
    if Path(name).is_file():
        return "Name the architecture, and give the file as `pretrained`."
    if "/" in name and name.replace("/", "-") not in open_clip.list_models():
        return f"Did you mean hf-hub:{name.rpartition(':')[2]}?"
    known = [*timm.list_pretrained(), *timm.list_models(pretrained=False), *open_clip.list_models()]
    containing = [full for full in timm.list_pretrained() + open_clip.list_models() if name.lower() in full.lower()]
    return suggest(name, containing or known)


def _has_own_tokenizer(config: dict[str, Any]) -> bool:
    """Whether the text tower reads CLIP's tokens. The others, such as SigLIP's, need packages that shiftset lacks."""
    text = config.get("text_cfg") or {}
    return bool(text) and not any(text.get(key) for key in ("hf_model_name", "hf_tokenizer_name", "tokenizer_type"))


@lru_cache(maxsize=1)
def load_network(spec: Spec) -> ImageModel:
    releases.add(load_network.cache_clear)
    if spec.family == JUDGE:
        check_judge(spec.model, spec.pretrained)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        with one_thread():  # loading can resample the position embeddings
            return NETWORKS[spec.family](spec)
    except (ShiftsetError, MemoryError):
        raise
    except Exception as error:  # the hub, the file system and the loaders each have their own kinds
        cause = shorten(str(error), 300)
        at_size = f" at {spec.size} px" if spec.size else ""
        raise ShiftsetError(
            f"Cannot load the weights of {spec.model} ({spec.pretrained or 'its own'}){at_size}: {cause}\n"
            "Connect to the network once, or give as `pretrained` a checkpoint file that fits the model."
        ) from error
