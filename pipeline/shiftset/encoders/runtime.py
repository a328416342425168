"""Running any image network on a device, in a way that is first checked against its float32 result.

A *tower* is a torch module from (photos, height, width, 3) uint8 to named tensors with a row for each photo.
"""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from shiftset.encoders.hardware import fast_precisions, is_out_of_memory
from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError

Fields = dict[str, Tensor]  # what a tower returns
Forward = Callable[[Tensor], Fields]  # a tower, compiled for a device
Started = TypeVar("Started")


class Tolerance(NamedTuple):
    """How far a result may be from that of float32."""

    mean_cosine: float
    least_cosine: float
    area: float  # one of ViT-B/32's 49 patches is 0.02
    relative: float = 0.01  # for any other field with one number for a photo


FLOATS = Tolerance(mean_cosine=0.999, least_cosine=0.995, area=0.04)
INT8 = Tolerance(mean_cosine=0.99, least_cosine=0.97, area=0.15)
CHOSEN_INT8 = Tolerance(mean_cosine=0.97, least_cosine=0.95, area=0.25)  # a narrow pass must not fail on another CPU


class Runtime(NamedTuple):
    library: str
    precision: str

    def __str__(self) -> str:
        return f"{self.library} in {self.precision}"


class Check(NamedTuple):
    """What a runtime must get right before it is used."""

    pixels: Tensor  # (photos, height, width, 3) uint8
    reference: Callable[[], Fields]


class Unfit(Exception):
    """A way of running a network fails, or strays from float32. Without a message, it does not apply to the network."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch on the calling thread. A sum that is shared between threads rounds differently with their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def disagreement(ours: Fields, reference: Fields, tolerance: Tolerance = FLOATS) -> str:
    """How `ours` strays from `reference` in any field, scene cues included, or "". NaN never passes."""
    for name, expected in reference.items():
        if torch.allclose(ours[name], expected, atol=1e-6):  # zeros have no cosine
            continue
        if expected.ndim == 1:
            errors = (ours[name] - expected).abs()
            if not torch.all(errors <= (tolerance.area if name == "area" else tolerance.relative * expected.abs())):
                return f"its {name} strays from the float32 result by {errors.max():.2g}"
            continue
        cosines = cosine_similarity(ours[name], expected)
        if not (cosines.mean() >= tolerance.mean_cosine and torch.all(cosines >= tolerance.least_cosine)):
            return f"its {name} strays from the float32 result (mean cosine {cosines.mean():.4f})"
    return ""


def in_torch(tower: nn.Module, device: torch.device, precision: str = "float32") -> Forward:
    sixteen_bits = {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(precision)
    if next(tower.parameters()).device.type != device.type:
        tower = copy.deepcopy(tower).to(device)

    @torch.inference_mode()
    def forward(pixels: Tensor) -> Fields:
        with torch.autocast(device.type, sixteen_bits, enabled=sixteen_bits is not None):
            return tower(pixels.to(device))

    return forward


class Runner:
    """Threads may call one runner at the same time. On a CPU each then uses one core."""

    def __init__(
        self,
        name: str,
        runtime: Runtime,
        forward: Forward,
        device: torch.device,
        batch: int,
        tower: Callable[[], nn.Module],
    ) -> None:
        """`tower` is called only if a photo overflows."""
        self.name = name
        self.runtime = runtime
        self.forward = forward
        self.device = device
        self.batch = batch
        self.float32 = cache(lambda: in_torch(tower(), device))
        self.turn: Any = nullcontext() if device.type == "cpu" else threading.Lock()  # threads share one card

    def __call__(self, pixels: Tensor) -> Fields:
        """The tower's result, in float32 on the CPU. A photo that overflows 16 bits is done again in float32."""
        with self.turn:
            fields = self._in_batches(self.forward, pixels)
            if (broken := not_finite(fields)).any():
                for name, rows in self._in_batches(self.float32(), pixels[broken]).items():
                    fields[name][broken] = rows
        return fields

    def checked(self, check: Check, tolerance: Tolerance = FLOATS) -> "Runner":
        if fault := disagreement(self._in_batches(self.forward, check.pixels), check.reference(), tolerance):
            raise Unfit(fault)
        return self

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


def runtimes_for(device: torch.device, precisions: list[str]) -> list[Runtime]:
    """In order. OpenVINO runs what this CPU has instructions for, and torch gives the same result anywhere else."""
    native = fast_precisions(device) if device.type == "cpu" and find_spec("openvino") else []
    runtimes = [Runtime("OpenVINO" if precision in native else "torch", precision) for precision in precisions]
    last_resort = [Runtime("torch", "float32")] if "float32" in precisions else []
    return list(dict.fromkeys(runtimes + last_resort))


def worth_trying(device: torch.device, precision: str) -> list[str]:
    """What `auto`, `float` or a named precision stands for on this device, fastest first."""
    if precision not in ("auto", "float"):
        return [precision]
    if device.type == "cpu" and not find_spec("openvino"):  # it has no wheel for some systems
        return ["float32"]
    return [each for each in fast_precisions(device) if each != "int8" or precision == "auto"]


def first_that_works(name: str, runtimes: list[Runtime], start: Callable[[Runtime], Started]) -> Started:
    for runtime in runtimes:
        try:
            return start(runtime)
        except (ShiftsetError, MemoryError):
            raise
        except Unfit as error:
            fault = str(error)
        except Exception as error:  # timm asserts that a size suits the model, and converting has its own kinds
            fault = "it fails: " + str(error).strip().partition("\n")[0]
        if fault and runtime != runtimes[-1]:
            say(f"{name} does not use {runtime}, since {fault}.")
    raise ShiftsetError(
        f"shiftset cannot run {name} by {runtime}, since {fault or 'it has no linear layers to round'}. "
        "Check its weights, its size and embed.precision, or choose another model."
    )


def start_runner(name: str, tower: nn.Module, device: torch.device, precision: str, batch: int, check: Check) -> Runner:
    """The fastest way that passes the check, for a network whose conversion is not worth keeping."""
    check = check._replace(reference=cache(check.reference))

    def start(runtime: Runtime) -> Runner:
        if runtime.library == "torch":
            forward = in_torch(tower, device, runtime.precision)
        else:
            from shiftset.encoders.in_openvino import convert, in_openvino

            forward = in_openvino(convert(tower, (batch, *check.pixels.shape[1:])), runtime.precision)
        return Runner(name, runtime, forward, device, batch, lambda: tower).checked(check)

    return first_that_works(name, runtimes_for(device, worth_trying(device, precision)), start)
