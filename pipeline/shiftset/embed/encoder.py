"""An encoder at work: from decoded photos to the fields of its feature store."""

from collections.abc import Mapping

from torch import Tensor

from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Arrays
from shiftset.embed.decoding import Decoded, decode_photos
from shiftset.embed.job import Job, Photo, Result
from shiftset.embed.network import Network
from shiftset.embed.spec import JUDGE
from shiftset.hardware import pick_device
from shiftset.runtime.check import made_up_pictures
from shiftset.runtime.runner import Runner, Trial, not_finite

HALF_PRECISION = ("surround", "texture", "attention")  # the fields that are stored in float16
CARD_BATCH = {"cuda": 256, "mps": 64}  # below 256 photos, an H100 waits for Python to launch its kernels


class Encoder:
    def __init__(self, network: Network, job: Job) -> None:
        self.name, self.framing, self.is_judge = job.spec.model, network.framing, job.spec.family == JUDGE
        self.device = pick_device(job.device)
        self.batch = CARD_BATCH.get(self.device.type, network.cpu_batch)
        pictures = made_up_pictures()
        trial = Trial(self.framing.stack(pictures), lambda: network.reference(pictures, job.prompts))
        self.runner = Runner(self.name, network.tower(job.prompts), self.device, job.spec.precision, self.batch, trial)

    def __call__(self, pixels: Tensor) -> Arrays:
        """The features of (photos, height, width, 3) uint8."""
        fields = self.runner(pixels)
        if not_finite(fields).any():
            raise ShiftsetError(
                f"{self.name} gives values that are not finite, even in float32, so its weights are probably damaged. "
                "Get them again, or choose another model."
            )
        return {name: (rows.half() if name in HALF_PRECISION else rows).numpy() for name, rows in fields.items()}


def decode_for(encoders: Mapping[int, Encoder], photos: list[Photo]) -> Decoded:
    judges_framing = next((encoder.framing for encoder in encoders.values() if encoder.is_judge), None)
    return decode_photos(photos, [encoder.framing for encoder in encoders.values()], judges_framing)


def embed_decoded(encoders: Mapping[int, Encoder], decoded: Decoded) -> Result:
    """Run each encoder, given by its job's place. The judge's store also takes the training images."""
    features = {}
    for place, encoder in encoders.items() if decoded.hashes else ():
        features[place] = encoder(decoded.inputs[encoder.framing])
        if encoder.is_judge and decoded.thumbnails is not None:
            features[place]["pixels"] = decoded.thumbnails.numpy()
    return Result(decoded.hashes, decoded.problems, features)
