"""Choosing the device and the precision."""

import torch

from shiftset.core.errors import ShiftsetError


def pick_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = torch.device(next(kind for kind, there in available.items() if there) if name == "auto" else name)
    if not available[device.type] or (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()):
        raise ShiftsetError(f"embed.device is {name}, but torch finds no such device. Set it to auto.")
    return device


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
