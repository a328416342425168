"""What the networks share: training that resumes, predicting in batches, and weights on disk."""

import hashlib
import json
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftset.core.console import progress
from shiftset.core.files import remove, sha256
from shiftset.models.contract import Examples, Model, Photos, TrainingData

if TYPE_CHECKING:
    import torch

    from shiftset.core.features import Arrays
    from shiftset.models.networks import Batch, Network

PIXELS_PER_BATCH = 64 * 64**2  # on a CPU; a card takes eight times as many
BATCHES_LOADED = 16  # batches decoded or read at a time


class NeuralModel(Model):
    random = True
    network: "Network"

    @abstractmethod
    def build(self, outputs: int, pretrained: bool) -> "Network":
        """The network with its starting weights."""

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        """Train, or pick up a run on the same photos, settings and code, finished or not."""
        import torch

        from shiftset.embed.hardware import pick_dtype
        from shiftset.models.fit import fit

        torch.backends.cudnn.deterministic = True
        torch.manual_seed(seed)
        self._place(self.build(len(data.outputs), pretrained=True))
        dtype = pick_dtype(self.device, self.context.embed.precision)
        card_has_bfloat16 = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        autocast = dtype == torch.bfloat16 or (dtype == torch.float16 and card_has_bfloat16)
        train, val = self._batch(data.train), self._batch(data.val)
        checkpoint = self._checkpoint([train, val], seed, autocast)
        return fit(self.network, train, val, self.settings, seed, checkpoint, autocast)

    def predict(self, photos: Photos) -> "Arrays":
        import numpy as np
        import torch

        size, parts = self.settings.size, []
        batch = max(8, PIXELS_PER_BATCH // size**2) * (1 if self.device.type == "cpu" else 8)
        self.network.eval()
        with torch.inference_mode(), progress("Predicting", len(photos)) as advance:
            for start in range(0, len(photos), BATCHES_LOADED * batch):
                loaded = photos.take(slice(start, start + BATCHES_LOADED * batch)).pixels(size)
                for pixels in torch.from_numpy(loaded).split(batch):
                    outputs = self.network.outputs(pixels.to(self.device))
                    parts.append({name: values.cpu().numpy() for name, values in outputs.items()})
                    advance(len(pixels))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def save(self, folder: Path, seed: int) -> dict[str, Any]:
        from shiftset.models.stored import save_arrays

        save_arrays(folder, "weights", seed, weights_of(self.network))
        return {}

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: "Arrays") -> None:
        import torch

        from shiftset.models.stored import load_arrays

        network = self.build(len(head.get("bias", ())), pretrained=False)
        weights = load_arrays(folder, "weights", seed)
        network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
        self._place(network)

    def _place(self, network: Any) -> None:
        from shiftset.hardware import memory_format, pick_device

        self.device = pick_device(self.context.embed.device)
        self.network = network.to(self.device, memory_format=memory_format(self.device))

    def _batch(self, examples: Examples) -> "Batch":
        import torch

        from shiftset.models.networks import Batch

        pixels = torch.from_numpy(examples.photos.pixels(self.settings.size))
        targets, environments = (torch.tensor(each).long() for each in (examples.targets, examples.environments))
        return Batch(pixels.to(self.device), targets.to(self.device), environments.to(self.device))

    def _checkpoint(self, batches: "list[Batch]", seed: int, autocast: bool) -> Path:
        """A file named after all that decides the weights. This seed's other checkpoints are deleted."""
        import torch

        folder = self.context.checkpoints
        assert folder, "a network is trained in a workspace"
        code = [sha256(Path(__file__).with_name(name)) for name in ("fit.py", "networks.py", "neural.py")]
        decisive = [self.settings.model_dump(), seed, autocast, code, torch.__version__]
        identity = hashlib.sha256(json.dumps(decisive).encode())
        for batch in batches:
            for values in batch:
                identity.update(values.cpu().numpy().data)
        checkpoint = folder / f"{seed:016x}-{identity.hexdigest()[:16]}.safetensors"
        for outdated in {*folder.glob(f"{seed:016x}-*"), *folder.glob(".*")} - {checkpoint}:
            remove(outdated)
        return checkpoint


def weights_of(network: "torch.nn.Module") -> "Arrays":
    return {name: values.cpu().numpy() for name, values in network.state_dict().items()}
