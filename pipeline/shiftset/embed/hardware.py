"""Choosing the precision and the threads, which decide how features are rounded."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def pick_dtype(device: torch.device, precision: str) -> torch.dtype:
    """Sixteen bits where the hardware multiplies them faster."""
    if precision == "float32":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    abilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else torch.float32


def has_onednn(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and "avx2" in torch.cpu.get_capabilities()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch on the calling thread. A sum that is shared between threads rounds differently with their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
