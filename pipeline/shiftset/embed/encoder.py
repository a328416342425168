"""What a worker does, as a thread here or a process elsewhere: decode a few photos once, and run encoders on them."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import cosine_similarity

from shiftset.core import images
from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Arrays
from shiftset.embed.hardware import pick_dtype
from shiftset.embed.job import Job, Photo, Result
from shiftset.hardware import is_out_of_memory, pick_device

MIN_COSINE = 0.999  # with the library's own float32 result, in the check at start-up
CARD_BATCH = 64
Forward = Callable[[Tensor], dict[str, Tensor]]  # from a batch of inputs to fields of the feature store
View = tuple[Tensor, Arrays]  # one photo's input, and the fields that are stored without the network's help


class Network(Protocol):
    """A loaded model. Each family has one kind."""

    cpu_batch: int

    def view(self, image: Image.Image) -> View:
        """Preprocess a decoded photo."""

    def reference(self, inputs: Tensor) -> Tensor:
        """The embeddings as the model's own library computes them, in float32 on the CPU."""

    def on(self, device: torch.device, dtype: torch.dtype, prompts: Arrays) -> Forward:
        """The forward pass that shiftset runs."""

    def text(self, texts: list[str]) -> np.ndarray:
        """Unit-length embeddings, one row for each text."""


class Encoder:
    """A network on a device, in the fastest precision that reproduces its library's result."""

    def __init__(self, network: Network, job: Job) -> None:
        self.network, self.job, self.name = network, job, job.spec.model
        self.device = pick_device(job.device)
        self.batch = network.cpu_batch if self.device.type == "cpu" else CARD_BATCH
        self.turn: Any = nullcontext() if self.device.type == "cpu" else threading.Lock()  # threads share one card
        self.dtype = pick_dtype(self.device, job.spec.precision)
        if self.dtype != torch.float32:
            self.forward = network.on(self.device, self.dtype, job.prompts)
            if not (fault := self._fault()):
                return
            say(f"{self.name} runs in float32, since in sixteen bits {fault}.")
        self.forward, self.dtype = self.float32, torch.float32
        if fault := self._fault():
            raise ShiftsetError(
                f"shiftset cannot run {self.name} on {self.device}: {fault}. "
                "Check its weights and its size, or choose another model."
            )

    @cached_property
    def float32(self) -> Forward:
        return self.network.on(self.device, torch.float32, self.job.prompts)

    def __call__(self, views: list[View]) -> Arrays:
        """Sixteen bits can overflow on a rare photo, which is then embedded again in float32."""
        inputs = torch.stack([tensor for tensor, _ in views])
        with self.turn:
            arrays = self._in_batches(self.forward, inputs)
            if (broken := _not_finite(arrays)).any():
                for name, rows in self._in_batches(self.float32, inputs[broken]).items():
                    arrays[name][broken] = rows
        if _not_finite(arrays).any():
            raise ShiftsetError(
                f"{self.name} gives values that are not finite, even in float32, so its weights are probably damaged. "
                "Get them again, or choose another model."
            )
        return arrays | {name: np.stack([stored[name] for _, stored in views]) for name in views[0][1]}

    def _in_batches(self, forward: Forward, inputs: Tensor) -> Arrays:
        """Every batch is padded to one shape, since matrix products round differently with their shape."""
        parts: list[dict[str, Tensor]] = []
        done = 0
        while done < len(inputs):
            size = self.batch
            try:
                batch = inputs[done : done + size].to(self.device)
                padded = torch.cat([batch, batch.new_zeros(size - len(batch), *batch.shape[1:])])
                parts.append({name: rows[: len(batch)].cpu() for name, rows in forward(padded).items()})
                done += len(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise ShiftsetError(
                        f"{self.device} has too little memory for {self.name}. Free some, or choose a smaller model."
                    ) from error
                self.batch = size // 2
        return {name: torch.cat([part[name] for part in parts]).numpy() for name in parts[0]}

    def _fault(self) -> str:
        """How the forward pass fails to give the library's own embedding of a made-up picture, or ""."""
        colours = torch.randint(256, (9, 9, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
        picture = Image.fromarray(colours.numpy()).resize((256, 256), Image.Resampling.BILINEAR)
        inputs = self.network.view(picture)[0][None]
        try:
            ours, theirs = self.forward(inputs.to(self.device))["embedding"].cpu(), self.network.reference(inputs)
        except (RuntimeError, AssertionError, ValueError) as error:  # timm asserts that a size suits the model
            return "it fails: " + str(error).partition("\n")[0]
        cosine = cosine_similarity(ours, theirs).item()
        return "" if cosine >= MIN_COSINE else f"it strays from its library's own result (cosine {cosine:.4f})"


def embed_photos(encoders: Sequence[Encoder], photos: list[Photo]) -> list[Result]:
    """A result for each encoder. One decoded photo is held at a time."""
    results = [Result() for _ in encoders]
    views: list[list[View]] = [[] for _ in encoders]
    for photo in photos:
        try:
            image = _decode(photo)
        except images.Unreadable as problem:
            for place in photo.jobs:
                results[place].problems[photo.sha256] = str(problem)
            continue
        for place in photo.jobs:
            results[place].hashes.append(photo.sha256)
            views[place].append(encoders[place].network.view(image))
    for encoder, result, own_views in zip(encoders, results, views):
        if own_views:
            result.arrays = encoder(own_views)
    return results


def _decode(photo: Photo) -> Image.Image:
    file, box = images.without_box(photo.path)
    data = images.read_bytes(file)
    if images.view_hash(hashlib.sha256(data).hexdigest(), box) != photo.sha256:
        raise ShiftsetError(f"{file} has changed since it was listed. Run `shiftset scan` again.")
    return images.view(images.decode(data), box)


def _not_finite(arrays: Arrays) -> np.ndarray:
    """(photos,) bool: whether any field of the photo holds a NaN or an infinity."""
    return ~np.all([np.isfinite(rows).reshape(len(rows), -1).all(axis=1) for rows in arrays.values()], axis=0)
