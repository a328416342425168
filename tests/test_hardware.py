import platform
import sys

import pytest
import torch

from helpers import command
from shiftset import ShiftsetError, hardware
from shiftset.runtime import in_openvino
from shiftset.runtime.precision import pick_dtype

TOO_OLD = "CUDA error: no kernel image is available for execution on the device\nCompile with TORCH_USE_CUDA_DSA"


def pretend_card(monkeypatch, works):
    """One CUDA card that torch lists. Its kernels run on the CPU, or fail as a V100's do in a build for newer cards."""
    ones = torch.ones

    def ones_on_the_card(*shape, device=None, **options):
        if str(device).startswith("cuda") and not works:
            raise RuntimeError(TOO_OLD)
        return ones(*shape, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", ones_on_the_card)
    monkeypatch.setattr(hardware, "pick_device", hardware.pick_device.__wrapped__)  # forget the real machine


@pytest.mark.parametrize("works", [True, False])
def test_auto_leaves_a_card_only_if_its_kernels_fail(monkeypatch, capsys, works):
    pretend_card(monkeypatch, works)
    assert hardware.pick_device("auto").type == ("cuda" if works else "cpu")
    assert ("no kernel image" in capsys.readouterr().err) != works


def test_a_named_card_that_fails_or_is_absent_is_refused(monkeypatch):
    pretend_card(monkeypatch, works=False)
    with pytest.raises(ShiftsetError, match=r"no kernel image.*set embed\.device to cpu"):
        hardware.pick_device("cuda")
    for absent in ("cuda:1", "mps"):
        with pytest.raises(ShiftsetError, match="no such device"):
            hardware.pick_device(absent)


@pytest.mark.parametrize(
    ("device", "version", "expected"),
    [
        ("mps", "2.13.1", torch.contiguous_format),
        ("mps", "2.9.0", torch.contiguous_format),
        ("mps", "2.14.0", torch.channels_last),
        ("cuda", "2.13.0+cu128", torch.channels_last),
        ("cpu", "2.13.0", torch.channels_last),
    ],
)
def test_channels_last_is_avoided_only_where_it_is_wrong(monkeypatch, device, version, expected):
    monkeypatch.setattr(torch, "__version__", version)
    assert hardware.memory_format(torch.device(device)) == expected


def test_only_a_lack_of_memory_is_called_so():
    with pytest.raises(RuntimeError) as real:
        torch.empty(2**60, dtype=torch.uint8)
    assert hardware.is_out_of_memory(real.value)
    assert hardware.is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)"))
    assert hardware.is_out_of_memory(torch.OutOfMemoryError())
    assert not hardware.is_out_of_memory(RuntimeError(TOO_OLD))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="limits an x86 instruction set")
def test_a_cpu_without_bfloat16_runs_in_float32(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    script = "import torch, shiftset.runtime.precision as p; print(p.pick_dtype(torch.device('cpu'), 'auto'))"
    assert "float32" in command(sys.executable, "-c", script, cwd=tmp_path)


@pytest.mark.parametrize(("precision", "expected"), [("auto", torch.bfloat16), ("float32", torch.float32)])
def test_a_cpu_with_bfloat16_uses_it_unless_told_not_to(monkeypatch, precision, expected):
    monkeypatch.setattr(in_openvino, "cpu_has_bfloat16", lambda: True)
    assert pick_dtype(torch.device("cpu"), precision) == expected
