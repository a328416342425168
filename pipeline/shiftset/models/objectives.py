"""What the training loop minimises: a classifier under any method, or the VAE's bound."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from shiftset.models.methods import Method, Step
from shiftset.models.networks import Classifier, Vae
from shiftset.models.replay import Replay


class Batch(NamedTuple):
    pixels: Tensor  # (photos, height, width, 3) uint8
    targets: Tensor  # (photos,): the number of the right output
    environments: Tensor  # (photos,)
    groups: Tensor  # (photos,)
    shares: Tensor  # (photos,): how often each is drawn in training, and how much it counts in validation


class Objective(nn.Module, ABC):
    @abstractmethod
    def losses(self, batch: Batch) -> Tensor:
        """(photos,). The epoch is chosen by their weighted mean on val.csv."""

    def training_loss(self, batch: Batch, unlabelled: Tensor, progress: float, pace: float) -> Tensor:
        return self.losses(batch).mean()


class Classification(Objective):
    def __init__(self, network: Classifier, alpha: float, method: Method) -> None:
        """`alpha` is the true class's share of the target."""
        super().__init__()
        self.network, self.method, self.method_state = network, method, method.state
        self.run = Replay(network)
        classes = network.head.out_features
        self.smoothing = (1 - alpha) * classes / (classes - 1)

    def losses(self, batch: Batch) -> Tensor:
        return self._cross_entropy(self.run(batch.pixels)["logits"], batch.targets)

    def training_loss(self, batch: Batch, unlabelled: Tensor, progress: float, pace: float) -> Tensor:
        """Labelled and unlabelled photos go through the network together, so batch normalisation sees both."""
        outputs = self.run(torch.cat([batch.pixels, unlabelled]))
        sizes = [len(batch.pixels), len(unlabelled)]
        logits, target_logits = outputs["logits"].float().split(sizes)
        features, target_features = outputs["features"].float().split(sizes)
        with torch.autocast(logits.device.type, enabled=False):
            losses = self._cross_entropy(logits, batch.targets)
            equal = torch.full_like(losses, 1 / len(losses))  # the batch was drawn by the photos' shares
            step = Step(
                losses,
                equal,
                batch.groups,
                batch.environments,
                features,
                target_features,
                target_logits,
                progress,
                pace,
            )
            with torch.no_grad():
                self.method.update(step)
            return self.method.loss(step)

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=self.smoothing)


class Reconstruction(Objective):
    def __init__(self, network: Vae) -> None:
        super().__init__()
        self.network, self.run = network, Replay(network)

    def losses(self, batch: Batch) -> Tensor:
        return self.run(batch.pixels)
