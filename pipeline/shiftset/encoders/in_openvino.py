"""Running a tower in OpenVINO, which is the fast way on a CPU for any architecture."""

import sys
import threading
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shiftset.encoders.hardware import cpu_has
from shiftset.encoders.runtime import Fields, Forward
from shiftset.io.machine import cores
from shiftset.schema.features import Arrays

# OpenVINO reports its use to Intel from the moment that it is imported, unless its telemetry package cannot be.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

# One for the process. Each gives signals a new stack and frees it when it goes, after which Ctrl-C can crash.
CORE = openvino.Core()


def convert(tower: nn.Module, shape: tuple[int, ...]) -> Any:
    """The tower as an OpenVINO model for uint8 inputs of one `shape`. One photo is enough to trace it with."""
    example = torch.zeros(1, *shape[1:], dtype=torch.uint8)
    flat = _AsTuple(tower).eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # tracing warns of every check of a shape
        traced = torch.jit.trace(flat, example, check_trace=False)
        model = openvino.convert_model(traced, example_input=example, input=[(list(shape), openvino.Type.u8)])
    model.set_rt_info(" ".join(flat.names), "fields")
    return model


def in_openvino(model: Any, precision: str) -> Forward:
    """Each calling thread runs its batch on one core. Somebody is waiting for a batch of one photo, so it gets all."""
    names = model.get_rt_info("fields").astype(str).split()
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if precision != "float32" and cpu_has("bfloat16") else "f32",
        "NUM_STREAMS": cores() if model.input().shape[0] > 1 else 1,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # the threads that decode share the cores
    }
    compiled = CORE.compile_model(model, "CPU", settings)
    own = threading.local()

    def forward(pixels: Tensor) -> Fields:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        outputs = own.request.infer([pixels.contiguous().numpy()], share_inputs=True)
        return {name: torch.from_numpy(values) for name, values in zip(names, outputs.values())}

    return forward


def as_arrays(model: Any) -> Arrays:
    with TemporaryDirectory() as folder:
        openvino.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        return {part: np.fromfile(Path(folder, f"model.{part}"), np.uint8) for part in ("xml", "bin")}


def from_arrays(arrays: Arrays) -> Any:
    return CORE.read_model(arrays["xml"].tobytes(), openvino.Tensor(arrays["bin"]))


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
