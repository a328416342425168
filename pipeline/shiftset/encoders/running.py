"""An encoder that is ready for photos. Its converted model is cached, so a later start loads no weights."""

import json
from dataclasses import asdict, replace

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from shiftset.encoders.cache import Cache, cache_key
from shiftset.encoders.drawings import dead_leaves, made_up_pictures
from shiftset.encoders.hardware import pick_device
from shiftset.encoders.int8 import Int8Tower
from shiftset.encoders.preprocessing import Framing
from shiftset.encoders.runtime import (
    CHOSEN_INT8,
    FLOATS,
    INT8,
    Check,
    Forward,
    Runner,
    Runtime,
    Unfit,
    first_that_works,
    in_torch,
    not_finite,
    one_thread,
    runtimes_for,
    worth_trying,
)
from shiftset.encoders.spec import JUDGE, Job, Spec
from shiftset.encoders.towers import ImageModel
from shiftset.io.errors import ShiftsetError
from shiftset.schema.features import Arrays

HALF_PRECISION = ("surround", "texture", "attention")  # the fields that are stored in float16
CARD_BATCH = {"cuda": 256, "mps": 64}  # below 256 photos, an H100 waits for Python to launch its kernels
CPU_BATCH, JUDGES_CPU_BATCH = 4, 8  # photos; larger batches no longer fit a CPU's cache. The judge has few tokens.
EXPECTED = "expected "  # before the name of a field of the check, in a cached model


class RunningEncoder:
    def __init__(self, job: Job, runtime: Runtime, batch: int | None = None) -> None:
        self.job = job
        self.name = job.spec.model
        self.is_judge = job.spec.family == JUDGE
        self.device = _device_for(job, runtime.precision)
        self.batch = batch or CARD_BATCH.get(self.device.type, JUDGES_CPU_BATCH if self.is_judge else CPU_BATCH)
        with one_thread():  # calibrating rounds alike on any number of cores
            forward, check = (self._in_torch if runtime.library == "torch" else self._in_openvino)(runtime.precision)
            runner = Runner(self.name, runtime, forward, self.device, self.batch, self._tower)
            in_int8 = CHOSEN_INT8 if job.spec.precision == "int8" else INT8
            self.runner = runner.checked(check, in_int8 if runtime.precision == "int8" else FLOATS)

    def __call__(self, pixels: Tensor) -> Arrays:
        """The features of (photos, height, width, 3) uint8."""
        fields = self.runner(pixels)
        if not_finite(fields).any():
            raise ShiftsetError(
                f"{self.name} gives values that are not finite, even in float32, so its weights are probably damaged. "
                "Get them again, or choose another model."
            )
        return {name: (rows.half() if name in HALF_PRECISION else rows).numpy() for name, rows in fields.items()}

    def _in_torch(self, precision: str) -> tuple[Forward, Check]:
        network = _network(self.job.spec)
        self.framing = network.framing
        pictures = made_up_pictures()
        check = Check(self.framing.stack(pictures), lambda: network.reference(pictures, self.job.prompts))
        return in_torch(self._tower(precision), self.device, precision), check

    def _in_openvino(self, precision: str) -> tuple[Forward, Check]:
        """A cached model is checked anew, since another machine may have converted it."""
        from shiftset.encoders.in_openvino import from_arrays, in_openvino

        shelf = Cache(replace(self.job.spec, precision=precision), self.job.cache)
        stored = shelf.arrays("model", self.batch, lambda: self._converted(precision))
        self.framing = TypeAdapter(Framing).validate_json(stored["framing"].item())
        expected = {name.removeprefix(EXPECTED): torch.tensor(stored[name]) for name in stored if EXPECTED in name}
        check = Check(self.framing.stack(made_up_pictures()), lambda: expected)
        return in_openvino(from_arrays(stored), precision), check

    def _converted(self, precision: str) -> Arrays:
        from shiftset.encoders.in_openvino import as_arrays, convert

        network = _network(self.job.spec)
        expected = network.reference(made_up_pictures(), self.job.prompts)
        model = convert(self._tower(precision), (self.batch, *network.framing.size, 3))
        framing = np.array(json.dumps(asdict(network.framing)))
        return as_arrays(model) | {"framing": framing} | {EXPECTED + name: expected[name].numpy() for name in expected}

    def _tower(self, precision: str = "float32") -> nn.Module:
        network = _network(self.job.spec)
        tower = network.tower(self.job.prompts)
        if precision != "int8":
            return tower
        rounded = Int8Tower(tower, network.framing.stack(dead_leaves()))
        if not rounded.layers:
            raise Unfit
        return rounded


def _device_for(job: Job, precision: str) -> torch.device:
    """int8 runs on the CPU, whichever device the job names."""
    return torch.device("cpu") if precision == "int8" else pick_device(job.device)


def _network(spec: Spec) -> ImageModel:
    from shiftset.encoders.catalogue import load_network  # timm and open_clip take seconds to import

    return load_network(spec.in_float32())


def start_encoder(job: Job, batch: int | None = None) -> RunningEncoder:
    """In the fastest way that the job's precision allows, and that passes the check."""
    if job.key != cache_key(job.spec.in_float32()):
        raise ShiftsetError(
            "A worker has another version of shiftset, torch, torchvision, OpenVINO, Pillow, timm or open_clip, and "
            "could give other features. Install the same versions there, and start it again."
        )
    device = _device_for(job, job.spec.precision)
    runtimes = runtimes_for(device, worth_trying(device, job.spec.precision))
    return first_that_works(job.spec.model, runtimes, lambda runtime: RunningEncoder(job, runtime, batch))
