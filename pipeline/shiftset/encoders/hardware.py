"""Choosing a device that works, and what differs between devices."""

import os
from functools import cache

import torch
from torch.torch_version import TorchVersion

from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError

# oneDNN multiplies for both OpenVINO and torch. Under these limits it lacks a precision's instructions.
BELOW_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
LIMITS_BELOW = {"int8": BELOW_VNNI, "bfloat16": (*BELOW_VNNI, "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI")}
INSTRUCTIONS = {"int8": ("avx512_vnni", "avx_vnni"), "bfloat16": ("avx512_bf16",)}  # a CPU with AMX has these too


@cache
def pick_device(name: str) -> torch.device:
    """The device that `embed.device` names. `auto` takes the first that works of CUDA, MPS and the CPU."""
    if name == "auto":
        for card in filter(_is_present, [torch.device("cuda"), torch.device("mps")]):
            if not (fault := _kernel_fault(card)):
                return card
            warn(f"This build of torch cannot run on the {card} device ({fault}), so shiftset uses the CPU.")
        return torch.device("cpu")
    device = torch.device(name)
    if not _is_present(device):
        raise ShiftsetError(f"embed.device is {name}, but torch finds no such device. Set it to auto.")
    if fault := _kernel_fault(device):
        raise ShiftsetError(
            f"embed.device is {name}, but this build of torch cannot run on it ({fault}). "
            "Install a build of torch that supports the card, or set embed.device to cpu."
        )
    return device


def fast_precisions(device: torch.device) -> list[str]:
    """Those that the hardware has instructions for, fastest first."""
    if device.type != "cpu":
        return ["float16", "float32"]
    return [*filter(cpu_has, INSTRUCTIONS), "float32"]


def cpu_has(precision: str) -> bool:
    """Whether the CPU multiplies it natively, within any limit that ONEDNN_MAX_CPU_ISA sets.

    The libraries' own answers do not serve: OpenVINO's ignores the limit, and torch's counts emulation on AVX-512.
    """
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    native = any(map(torch.cpu.get_capabilities().get, INSTRUCTIONS[precision]))
    return native and limit.upper() not in LIMITS_BELOW[precision]


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last, except where its BatchNorm has a wrong backward pass (pytorch#175189)."""
    faulty = device.type == "mps" and TorchVersion(torch.__version__) < "2.14"
    return torch.contiguous_format if faulty else torch.channels_last


def is_out_of_memory(error: Exception) -> bool:
    """CUDA has an error type for it. MPS and the CPU raise a plain RuntimeError."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(phrase in str(error) for phrase in phrases)


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()


def _kernel_fault(device: torch.device) -> str:
    """Why a small convolution and a matrix product fail, or "". A card can be listed and too old for the build."""
    try:
        ones = torch.ones(1, 1, 8, 8, device=device)
        (torch.nn.functional.conv2d(ones, ones[..., :3, :3]) @ ones[..., :6, :6]).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0] or type(error).__name__
    return ""
