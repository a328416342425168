"""What the training loop minimises: a classifier under any method, or the VAE's bound."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shiftset.models.methods import Loss, Step
from shiftset.models.networks import Classifier, Vae

MOST_PIXELS = 256 * 64**2  # in a batch. Larger ones keep a card busy anyway, and each graph holds its own memory.

# torch records on a stream of its own, and then warns that it did.
warnings.filterwarnings("ignore", "The AccumulateGrad node's stream|Attempting to run cuBLAS", UserWarning)


class Batch(NamedTuple):
    pixels: Tensor  # (photos, height, width, 3) uint8
    targets: Tensor  # (photos,): the number of the right output
    environments: Tensor  # (photos,)
    groups: Tensor  # (photos,)
    shares: Tensor  # (photos,): how often each is drawn in training, and how much it counts in validation


class Objective(nn.Module, ABC):
    @abstractmethod
    def losses(self, batch: Batch) -> Tensor:
        """(photos,)."""

    def validation_loss(self, losses: np.ndarray, shares: np.ndarray, groups: np.ndarray) -> float:
        """What the epoch is chosen by, from the `losses` of val.csv."""
        return Loss.validation_loss(losses, shares, groups)

    def training_loss(self, batch: Batch, unlabelled: Tensor, progress: float, pace: float) -> Tensor:
        return self.losses(batch).mean()


class Classification(Objective):
    def __init__(self, network: Classifier, alpha: float, method: Loss) -> None:
        """`alpha` is the true class's share of the target."""
        super().__init__()
        self.network = network
        self.method = method
        self.method_state = method.state
        self.run = Replay(network)
        classes = network.head.out_features
        self.smoothing = (1 - alpha) * classes / (classes - 1)

    def losses(self, batch: Batch) -> Tensor:
        return self._cross_entropy(self.run(batch.pixels)["logits"], batch.targets)

    def validation_loss(self, losses: np.ndarray, shares: np.ndarray, groups: np.ndarray) -> float:
        return self.method.validation_loss(losses, shares, groups)

    def training_loss(self, batch: Batch, unlabelled: Tensor, progress: float, pace: float) -> Tensor:
        source = self.run(batch.pixels)
        target = self._aside(unlabelled) if len(unlabelled) else {name: source[name][:0] for name in source}
        with torch.autocast(batch.pixels.device.type, enabled=False):
            losses = self._cross_entropy(source["logits"].float(), batch.targets)
            equal = torch.full_like(losses, 1 / len(losses))  # the batch was drawn by the photos' shares
            step = Step(
                losses,
                equal,
                batch.groups,
                batch.environments,
                source["features"].float(),
                target["features"].float(),
                target["logits"].float(),
                progress,
                pace,
            )
            with torch.no_grad():
                self.method.update(step)
            return self.method.loss(step)

    def _aside(self, pixels: Tensor) -> dict[str, Tensor]:
        """This pass moves no batch statistics and uses up no random numbers, so photos count only through the loss."""
        statistics = {name: values.clone() for name, values in self.network.named_buffers()}
        self.network.train(self.method.normalises_target_apart)
        with torch.random.fork_rng([pixels.device] if pixels.is_cuda else []):
            outputs = torch.func.functional_call(self.network, statistics, pixels)
        self.network.train()
        return outputs

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=self.smoothing)


class Reconstruction(Objective):
    def __init__(self, network: Vae) -> None:
        super().__init__()
        self.network = network
        self.run = Replay(network)

    def losses(self, batch: Batch) -> Tensor:
        return self.run(batch.pixels)


class Replay:
    """Calls `network`. In training on a CUDA card it records one graph for each shape of batch, and replays that."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.graphs: dict[torch.Size, Callable[[Tensor], Any]] = {}

    def __call__(self, pixels: Tensor) -> Any:
        if not (pixels.is_cuda and self.network.training and pixels[..., 0].numel() <= MOST_PIXELS):
            return self.network(pixels)
        if pixels.shape not in self.graphs:
            self.graphs[pixels.shape] = self._record(pixels)
        return self.graphs[pixels.shape](pixels)

    def _record(self, pixels: Tensor) -> Callable[[Tensor], Any]:
        """Recording runs the network a few times, which must move neither its statistics nor the random numbers."""
        statistics = [buffer.clone() for buffer in self.network.buffers()]
        with torch.random.fork_rng([pixels.device]), torch.cuda.device(pixels.device):
            graph: Any = self.network
            if not self._waits_for_the_card(pixels):
                own_forward = nn.Sequential(self.network)  # torch replaces the forward of the module that it is given
                graph = torch.cuda.make_graphed_callables(own_forward, (pixels.clone(),), allow_unused_input=True)
        for buffer, before in zip(self.network.buffers(), statistics):
            buffer.copy_(before)
        return graph

    def _waits_for_the_card(self, pixels: Tensor) -> bool:
        """Whether a pass moves values between the card and the CPU, which a graph cannot hold."""
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # torch calls its check a prototype
            torch.cuda.set_sync_debug_mode("error")
            try:
                self.network(pixels)
            except RuntimeError:
                return True
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return False
