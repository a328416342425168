"""Running any image network on a device, in the fastest way that reproduces its float32 result.

A *tower* is a torch module from (photos, height, width, 3) uint8 to named tensors with a row for each photo.
"""

import copy
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from shiftset.encoders.hardware import is_out_of_memory
from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError

Fields = dict[str, Tensor]  # what a tower returns
Forward = Callable[[Tensor], Fields]  # a tower, compiled for a device


# oneDNN multiplies for both OpenVINO and torch. Under these limits it can only emulate bfloat16, which is slow.
LIMITS_BELOW_BFLOAT16 = ("SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI")


MEAN_COSINE, LEAST_COSINE = 0.999, 0.995  # with float32
# For fields with one number for a photo: `area` may be off by two of ViT-B/32's 49 patches, and any other by a share.
AREA_ERROR, RELATIVE_ERROR = 0.04, 0.01
PICTURES = [(320, 240, 4), (240, 320, 9), (256, 256, 24), (500, 375, 60)]  # width, height, and blobs along a side


def pick_dtype(device: torch.device, precision: str) -> torch.dtype:
    """Sixteen bits where the hardware multiplies them faster."""
    if precision == "float32":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if cpu_has_bfloat16() else torch.float32


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively, within any limit that ONEDNN_MAX_CPU_ISA sets.

    The libraries' own answers do not serve: OpenVINO's ignores the limit, and torch's counts emulation on AVX-512.
    """
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    native = torch.cpu.get_capabilities().get("avx512_bf16", False)  # oneDNN's AMX kernels need it too
    return native and limit.upper() not in LIMITS_BELOW_BFLOAT16


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch on the calling thread. A sum that is shared between threads rounds differently with their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def made_up_pictures() -> list[Image.Image]:
    """Blobs of colour, from a few broad ones to a fine mottle, with some grain."""
    random = np.random.default_rng(0)
    pictures = []
    for width, height, blobs in PICTURES:
        colours = Image.fromarray(random.integers(256, size=(blobs, blobs, 3), dtype=np.uint8))
        smooth = np.asarray(colours.resize((width, height), Image.Resampling.BICUBIC))
        grain = random.integers(-8, 9, size=(height, width, 1))
        pictures.append(Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)))
    return pictures


def disagreement(ours: Fields, reference: Fields) -> str:
    """How `ours` strays from `reference` in any field, scene cues included, or "". NaN never passes."""
    for name, expected in reference.items():
        if torch.allclose(ours[name], expected, atol=1e-6):  # zeros have no cosine
            continue
        if expected.ndim == 1:
            errors = (ours[name] - expected).abs()
            if not torch.all(errors <= (AREA_ERROR if name == "area" else RELATIVE_ERROR * expected.abs())):
                return f"its {name} strays from the float32 result by {errors.max():.2g}"
            continue
        cosines = cosine_similarity(ours[name], expected)
        if not (cosines.mean() >= MEAN_COSINE and torch.all(cosines >= LEAST_COSINE)):
            return f"its {name} strays from the float32 result (mean cosine {cosines.mean():.4f})"
    return ""


def in_torch(tower: nn.Module, device: torch.device, dtype: torch.dtype) -> Forward:
    autocast = dtype != torch.float32
    if next(tower.parameters()).device.type != device.type:
        tower = copy.deepcopy(tower).to(device)

    @torch.inference_mode()
    def forward(pixels: Tensor) -> Fields:
        with torch.autocast(device.type, dtype if autocast else None, enabled=autocast):
            return tower(pixels.to(device))

    return forward


class Runtime(NamedTuple):
    library: str
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.library} in {str(self.dtype).removeprefix('torch.')}"


class Check(NamedTuple):
    """What a runtime must get right before it is used."""

    pixels: Tensor  # (photos, height, width, 3) uint8
    reference: Callable[[], Fields]


class Runner:
    """Threads may call one runner at the same time. On a CPU each then uses one core."""

    def __init__(
        self, name: str, tower: nn.Module, device: torch.device, precision: str, batch: int, trial: Check
    ) -> None:
        self.name = name
        self.tower = tower
        self.device = device
        self.batch = batch
        self.turn: Any = nullcontext() if device.type == "cpu" else threading.Lock()  # threads share one card
        self.runtime, self.forward = self._first_that_works(_fastest_first(device, precision), trial)

    def __call__(self, pixels: Tensor) -> Fields:
        """The tower's result, in float32 on the CPU. A photo that overflows 16 bits is done again in float32."""
        with self.turn:
            fields = self._in_batches(self.forward, pixels)
            if (broken := not_finite(fields)).any():
                for name, rows in self._in_batches(self.float32, pixels[broken]).items():
                    fields[name][broken] = rows
        return fields

    @cached_property
    def float32(self) -> Forward:
        return in_torch(self.tower, self.device, torch.float32)

    def _first_that_works(self, runtimes: list[Runtime], trial: Check) -> tuple[Runtime, Forward]:
        reference = None
        for runtime in runtimes:
            try:
                reference = reference or trial.reference()
                forward = self._build(runtime, tuple(trial.pixels.shape[1:]))
                fault = disagreement(self._in_batches(forward, trial.pixels), reference)
            except (ShiftsetError, MemoryError):
                raise
            except Exception as error:  # timm asserts that a size suits the model, and converting has its own kinds
                fault = "it fails: " + str(error).strip().partition("\n")[0]
            if not fault:
                return runtime, forward
            if reference and runtime != runtimes[-1]:
                say(f"{self.name} does not use {runtime}, since {fault}.")
        raise ShiftsetError(
            f"shiftset cannot run {self.name} on {self.device}: {fault}. "
            "Check its weights and its size, or choose another model."
        )

    def _build(self, runtime: Runtime, photo_shape: tuple[int, ...]) -> Forward:
        if runtime.library == "torch":
            return in_torch(self.tower, self.device, runtime.dtype)
        from shiftset.encoders.in_openvino import in_openvino

        return in_openvino(self.tower, (self.batch, *photo_shape), runtime.dtype)

    def _in_batches(self, forward: Forward, pixels: Tensor) -> Fields:
        """Every batch is padded to one shape, since matrix products round differently with their shape."""
        parts: list[Fields] = []
        done = 0
        while done < len(pixels):
            try:
                batch = pixels[done : done + self.batch].to(self.device)
                padded = torch.cat([batch, batch.new_zeros(self.batch - len(batch), *batch.shape[1:])])
                parts.append({name: rows[: len(batch)].float().cpu() for name, rows in forward(padded).items()})
                done += len(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch == 1 or self.device.type == "cpu":
                    raise ShiftsetError(
                        f"{self.device} has too little memory for {self.name}. Free some, or choose a smaller model."
                    ) from error
                self.batch //= 2
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def not_finite(fields: Fields) -> Tensor:
    """(photos,) bool: whether any field of the photo holds a NaN or an infinity."""
    finite = [rows.isfinite().reshape(len(rows), -1).all(dim=1) for rows in fields.values()]
    return ~torch.stack(finite).all(dim=0)


def _fastest_first(device: torch.device, precision: str) -> list[Runtime]:
    if device.type == "cpu" and find_spec("openvino") is None:  # it has no wheel for some systems
        return [Runtime("torch", torch.float32)]
    library = "OpenVINO" if device.type == "cpu" else "torch"
    fastest = Runtime(library, pick_dtype(device, precision))
    return list(dict.fromkeys([fastest, Runtime(library, torch.float32), Runtime("torch", torch.float32)]))
