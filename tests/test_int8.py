"""Whole numbers of eight bits: their rounding, where they are used, and what is stored with them."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from helpers import REPOSITORY, command
from shiftset import ShiftsetError
from shiftset.encoders import catalogue, hardware, int8, workers
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.int8 import Reach, RoundedLayer
from shiftset.params import Embed
from shiftset.params.models import DINO, Encoder
from test_embed import changed, embed, photos, same, saved_by_timm


@pytest.fixture
def cpu_with(monkeypatch):
    """Pretend that the CPU has instructions for some precisions, and that no encoder has been started."""

    def pretend(*precisions):
        monkeypatch.setattr(hardware, "cpu_has", lambda precision: precision in precisions)
        monkeypatch.setattr(workers, "_latest", {})

    return pretend


def layer_with_loud_channels(seed):
    """As in a transformer, a few channels are sixty times as wide as the others, and lie far from zero."""
    random = torch.Generator().manual_seed(seed)
    loud = torch.where(torch.arange(256) < 4, 60.0, 1.0)
    inputs = (torch.randn(600, 256, generator=random) + 1) * loud
    return inputs, torch.randn(32, 256, generator=random) / loud.sqrt(), torch.randn(32, generator=random)


@given(st.integers(0, 20))
def test_a_rounded_layer_is_close_and_beats_rounding_on_one_scale(seed):
    inputs, weight, bias = layer_with_loud_channels(seed)
    layer, unseen = RoundedLayer.fit(Reach.of(inputs[:400]), weight, bias, depth=0.5), inputs[400:]
    exact = functional.linear(unseen, weight, bias)
    step = inputs.abs().max() / 127
    plain = functional.linear((unseen / step).round() * step, weight, bias)
    assert layer.weight.dtype == torch.int8
    assert (layer(unseen) - exact).std() < min(0.03 * exact.std(), (plain - exact).std() / 2)


@pytest.mark.parametrize(("loudness", "rounded"), [(1, [1, 2]), (30, [1])])
def test_a_layer_after_a_few_loud_neurons_stays_in_floats(loudness, rounded):
    torch.manual_seed(0)
    tower = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8)).requires_grad_(False)
    tower[0].weight[:2] *= loudness
    assert list(int8.Int8Tower(tower, torch.randn(8, 50, 16)).layers) == rounded


@pytest.mark.parametrize(("instructions", "expected"), [(["int8"], "int8"), ([], "float32")])
def test_auto_takes_int8_only_where_the_cpu_has_it(tiny, cpu_with, instructions, expected):
    cpu_with(*instructions)
    assert Embedder(tiny).spec.precision == expected


def test_an_encoder_that_zooms_takes_int8_only_if_told_to(tiny, tmp_path, cpu_with):
    cpu_with("int8")
    whole = saved_by_timm(tmp_path, "test_vit")
    zoomed = whole.model_copy(update={"zoom": True})
    assert [Embedder(tiny, each).spec.precision for each in (whole, zoomed)] == ["int8", "float32"]
    assert Embedder(changed(tiny, precision="int8"), zoomed).spec.precision == "int8"


def test_features_of_one_precision_never_serve_another(tiny, tmp_path, cpu_with):
    files = photos(tmp_path, 5)
    cpu_with()
    rounded = embed(changed(tiny, precision="int8"), files[:3])[0]["embedding"]
    mixed, _, computed = embed(tiny, files)
    exact = embed(changed(tiny, precision="float32", cache=tmp_path / "other"), files)[0]
    assert computed == 5
    assert same(mixed, exact)
    assert not np.array_equal(rounded, exact["embedding"][:3])
    assert (rounded * exact["embedding"][:3]).sum(axis=1).min() >= 0.99


def test_a_rounding_that_strays_gives_way_and_is_not_tried_again(tiny, cpu_with, monkeypatch, capsys):
    cpu_with("int8")
    monkeypatch.setattr(int8, "FIRST_HEADROOM", 100)
    assert Embedder(tiny).spec.precision == "float32"
    assert "does not use OpenVINO in int8, since its embedding strays" in capsys.readouterr().err
    cpu_with("int8")
    assert Embedder(tiny).spec.precision == "float32"
    assert not capsys.readouterr().err
    with pytest.raises(ShiftsetError, match=r"strays.*embed\.precision"):
        workers.encoder_for(Embedder(changed(tiny, precision="int8")).job())


def test_a_network_of_convolutions_stays_in_floats_without_a_word(tiny, tmp_path, cpu_with, capsys):
    cpu_with("int8")
    assert Embedder(tiny, saved_by_timm(tmp_path, "test_resnet")).spec.precision == "float32"
    assert not capsys.readouterr().err


def test_a_converted_model_starts_without_its_weights(tiny, tmp_path, monkeypatch):
    files = photos(tmp_path, 4)
    first = embed(tiny, files)[0]
    for shard in (tmp_path / "cache").rglob("photos-*"):
        shard.unlink()
    monkeypatch.setattr(workers, "_latest", {})
    monkeypatch.setattr(catalogue, "load_network", None)
    again, _, computed = embed(tiny, files)
    assert computed == 4
    assert same(first, again)


@pytest.mark.parametrize(
    ("recorded", "expected"), [("int8", "int8"), ("float32", "float32"), ("float16", "float32"), ("auto", "float32")]
)
def test_a_record_keeps_its_rounding_on_another_cpu(tiny, cpu_with, recorded, expected):
    spec = replace(Embedder(tiny).asked, precision=recorded)
    for instructions in ([], ["int8"]):
        cpu_with(*instructions)
        assert Embedder.as_recorded(spec, tiny).spec.precision == expected


@pytest.mark.slow
def test_distances_in_int8_are_the_same_on_a_cpu_without_its_instructions(tmp_path, monkeypatch):
    """A guard's threshold is a distance to photos that were embedded earlier, perhaps on another machine."""
    files = photos(tmp_path, 24)
    here = embed(Embed(precision="int8"), files, Encoder(name=DINO))[0]["embedding"]
    script = f"""
import numpy, test_embed
settings = test_embed.Embed(precision="int8", cache={str(tmp_path / "cache")!r})
arrays = test_embed.embed(settings, {files[12:]!r}, test_embed.Encoder(name={DINO!r}))[0]
numpy.save({str(tmp_path / "there.npy")!r}, arrays["embedding"])
"""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert "by torch in int8" in command(sys.executable, "-c", script, cwd=REPOSITORY / "tests")
    there = np.load(tmp_path / "there.npy")
    distances = [np.linalg.norm(new[:, None] - here[:12], axis=2).min(axis=1) for new in (here[12:], there)]
    assert distances[1].mean() == pytest.approx(distances[0].mean(), rel=0.02)
