"""The fine-tuned classifier and the VAE: training that resumes, predicting in batches, and weights on disk."""

import math
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shiftset.encoders.drawings import made_up_pictures
from shiftset.encoders.hardware import cpu_has, memory_format, pick_device
from shiftset.encoders.preprocessing import Framing
from shiftset.encoders.runtime import Check, Fields, Runner, start_runner
from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError
from shiftset.io.machine import cores
from shiftset.models.batch_norm import adapt_batch_norm, running_statistics
from shiftset.models.contract import Examples, Model, Photos, TrainingData
from shiftset.models.fit import Tensors, fit
from shiftset.models.methods import LOSSES
from shiftset.models.networks import Classifier, Network, Predictor, Vae
from shiftset.models.objectives import Batch, Classification, Objective, Reconstruction
from shiftset.models.stored import load_arrays, save_arrays
from shiftset.params.models import MethodSettings, Schedule
from shiftset.schema.features import Arrays

CPU_PIXELS, CARD_PIXELS = 64 * 64**2, 1024 * 64**2  # in a batch
PIXELS_LOADED = 4096 * 64**2  # decoded or read at a time: 50 MB


class NeuralModel(Model):
    random = True
    network: Network
    _runner: Runner | None = None  # the network compiled, which takes a second or more

    @abstractmethod
    def build(self, outputs: int, pretrained: bool) -> Network:
        """The network with its starting weights."""

    @abstractmethod
    def objective(self, weight: float, group_sizes: np.ndarray) -> Objective:
        """What training minimises for `self.network`, with this as its method's weight."""

    @property
    def method(self) -> MethodSettings:
        return MethodSettings(kind=self.settings.kind)

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        """Train each of the method's candidates. A run on the same photos, settings and code is picked up again."""
        torch.backends.cudnn.deterministic = True
        self.device = pick_device(self.context.embed.device)
        unlabelled = torch.from_numpy(data.unlabelled.pixels(self.settings.size)).to(self.device)
        tensors = Tensors(self._batch(data.train), self._batch(data.val, validating=True), unlabelled)
        assert self.context.checkpoints, "a network is trained in a workspace"

        losses: list[float] = []
        for number, (weight, decay) in enumerate(product(self.method.loss_weights(), self._decays())):
            torch.manual_seed(seed)
            self._place(self.build(len(data.outputs), pretrained=True))
            objective = self.objective(weight, np.bincount(data.train.groups)).to(self.device)
            schedule = self.settings.plainly().model_copy(update={"weight_decay": decay})
            given = objective, tensors, schedule, seed, self._autocast()
            own_losses = fit(*given, checkpoint=(self.context.checkpoints / f"{seed:016x}-{number}").file_for(*given))
            if min(own_losses) < min(losses, default=math.inf):
                best = self.network
            losses += own_losses
        self.network = best
        return losses

    def _decays(self) -> list[float]:
        own = self.settings.weight_decay
        return sorted({own, max(own, self.method.how.stronger_decay or 0)})

    def chosen_by(self) -> str:
        return self.method.chosen_by("the epoch and the weight decay" if len(self._decays()) > 1 else "the epoch")

    def predict(self, photos: Photos) -> Arrays:
        size = self.settings.size
        self._runner = self._runner or runner_for(self.settings.backbone, self.network, size, self.device)
        return predict(self._runner, photos, size)

    def save(self, folder: Path, seed: int) -> dict[str, Any]:
        save_arrays(folder, "weights", seed, weights_of(self.network))
        return {}

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: Arrays) -> None:
        network = self.build(len(head.get("bias", ())), pretrained=False)
        weights = load_arrays(folder, "weights", seed)
        network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
        self._place(network)

    def _place(self, network: Any) -> None:
        self.device = pick_device(self.context.embed.device)
        self.network = network.to(self.device, memory_format=memory_format(self.device))
        self._runner = None

    def _autocast(self) -> bool:
        """Whether to train in bfloat16. float16 would need its losses scaled."""
        if self.context.embed.precision == "float32":
            return False
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return self.device.type == "cpu" and cpu_has("bfloat16")

    def _batch(self, examples: Examples, validating: bool = False) -> Batch:
        pixels = torch.from_numpy(examples.photos.pixels(self.settings.size))
        numbers = (torch.tensor(each).long() for each in (examples.targets, examples.environments, examples.groups))
        shares = torch.tensor(self.method.shares(examples, validating)).float()
        return Batch(*(values.to(self.device) for values in (pixels, *numbers, shares)))


def weights_of(network: torch.nn.Module) -> Arrays:
    return {name: values.cpu().numpy() for name, values in network.state_dict().items()}


class FineTuned(NeuralModel):
    network: Classifier

    def build(self, outputs: int, pretrained: bool) -> Classifier:
        return Classifier(self.settings.backbone, self.settings.size, outputs, pretrained)

    def objective(self, weight: float, group_sizes: np.ndarray) -> Objective:
        method = LOSSES[self.settings.loss](weight, self.network.head.in_features, group_sizes)
        return Classification(self.network, self.settings.alpha, method)

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        if self.settings.method != "batch_norm":
            return super().fit(data, seed)
        if refusal := batch_norm_refusal(self.settings):
            raise ShiftsetError(f"{refusal}.")
        losses = super().fit(replace(data, unlabelled=data.unlabelled.take(slice(0))), seed)
        unlabelled = torch.from_numpy(data.unlabelled.pixels(self.settings.size)).to(self.device)
        torch.manual_seed(seed)  # a backbone may have dropout
        adapt_batch_norm(self.network, unlabelled, self.settings.weights_to_try()[0], self.settings.batch_size)
        return losses

    @property
    def method(self) -> MethodSettings:
        return self.settings

    def describe(self) -> str:
        smoothing = " with label smoothing" if self.settings.alpha < 1 else ""
        return self.settings.with_method(f"{self.settings.backbone}, fine-tuned at {self.settings.size} px{smoothing}")

    def head(self) -> Arrays:
        return weights_of(self.network.head)

    def replace_head(self, head: Arrays) -> None:
        self.network.head.load_state_dict({name: torch.from_numpy(values) for name, values in head.items()})
        self._runner = None

    def classic_detectors(self) -> list[str]:
        if self.settings.has_method():
            return []
        return ["softmax", "mahalanobis", *(["temperature"] if self.settings.alpha == 1 else [])]


def batch_norm_refusal(settings: Schedule) -> str:
    """Why a classifier of these settings cannot adapt its batch normalisation, or ""."""
    if running_statistics(Classifier(settings.backbone, settings.size, 2, pretrained=False)):
        return ""
    return f"{settings.backbone} has no batch normalisation to adapt. Choose another method or backbone"


class Autoencoder(NeuralModel):
    network: Vae

    def build(self, outputs: int, pretrained: bool) -> Vae:
        return Vae(self.settings.backbone, self.settings.size, self.settings.latents)

    def objective(self, weight: float, group_sizes: np.ndarray) -> Objective:
        return Reconstruction(self.network)

    def describe(self) -> str:
        return f"a variational autoencoder on {self.settings.backbone} at {self.settings.size} px"

    def classic_detectors(self) -> list[str]:
        return ["reconstruction"]

    def reconstruct(self, photos: Photos) -> Arrays:
        pixels = photos.pixels(self.settings.size)
        with torch.inference_mode():
            pictures = self.network.eval().reconstruct(torch.from_numpy(pixels).to(self.device))
        return {"pixels": pixels, "rebuilt": (pictures * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()}


def predict(runner: Runner, photos: Photos, size: int) -> Arrays:
    parts: list[Fields] = []
    at_a_time = max(PIXELS_LOADED // size**2, runner.batch * cores())
    threads = cores() if runner.device.type == "cpu" else 1
    with ThreadPoolExecutor(threads) as pool, progress("Predicting", len(photos)) as advance:
        for start in range(0, len(photos), at_a_time):
            loaded = torch.from_numpy(photos.take(slice(start, start + at_a_time)).pixels(size))
            parts += pool.map(runner, loaded.split(runner.batch))
            advance(len(loaded))
    return {field: torch.cat([part[field] for part in parts]).numpy() for field in parts[0]}


def runner_for(name: str, network: Network, size: int, device: torch.device) -> Runner:
    predictor = Predictor(network).eval()
    pixels = Framing.square(size).stack(made_up_pictures())

    @torch.inference_mode()
    def reference() -> Fields:
        return {field: rows.cpu() for field, rows in predictor(pixels.to(device)).items()}

    batch = max(1, (CPU_PIXELS if device.type == "cpu" else CARD_PIXELS) // size**2)
    return start_runner(name, predictor, device, "float32", batch, Check(pixels, reference))
