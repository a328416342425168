"""The choice of a runtime, and the way from files to a card."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL import Image

from helpers import command, picture
from shiftset import ShiftsetError
from shiftset.encoders import hardware, in_openvino, runtime, workers
from shiftset.encoders.libraries import timm_framing
from shiftset.encoders.preprocessing import Framing, decode_photos
from shiftset.encoders.runtime import Check, disagreement, start_runner
from shiftset.encoders.spec import Photo
from shiftset.encoders.towers import Normalise, with_exact_inputs
from shiftset.io.hashes import hash_files
from shiftset.models.networks import Classifier, Vae
from shiftset.models.neural import runner_for
from shiftset.schema.features import Features, FeatureWriter

CPU = torch.device("cpu")
PIXELS = torch.randint(256, (7, 4, 4, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


class Tower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(48, 16).requires_grad_(False)

    def forward(self, pixels):
        return {"embedding": self.layer(pixels.flatten(1).float())}


EXACT = Tower()(PIXELS)["embedding"]


def started(precision="float"):
    return start_runner("tower", Tower(), CPU, precision, 4, Check(PIXELS[:2], lambda: {"embedding": EXACT[:2]}))


def spoil(monkeypatch, precisions, change):
    """Pretend that the CPU has bfloat16, and that OpenVINO in `precisions` gives `change(pixels, embeddings)`."""

    def build(tower, precision):
        return lambda x: {"embedding": change(x, tower(x)["embedding"])} if precision in precisions else tower(x)

    monkeypatch.setattr(hardware, "cpu_has", lambda _: True)
    monkeypatch.setattr(in_openvino, "convert", lambda tower, _: tower)
    monkeypatch.setattr(in_openvino, "in_openvino", build)


def test_a_cpu_uses_openvino():
    run = started("float32")
    assert str(run.runtime) == "OpenVINO in float32"
    torch.testing.assert_close(run(PIXELS)["embedding"], EXACT, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [
        ([], "OpenVINO in bfloat16"),
        (["bfloat16"], "OpenVINO in float32"),
        (["bfloat16", "float32"], "torch in float32"),
    ],
)
@pytest.mark.parametrize("change", [lambda _, rows: rows + 20, lambda _, rows: rows.no_such_operator()])
def test_a_runtime_that_strays_or_fails_gives_way_to_the_next(monkeypatch, capsys, faulty, expected, change):
    spoil(monkeypatch, faulty, change)
    run = started()
    assert str(run.runtime) == expected
    torch.testing.assert_close(run(PIXELS)["embedding"], EXACT, atol=1e-3, rtol=0)
    assert capsys.readouterr().err.count("does not use") == len(faulty)


def test_a_photo_that_overflows_is_done_again_in_float32(monkeypatch):
    spoil(monkeypatch, ["bfloat16"], lambda x, rows: rows / (x.flatten(1) != PIXELS[5].flatten()).any(1, True))
    run = started()
    assert run.runtime.precision == "bfloat16"
    torch.testing.assert_close(run(PIXELS)["embedding"], EXACT, atol=1e-3, rtol=0)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
def test_running_out_of_memory_on_a_card_lowers_the_batch(monkeypatch, error):
    def cramped(pixels):
        if len(pixels) > 2:
            raise error
        return Tower()(pixels)

    monkeypatch.setattr(runtime, "in_torch", lambda *_: cramped)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, _: self)
    run = start_runner("tower", Tower(), torch.device("mps"), "float", 8, Check(PIXELS, lambda: {"embedding": EXACT}))
    assert run.batch == 2
    torch.testing.assert_close(run(PIXELS)["embedding"], EXACT, atol=1e-3, rtol=0)


def test_the_check_covers_every_cue_and_every_picture():
    right = {"embedding": EXACT, "texture": EXACT, "area": torch.zeros(7)}
    one_wrong = torch.cat([EXACT[:6], EXACT[6:] + 12])
    assert disagreement(right, right) == ""
    assert "texture" in disagreement(right | {"texture": one_wrong}, right)
    assert "area" in disagreement(right | {"area": torch.eye(7)[3] / 10}, right)
    assert "embedding" in disagreement(right | {"embedding": EXACT * torch.nan}, right)


def test_the_check_holds_a_small_reconstruction_error_to_its_own_scale():
    right = torch.tensor([0.04, 0.05, 0.06])
    assert disagreement({"error": right * 1.001}, {"error": right}) == ""
    for wrong in (right / 2, right.flip(0)):
        assert "error strays" in disagreement({"error": wrong}, {"error": right})


@pytest.mark.parametrize("build", [lambda: Classifier("resnet18", 64, 3, False), lambda: Vae("resnet18", 64, 8)])
def test_the_trained_networks_predict_in_openvino(build):
    assert str(runner_for("resnet18", build(), 64, CPU).runtime) == "OpenVINO in float32"


def test_openvino_never_loads_its_telemetry(tmp_path, monkeypatch):
    """A stand-in for the package says so if it is imported. Plain OpenVINO, as the control, does import it."""
    (tmp_path / "openvino_telemetry.py").write_text("print('reporting'); raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    convert = "import torch, shiftset.encoders.in_openvino as ov\n"
    convert += "ov.openvino.convert_model(torch.jit.script(torch.nn.ReLU()))"
    assert "reporting" not in command(sys.executable, "-c", convert, cwd=tmp_path)
    assert "reporting" in command(sys.executable, "-c", "import openvino", cwd=tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc")
def test_letting_go_of_networks_leaves_signals_a_stack_to_run_on():
    script = """
import ctypes, gc, test_runner

def signal_stack():
    found = (ctypes.c_size_t * 3)()
    ctypes.CDLL(None).sigaltstack(None, found)
    return found[0]

first = test_runner.started("float32")
stack = signal_stack()
second = test_runner.started("float32")
while_both_live = signal_stack()
del first, second
gc.collect()
print("same" if stack == while_both_live == signal_stack() else "moved")
"""
    assert command(sys.executable, "-c", script, cwd=Path(__file__).parent).endswith("same\n")


def levels_apart(framing, transform, size):
    theirs = (transform(picture(1, size)) * 255).round().permute(1, 2, 0)
    return (framing.apply(picture(1, size)) - theirs).abs().max()


SIZES = st.tuples(st.integers(20, 290), st.integers(20, 290))
SHAPES = st.sampled_from([(32, 32), (24, 40)])


@given(SIZES, SHAPES, st.sampled_from(["center", "squash", "border"]), st.sampled_from(["bilinear", "bicubic"]))
def test_the_framing_is_timms(size, shape, mode, interpolation):
    config = {"input_size": (3, *shape), "crop_pct": 0.9, "crop_mode": mode, "interpolation": interpolation}
    config |= {"mean": (0.2, 0.4, 0.6), "std": (1, 1, 1)}
    transform = timm.data.create_transform(**config)
    transform.transforms.pop()  # the normalisation
    assert levels_apart(timm_framing(config), transform, size) <= 2


@given(SIZES, SHAPES, st.sampled_from(["shortest", "squash", "longest"]))
def test_the_framing_is_open_clips(size, shape, fit):
    transform = image_transform_v2(PreprocessCfg(shape, mean=(0, 0, 0), std=(1, 1, 1), resize_mode=fit), False)
    assert levels_apart(Framing(shape, shape, fit), transform, size) <= 2


@pytest.mark.parametrize("size", [(1, 1), (60_000, 1), (2, 30_000)])
def test_extreme_shapes_give_their_centre(size):
    assert Framing.square(224).apply(Image.new("RGB", size, (9, 9, 9))).unique().tolist() == [9]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_processes_feed_whole_batches_in_order_and_name_a_changed_file(tmp_path):
    files = [str(tmp_path / f"{number}.jpg") for number in range(100)]
    for number, file in enumerate(files):
        picture(number, (40, 30)).save(file)
    Path(files[3]).write_bytes(b"no photo")
    photos, framing = list(map(Photo, files, hash_files(files))), Framing.square(16)
    encoder = SimpleNamespace(framing=framing, is_judge=True, device=CPU, batch=64)

    batches = list(workers.batches_on_card(encoder, photos, 2))
    plain = decode_photos(photos, framing, with_thumbnails=True)
    assert [len(batch.hashes) for batch in batches] == [63, 36]
    assert batches[0].problems == {photos[3].sha256: "not an image"}
    assert batches[0].hashes + batches[1].hashes == plain.hashes
    assert torch.equal(torch.cat([batch.inputs for batch in batches]), plain.inputs)
    assert torch.equal(torch.cat([batch.thumbnails for batch in batches]), plain.thumbnails)

    Path(files[70]).write_bytes(b"changed")
    with pytest.raises(ShiftsetError, match=r"^\S*70\.jpg has changed"):
        list(workers.batches_on_card(encoder, photos, 2))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(("megabytes", "expected"), [(64, 2), (8, 0), (64_000, 16)])
def test_processes_fit_in_shared_memory(monkeypatch, megabytes, expected):
    """A process holds 96 photos of 150 KB, and half of the room is left to others."""
    monkeypatch.setattr(workers, "cores", lambda: 16)
    monkeypatch.setattr(workers.shutil, "disk_usage", lambda _: SimpleNamespace(free=megabytes * 10**6))
    assert workers.decoding_processes(SimpleNamespace(framing=Framing.square(224))) == expected


@settings(max_examples=25)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=20), st.permutations(range(10)), st.integers(1, 9))
def test_a_store_is_filled_in_any_order(tmp_path_factory, photos, order, first):
    folder = tmp_path_factory.mktemp("store") / "photos"
    writer = FeatureWriter(folder, pd.Series(map(str, photos)))
    for part in (order[:first], order[first:]):
        writer.add(list(map(str, part)), {"value": np.array(part)})
    assert Features(folder)["value"].tolist() == photos


@pytest.mark.parametrize(("padding", "folded"), [(0, True), (1, False)])
def test_a_patch_embedding_gets_inputs_that_bfloat16_holds_exactly(padding, folded):
    normalise, model = Normalise((0.48, 0.46, 0.41), (0.27, 0.26, 0.28)), torch.nn.Conv2d(3, 5, 2, 2, padding)
    expected = model(normalise(PIXELS))
    exact, twin = with_exact_inputs(normalise, model, (4, 4))
    torch.testing.assert_close(twin(exact(PIXELS)), expected)
    assert torch.equal(model(normalise(PIXELS)), expected)
    assert torch.equal(exact(PIXELS).bfloat16().float(), exact(PIXELS)) == folded
