"""kind: vae. A variational autoencoder, which classifies nothing and scores a photo by how badly it redraws it."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from shiftset.core.params import Count, Text
from shiftset.models.contract import Photos
from shiftset.models.neural import NeuralModel
from shiftset.models.schedule import Schedule

if TYPE_CHECKING:
    from shiftset.core.features import Arrays
    from shiftset.models.networks import Vae
    from shiftset.models.objectives import Objective


class VaeSettings(Schedule):
    backbone: Text = "resnet18"
    size: int = Field(default=64, ge=32, le=1024, multiple_of=32)
    epochs: Count = 20
    batch_size: int = Field(default=32, ge=2)
    latents: Count = 256

    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"epochs": 100, "batch_size": 128, "learning_rate": 0.001, "halve_every": 100, "augment": False}
    }


class Autoencoder(NeuralModel):
    Settings = VaeSettings
    network: "Vae"

    def build(self, outputs: int, pretrained: bool) -> "Vae":
        from shiftset.models.networks import Vae

        return Vae(self.settings.backbone, self.settings.size, self.settings.latents)

    def objective(self, weight: float, group_count: int) -> "Objective":
        from shiftset.models.objectives import Reconstruction

        return Reconstruction(self.network)

    def describe(self) -> str:
        return f"a variational autoencoder on {self.settings.backbone}, trained at {self.settings.size} px"

    def classic_detectors(self) -> list[str]:
        return ["reconstruction"]

    def reconstruct(self, photos: Photos) -> "Arrays":
        import torch

        pixels = photos.pixels(self.settings.size)
        with torch.inference_mode():
            pictures = self.network.eval().reconstruct(torch.from_numpy(pixels).to(self.device))
        return {"pixels": pixels, "rebuilt": (pictures * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()}
