"""Running any image network on a device, in the fastest way that reproduces its float32 result."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.hardware import is_out_of_memory
from shiftset.runtime.check import disagreement
from shiftset.runtime.in_torch import in_torch
from shiftset.runtime.precision import pick_dtype
from shiftset.runtime.tower import Fields, Forward


class Runtime(NamedTuple):
    library: str
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.library} in {str(self.dtype).removeprefix('torch.')}"


class Trial(NamedTuple):
    """What a runtime must get right before it is used."""

    pixels: Tensor  # (photos, height, width, 3) uint8
    reference: Callable[[], Fields]


class Runner:
    """Threads may call one runner at the same time. On a CPU each then uses one core."""

    def __init__(
        self, name: str, tower: nn.Module, device: torch.device, precision: str, batch: int, trial: Trial
    ) -> None:
        self.name, self.tower, self.device, self.batch = name, tower, device, batch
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

    def _first_that_works(self, runtimes: list[Runtime], trial: Trial) -> tuple[Runtime, Forward]:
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
        from shiftset.runtime.in_openvino import in_openvino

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
