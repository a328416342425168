"""Choosing the precision and the threads, which decide how results are rounded."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# oneDNN multiplies for both OpenVINO and torch. Under these limits it can only emulate bfloat16, which is slow.
LIMITS_BELOW_BFLOAT16 = ("SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI")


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
