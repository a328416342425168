"""The two fast paths of training give what plain torch gives."""

import copy

import pytest
import torch

from shiftset.models import objectives
from shiftset.models.fit import Tensors, fit
from shiftset.models.methods import LOSSES
from shiftset.models.networks import Classifier, SmallMapConv2d, Vae, speed_up_small_maps
from shiftset.models.objectives import Batch, Classification, Reconstruction
from shiftset.params.models import Schedule

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("side", [2, 3])
def test_a_small_map_has_the_values_and_gradients_of_a_convolution(side):
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(5, 7, 3, padding=1, bias=False).double()
    speed_up_small_maps(fast := copy.deepcopy(plain))
    assert isinstance(fast, SmallMapConv2d)
    maps = torch.randn(4, 5, side, side, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(fast(maps), plain(maps))
    gradients = [torch.autograd.grad(layer(maps).sin().sum(), [maps, layer.weight]) for layer in (fast, plain)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("other", [{"stride": 2}, {"groups": 2}, {"bias": True}, {"padding_mode": "reflect"}])
def test_other_convolutions_are_left_alone(other):
    speed_up_small_maps(layer := torch.nn.Conv2d(4, 4, 3, **{"padding": 1, "bias": False} | other))
    assert type(layer) is torch.nn.Conv2d


def train_on_card(method, checkpoint):
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    pixels = torch.randint(256, (70, 32, 32, 3), dtype=torch.uint8, device="cuda")  # batches of two sizes
    labels = torch.arange(70, device="cuda") % 2
    photos = Batch(pixels, labels, labels, labels, torch.full([70], 1 / 70, device="cuda"))
    if method == "vae":
        objective = Reconstruction(Vae("resnet18", 32, 8))
    else:
        objective = Classification(Classifier("resnet18", 32, 2, False), 1.0, LOSSES[method](1.0, 512, [35, 35]))
    unlabelled = pixels if method == "dann" else pixels[:0]
    schedule = Schedule(kind="classifier", epochs=3, batch_size=32)
    losses = fit(objective.cuda(), Tensors(photos, photos, unlabelled), schedule, 0, checkpoint, autocast=True)
    return losses, objective


@cuda
@pytest.mark.parametrize("method", ["plain", "groupdro", "dann", "vae"])
def test_graphs_train_as_plain_cuda_does(tmp_path, monkeypatch, method):
    losses, graphed = train_on_card(method, tmp_path / "graphed")
    assert [graph is not graphed.network for graph in graphed.run.graphs.values()] == [True, True]
    monkeypatch.setattr(objectives, "MOST_PIXELS", 0)
    plain_losses, plain = train_on_card(method, tmp_path / "plain")
    assert not plain.run.graphs
    assert losses == pytest.approx(plain_losses, rel=1e-4)
    torch.testing.assert_close(graphed.state_dict(), plain.state_dict())


@cuda
def test_a_network_that_waits_for_the_card_is_not_recorded():
    class Asks(torch.nn.Linear):
        def forward(self, pixels):
            return super().forward(pixels.float()) * pixels.max().item()

    run = objectives.Replay(Asks(3, 1).cuda())
    for value in (1, 2):
        pixels = torch.full((2, 4, 4, 3), value, dtype=torch.uint8, device="cuda")
        assert torch.equal(run(pixels), run.network(pixels))
