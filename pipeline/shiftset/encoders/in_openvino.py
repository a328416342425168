"""Running a tower in OpenVINO, which is the fast way on a CPU for any architecture."""

import sys
import threading
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from shiftset.encoders.runtime import Fields, Forward
from shiftset.io.machine import cores

# OpenVINO reports its use to Intel from the moment that it is imported, unless its telemetry package cannot be.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402


def in_openvino(tower: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> Forward:
    """`tower`, compiled for uint8 inputs of one `shape`.

    Each calling thread runs its own batch on one core. Somebody is waiting for a batch of one photo, so it gets all.
    """
    model, names = _convert(tower, shape)
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "NUM_STREAMS": cores() if shape[0] > 1 else 1,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # several encoders share the cores
    }
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    own = threading.local()

    def forward(pixels: Tensor) -> Fields:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        outputs = own.request.infer([pixels.contiguous().numpy()])
        return {name: torch.from_numpy(values) for name, values in zip(names, outputs.values())}

    return forward


def _convert(tower: nn.Module, shape: tuple[int, ...]) -> tuple[Any, list[str]]:
    """The tower as an OpenVINO model, and the names of its outputs. One photo is enough to trace it with."""
    example = torch.zeros(1, *shape[1:], dtype=torch.uint8)
    flat = _AsTuple(tower).eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # tracing warns of every check of a shape
        traced = torch.jit.trace(flat, example, check_trace=False)
        model = openvino.convert_model(traced, example_input=example, input=[(list(shape), openvino.Type.u8)])
    return model, flat.names


class _AsTuple(nn.Module):
    """Tracing takes tuples, so the fields' names are noted on the way."""

    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower
        self.names: list[str] = []

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        fields = self.tower(pixels)
        self.names = list(fields)
        return tuple(fields.values())
