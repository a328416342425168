"""A timm classifier with its own head, preprocessing and names of classes, from safetensors weights alone."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import shorten
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from torch import Tensor, nn

from shiftset.encoders.drawings import made_up_pictures
from shiftset.encoders.hardware import pick_device
from shiftset.encoders.libraries import timm_framing
from shiftset.encoders.runtime import Check, Fields, one_thread, start_runner
from shiftset.encoders.towers import Normalise
from shiftset.io.errors import ShiftsetError, suggest
from shiftset.io.machine import cores

FILES = ("config.json", "model.safetensors")
BATCH = 4  # photos
# Of the spread of a photo's logits. Sixteen bits and the quicker resizing seldom move a lead by half as much.
CLOSE_CALL = 0.15


class TimmClassifier:
    """It runs as shiftset's encoders do. A close call is made again by timm itself, so the answers are timm's."""

    def __init__(self, name: str, device: str, otherwise: str) -> None:
        self.model = _load(_folder_of(name, otherwise))
        self.classes = _class_names(self.model)
        preprocessing = timm.data.resolve_model_data_config(self.model)
        self.transform = timm.data.create_transform(**preprocessing)
        self.framing = timm_framing(preprocessing)
        tower = nn.Sequential(Normalise(preprocessing["mean"], preprocessing["std"]), _Logits(self.model)).eval()
        pictures = made_up_pictures()
        trial = Check(self.framing.stack(pictures), lambda: {"logits": self._by_timm(pictures)})
        self.runner = start_runner(name, tower, pick_device(device), "float", BATCH, trial)

    def __call__(self, images: list[Image.Image]) -> Tensor:
        """(photos, classes) logits."""
        batches = [images[start : start + BATCH] for start in range(0, len(images), BATCH)]
        with one_thread(), ThreadPoolExecutor(cores(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            logits = torch.cat(list(pool.map(lambda batch: self.runner(self.framing.stack(batch))["logits"], batches)))
            best, second = logits.topk(2, dim=1).values.T
            close = torch.nonzero(best - second < CLOSE_CALL * logits.std(dim=1).clamp(min=1)).ravel().tolist()
            for row, exact in zip(close, pool.map(lambda row: self._by_timm([images[row]]), close)):
                logits[row] = exact[0]
        return logits

    @torch.no_grad()
    def _by_timm(self, images: list[Image.Image]) -> Tensor:
        return self.model(torch.stack([self.transform(image) for image in images]))


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Fields:
        return {"logits": self.model(inputs).float()}


def _folder_of(name: str, otherwise: str) -> Path:
    """A folder with FILES, which are downloaded if `name` is a published model's."""
    if (folder := Path(name.removeprefix("local-dir:")).expanduser()).is_dir():
        if missing := [file for file in FILES if not (folder / file).is_file()]:
            raise ShiftsetError(
                f"{folder} lacks {' and '.join(missing)}, and shiftset never unpickles other weights. "
                "Write both with `timm.models._hub.save_for_hf(model, folder, safe_serialization=True)`."
            )
        return folder
    if name.startswith("hf-hub:"):
        repository = name.removeprefix("hf-hub:")
    elif name in (published := timm.list_pretrained()) or name in timm.list_models(pretrained=True, include_tags=False):
        repository = timm.models.resolve_pretrained_cfg(name).hf_hub_id
    else:
        close = "" if Path(name).suffix in (".csv", ".parquet") or "/" in name else f" {suggest(name, published)}"
        raise ShiftsetError(f"{name} is no file or folder, and timm has no weights of that name.{close} {otherwise}")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return [Path(hf_hub_download(repository, file)) for file in FILES][0].parent  # noqa: RUF015
    except Exception as error:  # the hub has many kinds
        raise ShiftsetError(
            f"Cannot get {' and '.join(FILES)} of {name}: {shorten(str(error), 200)} "
            "Connect to the network once, or give a folder that has them."
        ) from error


def _load(folder: Path) -> Any:
    try:
        model = timm.create_model(f"local-dir:{folder}", pretrained=True)
    except Exception as error:  # JSON, safetensors and timm each have their own kinds
        raise ShiftsetError(
            f"{folder} is no timm model ({type(error).__name__}: {shorten(str(error), 200)}). "
            "For another library's model, write a function and give it as FILE.py:FUNCTION."
        ) from error
    if model.num_classes < 2:
        raise ShiftsetError(f"{folder} is an encoder, with no classes to choose from. Give a classifier.")
    return model.eval().requires_grad_(False)


def _class_names(model: Any) -> list[str] | None:
    """Those of its config.json, or else ImageNet's."""
    if names := model.pretrained_cfg.get("label_names"):
        return [str(names[str(place)] if isinstance(names, dict) else names[place]) for place in range(len(names))]
    if subset := timm.data.infer_imagenet_subset(model):
        info = timm.data.ImageNetInfo(subset)
        return [info.index_to_description(place, detailed=False) for place in range(model.num_classes)]
    return None
