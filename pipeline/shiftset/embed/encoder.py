"""What a worker does, as a thread here or a process elsewhere: read, decode and embed a few photos."""

import hashlib
import threading
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, interpolate

from shiftset.core.console import warn
from shiftset.core.errors import ShiftsetError
from shiftset.core.images import Unreadable, read_bytes
from shiftset.embed.clip import SUPPORTED, load_clip
from shiftset.embed.decoders import DECODERS, Views
from shiftset.embed.hardware import pick_device, pick_dtype
from shiftset.embed.job import Job, Photo, Result
from shiftset.embed.tower import Tower

MIN_COSINE = 0.999
_loading = threading.Lock()


class Encoder:
    def __init__(self, job: Job) -> None:
        visual = load_clip(job.model, job.pretrained).visual
        self.device, self.decode = pick_device(job.device), DECODERS[job.decoder]
        self.pinned = self.device.type == "cuda" and job.decoder == "device"
        self.interpolation = visual.preprocess_cfg["interpolation"]
        self.batch = 8 if self.device.type == "cpu" else 64
        self.turn: Any = nullcontext() if self.device.type == "cpu" else threading.Lock()  # threads share one card
        animals, scenery = torch.tensor(job.animals), torch.tensor(job.scenery)
        for dtype in dict.fromkeys([pick_dtype(self.device, job.precision), torch.float32]):
            self.tower, self.dtype = Tower(visual, animals, scenery, self.device, dtype), dtype
            if self._agrees_with(visual):
                return
            warn(f"{job.model} in {dtype} on {self.device} strays from open_clip's own result.")
        raise ShiftsetError(f"embed.model: shiftset cannot reproduce the forward pass of {job.model}. {SUPPORTED}")

    def __call__(self, photos: list[Photo]) -> Result:
        result, files = Result(), {}
        for path, expected in photos:
            try:
                files[expected] = data = read_bytes(path)
            except Unreadable as problem:
                result.problems[expected] = str(problem)
                continue
            if hashlib.sha256(data).hexdigest() != expected:
                raise ShiftsetError(f"{path} has changed since it was listed. Run `shiftset scan` again.")
        views: list[Views] = []
        decoded = self.decode(list(files.values()), self.tower.size, self.interpolation, self.device)
        for digest, item in zip(files, decoded):
            if isinstance(item, Unreadable):
                result.problems[digest] = str(item)
            else:
                result.hashes.append(digest)
                views.append(item)
        if views:
            large, small = (self._stack([pair[side] for pair in views]) for side in (0, 1))
            result.arrays = self._forward(large) | {"pixels": small.cpu().numpy()}
        return result

    def _stack(self, views: list[Tensor]) -> Tensor:
        if self.pinned:  # photos that Pillow decoded join those that are on the card already
            views = [view if view.is_cuda else view.pin_memory().to(self.device, non_blocking=True) for view in views]
        elif any(view.device.type != "cpu" for view in views):
            views = [view.to(self.device) for view in views]
        return torch.stack(views)

    def _forward(self, views: Tensor) -> dict[str, np.ndarray]:
        """Every batch is padded to one shape, since matrix products round differently with their shape."""
        parts: list[dict[str, Tensor]] = []
        done = 0
        with self.turn:
            while done < len(views):
                try:
                    batch = views[done : done + self.batch].to(self.device, non_blocking=True)
                    padded = torch.cat([batch, batch.new_zeros(self.batch - len(batch), *batch.shape[1:])])
                    parts.append({name: rows[: len(batch)].cpu() for name, rows in self.tower(padded).items()})
                    done += len(batch)
                except torch.OutOfMemoryError as error:
                    if self.batch == 1:
                        raise ShiftsetError(f"{self.device} is out of memory. Free it, or use the CPU.") from error
                    self.batch //= 2
        return {name: torch.cat([part[name] for part in parts]).numpy() for name in parts[0]}

    @torch.inference_mode()
    def _agrees_with(self, visual: Any) -> bool:
        colours = torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(0))
        view = (interpolate(colours, self.tower.size, mode="bilinear") * 255).to(torch.uint8)
        mean, std = (torch.tensor(visual.preprocess_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        ours = self.tower(view.permute(0, 2, 3, 1).to(self.device))["embedding"].cpu()
        return bool(cosine_similarity(ours, visual((view / 255 - mean) / std)) >= MIN_COSINE)


_encoder = lru_cache(maxsize=1)(Encoder)


def encoder_for(job: Job) -> Encoder:
    with _loading:
        return _encoder(job)


def embed_chunk(job: Job, photos: list[Photo]) -> Result:
    """One thread of torch for each worker: whole batches side by side beat one batch shared between cores."""
    torch.set_num_threads(1)
    return encoder_for(job)(photos)
