import numpy as np
import pandas as pd
import pytest
import torch

from helpers import stages
from shiftset import ShiftsetError
from shiftset.evaluate.detectors import fit_detector
from shiftset.models import fit
from shiftset.models.methods import Loss
from shiftset.models.networks import Classifier, Vae
from shiftset.models.objectives import Batch, Classification, Reconstruction
from shiftset.models.stored import Card, Reference, load_arrays
from shiftset.params.models import Schedule

SCHEDULE = Schedule(kind="classifier", backbone="test_resnet", size=32, epochs=5, batch_size=8, learning_rate=0.01)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]


def tensors_of(pixels, classes):
    nothing = torch.zeros_like(classes)
    batch = Batch(pixels, classes, nothing, nothing, torch.full_like(classes, 1 / len(classes), dtype=torch.float32))
    return fit.Tensors(batch, batch, pixels[:0])


def trained(checkpoint, device="cpu", schedule=SCHEDULE):
    torch.manual_seed(0)
    network = Classifier("test_resnet", 32, 2, pretrained=False).to(device, memory_format=torch.channels_last)
    classes = torch.arange(33) % 2
    pixels = (torch.randint(100, (33, 32, 32, 3)) + 150 * classes.view(-1, 1, 1, 1)).byte()
    objective, data = Classification(network, 1.0, Loss(0, 0, None)), tensors_of(pixels.to(device), classes.to(device))
    return objective, fit.fit(objective, data, schedule, 1, False, checkpoint), data.val


def test_the_vae_learns_to_redraw_what_it_was_trained_on_and_nothing_else(tmp_path):
    torch.manual_seed(0)
    shades = torch.randint(60, 200, (64, 1, 1, 1)).byte()
    greys, reds = shades.expand(-1, 32, 32, 3), shades.expand(-1, 32, 32, 3) * torch.tensor([1, 0, 0]).byte()
    network = Vae("test_resnet", 32, 4)
    fit.fit(Reconstruction(network), tensors_of(greys, shades.flatten().long()), SCHEDULE, 0, False, tmp_path / "c")
    outputs = [{"error": network.eval().outputs(pixels)["error"].detach().numpy()} for pixels in (greys, reds)]
    known, foreign = map(fit_detector("reconstruction", Reference(outputs[0], {}, {})), outputs)
    assert known.mean() < (shades / 255).var() / 2  # the error of always drawing the mean picture
    assert foreign.min() > known.max()


@pytest.mark.parametrize("device", DEVICES)
def test_training_learns_and_keeps_the_best_epoch(tmp_path, device):
    network, losses, data = trained(tmp_path / "c", device)
    assert min(losses) < 0.3
    assert network.eval().losses(data).mean().item() == pytest.approx(min(losses), rel=1e-3, abs=1e-5)


def test_weight_decay_shrinks_the_weights(tmp_path):
    def size(decay):
        objective, *_ = trained(tmp_path / str(decay), schedule=SCHEDULE.model_copy(update={"weight_decay": decay}))
        return torch.nn.utils.parameters_to_vector(each.flatten() for each in objective.parameters()).norm()

    assert size(0.1) < 0.95 * size(0)


def test_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    whole, losses, _ = trained(tmp_path / "whole")
    epoch, epochs = fit.run_epoch, []

    def stop_once(*arguments):
        epochs.append(arguments[4])
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        epoch(*arguments)

    monkeypatch.setattr(fit, "SAVE_EVERY", 0)
    monkeypatch.setattr(fit, "run_epoch", stop_once)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "pieced")
    pieced, pieced_losses, _ = trained(tmp_path / "pieced")
    assert (epochs, pieced_losses) == ([0, 1, 2, 2, 3, 4], losses)
    assert all(torch.equal(a, b) for a, b in zip(whole.state_dict().values(), pieced.state_dict().values()))


def test_alpha_is_the_true_classes_mass():
    network, pixels = Classifier("test_resnet", 32, 5, pretrained=False).eval(), torch.zeros(1, 32, 32, 3)
    by_hand = -(
        network.outputs(pixels)["logits"].log_softmax(1) * torch.tensor([0.9, 0.025, 0.025, 0.025, 0.025])
    ).sum()
    assert Classification(network, 0.9, Loss(0, 0, None)).losses(
        tensors_of(pixels, torch.tensor([0])).val
    ).item() == pytest.approx(by_hand.item(), rel=1e-5)


def test_the_papers_schedule_halves_every_forty_epochs():
    schedule = Schedule(kind="classifier", epochs=200, learning_rate=0.01, halve_every=40)
    assert [fit.learning_rate(schedule, epoch) for epoch in (0, 39.9, 40, 199)] == [0.01, 0.01, 0.005, 0.000625]


def test_other_backbones_and_sizes():
    assert Classifier("test_vit", 96, 3, False).outputs(torch.zeros(2, 96, 96, 3))["logits"].shape == (2, 3)
    assert Vae("test_resnet", 96, 8).reconstruct(torch.zeros(2, 96, 96, 3)).shape == (2, 3, 96, 96)
    with pytest.raises(ShiftsetError, match="Did you mean resnet18"):
        Classifier("resnett18", 64, 3, False)


def test_test_photos_never_reach_training(work, monkeypatch):
    before = load_arrays(work.models / "resnet", "weights", 0), load_arrays(work.models / "clip", "reference", 0)
    for name in ("id_test", "da", "ood", "ood_da", "near_ood", "far_ood"):
        lines = (path := work.manifests / f"{name}.csv").read_text().splitlines(keepends=True)
        path.write_text("".join(lines[::3]))
    monkeypatch.setattr(fit, "run_epoch", lambda *_: pytest.fail("retrained"))
    stages(work, "audit", "train@resnet", "train@clip")
    after = load_arrays(work.models / "resnet", "weights", 0), load_arrays(work.models / "clip", "reference", 0)
    for old, new in zip(before, after):
        for name in old:
            np.testing.assert_allclose(old[name], new[name], atol=1e-5)


def test_a_binary_head_two_seeds_and_another_size(work):
    changes = {"train.head": "binary", "train.seeds": 2, "train.resnet.size": 32, "train.resnet.epochs": 1}
    stages(work, "train@resnet", "train@clip", "evaluate", changes=changes | {"evaluate.draws": 100})
    assert Card.load(work.models / "resnet").labels == Card.load(work.models / "clip").labels == [0, 1]
    rows = pd.read_csv(work.detection).query("model == 'resnet'").set_index(["detector", "manifest"])
    assert (rows["seeds"] == 2).all()
    assert rows["auroc_sd"].max() > 0
    np.testing.assert_allclose(rows.loc["softmax", "auroc"], rows.loc["temperature", "auroc"], atol=1e-8)
