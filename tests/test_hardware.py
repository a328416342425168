import platform
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from helpers import REPOSITORY
from shiftset import ShiftsetError
from shiftset.encoders import hardware
from shiftset.encoders.runtime import worth_trying

CPU = torch.device("cpu")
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


def pretend_cpu(monkeypatch, *instructions):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(instructions, True))
    for variable in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        (["avx2"], ["float32"]),
        (["neon", "bf16"], ["float32"]),
        (["avx2", "avx_vnni"], ["int8", "float32"]),
        (["avx512_f", "avx512_vnni"], ["int8", "float32"]),
        (["avx512_vnni", "avx512_bf16", "amx_int8"], ["int8", "bfloat16", "float32"]),
    ],
)
def test_a_cpu_tries_only_what_it_has_instructions_for(monkeypatch, instructions, expected):
    pretend_cpu(monkeypatch, *instructions)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_AMX")  # a limit adds nothing
    assert worth_trying(CPU, "auto") == expected
    assert worth_trying(CPU, "float") == [each for each in expected if each != "int8"]
    assert worth_trying(CPU, "float32") == ["float32"]


@pytest.mark.parametrize("variable", ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"])
@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("AVX2", ["float32"]),
        ("avx2", ["float32"]),
        ("AVX512_CORE_VNNI", ["int8", "float32"]),
        ("AVX512_CORE_BF16", ["int8", "bfloat16", "float32"]),
        ("DEFAULT", ["int8", "bfloat16", "float32"]),
    ],
)
def test_nothing_is_emulated_under_a_limit(monkeypatch, variable, limit, expected):
    pretend_cpu(monkeypatch, "avx512_vnni", "avx512_bf16", "amx_bf16")
    monkeypatch.setenv(variable, limit)
    assert worth_trying(CPU, "auto") == expected


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads an x86 CPU's flags")
def test_torch_and_the_kernel_agree_on_this_cpu():
    assert torch.cpu.get_capabilities()["avx512_bf16"] == ("avx512_bf16" in Path("/proc/cpuinfo").read_text().split())


@pytest.mark.parametrize(
    ("system", "machine", "required"),
    [
        ("linux", "x86_64", True),
        ("win32", "AMD64", True),
        ("darwin", "arm64", True),
        ("linux", "aarch64", False),
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
    ],
)
def test_openvino_is_required_only_where_it_has_a_wheel(system, machine, required):
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    markers = [each.marker for each in map(Requirement, listed) if each.name == "openvino"]
    assert any(marker.evaluate({"sys_platform": system, "platform_machine": machine}) for marker in markers) == required
