"""Choosing the precision and the threads, which decide how results are rounded."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def pick_dtype(device: torch.device, precision: str) -> torch.dtype:
    """Sixteen bits where the hardware multiplies them faster."""
    if precision == "float32":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    from shiftset.runtime.in_openvino import cpu_has_bfloat16

    return torch.bfloat16 if cpu_has_bfloat16() else torch.float32


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch on the calling thread. A sum that is shared between threads rounds differently with their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
